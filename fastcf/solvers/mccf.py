"""Multi-channel correlation filters: one K x K system per frequency (Kiani et al. 2013)."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    LANES,
    check_magnitude,
    check_memory,
    finite_result,
    number,
    numeric,
    precision,
    run_ranges,
    threads_for,
)
from fastcf.solvers._kernels import vector as v
from fastcf.solvers._kernels.algebra import accumulate, factor, substitute, triangle_size
from fastcf.solvers._kernels.spectra import ENTRY, block_count, forward, frequency_count, inverse, largest, new_spectra
from fastcf.solvers._kernels.vector import kernel
from fastcf.solvers._statistics import Statistics

_BATCH_BYTES = 4 << 20  # of spectra; large planes get more, to spread the cost of a pass over the sums
_LEAST_BATCH, _MOST_BYTES = 16, 256 << 20
_LIMITS = {"f": 1e30, "d": 1e100}


class _Problem(NamedTuple):
    channels: int
    shape: tuple[int, int]
    targets: int
    bank: bool  # whether y, and so the result, has an axis of targets

    def batch(self) -> int:
        size = 8 * (self.channels + self.targets) * frequency_count(self.shape)
        return max(_BATCH_BYTES // size, min(_LEAST_BATCH, _MOST_BYTES // size), 1)

    def new_sums(self) -> np.ndarray:
        planes = triangle_size(self.channels) + self.targets * self.channels
        check_memory(f"the statistics of {self}", 16 * planes * frequency_count(self.shape))
        return new_spectra(self.shape, planes, np.float64, zeroed=True)

    def filters(self, spectra: np.ndarray, dtype: type) -> np.ndarray:
        planes = inverse(spectra, self.shape, self.shape).reshape(self.targets, self.channels, *self.shape)
        with np.errstate(over="ignore"):
            return finite_result((planes if self.bank else planes[0]).astype(dtype, copy=False))

    def __str__(self) -> str:
        targets = f"a bank of {self.targets} targets" if self.bank else "one target"
        return f"samples of shape {(self.channels, *self.shape)} with {targets}"


def _samples(x: ArrayLike, y: ArrayLike, single_ok: bool) -> tuple[_Problem, np.ndarray, np.ndarray]:
    """Check the shapes, and return x as (N, K, H, W) and y as (N or 1, R, H, W)."""
    x = numeric("x", x, {4: "(N, K, H, W)"} | ({3: "(K, H, W)"} if single_ok else {}))
    if x.ndim == 3:
        y = numeric("y", y, {2: "(H, W)", 3: "(R, H, W)"})
        x, targets = x[None], y[None]
    else:
        y = numeric("y", y, {2: "(H, W)", 3: "(N, H, W)", 4: "(N, R, H, W)"})
        targets = y if y.ndim > 2 else y[None]
    if y.shape[-2:] != x.shape[2:] or (y.ndim > 2 and len(targets) != len(x)):
        raise ValueError(f"y must match the {len(x)} samples of size {x.shape[2:]} in x, got shape {y.shape}")
    bank = targets.ndim == 4
    targets = targets if bank else targets[:, None]
    problem = _Problem(x.shape[1], x.shape[2:], targets.shape[1], bank)
    return problem, x, targets[:1] if targets.strides[0] == 0 else targets


def _batches(problem: _Problem, x: np.ndarray, y: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each batch's size and the spectra of its x and y, in reused buffers."""
    dtype, batch = np.dtype(precision(x, y)), min(problem.batch(), len(x))
    # An odd number of planes keeps one plane's blocks from falling into a single cache set.
    x_spectra = new_spectra(problem.shape, batch * problem.channels | 1, dtype)
    y_spectra = new_spectra(problem.shape, min(batch, len(y)) * problem.targets | 1, dtype)
    for first in range(0, len(x), batch):
        for name, values, spectra in (("x", x, x_spectra), ("y", y, y_spectra)):
            if first < len(values):
                planes = values[first : first + batch].reshape(-1, *problem.shape)
                check_magnitude(name, forward(planes, problem.shape, spectra), _LIMITS[dtype.char])
        yield min(batch, len(x) - first), x_spectra, y_spectra


