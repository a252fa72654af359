"""Which classes to report, and under which names."""

from collections.abc import Iterable, Sequence

from fastcf.io import Dataset, fold
from fastcf.metrics import match_classes

UNNAMED = "object"  # the class of boxes that were given none, and of every model of format 1


def classes_in(dataset: Dataset) -> list[str]:
    return sorted({label for labels in dataset.labels for label in labels})


def class_names(
    learned: Sequence[str], labels: Sequence[str], renames: Iterable[tuple[str, str]], dataset: Dataset | None
) -> dict[str, str]:
    """Map the classes that `labels` keep, or all, to their names in results: the annotations' spelling, if any."""
    names = {name: name for name in learned}
    for old, new in renames:
        names[_learned_class(old, learned)] = new
    if labels and list(names.values()) == [UNNAMED]:
        _require_one(labels, "the model has no class names")
        names = dict.fromkeys(names, labels[0])
    elif labels:
        kept = {_learned_class(label, list(names.values())) for label in labels}
        names = {old: new for old, new in names.items() if new in kept}
    if dataset is None:
        return names
    try:
        theirs = match_classes(list(names.values()), classes_in(dataset), list(dataset.category_ids))
    except ValueError as error:  # the library's advice names its own argument
        raise ValueError(str(error).replace("classes=", "--label", 1)) from None
    return {old: theirs[new] for old, new in names.items()}


def require_shared_class(ours: Sequence[str], theirs: Sequence[str]) -> None:
    if not set(ours) & set(theirs):
        raise ValueError(
            f"the model finds {', '.join(ours)}, but the annotations have {', '.join(theirs)}; "
            "if two of these names mean the same, give --rename OLD NEW"
        )


def landmark_classes(dataset: Dataset, labels: Sequence[str]) -> list[str]:
    """Several classes share a landmark model only if the user names them."""
    classes = classes_in(dataset)
    if not labels:
        _require_one(classes, f"a landmark model is for one kind of object, and there are {len(classes)} classes")
    return classes


def _require_one(classes: Sequence[str], reason: str) -> None:
    if len(classes) > 1:
        raise ValueError(f"{reason}, so choose one with --label: {', '.join(classes)}")


def _learned_class(label: str, learned: Sequence[str]) -> str:
    if (name := label if label in learned else {fold(each): each for each in learned}.get(fold(label))) is None:
        raise ValueError(
            f"the model has no class {label!r}; it finds {', '.join(learned)}. --rename OLD NEW renames a class"
        )
    return name
