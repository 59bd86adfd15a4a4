"""Photographs as the appearance model sees them: a fixed size, and each pixel in one bin of a palette."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float32, Int, UInt8

from abm_jax.binning import histograms, nearest_centres
from abm_jax.images import Colour, checked_size, load_colour, resize_colour
from abm_jax.parallel import thread_map
from abm_jax.shape.machine import check_room
from abm_jax.shape.masks import (
    map_pairs,
    paired_sources,
    picture_sources,
    resize_labels,
)

CELL_PX = 4  # a cell of the shape grid covers so many pixels each way
MAX_GRID_CELLS = 128 * 128
_PIXELS_FOR_PALETTE = 20_000
_LIGHTNESS_WEIGHT = 0.5  # shading changes lightness within one part, more than it changes hue


def working_size(grid: tuple[int, int]) -> tuple[int, int]:
    """The size to which photographs are stretched for a shape grid of (rows, cols)."""
    rows, cols = checked_size(grid)
    if rows * cols > MAX_GRID_CELLS:
        raise ValueError(f"a grid of {rows}×{cols} is over the limit of {MAX_GRID_CELLS} cells")
    return rows * CELL_PX, cols * CELL_PX


def working_copy(photo: Colour, grid: tuple[int, int]) -> Colour:
    """A photograph at the working size, from 0 to 1. Floats beyond that range are taken as 8 or 16 bits."""
    white = next(top for top in (1, 255, 65535, np.inf) if photo.max() <= 1.5 * top)
    return (resize_colour(photo, working_size(grid)) / min(white, max(photo.max(), 65535))).clip(0, 1)


def training_set(
    images: Any, masks: Any, grid: tuple[int, int], *, parts: bool, n_colours: int
) -> tuple[Float32[np.ndarray, "n rows cols 3"], UInt8[np.ndarray, "n rows cols"] | None]:
    """Photographs and their masks, if any, at the working size. No full-size photograph is kept."""
    size = working_size(grid)
    sources = picture_sources(images)
    check_room(photographs=len(sources), cells=grid[0] * grid[1], colours=max(n_colours, 3 * CELL_PX**2))
    if masks is None:
        return np.stack(thread_map(lambda one: working_copy(load_colour(one), grid), sources)), None
    pairs = map_pairs(
        lambda photo, labels, _: (working_copy(photo, grid), resize_labels(labels, size)),
        paired_sources(images if isinstance(images, str | os.PathLike) else sources, masks),
        parts=parts,
    )
    photos, labels = zip(*pairs, strict=True)
    if not any(map(np.any, labels)):
        raise ValueError("the masks are empty; they must be true or white on the object")
    return np.stack(photos), np.stack(labels)


def _coordinates(colours: np.ndarray) -> np.ndarray:
    from skimage.color import rgb2lab

    return (rgb2lab(colours) * [_LIGHTNESS_WEIGHT, 1, 1]).astype(np.float32)


def learn_palette(photos: np.ndarray, n_colours: int, seed: int) -> Float32[np.ndarray, "bins 3"]:
    """The centres of `n_colours` clusters of pixels, or of as many as there are different colours."""
    from sklearn.cluster import KMeans

    pixels = np.random.default_rng(seed).choice(photos.reshape(-1, 3), _PIXELS_FOR_PALETTE)
    points, counts = np.unique(_coordinates(pixels).round(1), axis=0, return_counts=True)
    clusters = KMeans(min(n_colours, len(points)), n_init=1, max_iter=20, random_state=seed)
    # Threads add in no fixed order; rounding keeps the palette, and so a checkpoint's inputs, the same.
    return (
        clusters.fit(points.astype(float), sample_weight=counts).cluster_centers_.round(2).astype(np.float32)
    )


def bins_of(photo: Colour, palette: Any) -> Int[np.ndarray, "rows cols"]:
    """Each pixel's nearest colour in the palette."""
    return nearest_centres(_coordinates(photo).reshape(-1, 3), np.asarray(palette)).reshape(photo.shape[:2])


def _counts_by(
    groups: np.ndarray, n_groups: int, bins: np.ndarray, n_bins: int
) -> Float32[np.ndarray, "groups bins"]:
    """The colours of each group of pixels, in units of cells."""
    return (histograms(groups, bins, (n_groups, n_bins)) / CELL_PX**2).astype(np.float32)


def cell_numbers(size: tuple[int, ...]) -> Int[np.ndarray, "rows cols"]:
    """The cell of the shape grid, in reading order, in which each pixel of the working size lies."""
    rows, cols = np.indices(size) // CELL_PX
    return rows * (size[1] // CELL_PX) + cols


def cell_histograms(bins: np.ndarray, n_bins: int) -> Float32[np.ndarray, "cells bins"]:
    """The histogram of each cell."""
    return _counts_by(cell_numbers(bins.shape), bins.size // CELL_PX**2, bins, n_bins)


def labelled_counts(
    maps: np.ndarray, bins: Sequence[np.ndarray], looks: np.ndarray, n_bins: int
) -> Float32[np.ndarray, "n looks bins"]:
    """The colours of each look in photographs whose pixels' labels are known."""
    cells = cell_numbers(maps.shape[1:])
    pairs = zip(maps, bins, strict=True)
    return np.stack([_counts_by(looks[labels, cells], looks.max() + 1, one, n_bins) for labels, one in pairs])
