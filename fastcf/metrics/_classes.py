"""Which class of the annotations each class of a model stands for."""

import unicodedata
from collections.abc import Sequence

UNNAMED = "object"  # the class of boxes that were given none, and of every model of format 1


def match_classes(learned: Sequence[str], annotated: Sequence[str], declared: Sequence[str] = ()) -> dict[str, str]:
    """Map a model's classes to the annotations' names: the same name, else the same in another letter case.

    If each side has one class and either is unnamed (``"object"``), they match. A class with no match keeps its name.

    Parameters
    ----------
    learned, annotated : sequence of str
        The model's classes, and those that have boxes.
    declared : sequence of str
        Other classes that the annotations list.

    Returns
    -------
    dict
    """
    theirs = [*annotated, *declared]
    if list(learned) == [UNNAMED] and (candidates := annotated or declared) and UNNAMED not in candidates:
        if len(candidates) > 1:
            raise ValueError(f"the model has no class names, so choose one with classes=: {', '.join(candidates)}")
        return {UNNAMED: candidates[0]}
    if len(learned) == 1 and set(theirs) == {UNNAMED}:
        return {learned[0]: UNNAMED}
    spellings = {_folded(name): name for name in reversed(theirs)}
    return {name: name if name in theirs else spellings.get(_folded(name), name) for name in learned}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
