"""Warning of a poor held-out result, with what to try."""

import warnings
from dataclasses import dataclass

from fastcf.models.detector._state import ClassReport


@dataclass(frozen=True)
class AdviceSettings:
    poor_average_precision: float = 0.4
    look_alikes: float = 0.9  # for each labelled object, from which the labels look partial
    most_named: int = 5  # classes in one warning


ADVICE = AdviceSettings()
_REMEDIES = "more examples, draw the boxes alike, or give objects that look different their own labels"


def advise(classes: tuple[str, ...], reports: tuple[ClassReport, ...], look_alikes: list[float] | None) -> None:
    """Warn once, if any class did poorly or looks partly labelled. `look_alikes` is None if labels are complete."""
    poor = [
        f"{name!r} has {report.average_precision:.2f}"
        for name, report in zip(classes, reports, strict=True)
        if report.average_precision is not None and report.average_precision < ADVICE.poor_average_precision
    ]
    partial = [repr(classes[index]) for index, count in enumerate(look_alikes or []) if count >= ADVICE.look_alikes]
    sentences = []
    if poor:
        sentences.append(f"held-out average precision is poor: {_listed(poor)}")
    if partial:
        sentences.append(
            f"{'The' if poor else 'the'} labels of {_listed(partial)} may be partial, since many unlabelled places "
            "score as high as the boxes. If those are objects too, label them or pass partial=True"
        )
    if sentences:
        sentences.append(f"{'Otherwise, add' if partial else 'Add'} {_REMEDIES}")
        warnings.warn(". ".join(sentences), UserWarning, stacklevel=4)  # the caller of `fit`


def _listed(entries: list[str]) -> str:
    named = ", ".join(entries[: ADVICE.most_named])
    others = len(entries) - ADVICE.most_named
    return f"{named} and {others} more" if others > 0 else named
