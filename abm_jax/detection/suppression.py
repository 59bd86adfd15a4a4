"""One detection for each object, whatever the scales and poses at which it was matched."""

import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

MAX_OVERLAP = 0.35


def areas(boxes: Float[np.ndarray, "*boxes 4"]) -> Float[np.ndarray | np.floating, "*boxes"]:
    """The areas of (top, left, bottom, right) boxes."""
    return np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0)


def intersections(first: Float[np.ndarray, "... 4"], second: Float[np.ndarray, "... 4"]) -> np.ndarray:
    """The areas that boxes share, broadcast against each other."""
    extent = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    return np.maximum(extent[..., 0], 0) * np.maximum(extent[..., 1], 0)


def distinct(
    scores: Float[np.ndarray, " boxes"],
    boxes: Float[np.ndarray, "boxes 4"],
    max_overlap: float,
    of: np.ufunc = np.minimum,
) -> Iterator[int]:
    """Indices of the best boxes, best first, no two of which share over `max_overlap` of the smaller one.

    With `of=np.maximum` it is of the larger one, which keeps a box that lies within another.
    """
    indices, sizes = np.arange(len(scores)), np.asarray(areas(boxes))
    while len(indices):
        best = scores.argmax()
        yield int(indices[best])
        apart = intersections(boxes[best], boxes) <= max_overlap * of(sizes[best], sizes)
        apart[best] = False
        indices, scores, boxes, sizes = indices[apart], scores[apart], boxes[apart], sizes[apart]


def suppress(
    scores: Float[np.ndarray, " boxes"],
    boxes: Float[np.ndarray, "boxes 4"],
    max_overlap: float,
    limit: int | None,
) -> list[int]:
    """The first `limit` of the `distinct` boxes."""
    return list(itertools.islice(distinct(scores, boxes, max_overlap), limit))
