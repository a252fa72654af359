"""Correlation without transforms."""

from dataclasses import dataclass

import numpy as np

from fastcf._runtime import ceil_div, contiguous, round_up
from fastcf._runtime.jobs import Job, Operand, Varying, compiled, planner
from fastcf.correlation._algorithm import Algorithm, Sizes, correlate_kernels, padded

_VECTOR_STEP = 0.135  # nanoseconds for one multiply-add of whole registers
_PIECE_BITS = 12  # of the nanoseconds that a thread takes on at once


@dataclass(frozen=True)
class Direct(Algorithm):
    """Slides the filters, with a tile of the response in registers."""

    def run_time(self, sizes: Sizes) -> float:
        tiled = _tiled(sizes)
        steps = sizes.filters * sizes.channels * sizes.n * (sizes.m + 0.5)  # few rows share each load poorly
        vectors = round_up(tiled.rows, correlate_kernels.TILE[0]) * ceil_div(tiled.columns, _lanes(sizes))
        return sizes.samples * vectors * (_VECTOR_STEP * steps + 0.5 * sizes.filters)

    def run(self, sizes: Sizes, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> bool:
        x = contiguous(padded(x, sizes), out.dtype)
        tiled, plan, pieces = self._plan(sizes)
        if tiled == sizes:
            return _slide(*plan, Varying(x), Varying(prepared), Varying(out), pieces)
        responses = np.empty((*out.shape[:2], tiled.rows, tiled.columns), x.dtype)
        shape = (*x.shape[:2], *tiled.span)
        if _is_signal(sizes):
            signals = np.empty((*x.shape[:2], tiled.rows * tiled.columns + sizes.n - 1), x.dtype)
            signals[:, :, : x.shape[3]], signals[:, :, x.shape[3] :] = x[:, :, 0], 0
            larger = np.ndarray(shape, x.dtype, signals, strides=(*signals.strides[:2], *responses.strides[2:]))
            wanted = responses.reshape(*out.shape[:2], 1, -1)[..., : sizes.columns]
        else:
            larger = np.zeros(shape, x.dtype)
            larger[:, :, : x.shape[2], : x.shape[3]] = x
            wanted = responses[:, :, : sizes.rows, : sizes.columns]
        are_finite = _slide(*plan, Varying(larger), Varying(prepared), Varying(responses), pieces)
        out[...] = wanted
        return are_finite or bool(np.isfinite(out).all())

    @planner
    def _plan(self, sizes: Sizes) -> tuple[Sizes, tuple[int, int], Varying]:
        tiled = _tiled(sizes)
        pieces = tiled.samples * ceil_div(tiled.rows, correlate_kernels.TILE[0])
        time_bits = int(self.run_time(sizes)).bit_length()
        return tiled, (time_bits, 1 << max(_PIECE_BITS - time_bits + pieces.bit_length(), 0)), Varying(pieces)


@compiled
def _slide(job: Job, time_bits: int, step: int, x: Operand, bank: Operand, out: Operand, pieces: Operand) -> None:
    with job.shared(pieces, 2**time_bits / 2, step) as part:
        job.call(correlate_kernels.kernel("slide", out.dtype), x, bank, out, pieces[part])


def _lanes(sizes: Sizes) -> int:
    return correlate_kernels.TILE[1] * 4 // sizes.itemsize


def _is_signal(sizes: Sizes) -> bool:
    return sizes.rows == sizes.m == 1


def _tiled(sizes: Sizes) -> Sizes:
    """The sizes with a response of at least one tile. A single row is folded into rows of one register."""
    tile_rows, lanes = correlate_kernels.TILE[0], _lanes(sizes)
    if _is_signal(sizes):
        return sizes._replace(rows=max(ceil_div(sizes.columns, lanes), tile_rows), columns=lanes)
    if sizes.rows < tile_rows or sizes.columns < lanes:
        return sizes._replace(rows=max(sizes.rows, tile_rows), columns=max(sizes.columns, lanes))
    return sizes


@dataclass(frozen=True)
class Windows(Algorithm):
    """One dot product a position. With only a few positions, a tile would be mostly waste."""

    def run_time(self, sizes: Sizes) -> float:
        window = sizes.channels * sizes.m * sizes.n
        positions = sizes.rows * sizes.columns
        return sizes.samples * (
            5e3 + window * (0.1 * sizes.filters + positions * (0.3 + 5 / sizes.n + 0.02 * sizes.filters))
        )

    def run(self, sizes: Sizes, x: np.ndarray, prepared: np.ndarray, out: np.ndarray) -> bool:
        positions = sizes.rows * sizes.columns
        shape = (sizes.rows, sizes.columns, *prepared.shape[1:])
        with np.errstate(all="ignore"):  # the caller reports values that are not finite
            for sample, responses in zip(contiguous(padded(x, sizes), out.dtype), out, strict=True):
                windows = np.ndarray(shape, out.dtype, sample, strides=sample.strides[1:] + sample.strides)
                columns = windows.reshape(positions, -1).T
                np.matmul(prepared.reshape(sizes.filters, -1), columns, out=responses.reshape(-1, positions))
        return bool(np.isfinite(out).all())
