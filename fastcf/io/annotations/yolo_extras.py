"""The numbers after a YOLO line's first four: keypoints, or more of a polygon. A line does not say which."""

import warnings
from collections.abc import Mapping

import numpy as np

from fastcf.io.annotations.records import Box, Point, box_from_centre

EXTRA_FIELDS = (
    "the fields after `class cx cy width height` do not make a polygon; "
    "remove scores and track ids, and declare keypoints with a matching kpt_shape in data.yaml"
)
_MOST_LINES = 200  # enough to tell, since comparing edges takes the square of the vertices
_KEYPOINT_REACH = 1.2  # in box sides: keypoints on the outline often fall just outside the box
_NEARLY_ALL = 0.9  # by chance, fewer than half of the polygons spread over an image also read as boxes
_IMAGE_WITH_ROUNDING = (-0.01, -0.01, 1.01, 1.01)


def keypoints_in(values: list[float], step: int) -> dict[str, Point]:
    """A missing point is negative, or has visibility 0; where there is no visibility, it is (0, 0)."""
    points = {}
    for index in range(len(values) // step):
        x, y, *visibility = values[index * step : (index + 1) * step]
        if min(x, y) >= 0 and max(visibility or (x, y)) > 0:
            points[str(index)] = (x, y)
    return points


def check_polygons(lines: Mapping[str, list[float]]) -> None:
    """Refuse lines, given by their place, that were read as polygons but are boxes with extras. Warn if in doubt."""
    if len(set(map(len, lines.values()))) != 1:  # extras give every line the same length
        return
    stride = 1 + len(lines) // _MOST_LINES
    sample = dict(list(lines.items())[::stride])
    # One real polygon can look wrong by chance, but most of an export's will not.
    wrong = [where for where, values in sample.items() if _is_box_with_extras(values) or _crosses_itself(values)]
    if 2 * len(wrong) > len(sample):
        raise ValueError(f"{wrong[0]}: {EXTRA_FIELDS}")
    if sum(map(_may_be_box_with_keypoints, sample.values())) >= _NEARLY_ALL * len(sample):
        warnings.warn(
            f"{next(iter(sample))}: the lines are read as polygons, but also fit boxes with keypoints; "
            "if they are those, declare kpt_shape in data.yaml",
            stacklevel=2,
        )


def _is_box_with_extras(values: list[float]) -> bool:
    x, y, width, height, *extras = values
    if len(extras) == 2 and extras[1] in (0, 1):  # a score, and the first track's id
        return True
    box = box_from_centre(x, y, width, height)
    # Keypoints lie in their box. If a polygon's later vertices do, so does its second, which is (width, height).
    return _holds_keypoints(box, extras) and not _holds(box, (width, height))


def _may_be_box_with_keypoints(values: list[float]) -> bool:
    x, y, width, height, *extras = values
    box = box_from_centre(x, y, width, height)
    reach = box_from_centre(x, y, _KEYPOINT_REACH * width, _KEYPOINT_REACH * height)
    is_in_image = _holds(_IMAGE_WITH_ROUNDING, box[:2]) and _holds(_IMAGE_WITH_ROUNDING, box[2:])
    return is_in_image and _holds_keypoints(reach, extras)


def _holds_keypoints(box: Box, extras: list[float]) -> bool:
    readings = [keypoints_in(extras, step).values() for step in (2, 3) if len(extras) % step == 0]
    return any(all(_holds(box, point) for point in points) for points in readings)


def _holds(box: Box, point: Point) -> bool:
    x0, y0, x1, y1 = box
    x, y = point
    return x0 <= x <= x1 and y0 <= y <= y1


def _crosses_itself(values: list[float]) -> bool:
    """An outline does not, and a path through keypoints nearly always does."""
    starts = np.array(values).view(complex)
    edges = np.roll(starts, -1) - starts
    sides = (edges.conj()[:, None] * (starts - starts[:, None])).imag  # of vertex j, seen along edge i
    straddles = sides * np.roll(sides, -1, axis=1) < -1e-15  # edges that only touch must not count, for all rounding
    return bool((straddles & straddles.T).any())
