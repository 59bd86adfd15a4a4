"""Pixels and words put straight onto the canvas. Matplotlib's own images and texts take far longer."""

import functools
from typing import Any

import numpy as np
from jaxtyping import UInt8
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFont

Pixels = UInt8[np.ndarray, "rows cols 4"]


class _Stamp(Artist):
    def __init__(self, pixels: Pixels, corner: np.ndarray) -> None:
        super().__init__()
        self._pixels, self._corner = pixels, corner

    def draw(self, renderer: Any) -> None:
        renderer.draw_image(renderer.new_gc(), *self._corner.round().astype(int), self._pixels[::-1])


def stamp(
    ax: Axes, pixels: Pixels, at: Any, *, anchor: tuple[float, float] = (0, 0), zorder: int = 0
) -> None:
    """Add RGBA pixels with their `anchor`, in shares from the bottom left, at the figure's pixel (x, y)."""
    artist = _Stamp(pixels, np.subtract(at, np.multiply(anchor, pixels.shape[1::-1])))
    artist.set_zorder(zorder)
    ax.add_artist(artist)


@functools.cache
def _font(size_px: float, weight: str) -> ImageFont.FreeTypeFont:
    path = findfont(FontProperties(family=["DejaVu Sans"], weight=weight))
    return ImageFont.truetype(str(path), size_px, layout_engine=ImageFont.Layout.BASIC)


@functools.lru_cache(maxsize=512)
def words(text: str, color: str, size_px: float = 11, weight: str = "normal") -> Pixels:
    """A line of text on nothing."""
    font = _font(size_px, weight)
    mask = Image.new("L", (int(font.getlength(text)) + 1, sum(font.getmetrics())))
    ImageDraw.Draw(mask).text((0, 0), text, 255, font)
    picture = Image.new("RGB", mask.size, color)
    picture.putalpha(mask)
    return np.array(picture)
