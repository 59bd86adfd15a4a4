"""Blots that may be letters: the connected pieces of a thresholded window of text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool
from scipy import ndimage

from abm_jax.images import Grey
from abm_jax.parsing.objects import windows

_LINE_PX = 32  # a line of text is resampled to this height
_SURROUND = (2.0, 1.75)  # the part that is thresholded, over the window's line
_HEIGHTS = (0.45, 1.7)  # of a letter, over that of the line
_MAY_BE_TWO, _WIDEST = 1.45, 1.8  # widths over heights: an m, or two letters that touch
_CAUTION = (0.0, 0.5)  # thresholds, from Otsu's towards the ink's mean, which parts letters that touch


class Blot(NamedTuple):
    """A connected piece of ink, in its tight box, at the resolution of the binarisation."""

    box: tuple[float, float, float, float]
    mask: Bool[np.ndarray, "rows cols"]
    is_dark: bool
    threshold: float


def _two_means(values: np.ndarray) -> tuple[float, float]:
    """The means of the dark and the light class at Otsu's threshold."""
    ordered = np.sort(values, axis=None).astype(float)
    counts, sums = np.arange(1, len(ordered)), ordered.cumsum()
    dark, light = sums[:-1] / counts, (sums[-1] - sums[:-1]) / counts[::-1]
    best = (counts * counts[::-1] * (light - dark) ** 2).argmax()
    return dark[best], light[best]


def _pieces(mask: np.ndarray, top: int, left: int) -> Iterator[tuple[np.ndarray, int, int]]:
    """A blot and its corner; and if it is wide, the parts on both sides of its thinnest column."""
    rows, cols = mask.shape
    if rows < _HEIGHTS[0] * _LINE_PX:
        return
    if cols <= _WIDEST * rows:
        yield mask, top, left
    if cols <= _MAY_BE_TWO * rows:
        return
    least = round(0.4 * rows)
    thickness = mask.sum(axis=0)[least:-least]
    if thickness.min() < 0.35 * rows:
        cut = least + int(thickness.argmin())
        for part, start in ((mask[:, :cut], left), (mask[:, cut:], left + cut)):
            ((down, across),) = ndimage.find_objects(part.view(np.uint8))
            yield from _pieces(part[down, across], top + down.start, start + across.start)


def blots(photo: Grey, line: Any) -> Iterator[Blot]:
    """The dark and light blots of a letter's height, along the box `line` and a little beyond its ends."""
    around = windows.grown(line, _SURROUND)
    step = (line[2] - line[0]) / _LINE_PX
    size = np.round((around[2:] - around[:2]) / step).astype(int)
    patch = windows.cut(photo, around, tuple(size.tolist()))
    top, left = np.round((line[:2] - around[:2]) / step).astype(int)
    dark, light = _two_means(patch[top:-top:2, left:-left:2])
    for sign in (-1, 1):
        for caution in _CAUTION:
            threshold = (dark + light + sign * caution * (light - dark)) / 2
            labels, _ = ndimage.label(sign * (patch - threshold) > 0)
            for label, (down, across) in enumerate(ndimage.find_objects(labels), 1):
                height, middle = down.stop - down.start, (down.start + down.stop) / 2
                fits = _HEIGHTS[0] * _LINE_PX <= height <= _HEIGHTS[1] * _LINE_PX
                if not (fits and top < middle < size[0] - top and down.start > 0 and down.stop < size[0]):
                    continue
                for mask, row, col in _pieces(labels[down, across] == label, down.start, across.start):
                    if col > 0 and col + mask.shape[1] < size[1] and mask.shape[1] > 1 and mask.mean() > 0.1:
                        box = np.array([row, col, row + len(mask), col + mask.shape[1]]) * step + np.tile(
                            around[:2], 2
                        )
                        yield Blot(tuple(box.tolist()), mask, sign < 0, threshold)
