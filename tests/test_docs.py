"""Every example in the README and the manual runs, a page at a time."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *)```(python|console)[ \t]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:\w+=\S+ )*fastcf\b(?:.*\\\n)*.*)", re.MULTILINE)

# Under `python -c` there is no main file, so worker processes do not run the page again.
RUNNER = """
def run():
    import json, subprocess, sys

    for language, line, text in json.load(sys.stdin):
        if language == "python":
            exec(compile("\\n" * line + text, sys.argv[1], "exec"), globals())
        else:
            subprocess.run(text, shell=True, check=True)

globals().pop("run")()
"""


def examples(text):
    """The Python blocks and fastcf commands of a page, in order, as (language, line of the fence, text)."""
    for block in BLOCK.finditer(text):
        language = block[2]
        body = textwrap.dedent(block[3])
        line = text.count("\n", 0, block.start()) + 1
        for example in [body] if language == "python" else COMMAND.findall(body):
            yield language, line, example.replace("\\\n", " ") if language == "console" else example


def run_page(page, folder):
    steps = json.dumps(list(examples(page.read_text(encoding="utf-8"))))
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    environment = os.environ | {"MPLBACKEND": "Agg", "PATH": path}
    command = [sys.executable, "-c", RUNNER, str(page)]
    return subprocess.run(
        command, input=steps, cwd=folder, env=environment, capture_output=True, text=True, timeout=900
    )


def has_examples(page):
    return any(examples(page.read_text(encoding="utf-8")))


def test_the_examples_are_found():
    assert has_examples(ROOT / "docs" / "detectors.md") and not has_examples(ROOT / "docs" / "experiments.md")


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    result = run_page(page, tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("broken", "message"),
    [("```python\nassert x == 2\n```", "line 8"), ("```console\n$ fastcf \\\n  nonsense\n```", "nonsense")],
)
def test_a_broken_example_is_caught(broken, message, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nx = 1\n```\n```console\n$ make nothing\n```\n{broken}\n")
    result = run_page(page, tmp_path)
    assert result.returncode != 0 and message in result.stderr
