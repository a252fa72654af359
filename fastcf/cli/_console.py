"""What a person reads: reports on stdout; notes and one-line errors on stderr; exit codes."""

import io
import json
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import click

from fastcf._dependencies import require

_HEADINGS = {"average_precision": "AP 0.5", "ap50": "AP 0.5", "ap75": "AP 0.75"}
_SIGNALLED = 128  # shells add this to a signal's number


class PlainErrors(click.Group):
    """Turns the library's refusals and warnings into single lines, and a request to stop into an orderly exit."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the terminal's code page
            sys.stdout.reconfigure(errors="backslashreplace")
        if threading.current_thread() is threading.main_thread():
            # As an exception, the signal removes drafts on its way out.
            earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNALLED + number))
            ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, earlier))
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (OSError, ValueError, MemoryError, ImportError) as error:
            raise click.ClickException(describe(error)) from error
        except KeyboardInterrupt:
            note("\nInterrupted.")
            ctx.exit(_SIGNALLED + signal.SIGINT)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note(f"Warning: {message}".replace("partial=True", "--partial"))  # the library's advice names its own argument


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines()) or type(error).__name__


class Failures:
    """Names each image that fails, so that the rest go on and the command still ends with an error."""

    def __init__(self) -> None:
        self.count = 0

    def report(self, error: Exception) -> None:
        self.count += 1
        note(f"Error: {describe(error)}")

    def finish(self, total: int) -> None:
        if self.count:
            raise click.ClickException(f"{self.count:,} of {counted(total, 'image')} failed")


def note(text: str) -> None:
    wipe_progress_bar = "\r\x1b[K" if sys.stderr and sys.stderr.isatty() else ""
    click.echo(wipe_progress_bar + text, err=True)


@contextmanager
def noting_compilation() -> Iterator[None]:
    """Explain the wait, once, if Numba compiles. It sends this event only for a kernel that is not in its cache."""
    require("numba")
    from numba.core import event

    note_once = cache(lambda: note("Compiling the training code, which can take a minute. Later runs reuse it."))

    class Notice(event.Listener):
        def on_start(self, _: object) -> None:
            note_once()

        def on_end(self, _: object) -> None:
            """Nothing is said at the end."""

    with event.install_listener("numba:compile", Notice()):
        yield


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def print_report(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(report, indent=2, allow_nan=False))
        return
    rows = list(_indented(report))
    width = max(len(name) for name, _ in rows)
    click.echo("\n".join(f"{name:<{width}}  {_text(value)}".rstrip() for name, value in rows))


def print_table(by_class: Mapping[str, Mapping[str, Any]], keys: Sequence[str]) -> None:
    rows = [["class", *(_HEADINGS.get(key, key.replace("_", " ")) for key in keys)]]
    rows += [[name, *(_text(figures[key], ".3f") for key in keys)] for name, figures in by_class.items()]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        click.echo("  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]))


def _indented(report: Mapping[str, Any], indent: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in report.items():
        if isinstance(value, dict):
            yield f"{indent}{name}", ""
            yield from _indented(value, indent + "  ")
        else:
            yield f"{indent}{name}", value


def _text(value: object, digits: str = ".4g") -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return format(value, digits)
    return "-" if value is None else str(value)
