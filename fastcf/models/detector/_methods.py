"""Each method's template, from background statistics and centred windows."""

from typing import NamedTuple

import numpy as np

from fastcf.correlation import gaussian_response
from fastcf.models.detector._window import MARGINS
from fastcf.solvers import ToeplitzSystem, solve_circulant, solve_mccf, toeplitz_to_circulant

_RTOL = 1e-2  # accuracy stops changing well before this
_BACKGROUND_SHARE = 0.4
_HARD_SHARE = 0.5  # of the negatives' mean; the rest is the background's, which is 0
_MCCF_SIGMA = 0.7  # cells


class Learner(NamedTuple):
    """`g` is the stationary covariance. Windows are (count, K, m, n), less the channels' mean."""

    method: str
    g: np.ndarray
    reg: float

    def template(self, positives: np.ndarray, negatives: np.ndarray | None = None) -> np.ndarray:
        """A template whose response to background has a standard deviation of 1."""
        margin, (m, n) = MARGINS[self.method], positives.shape[2:]
        w = self._solve(positives, negatives)[:, margin : m - margin, margin : n - margin].astype(np.float32)
        # The little reg keeps the variance positive even if the background is blank.
        with ToeplitzSystem(self.g, (w.shape[1], w.shape[2]), self.reg / 100).multiplier(1) as multiply:
            variance = float(np.sum(multiply(w) * w))
        if not variance > 0:
            raise ValueError("the boxes hold nothing that sets them apart from the background; are they blank?")
        return w / np.float32(variance**0.5)

    def _solve(self, positives: np.ndarray, negatives: np.ndarray | None) -> np.ndarray:
        if self.method == "mined":
            return self._discriminant([each for each in (positives, negatives) if each is not None and len(each)])
        shape = (positives.shape[2], positives.shape[3])
        if self.method == "mccf":
            peak = gaussian_response(shape, (0, 0), _MCCF_SIGMA)
            return solve_mccf(positives, peak, self.reg * len(positives) * shape[0] * shape[1])
        mean = positives.mean(axis=0)
        if self.method == "toeplitz":
            return ToeplitzSystem(self.g, shape, self.reg).solve(mean, rtol=_RTOL / 10).x
        return solve_circulant(toeplitz_to_circulant(self.g, shape), mean, self.reg)

    def _discriminant(self, classes: list[np.ndarray]) -> np.ndarray:
        """LDA in which each class's own covariance joins the stationary one as a low-rank term."""
        means = [windows.mean(axis=0) for windows in classes]
        rows = np.empty((sum(map(len, classes)), *means[0].shape), np.float32)
        share = (1 - _BACKGROUND_SHARE) / len(classes)
        for windows, mean, part in zip(classes, means, np.split(rows, [len(classes[0])]), strict=False):
            np.subtract(windows, mean, out=part)
            part *= np.float32((share / len(windows)) ** 0.5)
        system = ToeplitzSystem(self.g * np.float32(_BACKGROUND_SHARE), means[0].shape[1:], self.reg, rows)
        return system.solve(means[0] - _HARD_SHARE * sum(means[1:]), rtol=_RTOL).x
