"""Classifying whole patches with one correlation filter (Kiani et al. 2013, 5.3)."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcf._runtime import batches, cached_property, map_with_progress, number, stream, whole_number
from fastcf.correlation import FilterBank, cosine_window, describe_peaks, gaussian_response
from fastcf.features import MAX_BLOCK_SIZE, MAX_CELL_SIZE, dense_hog
from fastcf.models._inputs import Image, Images
from fastcf.models._labels import (
    as_labels,
    balanced_sample,
    best_threshold,
    check_classes,
    class_indices,
    stratified_folds,
    two_classes,
)
from fastcf.models._model import CacheSource, Model
from fastcf.models._stored import check_array

if TYPE_CHECKING:
    from fastcf.solvers import SpectralStats

ChannelsOf = Callable[[np.ndarray], np.ndarray]  # from indices of patches to their channels


@dataclass(frozen=True)
class PatchSettings:
    taper: float = 0.3  # the object fills the patch, so most of the window is flat; saved classifiers rely on it
    folds: int = 3  # each costs a solve and a set of sums
    mean_patches: int = 1000  # bounds the time of the pass that finds the mean
    validation_patches: int = 2000  # and of the one that finds the threshold
    batch_pixels: int = 80_000  # so that a batch's channels stay in the cache
    kept_pixels: int = 400_000  # up to this many, channels are computed once and not in each pass
    least_side: int = 8  # pixels; less leaves no sidelobe
    sigma_limits: tuple[float, float] = (0.1, 1e4)  # a narrower peak would fall between the pixels


PATCHES = PatchSettings()


@dataclass(frozen=True)
class _Learned:
    """The attributes that `PatchClassifier` documents."""

    filter_: np.ndarray
    mean_: np.ndarray
    threshold_: float
    classes_: Any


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
        It looks like the object, less `mean_`. It is read-only: assign a new array to change it.
    mean_ : array, (K, H, W)
        The mean patch's channels.
    threshold_ : float
        The score from which `predict` says yes. It has the best balanced accuracy in cross-validation.
    classes_ : array, (2,)
        The two labels, sorted. The second is the object's.
    """

    _LEARNED = _Learned
    filter_ = CacheSource("_bank")
    mean_: np.ndarray
    threshold_: float
    classes_: np.ndarray
    _estimator_type = "classifier"  # for scikit-learn before 1.6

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
        self.orientations = orientations
        self.cell_size = cell_size
        self.block_size = block_size
        self.sigma = sigma
        self.reg = reg
        self.seed = seed

    def fit(self, patches: Iterable[Image], labels: ArrayLike) -> Self:
        """Learn the filter and the threshold.

        Parameters
        ----------
        patches : sequence of arrays or paths
            All of one size.
        labels : array, (N,)
            Two booleans, numbers or strings. The greater, such as 1 or True, marks the object.

        Returns
        -------
        self
        """
        images = Images(patches, "patches")
        reg = number("reg", self.reg)
        sigma = number("sigma", self.sigma, *PATCHES.sigma_limits)
        rng = np.random.default_rng(whole_number("seed", self.seed, least=0))
        classes, positive = two_classes(labels, len(images))
        shape = images.shape(0)
        if min(shape) < PATCHES.least_side:
            raise ValueError(f"patches must be at least {PATCHES.least_side} pixels a side, got {shape}")

        channels_of = self._training_channels(images, shape)
        mean = _mean_channels(channels_of, balanced_sample(rng, positive, PATCHES.mean_patches), shape)
        folds = stratified_folds(positive, PATCHES.folds)
        stats = [_fold_stats(channels_of, fold, positive, mean, sigma) for fold in folds]

        validation = balanced_sample(rng, positive, PATCHES.validation_patches)
        scores = np.empty(len(images))
        for position, fold in enumerate(folds):
            bank = _centred_filter(_solve(stats[:position] + stats[position + 1 :], reg))
            held_out = np.intersect1d(fold, validation)
            scores[held_out] = _scores(channels_of, held_out, bank, mean, sigma)
        threshold = best_threshold(scores[validation], positive[validation])
        self._learn(_Learned(_solve(stats, reg), mean, threshold, classes))
        return self

    def decision_function(self, patches: Iterable[Image]) -> np.ndarray:
        """Score patches.

        Parameters
        ----------
        patches : sequence of arrays or paths
            Of the size seen in training.

        Returns
        -------
        array, (N,)
            The peak-to-sidelobe ratio of the peak within a pixel of each patch's centre.
        """
        self._check_fitted()
        images = Images(patches, "patches")
        channels_of = partial(self._channels, images, self.filter_.shape[1:])
        return _scores(channels_of, np.arange(len(images)), self._bank, self.mean_, float(self.sigma))

    def predict(self, patches: Iterable[Image]) -> np.ndarray:
        """Decide whether each patch shows the object.

        Parameters
        ----------
        patches : sequence of arrays or paths
            Of the size seen in training.

        Returns
        -------
        array, (N,)
            Labels from `classes_`.
        """
        shows_object = self.decision_function(patches) >= self.threshold_
        return self.classes_[shows_object.astype(np.intp)]

    def score(self, patches: Iterable[Image], labels: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the fraction of patches that `predict` labels rightly.

        Parameters
        ----------
        patches : sequence of arrays or paths
        labels : array, (N,)
        sample_weight : array, (N,), optional

        Returns
        -------
        float
        """
        predicted = self.predict(patches)
        truth = as_labels(labels, len(predicted))
        if unknown := set(truth.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"labels must be among {self.classes_.tolist()}, got {unknown.pop()!r}")
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(np.average(predicted == truth, weights=weights))

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing passes weights to `score`, as it does by default.

        Parameters
        ----------
        sample_weight : bool, str or None
            As for scikit-learn's own estimators. A clone keeps the choice, but a pickle or a file does not.

        Returns
        -------
        self
        """
        self._metadata_request = self._weight_request(sample_weight)  # the name under which `clone` copies it
        return self

    def get_metadata_routing(self) -> Any:
        """Return the metadata that the methods take, as scikit-learn's ``MetadataRequest``."""
        return vars(self).get("_metadata_request") or self._weight_request(True)

    def _weight_request(self, alias: bool | str | None) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=alias)
        return request

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._fitted:
            state["learned"]["classes_"] = tuple(np.asarray(self.classes_).tolist())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._fitted:
            self.classes_ = np.array(self.classes_)

    @staticmethod
    def _from_version_1(state: dict[str, Any]) -> None:
        if state["learned"]:
            state["learned"]["classes_"] = (False, True)

    def _training_channels(self, images: Images, shape: tuple[int, int]) -> ChannelsOf:
        if len(images) * shape[0] * shape[1] > PATCHES.kept_pixels:
            return partial(self._channels, images, shape)
        kept = self._channels(images, shape, np.arange(len(images)))
        return partial(kept.take, axis=0)

    def _channels(self, images: Images, shape: tuple[int, ...], indices: np.ndarray) -> np.ndarray:
        patches = [images.pixels(index) for index in indices.tolist()]
        for index, pixels in zip(indices.tolist(), patches, strict=True):
            if pixels.shape[:2] != shape:
                raise ValueError(f"{images.name(index)} must be {shape} like the others, got {pixels.shape[:2]}")
        settings = self.orientations, self.cell_size, self.block_size, False
        runs = groupby(patches, lambda pixels: (pixels.dtype, pixels.shape))
        stacks = [dense_hog(np.array(list(run)), *settings) for _, run in runs]
        return stacks[0] if len(stacks) == 1 else np.concatenate(stacks)

    @cached_property
    def _bank(self) -> FilterBank:
        return _centred_filter(self.filter_)

    def _check_layout(self, learned: _Learned) -> None:
        n_channels = whole_number("orientations", self.orientations)
        shape = check_array("filter_", learned.filter_, np.float32, (n_channels, None, None))
        check_array("mean_", learned.mean_, np.float32, shape)
        whole_number("each side of filter_", min(shape[1:]), PATCHES.least_side)
        whole_number("cell_size", self.cell_size, most=MAX_CELL_SIZE)
        whole_number("block_size", self.block_size, most=MAX_BLOCK_SIZE)
        number("sigma", self.sigma, *PATCHES.sigma_limits)
        number("threshold_", learned.threshold_, -np.inf)
        check_classes(learned.classes_)


