"""Named values on stdout, as aligned text or as JSON."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def print_report(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(report, indent=2, allow_nan=False))
        return
    rows = list(_indented(report))
    width = max(len(name) for name, _ in rows)
    click.echo("\n".join(f"{name:<{width}}  {_text(value)}".rstrip() for name, value in rows))


def print_table(by_class: Mapping[str, Mapping[str, Any]], headings: Mapping[str, str]) -> None:
    """One row a class, with the figures that have a heading."""
    rows = [["class", *headings.values()]]
    rows += [[name, *(_cell(figures[key]) for key in headings)] for name, figures in by_class.items()]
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


def _cell(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else _text(value)


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.4g}"
    return "-" if value is None else str(value)
