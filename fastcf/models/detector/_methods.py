"""The detector's methods. To add one, write its solve and give it a row in `METHODS_BY_NAME`.

Windows are (count, K, m, n), less the channels' mean. The solvers are imported late, because they import Numba.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcf.correlation import gaussian_response


@dataclass(frozen=True)
class SolveSettings:
    mined_rtol: float = 1e-2  # accuracy stops changing well before this
    toeplitz_rtol: float = 1e-3  # the published method stays nearer to the exact solution
    background_fraction: float = 0.7  # of the mined covariance; it covers what a few thousand windows cannot
    hard_fraction: float = 0.3  # of the negatives' mean; the rest is the background's, which is 0
    mccf_sigma: float = 0.7  # cells; about as far as a jittered positive is from its object
    variance_reg: float = 0.01  # of `reg`; keeps the response's variance positive even if the background is blank


SOLVE = SolveSettings()


class Background(NamedTuple):
    """What every solve knows of images in general."""

    g: np.ndarray  # the stationary covariance
    reg: float
    mean: np.ndarray  # of each channel


class Method(NamedTuple):
    """One way to learn a template's weights."""

    solve: Callable[[Background, np.ndarray, np.ndarray | None], np.ndarray]  # from positives and any negatives
    margin: int = 0  # the cells that its windows have beyond the template, on each side
    uses_negatives: bool = False

    def learn(self, background: Background, positives: np.ndarray, negatives: np.ndarray | None = None) -> np.ndarray:
        """Return weights whose response to background has a standard deviation of 1."""
        if negatives is not None and not len(negatives):
            negatives = None
        rows, columns = positives.shape[2:]
        weights = self.solve(background, positives, negatives)
        weights = weights[:, self.margin : rows - self.margin, self.margin : columns - self.margin]
        return _with_unit_variance(weights.astype(np.float32), background)


def _with_unit_variance(weights: np.ndarray, background: Background) -> np.ndarray:
    from fastcf.solvers import ToeplitzOperator

    _, rows, columns = weights.shape
    covariance = ToeplitzOperator(background.g, (rows, columns), background.reg * SOLVE.variance_reg, copy=False)
    variance = float(np.sum(covariance.matvec(weights.ravel()) * weights.ravel()))
    if not variance > 0:
        raise ValueError("the boxes hold nothing that sets them apart from the background; are they blank?")
    return weights / np.float32(variance**0.5)


def _mined(background: Background, positives: np.ndarray, negatives: np.ndarray | None) -> np.ndarray:
    """LDA in which each class's own covariance joins the stationary one as a low-rank term."""
    from fastcf.solvers import ToeplitzOperator

    classes = [positives] if negatives is None else [positives, negatives]
    means = [windows.mean(axis=0) for windows in classes]
    class_fraction = (1 - SOLVE.background_fraction) / len(classes)
    low_rank = np.empty((sum(map(len, classes)), *positives.shape[1:]), np.float32)
    for windows, mean, part in zip(classes, means, np.split(low_rank, [len(positives)]), strict=False):
        np.subtract(windows, mean, out=part)
        part *= np.float32((class_fraction / len(windows)) ** 0.5)
    g = background.g * np.float32(SOLVE.background_fraction)
    covariance = ToeplitzOperator(g, positives.shape[2:], background.reg, low_rank, copy=False)
    difference = means[0] if negatives is None else means[0] - SOLVE.hard_fraction * means[1]
    return covariance.solve(difference, rtol=SOLVE.mined_rtol).x


def _toeplitz(background: Background, positives: np.ndarray, negatives: np.ndarray | None) -> np.ndarray:
    from fastcf.solvers import solve_toeplitz

    return solve_toeplitz(background.g, positives.mean(axis=0), background.reg, rtol=SOLVE.toeplitz_rtol).x


def _circulant(background: Background, positives: np.ndarray, negatives: np.ndarray | None) -> np.ndarray:
    from fastcf.solvers import solve_circulant, toeplitz_to_circulant

    covariance = toeplitz_to_circulant(background.g, positives.shape[2:])
    return solve_circulant(covariance, positives.mean(axis=0), background.reg)


def _mccf(background: Background, positives: np.ndarray, negatives: np.ndarray | None) -> np.ndarray:
    from fastcf.solvers import solve_mccf

    count, _, rows, columns = positives.shape
    peak = gaussian_response((rows, columns), (0, 0), SOLVE.mccf_sigma)
    return solve_mccf(positives, peak, background.reg * count * rows * columns)


METHODS_BY_NAME = {
    "mined": Method(_mined, uses_negatives=True),
    "toeplitz": Method(_toeplitz),
    "circulant": Method(_circulant),
    "circulant-crop": Method(_circulant, margin=1),
    "mccf": Method(_mccf, margin=1),
}
METHODS = tuple(METHODS_BY_NAME)