def _batched(indices: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    batch_size = max(1, PATCHES.batch_pixels // (shape[0] * shape[1]))
    return [indices[span] for span in batches(len(indices), batch_size)]


def _mean_channels(channels_of: ChannelsOf, indices: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.asarray(sum(channels_of(batch).sum(axis=0) for batch in _batched(indices, shape)) / len(indices))


def _fold_stats(
    channels_of: ChannelsOf, fold: np.ndarray, positive: np.ndarray, mean: np.ndarray, sigma: float
) -> SpectralStats:
    from fastcf.solvers import SpectralStats  # it imports Numba

    shape = (mean.shape[1], mean.shape[2])
    window = cosine_window(shape, taper=PATCHES.taper)
    peak = gaussian_response(shape, (0, 0), sigma)
    # Negatives get a trough, of a depth that makes all the targets sum to 0.
    n_positive, n_negative = map(len, class_indices(positive))
    heights = np.where(positive, 1, -n_positive / n_negative).astype(np.float32)

    def prepare(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = channels_of(indices)
        x -= mean
        x *= window
        return x, heights[indices, None, None] * peak

    stats = SpectralStats()
    for x, y in map_with_progress(prepare, _batched(fold, shape), "training"):
        stats.update(x, y)
    return stats


def _solve(parts: list[SpectralStats], reg: float) -> np.ndarray:
    total = sum(parts[1:], parts[0])
    return total.solve(reg * total.count)


def _centred_filter(h: np.ndarray) -> FilterBank:
    """Rolled so that its circular response peaks at the patch's centre."""
    _, rows, columns = h.shape
    return FilterBank(np.roll(h.astype(np.float32), (-(rows // 2), -(columns // 2)), axis=(1, 2)))


def _scores(
    channels_of: ChannelsOf, indices: np.ndarray, bank: FilterBank, mean: np.ndarray, sigma: float
) -> np.ndarray:
    _, rows, columns = mean.shape
    window = cosine_window((rows, columns), taper=PATCHES.taper)
    steps = np.arange(-1, 2)
    central = ((rows // 2 + steps[:, None]) * columns + columns // 2 + steps).ravel()  # flat indices of 3x3 pixels
    exclude = min(round(2 * sigma), min(rows, columns) // 4)

    def score(batch: np.ndarray) -> np.ndarray:
        channels = channels_of(batch)
        channels -= mean
        channels *= window
        responses = bank.correlate(channels, "circular")
        peaks = central[responses.reshape(len(batch), -1)[:, central].argmax(axis=1)]
        _, _, ratios = describe_peaks(responses, exclude, peaks).T
        return ratios

    return np.concatenate([np.empty(0), *stream(score, _batched(indices, (rows, columns)))])
