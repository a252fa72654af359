"""Classifying whole patches with one correlation filter (Kiani et al. 2013, 5.3)."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import batches, cached_property, map_with_progress, number, stream, whole_number
from fastcf.correlation import cosine_window, describe_peaks, gaussian_response, paired_spectrum, reversed_responses
from fastcf.features import MAX_BLOCK_SIZE, MAX_CELL_SIZE, dense_hog_of_each
from fastcf.metrics import as_positive, roc_curve
from fastcf.models._inputs import Image, Images, listed
from fastcf.models._model import Model
from fastcf.models._stored import check_array

ChannelsOf = Callable[[np.ndarray], np.ndarray]  # from indices of patches to their channels

_TAPER = 0.3
_FOLDS, _MEAN_PATCHES, _VALIDATION_PATCHES = 3, 1000, 2000
_BATCH_PIXELS, _KEPT_PIXELS = 80_000, 400_000
_LEAST_SIDE = 8
_SIGMAS = (0.1, 1e4)


class PatchClassifier(Model):
    """Tells patches that show an object, centred and at one size, from patches that do not.

    The filter answers a positive with a peak at its centre. The score is that peak's peak-to-sidelobe ratio.
    Memory does not grow with the number of patches.

    Parameters
    ----------
    orientations, cell_size, block_size : int
        For `dense_hog`.
    sigma : float
        Standard deviation of the desired peak, in pixels.
    reg : float
        For each sample.
    seed : int
        For choosing the patches that give the mean and the threshold.

    Attributes
    ----------
    filter_ : array, (K, H, W)
        It looks like the object, less `mean_`.
    mean_ : array, (K, H, W)
        The mean patch's channels.
    threshold_ : float
        The score from which `predict` says yes. It has the best balanced accuracy in cross-validation.
    """

    _LEARNED = ("filter_", "mean_", "threshold_")
    filter_: np.ndarray
    mean_: np.ndarray
    threshold_: float

    def __init__(
        self,
        *,
        orientations: int = 5,
        cell_size: int = 3,
        block_size: int = 3,
        sigma: float = 1.4,
        reg: float = 0.01,
        seed: int = 0,
    ) -> None:
        self.orientations, self.cell_size, self.block_size = orientations, cell_size, block_size
        self.sigma, self.reg, self.seed = sigma, reg, seed

    def fit(self, patches: Iterable[Image], labels: ArrayLike) -> Self:
        """Learn from equally sized arrays or paths, and a label for each: 1 or True if it shows the object."""
        from fastcf.solvers import SpectralStats  # it imports Numba

        images, reg = Images(patches, "patches"), number("reg", self.reg)
        positive, sigma = as_positive(listed(labels)), number("sigma", self.sigma, *_SIGMAS)
        if positive.ndim != 1:
            raise ValueError(f"labels must have shape (N,), got {positive.shape}")
        members = [np.flatnonzero(positive), np.flatnonzero(~positive)]
        if len(positive) != len(images) or min(map(len, members)) < 2:
            raise ValueError(
                f"labels must have one entry for each of the {len(images)} patches, with at least two of each "
                f"class; got {len(members[0])} positive and {len(members[1])} negative"
            )
        shape, rng = images.shape(0), np.random.default_rng(whole_number("seed", self.seed, least=0))
        if min(shape) < _LEAST_SIDE:
            raise ValueError(f"patches must be at least {_LEAST_SIDE} pixels a side, got {shape}")
        # Folds are runs, not a shuffle, so that copies of one photo that lie together stay together.
        folds = [np.concatenate(parts) for parts in zip(*(np.array_split(m, _FOLDS) for m in members), strict=True)]
        folds = [np.sort(fold) for fold in folds if len(fold)]
        sample = _balanced(rng, members, _MEAN_PATCHES)
        channels_of: ChannelsOf = partial(self._channels, images, shape)
        if len(images) * shape[0] * shape[1] <= _KEPT_PIXELS:  # few enough to compute once, not three times
            channels_of = partial(channels_of(np.arange(len(images))).take, axis=0)
        mean = sum(channels_of(part).sum(axis=0) for part in _batched(sample, shape)) / len(sample)
        window, peak = cosine_window(shape, taper=_TAPER), gaussian_response(shape, (0, 0), sigma)
        weights = np.where(positive, 1, -len(members[0]) / len(members[1])).astype(np.float32)

        def prepare(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            x = channels_of(indices)
            x -= mean
            x *= window
            return x, weights[indices, None, None] * peak

        stats = [SpectralStats() for _ in folds]
        for fold, its_stats in zip(folds, stats, strict=True):
            for x, y in map_with_progress(prepare, _batched(fold, shape), "training"):
                its_stats.update(x, y)

        def trained(parts: list[SpectralStats], threshold: float) -> dict:
            total = sum(parts[1:], parts[0])
            return {"filter_": total.solve(reg * total.count), "mean_": mean, "threshold_": threshold}

        checked, scores = _balanced(rng, members, _VALIDATION_PATCHES), np.empty(len(images))
        for position, fold in enumerate(folds):
            others, held_out = type(self)(**self.get_params()), np.intersect1d(fold, checked)
            others._learn(trained(stats[:position] + stats[position + 1 :], 0))
            scores[held_out] = others._scores(channels_of, held_out)
        self._learn(trained(stats, _best_threshold(scores[checked], positive[checked])))
        return self

    def decision_function(self, patches: Iterable[Image]) -> np.ndarray:
        """Return each patch's peak-to-sidelobe ratio, (N,), for the peak within a pixel of its centre."""
        self._check_fitted()
        images = Images(patches, "patches")
        return self._scores(partial(self._channels, images, self.filter_.shape[1:]), np.arange(len(images)))

    def predict(self, patches: Iterable[Image]) -> np.ndarray:
        """Return whether each patch shows the object, (N,) bool."""
        return self.decision_function(patches) >= self.threshold_

    def _channels(self, images: Images, shape: tuple[int, ...], indices: np.ndarray) -> np.ndarray:
        patches = [images.pixels(index) for index in indices.tolist()]
        for index, pixels in zip(indices.tolist(), patches, strict=True):
            if pixels.shape[:2] != shape:
                raise ValueError(f"{images.name(index)} must be {shape} like the others, got {pixels.shape[:2]}")
        settings = self.orientations, self.cell_size, self.block_size, False
        runs = groupby(patches, lambda pixels: (pixels.dtype, pixels.shape))
        stacks = [dense_hog_of_each(np.array(list(run)), *settings) for _, run in runs]
        return stacks[0] if len(stacks) == 1 else np.concatenate(stacks)

    @cached_property
    def _spectrum(self) -> np.ndarray:
        """Of the filter, rolled so that its reversed response peaks at the patch's centre."""
        _, rows, columns = self.filter_.shape
        rolled = np.roll(self.filter_.astype(np.float32), (rows // 2, columns // 2), axis=(1, 2))
        return paired_spectrum(np.ascontiguousarray(rolled), (rows, columns))

    def _scores(self, channels_of: ChannelsOf, indices: np.ndarray) -> np.ndarray:
        depth, rows, columns = self.filter_.shape
        window, steps = cosine_window((rows, columns), taper=_TAPER), np.arange(-1, 2)
        central = ((rows // 2 + steps[:, None]) * columns + columns // 2 + steps).ravel()
        exclude = min(round(2 * float(self.sigma)), min(rows, columns) // 4)

        def score(batch: np.ndarray) -> np.ndarray:
            channels = np.zeros((len(batch), depth + depth % 2, rows, columns), np.float32)
            np.subtract(channels_of(batch), self.mean_, out=channels[:, :depth])
            channels *= window
            responses = reversed_responses(channels, self._spectrum)
            peaks = central[responses.reshape(len(batch), -1)[:, central].argmax(axis=1)]
            return describe_peaks(responses, exclude, peaks)[:, 2]

        return np.concatenate([np.empty(0), *stream(score, _batched(indices, (rows, columns)))])

    def _check_learned(self) -> None:
        depth = whole_number("orientations", self.orientations)
        shape = check_array("filter_", self.filter_, np.float32, (depth, None, None))
        check_array("mean_", self.mean_, np.float32, shape)
        whole_number("each side of filter_", min(shape[1:]), _LEAST_SIDE)
        whole_number("cell_size", self.cell_size, most=MAX_CELL_SIZE)
        whole_number("block_size", self.block_size, most=MAX_BLOCK_SIZE)
        number("sigma", self.sigma, *_SIGMAS)
        number("threshold_", self.threshold_, -np.inf)


def _batched(indices: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    return [indices[span] for span in batches(len(indices), max(1, _BATCH_PIXELS // (shape[0] * shape[1])))]


def _balanced(rng: np.random.Generator, members: list[np.ndarray], count: int) -> np.ndarray:
    return np.sort(np.concatenate([rng.permutation(indices)[: count // 2] for indices in members]))


def _best_threshold(scores: np.ndarray, positive: np.ndarray) -> float:
    """Half-way between the last score accepted and the first refused, at the best balanced accuracy."""
    curve = roc_curve(scores, positive)
    last = curve.thresholds[np.argmax(curve.true_positive_rate - curve.false_positive_rate)]
    last = min(last, scores.max())
    return float(last + scores[scores < last].max(initial=min(scores.min(), last))) / 2
