import numpy as np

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
