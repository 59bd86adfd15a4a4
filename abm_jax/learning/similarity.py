"""Which images resemble which, by SUM and MAX again.

Every patch of one image seeks its best shift in another (MAX). The patches' correlations are added (SUM),
at the best shift and size of the whole image (MAX).
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

from abm_jax.learning.store import CropStore
from abm_jax.parallel import thread_map

_GRID = 25  # cells along a side of the coarse maps; the next lengths are in cells
_PATCH, _STRIDE = 7, 3
_SLACK = 2  # a patch shifts up to this far, and the whole image by this much or not at all
_REACH = 2 * _SLACK
_SHIFT_COST = 0.002  # correlation lost for each squared cell
_ZOOMS = (1.0, 0.85, 1.18)
_ORIENTATIONS = 8  # about so many planes are kept; MAX1 has pooled the ones between
_COMPONENTS = 64
_WHITENING_IMAGES = 64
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


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Vectors along the last axis, scaled to length 1 unless they are 0."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), _TINY)


def _cell_means(side: int, zoom: float) -> Float[np.ndarray, "cells side"]:
    """The matrix that averages a line of pixels over the grid's cells, and over `_REACH` more at each end."""
    cell = zoom * side / _GRID
    edges = side / 2 + cell * (np.arange(-_REACH, _GRID + _REACH + 1) - _GRID / 2)
    covered = np.clip(edges[:, None] - np.arange(side), 0, 1)
    return (np.diff(covered, axis=0) / cell).astype(np.float32)


def _views(store: CropStore, images: np.ndarray, flip: bool) -> Float[np.ndarray, "views planes rows cols"]:
    """√MAX1, less each orientation's mean. With `flip`, the mirror images follow."""
    maps = store.usual_max1(images)
    count = store.config.n_orientations
    planes = np.arange(0, count, max(count // _ORIENTATIONS, 1))
    views = [own[planes] for own in maps] + [own[-planes, :, ::-1] for own in maps if flip]
    roots = np.sqrt(views, dtype=np.float32)
    roots -= roots.mean(axis=(0, 2, 3), keepdims=True)
    return roots


def _patches(view: Float[np.ndarray, "planes _ _"], zoom: float) -> Float[np.ndarray, "rows cols features"]:
    coarse = _cell_means(view.shape[1], zoom) @ view @ _cell_means(view.shape[2], zoom).T
    windows = sliding_window_view(np.moveaxis(coarse, 0, -1), (_PATCH, _PATCH), axis=(0, 1))
    return windows.reshape(*windows.shape[:2], -1)


def _descriptors(views: np.ndarray) -> Float[np.ndarray, "zooms rows cols views components"]:
    """A unit vector for every patch. It is whitened, or long edges would drown all that is rarer."""
    inside = (slice(_REACH, -_REACH, 2),) * 2
    sample = np.array([_patches(view, 1.0)[inside] for view in views[:: 1 + len(views) // _WHITENING_IMAGES]])
    sample = sample.reshape(-1, sample.shape[-1])
    variances, axes = (values[..., -_COMPONENTS:] for values in np.linalg.eigh(sample.T @ sample))
    whitening = axes / np.sqrt(np.maximum(variances, 1e-4 * variances[-1] + _TINY))

    def describe(view: np.ndarray) -> np.ndarray:
        return unit_rows(np.array([_patches(view, zoom) for zoom in _ZOOMS]) @ whitening)

    return np.stack(thread_map(describe, views), axis=3)


def _best_nearby(values: np.ndarray) -> np.ndarray:
    """From the shifts of a patch, along the first axis, to its best for each of the whole image's three."""
    return np.array([values[first : first + _REACH + 1].max(axis=0) for first in (0, _SLACK, _REACH)])


def _votes(descriptors: np.ndarray, count: int, row: int, col: int) -> Float[np.ndarray, "poses views count"]:
    """How well one patch of each of the first `count` views is found in every view, in each pose of that."""
    own = descriptors[0, row + _REACH, col + _REACH, :count]
    shifts = np.arange(-_REACH, _REACH + 1, dtype=np.float32)
    costs = _SHIFT_COST * (shifts**2 + shifts[:, None] ** 2)[..., None, None]
    lines: list[np.ndarray] = []
    for zoomed in descriptors[:, row : row + len(shifts), col : col + len(shifts)]:
        correlations = zoomed @ own.T
        correlations -= costs
        lines += map(_best_nearby, _best_nearby(correlations))
    found = np.concatenate(lines)
    # In standard units, a patch that is found everywhere says nothing.
    plain, others = lines[1][1], ~np.eye(found.shape[1], count, dtype=bool)
    found -= plain.mean(axis=0, where=others)
    # The object is in the middle, and the corners are mostly background.
    central = np.exp(-np.sum(((2 * np.array([row, col]) + _PATCH) / _GRID - 1) ** 2))
    found *= central / np.maximum(plain.std(axis=0, where=others), 1e-3)
    return found


def compare(store: CropStore, images: Int[np.ndarray, " images"]) -> Similarity:
    """Compare every pair of two or more images; with their mirror images too, if the store searches those."""
    count, flip = len(images), any(pose.flipped for pose in store.space.poses)
    descriptors, corners = _descriptors(_views(store, images, flip)), range(0, _GRID - _PATCH + 1, _STRIDE)
    by_row = thread_map(lambda row: sum(_votes(descriptors, count, row, col) for col in corners), corners)
    best = np.max(sum(by_row), axis=0).reshape(-1, count, count) * ~np.eye(count, dtype=bool)
    best = best + best.transpose(0, 2, 1)
    return Similarity(images, best.max(axis=0), best[0] - best[1] if flip else None)
