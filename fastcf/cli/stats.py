"""``fastcf stats``."""

from pathlib import Path

import click

import fastcf
from fastcf._dependencies import require
from fastcf.cli._console import Failures, counted, note, noting_compilation
from fastcf.cli._inputs import images_in
from fastcf.cli._outputs import guard_outputs


def run(
    sources: tuple[Path, ...],
    output: Path,
    force: bool,
    max_shape: tuple[int, int],
    cell_size: int,
    scheduler: str | None,
) -> None:
    images = images_in(sources)
    failures = Failures()
    outputs = guard_outputs([], images, force, model=output)
    note(f"Gathering statistics of {counted(len(images), 'image')}.")
    if scheduler:
        with require("distributed").Client(scheduler, timeout="10s", set_as_default=False) as client:
            if not client.nthreads():
                note("The cluster has no workers yet; waiting for one.")
            gathered = fastcf.distributed.stationary_stats(
                client, images, max_shape, cell_size=cell_size, on_error=failures.report
            )
    else:
        with noting_compilation():
            gathered = fastcf.background_stats(images, max_shape, cell_size=cell_size, on_error=failures.report)
    with outputs:
        fastcf.save(gathered, output)
    click.echo(f"Wrote {output}")
    failures.finish(len(images))
