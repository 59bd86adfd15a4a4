"""A first partition for clustering, from which images resemble which.

A template fits the images that it was learned from, so EM hardly leaves its first partition. This one
cuts the graph of nearest neighbours along its weakest links, and no image votes for itself.
"""

import numpy as np
from jaxtyping import Float, Int

from abm_jax.learning.store import CropStore
from abm_jax.parallel import thread_map

MAX_COMPARED = 400  # of more images a sample is partitioned, so the cost stays in proportion to their number
_GRID = 25  # cells along a side of the coarse maps
_NEIGHBOURS = (4.0, 7.0)  # the range of the rank over which a link fades


def similarities(store: CropStore, images: Int[np.ndarray, " images"]) -> Float[np.ndarray, "images images"]:
    """The correlation between coarse MAX1 maps, once what all the images share is taken away."""

    def coarse(image: int) -> np.ndarray:
        maps = next(iter(store.levels[image].values())).max1
        for axis in (1, 2):
            edges = np.unique(np.arange(_GRID) * maps.shape[axis] // _GRID)
            maps = np.add.reduceat(maps, edges, axis=axis, dtype=np.float32)
        return maps.ravel()

    features = _unit(np.array(thread_map(coarse, images)))
    features = _unit(features - features.mean(axis=0))
    return features @ features.T


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def spectral_partition(
    similarity: Float[np.ndarray, "images images"], n_clusters: int, generator: np.random.Generator
) -> Int[np.ndarray, " images"]:
    """Spectral clustering (Ng, Jordan and Weiss, 2001), with links that fade with the neighbour's rank."""
    from sklearn.cluster import KMeans

    count = len(similarity)
    if n_clusters in (1, count):
        return np.arange(count) % n_clusters
    itself = np.eye(count, dtype=bool)
    ranks = np.argsort(np.argsort(np.where(itself, np.inf, -similarity), kind="stable"))
    # In a small cluster, the far neighbours are strangers.
    fade = min(generator.uniform(*_NEIGHBOURS), count / n_clusters / 3)
    links = np.where(itself, 0, np.exp(-ranks / fade) + np.exp(-ranks.T / fade))
    degrees = np.sqrt(links.sum(axis=1))
    embedding = _unit(np.linalg.eigh(links / np.outer(degrees, degrees))[1][:, -n_clusters:])
    return KMeans(n_clusters, n_init=4, random_state=generator.integers(2**31)).fit_predict(embedding)
