"""One detection for each object, whatever the scales and poses at which it was matched."""

import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

MAX_OVERLAP = 0.35
_ROUNDS = [512, 4096]  # the best so many go first: a caller that stops early never meets the rest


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
    order, sizes = np.argsort(-scores, kind="stable"), np.asarray(areas(boxes))

    def apart_from(best: int, others: np.ndarray) -> np.ndarray:
        shared = intersections(boxes[best], boxes.take(others, axis=0))
        return others[shared <= max_overlap * of(sizes[best], sizes[others])]

    kept: list[int] = []
    for waiting in filter(len, np.split(order, _ROUNDS)):
        for best in kept:
            waiting = apart_from(best, waiting)
        while len(waiting):
            kept.append(int(waiting[0]))
            yield kept[-1]
            waiting = apart_from(kept[-1], waiting[1:])


def suppress(
    scores: Float[np.ndarray, " boxes"],
    boxes: Float[np.ndarray, "boxes 4"],
    max_overlap: float,
    limit: int | None,
) -> list[int]:
    """The first `limit` of the `distinct` boxes."""
    return list(itertools.islice(distinct(scores, boxes, max_overlap), limit))
