"""``fastcf demo``."""

from pathlib import Path

import click

from fastcf._dependencies import require
from fastcf.cli._options import PATH
from fastcf.cli._outputs import check_outputs


@click.command()
@click.option("-o", "--output", type=PATH, default="fastcf-demo.png", help="Picture to write.")
def demo(output: Path) -> None:
    """Detect a face, count coins and track a cat in sample images, and draw the results.

    The images come with scikit-image (the demo extra); nothing is downloaded.
    """
    require("skimage")
    from fastcf.cli._demo_jobs import run_jobs
    from fastcf.cli._drawing import picture_format, save_picture

    picture_format(output)
    check_outputs([output])
    save_picture(run_jobs(), output)
    click.echo(f"\nWrote {output}")