class SpectralStats(Statistics):
    """Streaming sums for a multi-channel correlation filter, in memory that does not grow with the samples.

    Statistics of the same shapes merge with ``a + b``, and they pickle.

    Attributes
    ----------
    count : float
        The number of samples, scaled by any `decay`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.count: float = 0
        self._problem: _Problem | None = None
        self._sums: np.ndarray | None = None
        self._dtype: type = np.float32
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []  # small updates, gathered into one batch
        self._waiting_count = 0

    def update(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Add samples and their desired responses. Samples that are refused change nothing.

        Parameters
        ----------
        x : array, (N, K, H, W), or (K, H, W) for one sample
        y : array
            For a batch, (H, W), (N, H, W) or (N, R, H, W). For one sample, (H, W) or (R, H, W).
        """
        problem, x, y = _samples(x, y, single_ok=True)
        with self._lock:
            self._check_matches(problem)
            if self._sums is None or 2 * len(x) >= problem.batch():
                self._add(problem, self._summed(problem, x, y))
            else:
                self._hold(problem, x, y)
            self.count += len(x)
            self._dtype = np.float64 if precision(x, y) is np.float64 else self._dtype
        return self

    def decay(self, factor: float) -> Self:
        """Scale the weight of all samples so far by `factor`, from 0 to 1, as a tracker does."""
        factor = number("factor", factor, most=1)
        with self._lock:
            if (sums := self._flushed()) is not None:
                sums *= factor
            self.count *= factor
        return self

    def select(self, targets: ArrayLike) -> "SpectralStats":
        """Return a copy that keeps only these of the R targets, in this order."""
        state, chosen = self.__getstate__(), np.asarray(targets)
        if (
            not state.get("bank")
            or chosen.ndim != 1
            or chosen.dtype.kind not in "iu"
            or not chosen.size
            or not np.isin(chosen, range(state["targets"])).all()
        ):
            raise ValueError(
                f"targets must be indices into a bank of targets that these statistics hold, got {targets!r}"
            )
        shared, per_target = np.split(state["sums"], [triangle_size(state["channels"])])
        kept = per_target.reshape(state["targets"], -1)[chosen].reshape(-1, *shared.shape[1:])
        return self.from_state(state | {"targets": len(chosen), "sums": np.concatenate([shared, kept])})

    def solve(self, reg: float = 0.01) -> np.ndarray:
        """Return the filter, (K, H, W) or (R, K, H, W), with `reg` added to the sum over samples."""
        reg = number("reg", reg)
        with self._lock:
            sums, problem = self._flushed(), self._problem
            if sums is None or problem is None:
                raise ValueError("there are no samples to solve for; call update first")
            matrices, sides = (part.copy() for part in np.split(sums, [triangle_size(problem.channels)], axis=1))
        sides[:, :, 1] *= -1  # the sums hold y conj(x)
        factor(matrices, frequency_count(problem.shape), problem.channels, reg, "the spectral covariance + reg I")
        substitute(matrices, problem.channels, sides)
        return problem.filters(sides, self._dtype)

    def _check_matches(self, problem: _Problem) -> None:
        if self._problem not in (None, problem):
            raise ValueError(f"these statistics hold {self._problem}, but x and y are {problem}")

    @staticmethod
    def _summed(problem: _Problem, x: np.ndarray, y: np.ndarray, sums: np.ndarray | None = None) -> np.ndarray:
        # Products are float64: HOG channels are dependent, and float32 rounding would outweigh a small reg.
        # Where copies of the sums are small, each thread takes its own samples and never waits for another.
        parts = {0: problem.new_sums() if sums is None else sums}
        threads = threads_for(x.size)
        work = x.size if len(x) >= threads * problem.batch() and threads * parts[0].nbytes <= _MOST_BYTES else 0

        def run(start: int, stop: int) -> None:
            part = parts[start] = parts[0] if start == 0 else problem.new_sums()
            for count, x_spectra, y_spectra in _batches(problem, x[start:stop], y if len(y) == 1 else y[start:stop]):
                accumulate(part, x_spectra, count, problem.channels, y=y_spectra, shared_y=len(y) == 1)

        run_ranges(run, len(x), work)
        for start in sorted(parts)[1:]:
            parts[0] += parts[start]
        return parts[0]

    def _add(self, problem: _Problem, sums: np.ndarray) -> None:
        self._problem, self._sums = (problem, sums if self._sums is None else np.add(self._sums, sums, out=sums))

    def _hold(self, problem: _Problem, x: np.ndarray, y: np.ndarray) -> None:
        dtype = np.dtype(precision(x, y))
        x, y = x.astype(dtype, order="C"), y.astype(dtype, order="C")
        check_magnitude("x", largest(x), _LIMITS[dtype.char])
        check_magnitude("y", largest(y), _LIMITS[dtype.char])
        self._waiting.append((x, y if len(y) == len(x) else y.repeat(len(x), axis=0)))
        self._waiting_count += len(x)
        if self._waiting_count >= min(problem.batch(), 256):
            self._flushed()

    def _flushed(self) -> np.ndarray | None:
        waiting = [np.concatenate(parts) for parts in zip(*self._waiting, strict=True)]
        with self._changing():
            if waiting and self._problem:
                self._waiting, self._waiting_count = [], 0
                self._summed(self._problem, waiting[0], waiting[1], self._sums)
        return self._sums

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            sums, problem = self._flushed(), self._problem
            if sums is None or problem is None:
                return {"count": 0}
            planes = (sums[:, :, 0] + 1j * sums[:, :, 1]).transpose(1, 0, 2).reshape(sums.shape[1], -1)
            return {
                **problem._asdict(),
                "count": self.count,
                "dtype": np.dtype(self._dtype).name,
                "sums": planes[:, : frequency_count(problem.shape)].reshape(len(planes), -1, problem.shape[1]),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        SpectralStats.__init__(self)
        self._absorb(state)

    def _absorb(self, state: dict[str, Any]) -> None:
        if "sums" not in state:
            return
        problem = _Problem(state["channels"], tuple(state["shape"]), state["targets"], state["bank"])
        self._check_matches(problem)
        sums, count = problem.new_sums(), frequency_count(problem.shape)
        planes = np.pad(state["sums"].reshape(sums.shape[1], count), ((0, 0), (0, -count % LANES)))
        blocks = planes.reshape(-1, block_count(problem.shape), LANES).transpose(1, 0, 2)
        sums[:, :, 0], sums[:, :, 1] = blocks.real, blocks.imag
        self._add(problem, sums)
        self.count += state["count"]
        self._dtype = np.float64 if state["dtype"] == "float64" else self._dtype


def solve_mccf(x: ArrayLike, y: ArrayLike, reg: float = 0.01) -> np.ndarray:
    """Learn the filter h that minimises ``sum_n |y_n - correlate(x_n, h, "circular")|^2 + reg |h|^2``.

    With one channel this is MOSSE. To slide the filter over a scene, put the peak of `y` at the origin, or
    pass the result through `unwrap_filter`.

    Parameters
    ----------
    x : array, (N, K, H, W)
    y : array, (H, W), (N, H, W) or (N, R, H, W)
        Desired responses: shared, one a sample, or R a sample, which share one factorisation.
    reg : float

    Returns
    -------
    array, (K, H, W) or (R, K, H, W)
    """
    number("reg", reg)
    return SpectralStats().update(numeric("x", x, {4: "(N, K, H, W)"}), y).solve(reg)


def solve_asef(x: ArrayLike, y: ArrayLike, reg: float = 0.01) -> np.ndarray:
    """Average the filters that `solve_mccf` gives for each sample alone. Shapes are as there."""
    problem, x, y = _samples(x, y, single_ok=False)
    reg = number("reg", reg)
    singular = np.linalg.LinAlgError("one sample's system is not positive definite; raise reg")
    if reg == 0 and problem.channels > 1:
        raise singular
    check_memory(f"the filters of {problem}", 16 * problem.targets * problem.channels * frequency_count(problem.shape))
    total = new_spectra(problem.shape, problem.targets * problem.channels, np.float64, zeroed=True)
    y_step = 0 if len(y) == 1 else problem.targets
    for batch in _batches(problem, x, y):

        def run(start: int, stop: int, batch: tuple[int, np.ndarray, np.ndarray] = batch) -> None:
            _add_exact_filters(*batch, y_step, problem.channels, reg, total, start, stop)

        run_ranges(run, len(total), 0.1 * total.size * batch[0])
    by_frequency = np.isfinite(total).all(axis=(1, 2)).reshape(-1)[: frequency_count(problem.shape)]
    if not by_frequency.all():
        raise singular
    total /= len(x)
    return problem.filters(total, precision(x, y))


@kernel
def _add_exact_filters(
    samples: int, x: Any, y: Any, y_step: int, channels: int, reg: float, total: Any, start: int, stop: int
) -> None:
    """One sample's system has rank one, so its solution is X conj(Y) / (|X|^2 + reg)."""
    for block in range(start, stop):
        for lane in range(0, LANES, v.width(total)):
            for n in range(samples):
                sample, energy = (block * x.shape[1] + n * channels) * ENTRY + lane, v.splat(total, reg)
                for at in range(sample, sample + channels * ENTRY, LANES):
                    energy = energy + v.load_as(x, at, total) * v.load_as(x, at, total)
                for r in range(total.shape[1] // channels):
                    at = (block * y.shape[1] + n * y_step + r) * ENTRY + lane
                    y_real, y_imag = (v.load_as(y, at, total) / energy, v.load_as(y, at + LANES, total) / energy)
                    out = (block * total.shape[1] + r * channels) * ENTRY + lane
                    for k in range(0, channels * ENTRY, ENTRY):
                        real, imag = v.load_as(x, sample + k, total), v.load_as(x, sample + k + LANES, total)
                        v.add_into(total, out + k, real * y_real + imag * y_imag)
                        v.add_into(total, out + k + LANES, imag * y_real - real * y_imag)
