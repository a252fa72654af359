"""Slow, obvious oracles for resampling, peaks and boxes. They use no code of the library."""

import numpy as np
from naive import cells, colour_planes


def bilinear(planes, rows, columns, x, y, x_step, y_step):
    def weights(count, origin, step, size):
        centres = np.clip(origin + (np.arange(count) + 0.5) * step - 0.5, 0, size - 1)
        return np.maximum(1 - np.abs(centres[:, None] - np.arange(size)), 0)

    return weights(rows, y, y_step, planes.shape[1]) @ planes @ weights(columns, x, x_step, planes.shape[2]).T


def sample(image, rows, columns, *geometry):
    """Average 2x2 blocks until the steps are under 2, then interpolate."""
    planes = colour_planes(image, 1)
    geometry = np.array(geometry, float)
    while geometry[2:].max() >= 2:
        even = np.pad(planes, ((0, 0), (0, planes.shape[1] % 2), (0, planes.shape[2] % 2)), "edge")
        planes = sum(even[:, i::2, j::2] for i, j in cells(2, 2)) / 4
        geometry /= 2
    return bilinear(planes, rows, columns, *geometry).transpose(1, 2, 0)


def area_weights(start, stop, count, size):
    """(count, size): the fraction of each output's span, at least a pixel wide, that each pixel holds."""
    step = (stop - start) / count
    width = max(step, 1)
    low = start + (np.arange(count)[:, None] + 0.5) * step - width / 2
    edges = np.array([-np.inf, *range(1, size), np.inf])
    return np.maximum(np.minimum(low + width, edges[1:]) - np.maximum(low, edges[:-1]), 0) / width


def crop(image, box, shape):
    """(rows, columns, colours) of an upright box."""
    planes = colour_planes(image, 1)
    down = area_weights(box[1], box[3], shape[0], planes.shape[1])
    across = area_weights(box[0], box[2], shape[1], planes.shape[2])
    return (down @ planes @ across.T).transpose(1, 2, 0)


def turned_centres(box, shape, angle):
    """The x and y, on pixel edges, of the centre of each pixel of a turned crop."""
    x0, y0, x1, y1 = box
    v, u = (np.indices(shape) + 0.5) / np.reshape(shape, (2, 1, 1)) - 0.5
    # With y down, anticlockwise on screen is the negative direction.
    points = (u * (x1 - x0) + 1j * v * (y1 - y0)) * np.exp(-1j * np.radians(angle))
    return points.real + (x0 + x1) / 2, points.imag + (y0 + y1) / 2


def turned_crop(image, box, shape, angle):
    """Interpolate squares of the finer step, as finely along the other axis, and then average that axis."""
    steps = np.array([box[3] - box[1], box[2] - box[0]]) / shape
    cell = max(steps.min(), 1)
    repeats = np.ceil(steps / cell - 1e-6).clip(1).astype(int)
    x, y = turned_centres(box, tuple(repeats * shape), angle)
    origin = np.array([0.5, 0.5] if cell == 1 else [x[0, 0], y[0, 0]])
    fine = np.zeros((*x.shape, len(colour_planes(image, 1))))
    for i, j in cells(*x.shape):
        position = (np.array([x[i, j], y[i, j]]) - origin) / cell
        for offset in cells(2, 2):
            square = np.floor(position) + offset
            centre = origin + square * cell
            mean = crop(image, [*(centre - cell / 2), *(centre + cell / 2)], (1, 1))[0, 0]
            fine[i, j] += np.prod(1 - np.abs(position - square)) * mean
    return fine.reshape(shape[0], repeats[0], shape[1], repeats[1], -1).mean(axis=(1, 3))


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


def find_peaks(response, threshold=-np.inf, circular=False):
    """Rows of (x, y, value), best first."""
    height, width = response.shape

    def offset(line, at):
        if not circular:
            return vertex(line, at) - at
        before, here, after = np.take(line, [at - 1, at, at + 1], mode="wrap").astype(float)
        return 0 if before == after else vertex(np.array([before, here, after]), 1) - 1

    peaks = []
    for y, x in cells(height, width):
        around = [(y + dy - 1, x + dx - 1) for dy, dx in cells(3, 3)]
        if circular:
            around = [(row % height, column % width) for row, column in around]
        around = sorted(place for place in around if 0 <= place[0] < height and 0 <= place[1] < width)
        if response[y, x] >= threshold and max(around, key=response.__getitem__) == (y, x):
            peaks.append((x + offset(response[y], x), y + offset(response[:, x], y), response[y, x]))
    return np.reshape(sorted(peaks, key=lambda peak: -peak[2]), (-1, 3))


def psr(response, exclude=5, wrap=True):
    def distances(size, at):
        direct = np.abs(np.arange(size) - at)
        return np.minimum(direct, size - direct) if wrap else direct

    down, across = map(distances, response.shape, np.unravel_index(response.argmax(), response.shape))
    sidelobe = response[np.maximum(down[:, None], across) > exclude].astype(float)
    return (response.max() - sidelobe.mean()) / sidelobe.std()


def iou(a, b):
    common = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return common / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - common)


def nms(boxes, scores, max_iou=0.5, labels=None):
    boxes = np.asarray(boxes).tolist()
    kept = []
    for i in sorted(range(len(boxes)), key=lambda i: -scores[i]):
        rivals = [j for j in kept if labels is None or labels[j] == labels[i]]
        if all(iou(boxes[j], boxes[i]) <= max_iou for j in rivals):
            kept.append(i)
    return kept


def suppress(boxes, scores, evidence, least, overlap, inside, lead, reach):
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    alive = scores >= least
    kept = []
    for i, box in enumerate(boxes):
        if alive[i]:
            common = np.prod(np.clip(np.minimum(boxes, box)[:, 2:] - np.maximum(boxes, box)[:, :2], 0, None), axis=1)
            near = (common / (areas + areas[i] - common) > overlap) & (np.arange(len(boxes)) >= i)
            weights = near * np.clip(1 - (scores[i] - scores) / reach, 0, None) ** 2
            kept.append([*np.average(boxes, axis=0, weights=weights), scores[i]])
            alive &= ~near & ~((common / areas > inside) & (evidence < evidence[i] + lead))
    return np.array(kept)
