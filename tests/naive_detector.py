"""Slow, obvious versions of the detector's parts. Nothing here imports fastcf."""

import numpy as np


def dense_covariance(g, rows, columns):
    """The covariance of flattened (K, rows, columns) windows, from that of every lag."""
    zero_y, zero_x = g.shape[2] // 2, g.shape[3] // 2
    cells = list(np.ndindex(len(g), rows, columns))
    return np.array([[g[k, q, zero_y + v - y, zero_x + u - x] for q, v, u in cells] for k, y, x in cells])


def discriminant(g, reg, positives, negatives, background_fraction, hard_fraction):
    """LDA whose covariance blends the stationary one with that of each class."""
    covariance = background_fraction * dense_covariance(g, *positives.shape[2:])
    for windows in (positives, negatives):
        covariance += (1 - background_fraction) / 2 * np.cov(windows.reshape(len(windows), -1).T, bias=True)
    difference = positives.mean(axis=0) - hard_fraction * negatives.mean(axis=0)
    return np.linalg.solve(covariance + reg * np.eye(len(covariance)), difference.ravel())


def kernel_regression(vectors, centres, targets, reg, queries):
    """Ridge regression, with an intercept, on Gaussian kernels to the centres."""

    def kernels(points):
        return np.exp(-0.5 * ((points[:, None].astype(float) - centres) ** 2).sum(axis=2))

    x = kernels(vectors)
    centred = x - x.mean(axis=0)
    weights = np.linalg.solve(centred.T @ centred / len(x) + reg * np.eye(len(centres)), centred.T @ targets / len(x))
    return (kernels(queries) - x.mean(axis=0)) @ weights + targets.mean(axis=0)


def cell_summaries(crop, cell):
    """Brightness, contrast and two chromas of each cell inside the outer ring of an (H, W, 1 or 3) crop."""
    red, green, blue = np.broadcast_to(crop, (*crop.shape[:2], 3)).transpose(2, 0, 1).astype(float)
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    contrast = sum(np.abs(np.roll(grey, 1, axis) - np.roll(grey, -1, axis)) for axis in (0, 1))
    planes = np.array([grey, contrast, red - green, (red + green) / 2 - blue])[:, cell:-cell, cell:-cell]
    sums = planes.reshape(4, -1, cell, planes.shape[2] // cell, cell).sum(axis=(2, 4))
    sums /= np.abs(sums[0]) + np.abs(sums[0]).mean()
    sums[1] **= 0.5
    return sums


def f1(scores, hits, objects, threshold):
    kept = scores >= threshold
    return 2 * hits[kept].sum() / (objects + kept.sum())
