"""A row of thumbnails as one image, which draws many times faster than a panel for each."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from abm_jax.core.config import Config
from abm_jax.core.elements import Elements
from abm_jax.detection.results import Strokes
from abm_jax.images import Grey, resize
from abm_jax.plot import panels
from abm_jax.widgets.canvas import MARGIN_PX, WIDTH_PX, Canvas, fitted
from abm_jax.widgets.stamps import stamp

_GAP_PX = 6


class Strip:
    """`count` cells across the canvas, for images shaped about like `shape`. Its panel counts in pixels."""

    def __init__(self, count: int, shape: Sequence[float], max_height_px: int = 146) -> None:
        self.count, self._pitch = count, (WIDTH_PX - 2 * MARGIN_PX + _GAP_PX) // count
        self.width_px = self._pitch - _GAP_PX
        self.height_px = max(round(fitted(shape, self.width_px, max_height_px)[1]), 24)

    def panel(self, canvas: Canvas, top: float, title: str) -> Axes:
        """Add a panel for the cells."""
        width = self.count * self._pitch - _GAP_PX
        ax = canvas.panel(MARGIN_PX, top, width, self.height_px, title)
        ax.set(xlim=(0, width), ylim=(self.height_px, 0))
        return ax

    def left(self, cell: int) -> int:
        """Where a cell starts."""
        return cell * self._pitch

    def _place(self, cell: int, shape: Sequence[int]) -> tuple[int, int, float]:
        """The top, the left and the zoom of an image in a cell."""
        width, height = fitted(shape, self.width_px, self.height_px)
        top, left = int(self.height_px - height) // 2, int(self.width_px - width) // 2
        return top, self.left(cell) + left, width / shape[1]

    def thumbnail(self, image: Grey) -> Grey:
        """The image at the size of a cell."""
        width, height = fitted(image.shape, self.width_px, self.height_px)
        return resize(image, (max(round(height), 1), max(round(width), 1)))

    def photo(self, image: Grey) -> Float[np.ndarray, "rows cols 3"]:
        """A thumbnail in colour, dimmed so that strokes stand out."""
        small = self.thumbnail(image)
        return (0.7 * (small - small.min()) / (np.ptp(small) or 1))[..., None].repeat(3, axis=2)

    def show(self, ax: Axes, thumbnails: Sequence[Float[np.ndarray, "rows cols 3"]]) -> None:
        """Fill the first cells."""
        sheet = np.full((self.height_px, self.count * self._pitch - _GAP_PX, 4), 255, np.uint8)
        for cell, colors in enumerate(thumbnails):
            rows, cols, _ = colors.shape
            top, left = (self.height_px - rows) // 2, self.left(cell) + (self.width_px - cols) // 2
            sheet[top : top + rows, left : left + cols, :3] = 255 * colors.clip(0, 1)
        stamp(ax, sheet, ax.bbox.min)

    def points(self, cell: int, shape: Sequence[int], points: np.ndarray) -> Float[np.ndarray, "points 2"]:
        """The (x, y) in the panel of (row, col) points of the image of `shape` in a cell."""
        top, left, zoom = self._place(cell, shape)
        return (points[:, ::-1] + 0.5) * zoom + (left, top)

    def strokes(
        self,
        ax: Axes,
        cell: int,
        shape: Sequence[int],
        elements: Elements | Strokes,
        strengths: np.ndarray,
        config: Config,
        *,
        color: str,
        scale: float = 1.0,
    ) -> None:
        """`plot.strokes` over the image of `shape` in a cell."""
        cols, rows = self.points(cell, shape, np.column_stack([elements.rows, elements.cols])).T
        moved, zoom = Elements(elements.orientations, rows, cols), self._place(cell, shape)[2]
        drawn = panels.strokes(ax, moved, strengths, config, scale=scale * zoom, color=color)
        self.confine(ax, drawn, cell, shape)

    def confine(self, ax: Axes, artist: Artist, cell: int, shape: Sequence[int]) -> None:
        """Keep an artist within the image of `shape` in a cell."""
        corners = self.points(cell, shape, np.array([(0, 0), shape]) - 0.5)
        (left, top), (right, bottom) = ax.transData.transform(corners)
        artist.set_clip_box(Bbox([[left, bottom], [right, top]]))
