"""What the steps of detection hand on to each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastcf.models.detector._poses import upright_boxes


class Table:
    """A dataclass of arrays that have one entry a row."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, tables: list[Self]) -> Self:
        """The rows of one or more tables, in turn."""
        return cls(*map(np.concatenate, zip(*(vars(table).values() for table in tables), strict=True)))


@dataclass(frozen=True)
class Candidates(Table):
    """Places where an object may be. Scores are raw: about a standard deviation of the background a unit."""

    boxes: np.ndarray  # (n, 4), before they are turned; they may cross the image's border
    angles: np.ndarray
    classes: np.ndarray
    templates: np.ndarray  # the index of the template that found each
    scores: np.ndarray
    evidence: np.ndarray  # the scores before any prior on size

    @property
    def upright(self) -> np.ndarray:
        return upright_boxes(self.boxes, self.angles)
