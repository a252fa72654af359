"""What goes to stderr: notes, and errors as one line with an exit code."""

import sys
import warnings
from typing import Any

import click

_INTERRUPTED = 130  # as shells report SIGINT


class PlainErrors(click.Group):
    """Turns the library's refusals and warnings into single lines."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (OSError, ValueError, MemoryError, ModuleNotFoundError) as error:
            raise click.ClickException(describe(error)) from error
        except KeyboardInterrupt:
            note("\nInterrupted.")
            ctx.exit(_INTERRUPTED)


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


def counted(count: int, noun: str, plural: str = "") -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"
