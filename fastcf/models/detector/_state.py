"""What a trained detector holds, as objects and as the plain data of a file."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from fastcf._runtime import MAX_VALUE, number, plane_shape, whole_number
from fastcf.features import FHOG_CHANNELS, SCALE_STEP
from fastcf.geometry import LEAST_SIDE, MOST_SIDE
from fastcf.models._stored import check_array
from fastcf.models.detector._calibration import Calibration
from fastcf.models.detector._descriptor import CHANNELS, DESCRIPTOR, GEOMETRY, GREY_CHANNELS, Embedding
from fastcf.models.detector._detections import DEFAULT_LABEL
from fastcf.models.detector._poses import OFFSETS
from fastcf.models.detector._refiner import Head, Refiner
from fastcf.models.detector._template import Template
from fastcf.models.detector._window import MAX_SIDE

_VERSION_1_SLOPE = 2.5


@dataclass(frozen=True)
class ClassReport:
    """One class's held-out results. None stands for what could not be measured."""

    precision: float | None
    recall: float | None
    average_precision: float | None
    boxes: int | None


@dataclass(frozen=True)
class Learned:
    """The attributes of a trained `Detector`."""

    templates_: tuple[Template, ...]
    mean_: np.ndarray
    cell_size_: int
    scale_step_: float
    classes_: list[str]
    calibration_: Calibration
    refiner_: Refiner | None
    report_: dict[str, dict[str, Any]]
    fingerprint_: tuple[float, ...] | None


def to_plain(learned: Learned) -> dict[str, Any]:
    """Dicts, tuples, numbers and arrays."""
    plain = _plain(learned)
    plain["report_"] = tuple(learned.report_.values())  # a class may have any name, which a file's keys may not
    return plain


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def from_plain(plain: dict[str, Any]) -> Learned:
    """The inverse of `to_plain`. Arrays may still be unread."""
    parts: dict[str, Any] = {
        "templates_": tuple(Template(**template) for template in plain["templates_"]),
        "classes_": list(plain["classes_"]),
        "calibration_": Calibration(**plain["calibration_"]),
        "refiner_": None if plain["refiner_"] is None else _refiner(**plain["refiner_"]),
        "report_": {name: dict(report) for name, report in zip(plain["classes_"], plain["report_"], strict=True)},
    }
    return Learned(**plain | parts)


def _refiner(embedding: dict, grey_head: dict, colour_head: dict | None, proposal_score: float) -> Refiner:
    colour = None if colour_head is None else _head(**colour_head)
    return Refiner(Embedding(**embedding), _head(**grey_head), colour, proposal_score)


def _head(calibration: dict | None, **rest: Any) -> Head:
    return Head(**rest, calibration=None if calibration is None else Calibration(**calibration))


def from_version_1(state: dict[str, Any]) -> None:
    """One template for one class, scanned at every larger size, with no second stage."""
    state["settings"].update(refine=False, partial="auto", rotations=1)
    old = state["learned"]
    if not old:
        return
    template = Template(
        weights=old.pop("template_"),
        box_shape=old.pop("box_shape_"),
        angle=0.0,
        class_index=0,
        min_size=old.pop("min_size_"),
        max_size=MOST_SIDE**2,
        typical_size=old.pop("typical_size_"),
        preferred_size=old.pop("preferred_size_"),
    )
    old.update(
        templates_=(vars(template),),
        scale_step_=SCALE_STEP,
        classes_=(DEFAULT_LABEL,),
        calibration_=_plain(Calibration((old.pop("threshold_"),), _VERSION_1_SLOPE)),
        refiner_=None,
        report_=(_plain(ClassReport(None, None, None, None)),),
        fingerprint_=None,  # the extractor was known only by name
    )


def check_layout(learned: Learned, is_fhog: bool) -> None:
    """Raise an error unless training could have made this."""
    classes = learned.classes_
    if not all(isinstance(name, str) for name in classes) or list(learned.report_) != list(classes):
        raise ValueError("classes_ must hold different strings, which are the keys of report_")
    for report in learned.report_.values():
        for value in vars(ClassReport(**report)).values():
            number("report_", 0 if value is None else value)
    (n_channels,) = check_array("mean_", learned.mean_, np.float32, (FHOG_CHANNELS if is_fhog else None,))
    if not learned.templates_:
        raise ValueError("templates_ must not be empty")
    for template in learned.templates_:
        _check_template(template, n_channels, len(classes))
    number("scale_step_", learned.scale_step_, 1.01, 4)
    _check_calibration(learned.calibration_, len(classes))
    if learned.refiner_ is not None:
        _check_refiner(learned.refiner_, len(classes))
    if learned.fingerprint_ is not None:
        for entry in learned.fingerprint_:
            number("fingerprint_", entry, -MAX_VALUE, MAX_VALUE)


def _check_template(template: Template, n_channels: int, n_classes: int) -> None:
    _, rows, columns = check_array("a template", template.weights, np.float32, (n_channels, None, None))
    plane_shape("the shape of a template", (rows, columns), MAX_SIDE)
    height, width = template.box_shape
    for side in (height, width):
        number("box_shape", side, 1e-4, MAX_SIDE)
    number("angle", template.angle, -180, 180)
    whole_number("class_index", template.class_index, 0, n_classes - 1)
    for name in ("min_size", "max_size", "typical_size", "preferred_size"):
        number(name, getattr(template, name), LEAST_SIDE**2, MOST_SIDE**2)


def _check_calibration(calibration: Calibration, n_classes: int) -> None:
    if len(calibration.thresholds) != n_classes:
        raise ValueError(f"thresholds must have one entry for each of the {n_classes} classes")
    for threshold in calibration.thresholds:
        number("thresholds", threshold, -MAX_VALUE, MAX_VALUE)
    number("slope", calibration.slope, 1e-3, 1e3)


def _check_refiner(refiner: Refiner, n_classes: int) -> None:
    embedding = refiner.embedding
    cells = DESCRIPTOR.cells**2
    number("proposal_score", refiner.proposal_score, -MAX_VALUE, MAX_VALUE)
    number("context", embedding.context, 0.1, 10)
    smallest, largest = embedding.size_range
    number("size_range", largest, number("size_range", smallest, LEAST_SIDE**2), MOST_SIDE**2)
    _, shape = check_array("shape_axes", embedding.shape_axes, np.float32, (GREY_CHANNELS * cells, None))
    _, colour = check_array(
        "colour_axes", embedding.colour_axes, np.float32, ((CHANNELS - GREY_CHANNELS) * cells, None)
    )
    check_array("the embedding's mean", embedding.mean, np.float32, (shape + colour,))
    for head, length in ((refiner.grey_head, shape), (refiner.colour_head, shape + colour)):
        if head is None:
            continue
        count, _ = check_array("centres", head.centres, np.float32, (None, GEOMETRY + length))
        check_array("a head's weights", head.weights, np.float32, (count, n_classes + OFFSETS))
        check_array("intercept", head.intercept, np.float32, (n_classes + OFFSETS,))
        number("margin_share", head.margin_share, most=1)
        if head.calibration is not None:
            _check_calibration(head.calibration, n_classes)
