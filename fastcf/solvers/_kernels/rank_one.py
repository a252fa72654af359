"""Filters that fit one sample. At each frequency its equations have rank one, so ``h = x conj(y) / (|x|^2 + reg)``.

Each channel counts by one of the K `weights`, whose type is that of the arithmetic. Independent problems come as
further blocks.
"""

import numpy as np

from fastcf._runtime.jobs import GO_ON, REFUSE, Data, Job, Operand
from fastcf.solvers._kernels.accumulate import Start, Vectors, decayed
from fastcf.solvers._kernels.adapter import First
from fastcf.solvers._kernels.blocks import (
    ENTRY,
    Complex,
    block_start,
    get,
    get_as,
    plus_conjugate_product,
    put,
    scaled,
    scaled_difference,
)
from fastcf.solvers._kernels.compiler import inlined, kernel
from fastcf.solvers._kernels.vector import Array, Vec, load, load_within, splat, store, store_within, sum_lanes, width
from fastcf.spectral import BLOCK


def add_exact_filters(
    reg: Data, weights: Data, job: Job, total: Operand, start: Start, x: Vectors, y: Vectors, sample_weights: Data
) -> None:
    """Sum the filters of some samples, as `accumulate` sums their products. The total begins as 0."""
    with job.shared(total, 0.1 * total.size * len(sample_weights)) as blocks:
        vectors = (x.spectra[blocks], y.spectra[blocks], y.sample_step, sample_weights)
        job.call(_add_exact_filters, total[blocks], start.samples, *vectors, reg, weights)


@inlined
def _power(x: Array, at: int, weights: Array) -> Vec:
    total = splat(weights, 0)
    for k in range(len(weights)):
        real, imag = get_as(x, at + k * ENTRY, weights)
        total = total + splat(weights, weights[k]) * (real * real + imag * imag)
    return total


@inlined
def _add_fit(
    out: Array, to: int, base: Array, start: int, decay: float, x: Array, at: int, gain: Complex, weights: Array
) -> None:
    """``out = decay base + weights x conj(gain)``"""
    for k in range(len(weights)):
        kept = decayed(base, start + k * ENTRY, decay, weights)
        weighted = scaled(gain, splat(weights, weights[k]))
        put(out, to + k * ENTRY, plus_conjugate_product(kept, get_as(x, at + k * ENTRY, weights), weighted))


@kernel
def _add_exact_filters(
    total: Array, first: First, x: Array, y: Array, y_step: int, sample_weights: Array, reg: float, weights: Array
) -> None:
    channels = len(weights)
    for block in range(len(total)):
        for lane in range(0, BLOCK, width(weights)):
            for n in range(len(sample_weights)):
                sample = block_start(x, block) + n * channels * ENTRY + lane
                weight = splat(weights, sample_weights[n])
                inverse = weight / (weight * _power(x, sample, weights) + splat(weights, reg))
                for r in range(total.shape[1] // channels):
                    gain = scaled(get_as(y, block_start(y, block) + (n * y_step + r) * ENTRY + lane, weights), inverse)
                    at = block_start(total, block) + r * channels * ENTRY + lane
                    _add_fit(total, at, total, at, 1.0 if first or n else 0.0, x, sample, gain, weights)


@kernel
def blend_sample(
    weights: Array, rate: float, x: Array, y: Array, cross: Array, power: Array, new_cross: Array, new_power: Array
) -> int:
    """Move the means of ``x conj(y)`` and ``|x|^2`` by `rate`. A sample whose squares overflow is refused."""
    zero = flags = splat(x, 0)
    for block in range(len(x)):
        for lane in range(0, BLOCK, width(x)):
            sample, at = block_start(x, block) + lane, block_start(cross, block) + lane
            target = get(y, block_start(y, block) + lane)
            added = _power(x, sample, weights)
            flags = flags + zero * (added + target[0] * target[0] + target[1] * target[1])
            kept, _ = decayed(power, block * ENTRY + lane, 1 - rate, x)
            put(new_power, block * ENTRY + lane, (kept + splat(x, rate) * added, zero))
            _add_fit(new_cross, at, cross, at, 1 - rate, x, sample, scaled(target, splat(x, rate)), weights)
    return GO_ON if sum_lanes(flags) == 0 else REFUSE


@kernel
def measure_powers(x: Array, ones: Array, least: float, fraction: float, powers: Array, rho: Array) -> int:
    """Each problem's `rho` is `least` plus a `fraction` of its mean power. A power that overflows is refused."""
    for problem in range(len(rho)):
        total = splat(x, 0)
        for block in range(problem, len(x), len(rho)):
            for lane in range(0, BLOCK, width(x)):
                power = _power(x, block_start(x, block) + lane, ones)
                store(powers, block * BLOCK + lane, power)
                total = total + power
        if not sum_lanes(total) < np.inf:
            return REFUSE
        rho[problem] = least + fraction * sum_lanes(total) * len(rho) / powers.size or 1.0
    return GO_ON


@kernel
def fit_sample(
    x: Array, y: Array, h: Array, previous: Array, powers: Array, v: Array, first: First, rho: Array, ones: Array
) -> None:
    """ADMM's first half: ``v = h + x conj(y - x . conj(2 h - previous)) / (rho + |x|^2)``. `previous` may be `v`."""
    for block in range(len(x)):
        weight = splat(x, rho[(first + block) % len(rho)])
        for lane in range(0, BLOCK, width(x)):
            sample, at = block_start(x, block) + lane, block_start(h, block) + lane
            response = (splat(x, 0), splat(x, 0))
            for k in range(0, len(ones) * ENTRY, ENTRY):
                now, before = get(h, at + k), get(previous, at + k)
                reflected = now[0] + now[0] - before[0], now[1] + now[1] - before[1]
                response = plus_conjugate_product(response, get(x, sample + k), reflected)
            inverse = splat(x, 1) / (weight + load(powers, block * BLOCK + lane))
            gain = scaled_difference(get(y, block_start(y, block) + lane), response, inverse)
            _add_fit(v, at, h, at, 1.0, x, sample, gain, ones)


@kernel
def shrink(taps: Array, before: Array, diagonal: Array, rho: Array, inertia: float) -> None:
    """ADMM's second half: ``taps = (rho taps + inertia before) / (rho + inertia + diagonal)``, for each problem."""
    for problem in range(len(rho)):
        weight, pull = splat(taps, rho[problem]), splat(taps, inertia)
        for i in range(0, diagonal.size, width(taps)):
            at, room = problem * diagonal.size + i, diagonal.size - i
            total = weight * load_within(taps, at, room) + pull * load_within(before, at, room)
            store_within(taps, at, room, total / (weight + pull + load_within(diagonal, i, room)))
