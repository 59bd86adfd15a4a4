"""Single panels: an image, a map, a template, a sketch."""

import dataclasses
import unicodedata
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps, colors, rcParams
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import Polygon

from abm_jax.composition import Composite, Script
from abm_jax.core.config import Config
from abm_jax.core.elements import AnyArray, Elements
from abm_jax.detection.layers import MultiScaleDetection
from abm_jax.detection.results import Detection, Strokes
from abm_jax.images import ImageLike, load_image, resize
from abm_jax.multiscale import AnyTemplate, MultiScaleTemplate
from abm_jax.plot.layout import grid
from abm_jax.template import Template

COLORS = ("#ffd21f", "#27e0f0", "#ff6fc8", "#7dff63", "#ff9036")  # to stand out on grey
INK_COLORS = ("#b4231f", "#1259a8", "#1b7a36", "#7a3397", "#b05c00")  # to stand out on white
_MORE_COLORS = ("#9d86ff", "#00b89c", "#a8a800", "#ff5c7a")  # for further parts, on either
_HEAT = "magma"
_LARGEST_SHOWN_PX = 1600
_FADE = 0.45  # each coarser layer of a multi-scale template is so much fainter

# A bar in units of the filter's radius, as (along, across): straight sides and pointed ends.
_BAR = np.array([[-1, 0], [-0.8, 0.11], [0.8, 0.11], [1, 0], [0.8, -0.11], [-0.8, -0.11]])


def frame(ax: Axes | None, shape: tuple[int, ...], title: str | None = None) -> Axes:
    """Axes in the pixel coordinates of an image of `shape`."""
    height, width = (3.2 * side / max(shape[:2]) + 0.3 for side in shape[:2])
    ax = ax or grid(panel_inches=(height, width))[1][0]
    ax.set(xlim=(-0.5, shape[1] - 0.5), ylim=(shape[0] - 0.5, -0.5), xticks=[], yticks=[], aspect="equal")
    ax.spines[:].set_color("0.75")
    if title:
        ax.set_title(_spelt(title), fontsize=9, parse_math=False)
    return ax


def _spelt(text: str) -> str:
    """The text with a question mark for each letter that the font lacks."""
    if text.isascii() and text.isprintable():
        return text
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in rcParams["font.family"]]
    return "".join(
        letter if letter == "\n" or any(font.get_char_index(ord(letter)) for font in fonts) else "?"
        for letter in unicodedata.normalize("NFC", text)
    )


def caption(names: Sequence[str] | None, index: int, kind: str = "image", most_letters: int = 14) -> str:
    """An image's title: its name, shortened in the middle to fit a small panel, or else its number."""
    name = f"{kind} {index}" if names is None else names[index]
    first = most_letters // 3
    return name if len(name) <= most_letters else f"{name[:first]}…{name[first + 1 - most_letters :]}"


def spread(order: np.ndarray, count: int) -> list[int]:
    """Up to `count` entries, at even steps from the first to the last."""
    return order[np.linspace(0, len(order) - 1, min(count, len(order))).round().astype(int)].tolist()


def image(picture: ImageLike, *, ax: Axes | None = None, title: str | None = None, dim: float = 0.0) -> Axes:
    """A grey image over its own range, darkened by the share `dim`."""
    grey = load_image(picture)
    rows, cols = grey.shape
    ax = frame(ax, grey.shape, title)
    if (zoom := _LARGEST_SHOWN_PX / max(rows, cols)) < 1:
        grey = resize(grey, (max(round(rows * zoom), 1), max(round(cols * zoom), 1)))
    low, high = grey.min(), grey.max()
    extent = (-0.5, cols - 0.5, rows - 0.5, -0.5)
    ax.imshow(grey, cmap="gray", vmin=low, vmax=low + (high - low) / (1 - dim), extent=extent)
    return ax


