"""Sorting vectors into bins, and counting them."""

import numpy as np
from jaxtyping import Float, Int

_CHUNK = 1024  # vectors whose distances stay in the cache


def nearest_centres(
    vectors: Float[np.ndarray, "points features"], centres: Float[np.ndarray, "centres features"]
) -> Int[np.ndarray, " points"]:
    """The index of the centre nearest to each vector."""
    halves, nearest = (centres**2).sum(axis=1) / 2, np.empty(len(vectors), int)
    for first in range(0, len(vectors), _CHUNK):
        closeness = vectors[first : first + _CHUNK] @ centres.T
        closeness -= halves
        nearest[first : first + _CHUNK] = closeness.argmax(axis=1)
    return nearest


def histograms(
    groups: Int[np.ndarray, "*points"],
    bins: Int[np.ndarray, "*points"],
    shape: tuple[int, int],
    weights: Int[np.ndarray, "*points"] | None = None,
) -> Float[np.ndarray, "groups bins"]:
    """Count the points of each group in each bin."""
    keys = groups.ravel().astype(np.int64) * shape[1] + bins.ravel()
    return np.bincount(keys, weights, minlength=shape[0] * shape[1]).reshape(shape).astype(float)
