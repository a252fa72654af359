"""Regular grids of boxes laid over an image."""

from typing import NamedTuple


class Grid(NamedTuple):
    """Equal boxes laid over an image: box (i, j) has its corner at ``(x + j * x_step, y + i * y_step)``."""

    rows: int
    columns: int
    x: float
    y: float
    x_step: float
    y_step: float

    @property
    def first_centre(self) -> tuple[float, float]:
        """The centre of box (0, 0) as a point, for which the first pixel's centre is (0, 0)."""
        return self.x + (self.x_step - 1) / 2, self.y + (self.y_step - 1) / 2

    def grown(self, boxes: int) -> "Grid":
        """With `boxes` more on each side."""
        rows, columns, x, y, x_step, y_step = self
        return Grid(rows + 2 * boxes, columns + 2 * boxes, x - boxes * x_step, y - boxes * y_step, x_step, y_step)

    def part(self, top: int, left: int, rows: int, columns: int) -> "Grid":
        """The boxes from row `top` and column `left` on."""
        _, _, x, y, x_step, y_step = self
        return Grid(rows, columns, x + left * x_step, y + top * y_step, x_step, y_step)

    def divided(self, parts: int) -> "Grid":
        """With each box cut into `parts` by `parts`."""
        rows, columns, x, y, x_step, y_step = self
        return Grid(rows * parts, columns * parts, x, y, x_step / parts, y_step / parts)
