"""Learning the second stage's embedding: weigh the groups of channels, then keep their principal axes."""

from dataclasses import dataclass

import numpy as np

from fastcf.models.detector._descriptor import BRIGHTNESS, CONTRAST, DESCRIPTOR, GREY_CHANNELS, Embedding, mirrored


@dataclass(frozen=True)
class ProjectionSettings:
    """Each group of channels is scaled to a fixed share of the variance, so no data set's contrast matters."""

    windows: int = 2000  # a sample that fixes the leading axes well enough
    fit_weight: float = 10  # windows on objects are this much likelier to be in it, so the axes follow their detail
    shape_axes: int = 96  # more add noise to the distances
    colour_axes: int = 32
    blur: float = 2.5  # a cell's neighbours add this much, which forgives small shifts
    brightness_share: float = 0.15  # against 1 for the oriented gradients
    contrast_share: float = 0.15
    colour_share: float = 0.25
    whitening: float = 0.4  # 0 leaves the axes' variances as they are, and 1 makes them equal
    spread: float = 1.0  # the shape's total variance, in squared kernel widths
    power_steps: int = 2


PROJECTION = ProjectionSettings()


def learn_embedding(
    channels: np.ndarray,
    fits: np.ndarray,
    may_mirror: bool,
    context: float,
    size_range: tuple[float, float],
    rng: np.random.Generator,
) -> Embedding:
    """Learn from what `describe` gave for windows that fit their objects this well."""
    chances = 1 + PROJECTION.fit_weight * fits
    channels = channels[rng.choice(len(fits), min(len(fits), PROJECTION.windows), False, chances / chances.sum())]
    if may_mirror:
        channels[::2] = mirrored(channels[::2])
    count, n_channels, _, _ = channels.shape
    mean = channels.mean(axis=0).reshape(n_channels, -1)
    blur = _blur_matrix()
    centred = channels.reshape(count, *mean.shape) - mean
    sample = (centred.reshape(-1, len(blur)) @ blur).reshape(centred.shape)

    variances = np.einsum("nkc,nkc->k", sample, sample) / count + 1e-12
    gains = np.ones(n_channels, np.float32)
    gains[:BRIGHTNESS] = variances[:BRIGHTNESS].sum() ** -0.5
    gains[BRIGHTNESS] = (PROJECTION.brightness_share / variances[BRIGHTNESS]) ** 0.5
    gains[CONTRAST] = (PROJECTION.contrast_share / variances[CONTRAST]) ** 0.5
    sample *= gains[:, None]

    def axes_of(group: slice, most: int, variance: float) -> np.ndarray:
        axes = _scaled_axes(sample[:, group].reshape(count, -1), most, variance, rng)
        # The gains and the blur are linear, so they go into the axes and cost detection nothing.
        folded = blur @ (axes.reshape(-1, len(blur), axes.shape[1]) * gains[group, None, None])
        return folded.reshape(axes.shape)

    grey, colour = slice(GREY_CHANNELS), slice(GREY_CHANNELS, None)
    shape_axes = axes_of(grey, PROJECTION.shape_axes, PROJECTION.spread)
    colour_axes = axes_of(colour, PROJECTION.colour_axes, PROJECTION.spread * PROJECTION.colour_share)
    centre = np.concatenate([mean[grey].ravel() @ shape_axes, mean[colour].ravel() @ colour_axes])
    return Embedding(context, size_range, shape_axes, colour_axes, centre)


def _blur_matrix() -> np.ndarray:
    """Symmetric, over a channel's flattened cells."""
    cells = np.arange(DESCRIPTOR.cells)
    along = np.exp(-0.5 * (cells[:, None] - cells) ** 2)
    along /= along.sum(axis=1).max()
    return (np.eye(len(cells) ** 2) + PROJECTION.blur * np.kron(along, along)).astype(np.float32)


def _scaled_axes(rows: np.ndarray, most: int, variance: float, rng: np.random.Generator) -> np.ndarray:
    """Leading axes of centred rows, partly whitened, along which the variances add up to `variance`."""
    axes, variances = principal_axes(rows, min(most, *rows.shape), rng)
    variances += 1e-4 * variances.max() + 1e-9  # an axis with no variance must not be blown up
    gains = variances ** (-PROJECTION.whitening / 2)
    return (axes * gains * np.sqrt(variance / np.sum(variances * gains**2))).astype(np.float32)


def principal_axes(rows: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Nearly the `count` leading axes of centred rows, and their variances, by randomised subspace iteration."""
    scores = rng.standard_normal((len(rows), count), np.float32)
    for _ in range(PROJECTION.power_steps):
        spanning = rows.T @ scores
        lengths, turn = _gram_eigenvectors(spanning)
        basis = spanning @ (turn / np.sqrt(lengths + 1e-6 * lengths.max() + 1e-30)).astype(np.float32)
        scores = rows @ basis
    energies, turn = _gram_eigenvectors(scores)
    return basis @ turn.astype(np.float32), energies / len(rows)


def _gram_eigenvectors(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh((columns.T @ columns).astype(np.float64))
    return np.maximum(values, 0), vectors
