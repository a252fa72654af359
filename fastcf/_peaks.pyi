import numpy as np

def local_maxima(response: np.ndarray, least: float, start: int, stop: int, out: np.ndarray) -> int: ...
def describe(responses: np.ndarray, peaks: np.ndarray, exclude: int, work: np.ndarray, out: np.ndarray) -> None: ...
def suppress(
    boxes: np.ndarray,
    scores: np.ndarray,
    evidence: np.ndarray,
    least: float,
    overlap: float,
    inside: float,
    lead: float,
    reach: float,
    removed: np.ndarray,
    out: np.ndarray,
) -> int: ...
