"""Where the plots go."""

from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure

FOLDER = Path(__file__).parent.parent / "docs" / "figures"


@contextmanager
def panels(name, rows=1, columns=1):
    figure = Figure(figsize=(4.6 * columns, 3.5 * rows), layout="constrained")
    yield figure.subplots(rows, columns, squeeze=False).ravel()
    FOLDER.mkdir(exist_ok=True)
    figure.savefig(FOLDER / f"{name}.png", dpi=90)
