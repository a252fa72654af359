"""Tools that read annotations at run time can resolve those of every public name."""

import inspect
from operator import attrgetter
from typing import get_type_hints

import pytest

import fastcf

NAMES = fastcf.__all__ + [
    f"{module}.{name}" for module in fastcf._SUBMODULES for name in getattr(fastcf, module).__all__
]


def is_ours(function):
    return (getattr(function, "__module__", None) or "").startswith("fastcf.")


def functions_of(value):
    """A function itself; or a class's constructor, operators, public methods and properties that fastcf defines."""
    if not inspect.isclass(value):
        return [value]
    members = [member for name, member in inspect.getmembers(value) if name[0] != "_" or name.endswith("__")]
    functions = [getattr(member, "fget", getattr(member, "func", member)) for member in members]
    return [each for each in functions if inspect.isroutine(each) and is_ours(each)]


@pytest.mark.parametrize("name", [name for name in NAMES if callable(attrgetter(name)(fastcf))])
def test_every_hint_resolves(name):
    value = attrgetter(name)(fastcf)
    for each in [value, *functions_of(value)]:
        assert get_type_hints(each).keys() >= inspect.get_annotations(each).keys()


def test_hints_name_the_solvers_own_class():
    assert fastcf.Detector.fit in functions_of(fastcf.Detector)
    assert fastcf.StationaryStats in get_type_hints(fastcf.Detector.fit)["background"].__args__
    assert get_type_hints(fastcf.background_stats)["return"] is fastcf.StationaryStats
