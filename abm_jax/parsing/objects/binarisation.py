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
_FEW = 3

Piece = tuple[np.ndarray, int, int]  # a mask, and its top and left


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


def _pieces(mask: np.ndarray, top: int, left: int, thickest_cut: float) -> Iterator[Piece]:
    """A blot and its corner; and if it is wide, the parts on both sides of its thinnest column."""
    rows, cols = mask.shape
    if rows < _HEIGHTS[0] * _LINE_PX:
        return
    if 1 < cols <= _WIDEST * rows and mask.mean() > 0.1:
        yield mask, top, left
    if cols <= _MAY_BE_TWO * rows:
        return
    least = round(0.4 * rows)
    thickness = mask.sum(axis=0)[least:-least]
    if thickness.min() <= thickest_cut * rows:
        cut = least + int(thickness.argmin())
        for part, start in ((mask[:, :cut], left), (mask[:, cut:], left + cut)):
            ((down, across),) = ndimage.find_objects(part.view(np.uint8))
            yield from _pieces(part[down, across], top + down.start, start + across.start, thickest_cut)


def _letter_sized(inked: np.ndarray, margin: int, thickest_cut: float) -> Iterator[Piece]:
    """The pieces that are centred on the line, which has `margin` above and below, and touch no border."""
    labels, (rows, cols) = ndimage.label(inked)[0], inked.shape
    for label, (down, across) in enumerate(ndimage.find_objects(labels), 1):
        fits = _HEIGHTS[0] <= (down.stop - down.start) / _LINE_PX <= _HEIGHTS[1]
        if (
            fits
            and margin < (down.start + down.stop) / 2 < rows - margin
            and 0 < down.start < down.stop < rows
        ):
            pieces = _pieces(labels[down, across] == label, down.start, across.start, thickest_cut)
            yield from ((mask, row, col) for mask, row, col in pieces if 0 < col < cols - mask.shape[1])


def blots(photo: Grey, line: Any) -> list[Blot]:
    """The dark and light blots of a letter's height, along the box `line` and a little beyond its ends.

    If few stand free, the letters may run into each other or into a border, and are cut loose by force.
    """
    around = windows.grown(line, _SURROUND)
    step = (line[2] - line[0]) / _LINE_PX
    size = np.round((around[2:] - around[:2]) / step).astype(int)
    patch = windows.cut(photo, around, tuple(size.tolist()))
    top, left = np.round((line[:2] - around[:2]) / step).astype(int)
    dark, light = _two_means(patch[top:-top:2, left:-left:2])
    near_line = abs(np.arange(size[0]) + 0.5 - size[0] / 2)[:, None] < 0.6 * _LINE_PX

    def binarised(sign: int, caution: float, by_force: bool) -> Iterator[Blot]:
        threshold = (dark + light + sign * caution * (light - dark)) / 2
        inked = (sign * (patch - threshold) > 0) & (near_line if by_force else True)
        for mask, row, col in _letter_sized(inked, top, 1.0 if by_force else 0.35):
            box = np.r_[row, col, np.add((row, col), mask.shape)] * step + np.tile(around[:2], 2)
            yield Blot(tuple(box.tolist()), mask, sign < 0, threshold)

    found = [blot for sign in (-1, 1) for caution in _CAUTION for blot in binarised(sign, caution, False)]
    if len(found) < _FEW:
        found += [blot for sign in (-1, 1) for blot in binarised(sign, 0.0, True)]
    return found
