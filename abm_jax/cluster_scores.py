"""Scoring clusters against true classes, and the peer with which ours are compared."""

from typing import Any

import numpy as np
from jaxtyping import Int
from scipy.special import xlogy
from skimage.feature import hog
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import contingency_matrix

from abm_jax.images import ImagesLike, load_images


def _counts(classes: Any, labels: Any) -> Int[np.ndarray, "classes clusters"]:
    if np.ndim(classes) != 1 or np.shape(classes) != np.shape(labels) or not len(classes):
        raise ValueError(
            f"give one class and one label for each image, not {np.shape(classes)} and {np.shape(labels)}"
        )
    return contingency_matrix(classes, labels)


def purity(classes: Any, labels: Any) -> float:
    """The share of images that are of their cluster's commonest class.

    >>> purity(["cat", "cat", "wolf", "wolf"], [0, 0, 0, 1])
    0.75
    """
    counts = _counts(classes, labels)
    return float(counts.max(axis=0).sum() / counts.sum())


def conditional_entropy(classes: Any, labels: Any) -> float:
    """The bits of doubt about an image's class that remain once its cluster is known."""
    counts = _counts(classes, labels)
    return abs(float(xlogy(counts, counts / counts.sum(axis=0)).sum() / counts.sum() / np.log(2)))


def hog_kmeans(images: ImagesLike, *, n_clusters: int, seed: int = 0) -> Int[np.ndarray, " images"]:
    """Labels from k-means, the best of 10 starts, on HOG with 8×8 cells in 2×2 blocks."""
    features = [hog(crop, pixels_per_cell=(8, 8), cells_per_block=(2, 2)) for crop in load_images(images)]
    return KMeans(n_clusters, n_init=10, random_state=seed).fit_predict(features)
