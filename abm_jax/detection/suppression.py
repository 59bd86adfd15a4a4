"""One detection for each object, whatever the scales and poses at which it was matched."""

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


def suppress(
    scores: Float[np.ndarray, " boxes"],
    boxes: Float[np.ndarray, "boxes 4"],
    max_overlap: float,
    limit: int | None,
) -> list[int]:
    """Indices of the best boxes, best first, no two of which share over `max_overlap` of the smaller one."""
    kept: list[int] = []
    indices, sizes = np.arange(len(scores)), np.asarray(areas(boxes))
    while len(indices):
        best = scores.argmax()
        kept.append(int(indices[best]))
        if len(kept) == limit:
            break
        apart = intersections(boxes[best], boxes) <= max_overlap * np.minimum(sizes[best], sizes)
        apart[best] = False
        indices, scores, boxes, sizes = indices[apart], scores[apart], boxes[apart], sizes[apart]
    return kept
