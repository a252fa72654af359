import numpy as np

class Rows:
    def __init__(self, image: np.ndarray, grid: tuple[int, int, float, float, float, float] | None = None) -> None: ...

def resample(rows: Rows, out: np.ndarray, start: int, stop: int) -> None: ...
def fhog(rows: Rows, cell: int, out: np.ndarray, start: int, stop: int) -> None: ...
def dense_cells(
    rows: Rows,
    boundaries: np.ndarray,
    upper_count: int,
    cell: int,
    out: np.ndarray,
    energy: np.ndarray,
    row_magnitude: np.ndarray,
    start: int,
    stop: int,
) -> None: ...
def dense_normalise(
    out: np.ndarray, energy: np.ndarray, cell: int, cells: int, floor: float, start: int, stop: int
) -> None: ...
