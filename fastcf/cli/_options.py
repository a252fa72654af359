"""Options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

PATH = click.Path(path_type=Path, readable=False)  # whoever opens a file names what is wrong with it
POSITIVE = click.FloatRange(0, min_open=True)
SCAN_SETTINGS = ("min_size", "max_size", "scale_step", "max_detections")
_SPLIT_HELP = "The split to use.  [default: train when training; otherwise val, else test]"


def _together(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


annotation_options = _together(
    click.option("--images", type=PATH, help="The folder of annotated images, if it is not in a usual place."),
    click.option("--label", metavar="CLASS", help="The class to use, if the annotations have several."),
    click.option("--split", metavar="NAME", help=_SPLIT_HELP),
)
scan_options = _together(
    click.option("--min-size", type=POSITIVE, metavar="PIXELS", help="Smallest box height. Larger is much faster."),
    click.option("--max-size", type=POSITIVE, metavar="PIXELS", help="Largest box height."),
    click.option("--scale-step", type=float, help="Ratio between the sizes tried.  [default: 1.2]"),
    click.option("--max-detections", type=click.IntRange(1), default=100, help="Most boxes per image."),
)


def chosen(settings: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The named settings that have a value; the library's defaults serve for the others."""
    return {name: settings[name] for name in names if settings[name] is not None}


def refuse_options(names: Iterable[str], reason: str) -> None:
    """An option that would do nothing is a mistake, so say so."""
    context = click.get_current_context()
    for option in context.command.params:
        name = option.name or ""
        if name in names and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{'/'.join([option.opts[-1], *option.secondary_opts])} {reason}")
