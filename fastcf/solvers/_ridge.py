"""Ridge regression from streamed sums, so that memory does not grow with the rows and folds cost no second pass."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import (
    check_memory,
    check_values,
    number,
    numeric,
    precision,
    run_ranges,
    single_threaded_blas,
)

_PRODUCT_NANOSECONDS = 0.02  # for one multiply and add


class RidgeSolution(NamedTuple):
    """The map ``x @ weights + intercept``, in float64."""

    weights: np.ndarray  # (D, T)
    intercept: np.ndarray  # (T,)


@dataclass(frozen=True, eq=False)
class RidgeSums:
    """All that ridge regression needs to know of some rows. The value is immutable.

    `of` makes the sums of one batch. ``a + b`` joins batches, and so does the built-in `sum`;
    ``total - fold`` leaves a fold out.

    Attributes
    ----------
    count : float
        The rows' total weight.
    x, y : arrays, (D,) and (T,)
    xx, xy : arrays, (D, D) and (D, T)
        Weighted float64 sums over the rows, and over their outer products.
    """

    count: float
    x: np.ndarray
    y: np.ndarray
    xx: np.ndarray
    xy: np.ndarray

    @classmethod
    def of(cls, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Sum one batch of rows.

        Parameters
        ----------
        x : array, (N, D)
            Features. Products of float32 features are formed in float32, about the batch's mean.
        y : array, (N, T)
            Targets.
        weights : array, (N,), optional
            Not negative, and not all 0.

        Returns
        -------
        RidgeSums
        """
        x, y, weights = _checked_rows(x, y, weights)
        check_memory(f"the sums of {x.shape[1]:,} features", 8 * x.shape[1] ** 2)
        dtype = precision(x)
        count = float(weights.sum())
        x_mean = np.einsum("n,nd->d", weights, x) / count
        y_mean = np.einsum("n,nt->t", weights, y) / count
        roots = np.sqrt(weights)[:, None]

        def products(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            centred_x = np.subtract(x[start:stop], x_mean.astype(dtype), dtype=dtype)
            centred_x *= roots[start:stop].astype(dtype)
            centred_y = ((y[start:stop] - y_mean) * roots[start:stop]).astype(dtype)
            return centred_x.T @ centred_x, centred_x.T @ centred_y

        with single_threaded_blas():
            parts = run_ranges(products, len(x), _PRODUCT_NANOSECONDS * x.size * x.shape[1])
        xx = np.outer(count * x_mean, x_mean)
        xy = np.outer(count * x_mean, y_mean)
        for part_xx, part_xy in parts:
            xx += part_xx
            xy += part_xy
        return cls(count, count * x_mean, count * y_mean, xx, xy)

    def __add__(self, other: Self) -> Self:
        return self._combined(other, np.add) if isinstance(other, RidgeSums) else NotImplemented

    def __sub__(self, other: Self) -> Self:
        return self._combined(other, np.subtract) if isinstance(other, RidgeSums) else NotImplemented

    def __radd__(self, other: int) -> Self:
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def _combined(self, other: Self, operation: np.ufunc) -> Self:
        if other.xy.shape != self.xy.shape:
            raise ValueError(f"both sums must have the (features, targets) {self.xy.shape}, got {other.xy.shape}")
        return type(self)(*map(operation, vars(self).values(), vars(other).values()))

    def solve(self, reg: float, targets: slice = slice(None)) -> RidgeSolution:
        """Minimise the weighted mean of ``|y - x @ weights - intercept|**2``, plus ``reg * |weights|**2``.

        Parameters
        ----------
        reg : float
            It is added to the features' covariance, so one value suits any number of rows.
        targets : slice
            The targets to solve for, where some need another `reg` than the rest.

        Returns
        -------
        RidgeSolution

        Raises
        ------
        numpy.linalg.LinAlgError
            If the system is singular.
        """
        from scipy.linalg import cho_factor, cho_solve  # slow to import

        reg = number("reg", reg)
        if not self.count > 0:
            raise ValueError("these sums hold no rows")
        x_mean = self.x / self.count
        y_mean = self.y[targets] / self.count
        scatter = np.outer(-self.x, x_mean)
        scatter += self.xx
        scatter[np.diag_indices_from(scatter)] += reg * self.count
        rhs = self.xy[:, targets] - np.outer(self.x, y_mean)
        with single_threaded_blas():
            try:
                factors = cho_factor(scatter.T, lower=True, overwrite_a=True, check_finite=False)
            except np.linalg.LinAlgError:
                raise np.linalg.LinAlgError(f"the features' covariance is singular; raise reg from {reg:g}") from None
            weights = cho_solve(factors, rhs, check_finite=False)
            return RidgeSolution(weights, y_mean - x_mean @ weights)


def _checked_rows(x: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x = numeric("x", x, {2: "(N, D)"})
    y = numeric("y", y, {2: "(N, T)"})
    weights = np.ones(len(x)) if weights is None else numeric("weights", weights, {1: "(N,)"}).astype(np.float64)
    for name, array in (("x", x), ("y", y), ("weights", weights)):
        if len(array) != len(x):
            raise ValueError(f"{name} must have one entry for each of the {len(x)} rows of x, got {len(array)}")
        check_values(name, array)
    if weights.min() < 0 or not weights.any():
        raise ValueError("weights must not be negative, and not all 0")
    return x, y, weights
