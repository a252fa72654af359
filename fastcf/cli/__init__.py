"""The ``fastcf`` command. Its modules import NumPy and the rest only once a command runs, so ``--help`` is quick."""

import atexit
import gc

from fastcf._dependencies import require

# ruff: noqa: E402
require("click")

import click

import fastcf
from fastcf.cli._messages import PlainErrors
from fastcf.cli.count import count
from fastcf.cli.demo import demo
from fastcf.cli.evaluate import evaluate
from fastcf.cli.info import info
from fastcf.cli.predict import predict
from fastcf.cli.stats import stats
from fastcf.cli.track import track
from fastcf.cli.train import train

__all__ = ["main"]


@click.group(
    cls=PlainErrors,
    commands=[train, predict, evaluate, count, track, stats, info, demo],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100},
)
@click.version_option(fastcf.__version__, prog_name="fastcf")
def main() -> None:
    """Train and run object detectors and landmark localisers on a CPU.

    Results go to stdout and progress to stderr. Set FASTCF_NUM_THREADS to limit the threads.
    """
    atexit.register(gc.freeze)  # spares the collections at exit, which walk every imported module
