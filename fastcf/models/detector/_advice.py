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


def advise(classes: tuple[str, ...], reports: tuple[ClassReport, ...], look_alikes: list[float]) -> None:
    """Warn once, if any class did poorly."""
    poor = [
        index
        for index, report in enumerate(reports)
        if report.average_precision is not None
        and (report.average_precision < ADVICE.poor_average_precision or look_alikes[index] >= ADVICE.look_alikes)
    ]
    if not poor:
        return
    results = [f"{classes[index]!r} has {reports[index].average_precision:.2f}" for index in poor[: ADVICE.most_named]]
    if len(poor) > ADVICE.most_named:
        results.append(f"and {len(poor) - ADVICE.most_named} more classes are as poor")
    message = f"held-out average precision is poor: {', '.join(results)}. "
    if max(look_alikes[index] for index in poor) >= ADVICE.look_alikes:
        message += (
            "Many unlabelled places score as high as the boxes, so the labels may be partial: if those are objects "
            "too, label them or pass partial=True. Otherwise, add"
        )
    else:
        message += "Add"
    message += " more examples, draw the boxes alike, or give objects that look different their own labels"
    warnings.warn(message, UserWarning, stacklevel=4)  # the caller of `fit`
