"""What goes to stderr: notes, and errors as one line with an exit code."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from fastcf._dependencies import require

_INTERRUPTED = 130  # as shells report SIGINT


class PlainErrors(click.Group):
    """Turns the library's refusals and warnings into single lines."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: note(f"Warning: {_in_command_terms(str(message))}")
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (OSError, ValueError, MemoryError, ImportError) as error:
            raise click.ClickException(describe(error)) from error
        except KeyboardInterrupt:
            note("\nInterrupted.")
            ctx.exit(_INTERRUPTED)


def _in_command_terms(message: str) -> str:
    """The library's advice names its own arguments."""
    return message.replace("partial=True", "--partial")


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines()) or type(error).__name__


class Failures:
    """Names each image that fails, so that the rest go on and the command still ends with an error."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def report(self, error: Exception) -> None:
        self.messages.append(describe(error))
        note(f"Error: {describe(error)}")

    def finish(self, total: int) -> None:
        if self.messages:
            raise click.ClickException(f"{len(self.messages):,} of {counted(total, 'image')} failed")


def note(text: str) -> None:
    wipe_progress_bar = "\r\x1b[K" if sys.stderr and sys.stderr.isatty() else ""
    click.echo(wipe_progress_bar + text, err=True)


@contextmanager
def noting_compilation() -> Iterator[None]:
    """Explain the wait, once, if Numba compiles. It sends this event only for a kernel that is not in its cache."""
    require("numba")
    from numba.core import event

    class Notice(event.Listener):
        is_given = False

        def on_start(self, _: object) -> None:
            if not self.is_given:
                self.is_given = True
                note("Compiling the training code, which can take a minute. Later runs reuse it.")

        def on_end(self, _: object) -> None:
            """Nothing is said at the end."""

    with event.install_listener("numba:compile", Notice()):
        yield


def counted(count: int, noun: str, plural: str = "") -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"
