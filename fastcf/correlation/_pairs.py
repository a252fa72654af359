"""Correlation of many small planes, each with filters of its own."""

import numpy as np

from fastcf import spectral
from fastcf._runtime.jobs import Data, Job, Operand, compiled
from fastcf.correlation._algorithm import Sizes
from fastcf.spectral import Grid, Planes, Shape, scratch_spectra, whole


def whole_shape(sizes: Sizes) -> Shape:
    """Of the transforms."""
    if sizes.mode == "circular":
        return sizes.rows, sizes.columns
    return spectral.fast_shape(sizes.span)


def pair_time(sizes: Sizes) -> float:
    """Roughly, in nanoseconds."""
    planes = sizes.channels + sizes.filters * (sizes.channels + 1)
    return planes * spectral.transform_time(whole_shape(sizes)) * sizes.itemsize / 4


def correlate_pairs(sizes: Sizes, x: Planes, h: Planes, out: np.ndarray) -> bool:
    """From (N, K, H, W) and (N * R, K, m, n) to (N, R, rows, columns). It says whether the values are finite."""
    return _correlate_pairs(sizes, spectral.readable(x, out.dtype), spectral.readable(h, out.dtype), out)


@compiled
def _correlate_pairs(job: Job, sizes: Sizes, x: Data, h: Data, out: Operand) -> None:
    shape, (top, left) = whole_shape(sizes), sizes.margin
    counts = (sizes.channels, sizes.filters * sizes.channels, sizes.filters)
    group = spectral.problems_at_once(len(out), 2 * sum(counts) * spectral.frequency_count(shape) * sizes.itemsize)
    with job.shared(out, len(out) * pair_time(sizes), group) as pairs:
        signals, filters, products = (scratch_spectra(job, shape, count, out.dtype, group) for count in counts)
        padded = whole(x)._replace(size=shape, grid=Grid(top=-top, left=-left))
        spectral.fft(job, padded.part(pairs.times(counts[0])), shape, signals)
        spectral.fft(job, whole(h).part(pairs.times(counts[1])), shape, filters)
        spectral.conjugate_products(job, signals, filters, products, sizes.channels, problems=group)
        spectral.inverse_fft(job, products, shape, whole(out).part(pairs.times(counts[2])))
