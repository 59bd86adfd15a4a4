"""A figure that is quick to draw again: what never changes is drawn once, and the rest on top of it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from PIL import Image

from abm_jax.core.config import Config
from abm_jax.core.elements import Elements
from abm_jax.detection.results import Strokes
from abm_jax.plot import panels
from abm_jax.plot.layout import Figure
from abm_jax.widgets.stamps import stamp, words

WIDTH_PX, MARGIN_PX = 920, 8
TEXT_COLOR, FAINT_COLOR = "#22262b", "#6b7280"
INKS = ("#d99a00", "#0b8ba3", "#e0409f", "#2f9e44", "#d9590f")  # `panels.COLORS`, darker, for white paper
PICKED, PICKED_INK = panels.COLORS[2], INKS[2]
BAR_COLOR, IDLE_COLOR = "#f2b632", "#dcdfe3"
_DPI = 96


class Canvas:
    """One figure for the life of a widget, with panels placed in pixels from its top-left corner."""

    def __init__(self, height_px: int) -> None:
        self.height_px = height_px
        self.figure = Figure(figsize=(WIDTH_PX / _DPI, height_px / _DPI), dpi=_DPI, facecolor="white")
        self._agg = FigureCanvasAgg(self.figure)
        self._backdrop: Any = None

    def panel(
        self, left: float, top: float, width: float, height: float, title: str = "", *, framed: bool = False
    ) -> Axes:
        """Add a panel without ticks. An image of another shape keeps to its top-left corner."""
        box = np.array([left, self.height_px - top - height, width, height])
        ax = self.figure.add_axes(tuple(box / np.tile([WIDTH_PX, self.height_px], 2)), xticks=[], yticks=[])
        ax.spines[:].set_color("0.8")
        ax.set(autoscale_on=False, anchor="NW", frame_on=framed)
        ax.annotate(title, (left, self.height_px - top + 7), xycoords="figure pixels", size=10, c=TEXT_COLOR)
        return ax

    def chart(self, left: float, top: float, width: float, height: float, title: str, **axes: Any) -> Axes:
        """Add a panel with the fixed limits, ticks and labels that `axes` gives to Matplotlib's `set`."""
        ax = self.panel(left, top, width, height, title, framed=True)
        ax.set(**axes)
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8, length=2, pad=2, colors=FAINT_COLOR)
        for axis in (ax.xaxis, ax.yaxis):
            axis.labelpad = 2
            axis.label.set(size=8.5, color=FAINT_COLOR)
        return ax

    def _artists(self) -> list[Artist]:
        kinds = ("images", "collections", "lines", "patches", "artists", "texts")
        return [artist for ax in self.figure.axes for kind in kinds for artist in getattr(ax, kind)]

    @contextmanager
    def frame(self) -> Iterator[None]:
        """Draw what the block adds to the panels over the backdrop, and then let go of it."""
        if self._backdrop is None:
            self._agg.draw()
            self._backdrop = self._agg.copy_from_bbox(self.figure.bbox)
        lasting = set(self._artists())
        try:
            yield
            self._agg.restore_region(self._backdrop)
            for ax in self.figure.axes:
                ax.apply_aspect()
            for artist in sorted(self._artists(), key=Artist.get_zorder):
                if artist not in lasting:
                    if isinstance(artist, AxesImage):  # resampling four colours would take longer
                        artist.set_interpolation_stage("data")
                    self.figure.draw_artist(artist)
        finally:
            for artist in set(self._artists()) - lasting:
                artist.remove()

    def picture(self) -> Image.Image:
        """The last frame."""
        return Image.fromarray(np.asarray(self._agg.buffer_rgba())).convert("RGB")

    def percent(self, ax: Axes, rows: Any, cols: Any) -> Float[np.ndarray, "points 2"]:
        """Where points of a panel lie in the picture, in per cent from its left and its top."""
        x, y = ax.transData.transform(np.column_stack([cols, rows])).T
        return 100 * np.column_stack([x / WIDTH_PX, 1 - y / self.height_px])


def headline(ax: Axes, text: str, color: str = TEXT_COLOR) -> None:
    """A number that changes, at the right end of a panel's title."""
    x, y = ax.figure.transFigure.transform(ax.get_position(original=True).max)
    stamp(ax, words(text.replace("-", "−"), color, 13, "bold"), (x, y + 3), anchor=(1, 0))


def y_range(ax: Axes, low: float, high: float, number_format: str) -> None:
    """Give a chart limits that change, and label them."""
    ax.set_ylim(low, high)
    left, right = ax.get_xlim()
    ax.plot((left, right), (0, 0), color=FAINT_COLOR, linewidth=0.6)
    for side, value in enumerate([low, high]):
        label = words(f"{value:{number_format}} ".replace("-", "−"), FAINT_COLOR)
        stamp(ax, label, ax.transData.transform((left, value)), anchor=(1, side))


def ring(ax: Axes, row: float, col: float) -> None:
    """Circle a point of a heat map."""
    ax.plot(col, row, "o", markersize=14, fillstyle="none", color=panels.COLORS[1], markeredgewidth=2)


def peak_map(ax: Axes, scores: Float[np.ndarray, "rows cols"], brightest: float) -> float:
    """Draw a map of scores with its peak circled and named, and return that peak."""
    darkest = float(np.percentile(scores[::3, ::3], 20))
    panels.heat_map(scores, ax=ax, limits=(darkest, float(brightest)), colorbar=False)
    ring(ax, *divmod(int(scores.argmax()), scores.shape[1]))
    headline(ax, f"peak {scores.max():.1f}")
    return float(scores.max())


def bars(ax: Axes, places: Any, heights: Any, color: Any, *, width: float = 0.8, bottoms: Any = 0.0) -> None:
    """A bar chart as one artist, where Matplotlib's own makes one for each bar."""
    places, heights, bottoms = np.broadcast_arrays(places, heights, bottoms)
    x = places.reshape(-1, 1) + width * np.array([-0.5, -0.5, 0.5, 0.5])
    y = bottoms.reshape(-1, 1) + heights.reshape(-1, 1) * np.array([0, 1, 1, 0])
    corners: Any = np.stack([x, y], axis=-1)
    ax.add_collection(PolyCollection(corners, facecolors=color, linewidths=0), autolim=False)


def mark(ax: Axes, elements: Elements | Strokes, which: Any, config: Config, color: str) -> None:
    """Draw some of the elements again, in full colour."""
    chosen = Elements(*(np.atleast_1d(values[which]) for values in elements[:3]))
    panels.strokes(ax, chosen, np.ones(len(chosen.rows)), config, color=color).set(edgecolor=color, lw=0.8)


def whole_ticks(first: int, last: int) -> list[int]:
    """A few round numbers from `first` to `last`."""
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=True).tick_values(first, max(last, first + 1))
    return [first, *(int(tick) for tick in ticks if first < tick <= last)]


def fitted(shape: Sequence[float], width: float, height: float) -> tuple[float, float]:
    """The (width, height) of the largest panel for an image of `shape` within those bounds."""
    zoom = min(height / shape[0], width / shape[1])
    return shape[1] * zoom, shape[0] * zoom
