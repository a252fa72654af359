"""The calls on images, boxes and responses, each set against what an expert would write with OpenCV or NumPy."""

from functools import partial

import cv2
import numpy as np
from scipy import ndimage

import fastcf

from . import baselines, inputs
from .answers import naive, require_close
from .timing import Case


def patches(count, side):
    """Square RGB patches, and the image that they tile, which is 100 patches wide."""
    image = inputs.real_image(100 * side, count // 100 * side)
    tiles = image.reshape(-1, side, 100, side, 3).swapaxes(1, 2)
    return np.ascontiguousarray(tiles).reshape(count, side, side, 3), image


def fhog_batch(count, side, cell_size):
    batch, image = patches(count, side)
    peer = partial(fastcf.fhog, image, cell_size)

    def verify(channels):
        some = np.linspace(0, count - 1, 20, dtype=int)
        expected = [naive().fhog(patch, cell_size) for patch in batch[some]]
        require_close(channels[some], expected, 1e-2, "the naive FHOG")

    return Case(partial(fastcf.fhog, batch, cell_size), {"the same pixels as one image": peer}, None, verify)


def dense_hog_batch(count, side):
    batch = patches(count, side)[0][..., 1:2].copy()
    batch[:, 0, 0] ^= 1  # the peer divides by zero on a blank patch

    def peer():
        return np.array([baselines.dense_hog(patch[..., 0]) for patch in batch])

    return Case(partial(fastcf.dense_hog, batch), {"NumPy + OpenCV": peer}, 2e-2)


def to_floats(pixels):
    return np.multiply(pixels, np.float32(1 / 255), dtype=np.float32)


def opencv_resize(image, box, shape, floats_first):
    """Only whole-pixel boxes inside the image. Resizing bytes is often faster, but rounds the result."""
    x0, y0, x1, y1 = box
    part = image[y0:y1, x0:x1]
    method = cv2.INTER_AREA if x1 - x0 > shape[1] else cv2.INTER_LINEAR
    if floats_first:
        return cv2.resize(to_floats(part), shape[::-1], interpolation=method)
    return to_floats(cv2.resize(part, shape[::-1], interpolation=method))


def opencv_turn(image, box, shape, angle, floats_first):
    """Shrink the square that holds the turned box, then turn that. The box and the shape are square."""
    x0, y0, x1, y1 = box
    side = x1 - x0
    margin = int(side * (abs(np.cos(np.radians(angle))) + abs(np.sin(np.radians(angle))) - 1) / 2) + 2
    part = image[y0 - margin : y1 + margin, x0 - margin : x1 + margin]
    if floats_first:
        part = to_floats(part)
    if side > shape[0]:
        size = round(len(part) * shape[0] / side)
        part = cv2.resize(part, (size, size), interpolation=cv2.INTER_AREA)
    centre = (len(part) - 1) / 2
    zoom = shape[0] / side * (side + 2 * margin) / len(part)
    matrix = cv2.getRotationMatrix2D((centre, centre), -angle, zoom)
    matrix[:, 2] += (shape[0] - 1) / 2 - centre
    turned = cv2.warpAffine(part, matrix, shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    return turned if floats_first else to_floats(turned)


def both_orders(peer):
    return {"OpenCV on floats": partial(peer, floats_first=True), "OpenCV on bytes": partial(peer, floats_first=False)}


def crop(side, size, angle=0, convert=np.asarray):
    image = convert(inputs.real_image(1920, 1080))
    box = (300, 200, 300 + side, 200 + side)
    peer = partial(opencv_resize, image, box, (size, size))
    if angle:
        peer = partial(opencv_turn, image, box, (size, size), angle)
    return Case(partial(fastcf.crop, image, box, (size, size), angle), both_orders(peer), 5e-2 if angle else 1e-2)


def crop_proposals(count, size):
    rng = np.random.default_rng(0)
    image = inputs.real_image(640, 480)
    corners = rng.integers(0, 300, (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(size + 1, 160, (count, 2))])

    def peer(floats_first):
        return np.array([opencv_resize(image, box, (size, size), floats_first) for box in boxes.tolist()])

    return Case(partial(fastcf.crop, image, boxes, (size, size)), both_orders(peer), 1e-2)


def numpy_nms(boxes, scores, iou):
    order = np.argsort(-scores)
    x0, y0, x1, y1 = boxes[order].T.copy()
    areas = (x1 - x0) * (y1 - y0)
    alive = np.ones(len(order), bool)
    for i in range(len(order)):
        if alive[i]:
            rest = slice(i + 1, None)
            width = np.maximum(np.minimum(x1[rest], x1[i]) - np.maximum(x0[rest], x0[i]), 0)
            common = width * (np.minimum(y1[rest], y1[i]) - np.maximum(y0[rest], y0[i]))
            alive[rest] &= common <= iou * (areas[rest] + areas[i] - common)
    return order[alive]


def nms(count, objects):
    """Boxes jittered about `objects` places, which are as far apart however many there are."""
    rng = np.random.default_rng(0)
    places = rng.uniform(0, 100 * objects**0.5, (objects, 2))
    corners = places[rng.integers(objects, size=count)] + rng.normal(0, 4, (count, 2))
    sizes = rng.uniform(40, 60, (count, 2))
    scores = ((rng.permutation(count) + 1) / count).astype(np.float32)
    boxes = np.hstack([corners, corners + sizes])
    peers = {
        "OpenCV": partial(cv2.dnn.NMSBoxes, np.hstack([corners, sizes]), scores, 0, 0.5),
        "NumPy": partial(numpy_nms, boxes, scores, 0.5),
    }
    return Case(partial(fastcf.nms, boxes, scores), peers, 0)


def peaks_by_filter(response, threshold, maximum_filter):
    is_peak = response == maximum_filter(response)
    if threshold is not None:
        is_peak &= response >= threshold
    flat = response.ravel()
    positions = np.flatnonzero(is_peak)
    positions = positions[np.argsort(-flat[positions])]
    values = flat[positions]
    rows, columns = np.divmod(positions, response.shape[1])
    points = np.empty((len(positions), 2))
    for axis, (at, step) in enumerate([(columns, 1), (rows, response.shape[1])]):
        before = flat.take(positions - step, mode="clip")
        after = flat.take(positions + step, mode="clip")
        inner = (at > 0) & (at < response.shape[1 - axis] - 1)
        curvature = np.where(inner, 2 * values - before - after, np.inf)
        points[:, axis] = at + 0.5 * (after - before) / curvature
    return points, values


def find_peaks(rows, columns, deviations=None):
    """Smooth noise, with a threshold of so many standard deviations. Peers order ties freely, so compare values."""
    response = ndimage.gaussian_filter(inputs.noise(rows, columns), 2)
    threshold = None if deviations is None else deviations * float(response.std())

    def peer(maximum_filter):
        return peaks_by_filter(response, threshold, maximum_filter)[1]

    peers = {
        "OpenCV dilate": partial(peer, partial(cv2.dilate, kernel=np.ones((3, 3), np.uint8))),
        "SciPy maximum_filter": partial(peer, partial(ndimage.maximum_filter, size=3)),
    }
    return Case(lambda: fastcf.find_peaks(response, threshold).values, peers, 0)


def opencv_psr(responses, exclude=5):
    """A view of one tiled mask gives the wrapped zone of any peak."""
    rows, columns = responses.shape[1:]
    mask = np.ones((rows, columns), np.uint8)
    mask[: 2 * exclude + 1, : 2 * exclude + 1] = 0
    tiled = np.tile(mask, (2, 2))
    ratios = []
    for response in responses:
        y, x = divmod(response.argmax(), columns)
        top, left = (exclude - y) % rows, (exclude - x) % columns
        mean, spread = cv2.meanStdDev(response, mask=tiled[top : top + rows, left : left + columns])
        ratios.append((response[y, x] - mean.item()) / spread.item())
    return np.array(ratios)


def psr(count, rows, columns):
    responses = inputs.noise(count, rows, columns)
    return Case(partial(fastcf.psr, responses), {"NumPy + OpenCV": partial(opencv_psr, responses)})


def green(image):
    return image[..., 1].copy()


# call -> work -> how to build the case. The smallest comes first.
CASES = {
    "fhog of a batch": {f"5000x32x32, cells of {cell}": partial(fhog_batch, 5000, 32, cell) for cell in (4, 8)},
    "dense_hog of a batch": {
        "1000x32x32": partial(dense_hog_batch, 1000, 32),
        "100x128x128": partial(dense_hog_batch, 100, 128),
    },
    "crop": {
        "75 to 32": partial(crop, 75, 32),
        "120 to 192": partial(crop, 120, 192),
        "450 to 192": partial(crop, 450, 192),
        "450 to 192, grey": partial(crop, 450, 192, convert=green),
        "800 to 64": partial(crop, 800, 64),
        "75 to 32, turned": partial(crop, 75, 32, 30),
        "450 to 192, turned": partial(crop, 450, 192, 30),
        "2000 boxes to 32": partial(crop_proposals, 2000, 32),
    },
    "nms": {
        f"{count} boxes on {objects} objects": partial(nms, count, objects)
        for count, objects in ((100, 10), (2000, 20), (5000, 2500))
    },
    "find_peaks": {
        "64x64": partial(find_peaks, 64, 64),
        "640x480": partial(find_peaks, 480, 640),
        "1920x1080, thresholded": partial(find_peaks, 1080, 1920, 3),
    },
    "psr": {
        "5x80x80": partial(psr, 5, 80, 80),
        "2000x36x18": partial(psr, 2000, 36, 18),
        "1x1080x1920": partial(psr, 1, 1080, 1920),
    },
}
