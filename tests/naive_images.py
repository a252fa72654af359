"""Slow, obvious oracles for resampling and peaks. They share no code with the library."""

import numpy as np
from naive import cells, colour_planes


def bilinear(planes, rows, columns, x, y, x_step, y_step):
    def shares(count, origin, step, size):
        centres = np.clip(origin + (np.arange(count) + 0.5) * step - 0.5, 0, size - 1)
        return np.maximum(1 - np.abs(centres[:, None] - np.arange(size)), 0)

    return shares(rows, y, y_step, planes.shape[1]) @ planes @ shares(columns, x, x_step, planes.shape[2]).T


def sample(image, rows, columns, *geometry):
    """Average 2x2 blocks until the steps are under 2, then interpolate."""
    planes, geometry = colour_planes(image, 1), np.array(geometry, float)
    while geometry[2:].max() >= 2:
        even = np.pad(planes, ((0, 0), (0, planes.shape[1] % 2), (0, planes.shape[2] % 2)), "edge")
        planes, geometry = sum(even[:, i::2, j::2] for i, j in cells(2, 2)) / 4, geometry / 2
    return bilinear(planes, rows, columns, *geometry).transpose(1, 2, 0)


def vertex(line, at):
    if not 0 < at < len(line) - 1:
        return at
    a, b, _ = np.polyfit([-1, 0, 1], line[at - 1 : at + 2].astype(float), 2)
    return at - b / (2 * a)


def local_maxima(response, least):
    """(x, y, value, row, column) of each value that is the first maximum of the 3x3 around it."""
    padded = np.pad(response, 1, constant_values=-np.inf)
    peaks = [
        (vertex(response[y], x), vertex(response[:, x], y), response[y, x], y, x)
        for y, x in cells(*response.shape)
        if response[y, x] >= least and padded[y : y + 3, x : x + 3].argmax() == 4
    ]
    return np.reshape(peaks, (-1, 5))


def suppress(boxes, scores, evidence, least, overlap, inside, lead, reach):
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    alive, kept = scores >= least, []
    for i, box in enumerate(boxes):
        if alive[i]:
            shared = np.prod(np.clip(np.minimum(boxes, box)[:, 2:] - np.maximum(boxes, box)[:, :2], 0, None), axis=1)
            near = (shared / (areas + areas[i] - shared) > overlap) & (np.arange(len(boxes)) >= i)
            weights = near * np.clip(1 - (scores[i] - scores) / reach, 0, None) ** 2
            kept.append([*np.average(boxes, axis=0, weights=weights), scores[i]])
            alive &= ~near & ~((shared / areas > inside) & (evidence < evidence[i] + lead))
    return np.array(kept)
