"""Rectangles of pixels, and arrays that cover them."""

import itertools
from typing import NamedTuple

import numpy as np


class Region(NamedTuple):
    """A rectangle of pixels, which may reach outside its image."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def grown(self, margin: int) -> "Region":
        return Region(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def moved(self, down: int, right: int) -> "Region":
        return Region(self.top + down, self.left + right, self.bottom + down, self.right + right)

    def clipped_to(self, other: "Region") -> "Region":
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Region(
            top, left, max(top, min(self.bottom, other.bottom)), max(left, min(self.right, other.right))
        )

    def meets(self, other: "Region") -> bool:
        return min(self.clipped_to(other).shape) > 0

    def index_in(self, other: "Region") -> tuple:
        """The index of this region in an array whose last two axes cover `other`."""
        rows = slice(self.top - other.top, self.bottom - other.top)
        return ..., rows, slice(self.left - other.left, self.right - other.left)

    def split(self, height: int, width: int) -> list["Region"]:
        """Pieces of exactly this size that cover the region, from its top-left corner."""
        corners = itertools.product(range(self.top, self.bottom, height), range(self.left, self.right, width))
        return [Region(top, left, top + height, left + width) for top, left in corners]


def copy_overlap(
    source: np.ndarray, source_region: Region, target: np.ndarray, target_region: Region
) -> None:
    """Copy the pixels that two arrays have in common."""
    common = source_region.clipped_to(target_region)
    target[common.index_in(target_region)] = source[common.index_in(source_region)]


class Framed(NamedTuple):
    """An array whose last two axes cover `frame`."""

    values: np.ndarray
    frame: Region

    @classmethod
    def mirrored(cls, image: np.ndarray, margin: int) -> "Framed":
        """An image that goes on past its borders."""
        return cls(np.pad(image, margin, mode="reflect"), Region(0, 0, *image.shape).grown(margin))

    def at(self, region: Region) -> np.ndarray:
        return self.values[region.index_in(self.frame)]

    def fill_outside(self, inner: Region, value: float) -> None:
        """Write a value everywhere but in a region."""
        _, rows, cols = inner.clipped_to(self.frame).index_in(self.frame)
        self.values[..., : rows.start, :] = self.values[..., rows.stop :, :] = value
        self.values[..., rows, : cols.start] = self.values[..., rows, cols.stop :] = value
