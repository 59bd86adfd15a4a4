"""Images of any size on sheets of one fixed size, so that a program compiles once and wastes few pixels.

An image is cut into bands as high as a sheet. These lie end to end, with gaps for their margins, and
run on from one sheet to the next.
"""

from typing import NamedTuple

import numpy as np

from abm_jax.detection.regions import Framed, Region
from abm_jax.parallel import aligned_zeros


class Piece(NamedTuple):
    """A rectangle of an image, and where it lies on a sheet."""

    home: Region
    place: Region


class Sheet(NamedTuple):
    """Some pieces of an image."""

    frame: Region
    pieces: list[Piece]

    def within(self, region: Region) -> "Sheet":
        """Only what lies in a region of the image."""
        pieces = []
        for home, place in self.pieces:
            if home.meets(region):
                part = home.clipped_to(region)
                pieces.append(Piece(part, part.moved(place.top - home.top, place.left - home.left)))
        return Sheet(self.frame, pieces)

    def tiles(self, width: int) -> np.ndarray:
        """The range of tiles that hold anything, if the sheet is a row of tiles this wide."""
        left = min(place.left for _, place in self.pieces)
        right = max(place.right for _, place in self.pieces)
        return np.array([left // width, -(-right // width)], np.int32)

    def gather(self, source: Framed, margin: int) -> np.ndarray:
        """The pieces of a map in their places, each with a margin."""
        frame = self.frame.grown(margin)
        sheet = Framed(aligned_zeros(frame.shape), frame)
        for home, place in self.pieces:
            sheet.at(place.grown(margin))[:] = source.at(home.grown(margin))
        return sheet.values

    def scatter(self, values: np.ndarray, target: Framed) -> None:
        """Send the pieces of a result home."""
        for home, place in self.pieces:
            target.at(home)[:] = values[place.index_in(self.frame)]


def lay_out(image: Region, shape: tuple[int, int], margin: int) -> list[Sheet]:
    """The sheets of `shape` that an image fills, if each piece needs a margin."""
    frame, (height, width), gap, start = Region(0, 0, *shape), shape, 2 * margin, 0
    sheets: dict[int, Sheet] = {}
    for whole in image.split(height, image.shape[1]):
        band = whole.clipped_to(image)
        rows, cols = band.shape
        # A low band is cut further, and its parts lie above one another.
        length = -(-cols // ((height + gap) // (rows + gap)))
        for storey, part in enumerate(band.split(rows, length)):
            for index in range(start // width, (start + length - 1) // width + 1):
                down, right = storey * (rows + gap) - part.top, start - index * width - part.left
                place = part.clipped_to(band).moved(down, right).clipped_to(frame)
                if place.shape[1]:
                    piece = Piece(place.moved(-down, -right), place)
                    sheets.setdefault(index, Sheet(frame, [])).pieces.append(piece)
        start += length + gap
    return list(sheets.values())
