"""Options that several commands share."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

PATH = click.Path(path_type=Path, readable=False)  # whoever opens a file names what is wrong with it
POSITIVE = click.FloatRange(0, min_open=True)
DETECTION_SETTINGS = ("threshold", "renames", "min_size", "max_size", "scale_step", "max_detections")
_SPLIT_HELP = "The split to use.  [default: train when training; otherwise val, else test]"


class BoxType(click.ParamType):
    name = "X0,Y0,X1,Y1"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, ...]:
        try:
            x0, y0, x1, y1 = map(float, value.split(","))
        except ValueError:
            self.fail(f"{value!r} must be four numbers with commas between, such as 40,30,120,150", param, ctx)
        return x0, y0, x1, y1


def _together(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


annotation_options = _together(
    click.option("--images", type=PATH, help="The folder of annotated images, if it is not in a usual place."),
    click.option("--label", "labels", metavar="CLASS", multiple=True, help="Use only this class. May be repeated."),
    click.option("--split", metavar="NAME", help=_SPLIT_HELP),
)
threshold_option = click.option("--threshold", type=click.FloatRange(0, 1), default=0.5, help="Lowest score to accept.")
size_options = _together(
    click.option("--min-size", type=POSITIVE, metavar="PIXELS", help="Smallest box height.  [default: as in training]"),
    click.option("--max-size", type=POSITIVE, metavar="PIXELS", help="Largest box height.  [default: as in training]"),
)
detection_options = _together(
    click.option("--detector", type=PATH, help="For a landmark model: a detector that finds the boxes."),
    threshold_option,
    click.option(
        "--rename", "renames", type=(str, str), metavar="OLD NEW", multiple=True, help="Rename a class of the model."
    ),
    size_options,
    click.option("--scale-step", type=float, help="Ratio between the sizes tried.  [default: the model's]"),
    click.option("--max-detections", type=click.IntRange(1), help="Most boxes per image.  [default: no limit]"),
)


def chosen(settings: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The named settings that have a value; the library's defaults serve for the others."""
    return {name: settings[name] for name in names if settings.get(name) is not None}


def refuse_options(names: Iterable[str], reason: str) -> None:
    """An option that would do nothing is a mistake, so say so."""
    context = click.get_current_context()
    for option in context.command.params:
        name = option.name or ""
        if name in names and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{'/'.join([option.opts[-1], *option.secondary_opts])} {reason}")