def heat_colors(shares: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape 3"]:
    """The colours in which `heat_map` shows values from 0 to 1."""
    return colormaps[_HEAT](shares)[..., :3]


def heat_map(
    values: Float[AnyArray, "rows cols"],
    *,
    ax: Axes | None = None,
    title: str | None = None,
    limits: tuple[float | None, float | None] = (None, None),
    colorbar: bool = True,
) -> Axes:
    """One map, bright where it is high."""
    ax = frame(ax, values.shape, title)
    shown = ax.imshow(np.asarray(values), cmap=_HEAT, vmin=limits[0], vmax=limits[1])
    if colorbar:
        ax.figure.colorbar(shown, cax=ax.inset_axes((1.03, 0, 0.04, 1))).ax.tick_params(labelsize=8)
    return ax


def strokes(
    ax: Axes,
    elements: Elements | Strokes,
    strengths: Float[np.ndarray, " elements"],
    config: Config,
    *,
    scale: float = 1.0,
    color: str = "black",
) -> PolyCollection:
    """Add elements to a panel as bars, each as opaque as its strength from 0 to 1.

    Positions and orientations may lie between whole steps.
    """
    angles = np.pi / config.n_orientations * np.asarray(elements.orientations)[:, None]
    along, across = _BAR.T * config.filter_radius * scale
    rows = np.asarray(elements.rows)[:, None] - along * np.sin(angles) + across * np.cos(angles)
    cols = np.asarray(elements.cols)[:, None] + along * np.cos(angles) + across * np.sin(angles)
    shades = np.column_stack([np.tile(colors.to_rgb(color), (len(rows), 1)), np.clip(strengths, 0, 1)])
    bars = PolyCollection(cast(Any, np.stack([cols, rows], axis=-1)), facecolors=shades, linewidths=0)
    ax.add_collection(bars, autolim=False)
    return bars


def strengths(model: Template) -> Float[np.ndarray, " elements"]:
    """How opaque each of a template's bars is drawn."""
    return (model.mean_responses / max(model.mean_responses.max(), 1e-9)) ** 2


def template(
    model: AnyTemplate | Composite | Script,
    *,
    ax: Axes | None = None,
    title: str | None = None,
    color: str = "black",
) -> Axes:
    """A template as bars, darker where the element's mean response is greater."""
    if isinstance(model, Composite | Script):
        model = model.composite.flat
    ax = frame(ax, model.size, title)
    for depth, layer in enumerate(model.layers if isinstance(model, MultiScaleTemplate) else [model]):
        strokes(ax, layer.elements, strengths(layer) * _FADE**depth, layer.config, color=color)
    return ax


def part_color(index: int, palette: Sequence[str]) -> str:
    """The colour of a composite model's part."""
    palette = [*palette, *_MORE_COLORS]
    return palette[index % len(palette)]


def _draw_detection(ax: Axes, found: Detection, color: str, palette: Sequence[str] = INK_COLORS) -> None:
    for index, part in enumerate(found.parts.values()):
        # A part's strokes keep the length that the whole's scale gives them.
        _draw_detection(ax, dataclasses.replace(part, scale=found.scale), part_color(index, palette))
    if found.parts:
        return
    for depth, layer in enumerate(found.layers if isinstance(found, MultiScaleDetection) else [found]):
        config = layer.template.config
        strengths = layer.elements.responses / config.saturation * _FADE**depth
        strokes(ax, layer.elements, strengths, config, scale=layer.stroke_scale, color=color)


def sketch(
    found: Detection, *, ax: Axes | None = None, title: str | None = None, color: str = "black"
) -> Axes:
    """A deformed template on white, framed by its box; darker where the element found a stronger edge."""
    top, left, bottom, right = found.box
    ax = frame(ax, (round(bottom - top), round(right - left)), title)
    ax.set(xlim=(left - 0.5, right - 0.5), ylim=(bottom - 0.5, top - 0.5))
    _draw_detection(ax, found, color)
    return ax


def overlay(
    photo: ImageLike,
    found: Detection | Sequence[Detection],
    *,
    ax: Axes | None = None,
    title: str | None = None,
    show_photo: bool = True,
    boxes: bool = True,
) -> Axes:
    """Sketches over their photograph, with boxes and scores. Without `show_photo` they lie on white."""
    photo = load_image(photo)
    ax = image(photo, ax=ax, title=title, dim=0.25) if show_photo else frame(ax, photo.shape, title)
    palette = COLORS if show_photo else INK_COLORS
    for index, detection in enumerate([found] if isinstance(found, Detection) else found):
        color = palette[index % len(palette)]
        _draw_detection(ax, detection, color, palette)
        if boxes:
            ax.add_artist(Polygon(detection.corners[:, ::-1], fill=False, edgecolor=color, linewidth=0.8))
            top, left = np.maximum(detection.box[:2], 0)
            label = {"facecolor": color, "edgecolor": "none", "pad": 1.2}
            ink = "black" if show_photo else "white"
            ax.text(
                left, top, f"{detection.score:z.0f}", color=ink, size=8, va="top", bbox=label, clip_on=True
            )
    return ax
