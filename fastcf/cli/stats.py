"""``fastcf stats``."""

from pathlib import Path

import click

import fastcf
from fastcf._dependencies import require
from fastcf.cli._inputs import images_in
from fastcf.cli._messages import Failures, counted, note, noting_compilation
from fastcf.cli._options import PATH
from fastcf.cli._outputs import check_outputs

_CONNECT_SECONDS = 10


@click.command()
@click.argument("sources", metavar="IMAGES...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, required=True, help="File to write, such as background.npz.")
@click.option(
    "--max-shape", type=(int, int), default=(26, 26), metavar="ROWS COLUMNS", help="The largest template, in cells."
)
@click.option("--cell-size", type=int, default=5, help="A cell's side, in pixels. Detectors take it from the file.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers see the same paths.")
def stats(
    sources: tuple[Path, ...], output: Path, max_shape: tuple[int, int], cell_size: int, scheduler: str | None
) -> None:
    """Gather background statistics, to reuse with train --background.

    IMAGES are files, or folders that are searched with their subfolders.
    """
    images = images_in(sources)
    failures = Failures()
    check_outputs([output], images)
    note(f"Gathering statistics of {counted(len(images), 'image')}.")
    if scheduler:
        require("distributed")
        from distributed import Client

        with Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
            if not client.nthreads():
                note("The cluster has no workers yet; waiting for one.")
            gathered = fastcf.distributed.stationary_stats(
                client, images, max_shape, cell_size=cell_size, on_error=failures.report
            )
    else:
        with noting_compilation():
            gathered = fastcf.background_stats(images, max_shape, cell_size=cell_size, on_error=failures.report)
    fastcf.save(gathered, output)
    click.echo(f"Wrote {output}")
    failures.finish(len(images))
