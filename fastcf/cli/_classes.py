"""Which classes to report, and under which names."""

from collections.abc import Iterable, Sequence

from fastcf.io import Dataset, fold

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
    if list(names.values()) == [UNNAMED]:
        return dict.fromkeys(names, _name_for_unnamed(labels, dataset))
    if labels:
        kept = {_learned_class(label, list(names.values())) for label in labels}
        names = {old: new for old, new in names.items() if new in kept}
    if dataset is None:
        return names
    theirs = [*classes_in(dataset), *dataset.category_ids]
    if set(theirs) == {UNNAMED} and len(names) == 1:
        return dict.fromkeys(names, UNNAMED)
    return {old: _spelling_in(theirs, new) or new for old, new in names.items()}


def _spelling_in(names: Sequence[str], wanted: str) -> str | None:
    """The name itself, else one that differs only in letter case."""
    if wanted in names:
        return wanted
    return next((name for name in names if fold(name) == fold(wanted)), None)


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
    if (name := _spelling_in(learned, label)) is None:
        raise ValueError(
            f"the model has no class {label!r}; it finds {', '.join(learned)}. --rename OLD NEW renames a class"
        )
    return name


def _name_for_unnamed(labels: Sequence[str], dataset: Dataset | None) -> str:
    """A model without class names finds whichever one class the user has in mind."""
    theirs = (classes_in(dataset) or list(dataset.category_ids)) if dataset else []
    candidates = [_spelling_in(theirs, label) or label for label in labels] or theirs
    _require_one(candidates, "the model has no class names")
    return candidates[0] if candidates else UNNAMED
