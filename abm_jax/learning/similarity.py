"""A first partition for clustering, from which images resemble which.

A template fits the images that it was learned from, so EM hardly leaves its first partition. This one
compares the images in pairs, where none votes for itself, and cuts the graph of nearest neighbours along
its weakest links. The comparison is SUM-MAX again: each patch of one image seeks its best shift in another.
"""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

from abm_jax.learning.store import CropStore
from abm_jax.parallel import thread_map

_GRID = 25  # cells along a side of the coarse maps
_PATCH, _STRIDE, _SLACK = (
    7,
    3,
    2,
)  # in cells: a patch's side, the spacing of patches, and their greatest shift
_ORIENTATIONS = 8  # about so many planes are kept; MAX1 has pooled the ones between
_COMPONENTS = 64
_WHITENING_IMAGES = 64
_FADE = (3.0, 6.0)  # the range, over starts, of the rank at which a link has faded to 1/e
_VOTES = 5
_TINY = 1e-12


class Similarity(NamedTuple):
    """How alike some images are.

    Attributes:
        images: Their indices in the store.
        values: The similarity of each pair; if mirroring is allowed, the greater of the two.
        agreement: How much more alike the two are as they stand than with one of them mirrored.
    """

    images: Int[np.ndarray, " images"]
    values: Float[np.ndarray, "images images"]
    agreement: Float[np.ndarray, "images images"] | None

    def among(self, images: Int[np.ndarray, " wanted"]) -> "Similarity":
        """The part about those of the `images` that were compared."""
        kept = np.isin(self.images, images)
        pairs = np.ix_(kept, kept)
        agreement = None if self.agreement is None else self.agreement[pairs]
        return Similarity(self.images[kept], self.values[pairs], agreement)

    def to_mirror(self, labels: Int[np.ndarray, " images"]) -> Bool[np.ndarray, " images"]:
        """The fewest images to mirror so that all of a cluster face the same way."""
        mirrored = np.zeros(len(labels), bool)
        for label in np.unique(labels) if self.agreement is not None else ():
            own = labels == label
            side = np.linalg.eigh(np.asarray(self.agreement)[np.ix_(own, own)])[1][:, -1] < 0
            mirrored[own] = side if side.mean() < 0.5 else ~side
        return mirrored


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), _TINY)


def _cell_means(side: int) -> Float[np.ndarray, "cells side"]:
    """The matrix that averages a line of pixels over `_GRID` equal cells."""
    return np.eye(side, dtype=np.float32).repeat(_GRID, axis=0).reshape(_GRID, side, side).mean(axis=1)


def _coarse_maps(store: CropStore, images: np.ndarray, flip: bool) -> Float[np.ndarray, "views _ _ planes"]:
    """√MAX1 averaged over cells, less its mean over the images. With `flip`, their mirror images follow."""
    count, rows, cols = store.levels[0][store.usual_scale].max1.shape
    down, across = _cell_means(rows), _cell_means(cols).T

    def coarse(image: int) -> np.ndarray:
        return down @ np.sqrt(store.levels[image][store.usual_scale].max1, dtype=np.float32) @ across

    maps = np.array(thread_map(coarse, images))
    if flip:
        maps = np.concatenate([maps, maps[:, -np.arange(count), :, ::-1]])
    maps = np.moveaxis(maps[:, :: max(count // _ORIENTATIONS, 1)], 1, -1)
    return maps - maps.mean(axis=0)


def _patches(maps: np.ndarray) -> Float[np.ndarray, "rows cols features"]:
    windows = sliding_window_view(maps, (_PATCH, _PATCH), axis=(0, 1))
    return windows.reshape(*windows.shape[:2], -1)


def _descriptors(maps: Float[np.ndarray, "views _ _ planes"]) -> Float[np.ndarray, "rows cols views _"]:
    """A unit vector for every patch. It is whitened, or long edges would drown all that is rarer."""
    sample = np.array([_patches(view)[::2, ::2] for view in maps[:: 1 + len(maps) // _WHITENING_IMAGES]])
    sample = sample.reshape(-1, sample.shape[-1])
    variances, axes = (values[..., -_COMPONENTS:] for values in np.linalg.eigh(sample.T @ sample))
    whitening = axes / np.sqrt(np.maximum(variances, 1e-4 * variances[-1] + _TINY))
    padded = np.pad(maps, [(0, 0), (_SLACK, _SLACK), (_SLACK, _SLACK), (0, 0)])
    return np.stack(thread_map(lambda view: _unit(_patches(view) @ whitening), padded), axis=2)


def compare(store: CropStore, images: Int[np.ndarray, " images"]) -> Similarity:
    """Compare every pair of the images, given in rising order, by their patches' best correlations."""
    count, flip = len(images), any(pose.flipped for pose in store.space.poses)
    descriptors = _descriptors(_coarse_maps(store, images, flip))
    others = np.tile(~np.eye(count, dtype=bool), (1 + flip, 1))

    def votes(corner: tuple[int, int]) -> np.ndarray:
        row, col = corner
        own = descriptors[row + _SLACK, col + _SLACK, :count]
        shifted = descriptors[row : row + 2 * _SLACK + 1, col : col + 2 * _SLACK + 1]
        best = (shifted @ own.T).max(axis=(0, 1))
        # In standard units, a patch that is found everywhere says nothing.
        best -= best.mean(axis=0, where=others)
        best /= best.std(axis=0, where=others) + _TINY
        # The object is in the middle, and the corners are mostly background.
        return best * others * np.exp(-np.sum(((2 * np.array(corner) + _PATCH) / _GRID - 1) ** 2))

    corners = itertools.product(range(0, _GRID - _PATCH + 1, _STRIDE), repeat=2)
    total = np.sum(thread_map(votes, corners), axis=0).reshape(-1, count, count)
    total = total + total.transpose(0, 2, 1)
    values = total.max(axis=0)
    usual = values.mean(axis=0)  # an image that resembles all others would tie the clusters together
    return Similarity(images, values - usual - usual[:, None], total[0] - total[1] if flip else None)


def spectral_partition(
    similarity: Float[np.ndarray, "images images"], n_clusters: int, generator: np.random.Generator
) -> Int[np.ndarray, " images"]:
    """Spectral clustering (Ng, Jordan and Weiss, 2001), with links that fade with the neighbour's rank.

    No cluster is empty, and they are numbered in the order of their first images.
    """
    from sklearn.cluster import KMeans

    count = len(similarity)
    if n_clusters in (1, count):
        return np.arange(count) % n_clusters
    itself = np.eye(count, dtype=bool)
    ranks = np.argsort(np.argsort(np.where(itself, np.inf, -similarity), kind="stable"))
    # In a small cluster, the far neighbours are strangers.
    fade = min(generator.uniform(*_FADE), count / n_clusters / 3)
    links = np.where(itself, 0, np.exp(-ranks / fade) + np.exp(-ranks.T / fade))
    degrees = np.sqrt(links.sum(axis=1))
    embedding = _unit(np.linalg.eigh(links / np.outer(degrees, degrees))[1][:, -n_clusters:])
    labels = KMeans(n_clusters, n_init=4, random_state=generator.integers(2**31)).fit_predict(embedding)
    for _ in range(_VOTES):  # each image joins the cluster to which its links are strongest
        voted = (links @ np.eye(n_clusters)[labels]).argmax(axis=1)
        labels = voted if len(np.unique(voted)) == n_clusters else labels
    return np.argsort(np.argsort(np.unique(labels, return_index=True)[1]))[labels]
