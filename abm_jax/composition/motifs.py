"""Shape motifs: small templates of plain geometry, each learned from one clean drawing."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from abm_jax.composition.drawings import MAX_DRAWING_PX, sketch_lines
from abm_jax.composition.parts import checked_numbers
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.images import Grey
from abm_jax.template import Template

MIN_LENGTH_PX = 8
_SUPERSAMPLING = 4
_T = np.linspace(0, 1, 65)

# Each motif's lines in the unit square, as (along, across). It runs from 0 to 1, and across counts down.
_LINES: dict[str, Callable[[], list[Any]]] = {
    "ellipse": lambda: [np.column_stack([1 + np.cos(2 * np.pi * _T), 1 + np.sin(2 * np.pi * _T)]) / 2],
    "angle": lambda: [[(0, 0), (1, 0.5), (0, 1)]],
    "parallel": lambda: [[(0, 0), (1, 0)], [(0, 1), (1, 1)]],
    "line": lambda: [[(0, 0.5), (1, 0.5)]],
    "arc": lambda: [np.column_stack([_T, (2 * _T - 1) ** 2])],
    "corner": lambda: [[(0, 1), (0.5, 0), (1, 1)]],
}
MOTIFS = tuple(_LINES)


def checked_motif(name: Any, length_px: Any, width_px: Any) -> tuple[int, int]:
    """The length and width in whole pixels, or an error that says what is wrong with a motif."""
    if name not in MOTIFS:
        raise ValueError(f"there is no motif {name!r:.60}; the motifs are {', '.join(MOTIFS)}")
    (length,) = checked_numbers(length_px, "the length", MIN_LENGTH_PX, MAX_DRAWING_PX - 1, counts=[1])
    (width,) = checked_numbers(width_px, "width_px", 0, MAX_DRAWING_PX - 1, counts=[1])
    return round(length), 0 if name == "line" else round(width)


def motif_points(name: str, length_px: float, width_px: float) -> np.ndarray:
    """Points on a motif's lines, as (row, col) from its centre."""
    return ((np.concatenate(_LINES[name]()) - 0.5) * (length_px, width_px))[:, ::-1]


def motif_drawing(name: str, *, length_px: float = 60, width_px: float = 30) -> Grey:
    """A motif's clean drawing, white on black. The options are those of `motif`."""
    length, width = checked_motif(name, length_px, width_px)
    picture = Image.new("F", (_SUPERSAMPLING * (length + 1), _SUPERSAMPLING * (width + 1)))
    for line in _LINES[name]():
        points = (np.multiply(line, (length, width)) + 0.5) * _SUPERSAMPLING - 0.5
        ImageDraw.Draw(picture).line(points.ravel().tolist(), fill=1.0, width=_SUPERSAMPLING)
    return np.asarray(picture.reduce(_SUPERSAMPLING))


@functools.lru_cache(maxsize=1024)
def _learned(name: str, length: int, width: int, config: Config) -> Template:
    return sketch_lines(motif_drawing(name, length_px=length, width_px=width), config)


def motif(
    name: str, *, length_px: float = 60, width_px: float = 30, config: Config = DEFAULT_CONFIG
) -> Template:
    """The template of a motif that runs from left to right.

    Args:
        name: "ellipse"; "angle", whose tip is at the right; "parallel" bars; a "line"; an "arc" or
            a "corner", which bulge upwards.
        length_px, width_px: Its extent from left to right, and from top to bottom.
        config: The filters and the elements' freedom.
    """
    return _learned(name, *checked_motif(name, length_px, width_px), config)
