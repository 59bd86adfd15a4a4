"""Where an image is sampled, and the vector that describes each place."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.lib.stride_tricks import sliding_window_view
from skimage.color import rgb2lab
from skimage.feature import SIFT

from abm_jax.core import filters
from abm_jax.core.config import Config
from abm_jax.images import Grey, load_image
from abm_jax.parallel import one_core_jit
from abm_jax.texture.banks import mirrored_square, responses_at, strongest_orientation

MIN_SIDE_PX = 12  # scikit-image's SIFT needs as many
_PATCH_RADIUS = 3
_WEBER_CONTRAST = 0.03
_GABORS = tuple(Config(scale=scale, n_orientations=8) for scale in (0.35, 0.7))
_SIFT_CELL_PX, _SIFT_LATTICE_PX, _SIFT_BINS = 4, 2, 8
_SIFT_FLAT = 0.5  # a sum of gradients, in the image's deviations, below which a descriptor fades to 0
_GRID_SIGMA_PX = 1.6  # the finest level of SIFT's scale space

Picture = Float[np.ndarray, "rows cols *channels"]
Vectors = Float[np.ndarray, "points features"]


class Points(NamedTuple):
    """Pixels to describe. Those that SIFT detected carry its scales and orientations along."""

    rows: Int[np.ndarray, " points"]
    cols: Int[np.ndarray, " points"]
    detector: SIFT | None = None


def grid_points(shape: tuple[int, ...], step_px: int) -> Points:
    """A regular grid, centred in the image."""
    rows, cols = np.meshgrid(
        *(np.arange((side - 1) % step_px // 2, side, step_px) for side in shape[:2]), indexing="ij"
    )
    return Points(rows.ravel(), cols.ravel())


def _standardised(picture: Picture) -> Grey:
    grey = np.asarray(filters.standardise(load_image(picture)))
    return (grey - grey.mean()) / max(grey.std(), 1e-6)


def interest_points(picture: Picture) -> Points:
    """The extrema of differences of Gaussians, by scikit-image's SIFT. A smooth image may have none."""
    detector = SIFT(upsampling=1, sigma_min=1.0)
    try:
        detector.detect(_standardised(picture) / 4)
    except RuntimeError:  # its way of saying that there are none
        return Points(np.empty(0, int), np.empty(0, int))
    rows, cols = np.minimum(detector.keypoints, np.subtract(picture.shape[:2], 1)).T
    return Points(rows, cols, detector)


def weber(vectors: Vectors) -> Vectors:
    """Contrast normalisation: each vector's length L becomes log(1 + L / 0.03)."""
    lengths = np.sqrt(np.einsum("pf,pf->p", vectors, vectors))[:, None]
    return vectors * (np.log1p(lengths / _WEBER_CONTRAST) / np.maximum(lengths, 1e-12))


def _leung_malik(picture: Picture, points: Points) -> Vectors:
    return weber(responses_at(_standardised(picture), "lm", points.rows, points.cols))


def _mr8(picture: Picture, points: Points) -> Vectors:
    return weber(strongest_orientation(responses_at(_standardised(picture), "mr8", points.rows, points.cols)))


def _winn(picture: Picture, points: Points) -> Vectors:
    """Winn's 17: the whole bank on lightness, and its three Gaussians on each colour plane of CIE Lab."""
    is_grey = picture.ndim == 2
    lab = rgb2lab(np.dstack([picture] * 3) if is_grey else picture)
    vectors = np.zeros((len(points.rows), 17), np.float32)
    vectors[:, :11] = responses_at(lab[..., 0], "winn", points.rows, points.cols)
    for plane in [] if is_grey else [1, 2]:
        blurred = responses_at(lab[..., plane], "winn", points.rows, points.cols)[:, :3]
        vectors[:, 8 + 3 * plane : 11 + 3 * plane] = blurred
    return vectors


def _gabor(picture: Picture, points: Points) -> Vectors:
    """The active basis's own SUM1, at two scales."""
    padded = mirrored_square(_standardised(picture), 0)
    maps = [np.asarray(filters.sum1(padded, config))[:, points.rows, points.cols] for config in _GABORS]
    return np.sqrt(np.concatenate(maps).T)


def _patch(picture: Picture, points: Points) -> Vectors:
    side = 2 * _PATCH_RADIUS + 1
    windows = sliding_window_view(np.pad(_standardised(picture), _PATCH_RADIUS, "reflect"), (side, side))
    patches = windows[points.rows, points.cols].reshape(-1, side**2)
    return weber(patches - patches.mean(axis=1, keepdims=True))


def _root(histograms: Vectors, least_sum: float) -> Vectors:
    """RootSIFT: distances between the square roots of histograms are Hellinger's."""
    histograms /= np.maximum(histograms.sum(axis=1, keepdims=True), least_sum)
    return np.sqrt(histograms, out=histograms)


def _sift(picture: Picture, points: Points) -> Vectors:
    """scikit-image's descriptor: upright on a grid, and at an interest point's own scale and orientation."""
    sift = points.detector
    if sift is None:
        sift, zeros = SIFT(upsampling=1, n_octaves=1, n_scales=1), np.zeros(len(points.rows), int)
        sift.positions, sift.sigmas = np.column_stack(points[:2]).astype(float), zeros + _GRID_SIGMA_PX
        sift.scales, sift.octaves, sift.orientations = zeros, zeros, zeros.astype(float)
    with np.errstate(invalid="ignore"):  # it divides by 0 where the image is flat
        sift.extract(_standardised(picture) / 4)
    return _root(sift.descriptors.astype(np.float32), 1)


@functools.cache
def _cell_weights(side: int) -> Float[np.ndarray, "cells side"]:
    offsets = np.arange(side) - np.arange(0, side, _SIFT_LATTICE_PX)[:, None]
    return (np.maximum(1 - abs(offsets) / _SIFT_CELL_PX, 0) / _SIFT_CELL_PX).astype(np.float32)


@one_core_jit
def _orientation_cells(grey: Float[Array, "rows cols"]) -> Float[Array, "cell_rows cell_cols bins"]:
    """Histograms of the gradient's direction in cells around every other pixel."""
    down, across = jnp.gradient(grey)
    turns = jnp.arctan2(across, down) * (_SIFT_BINS / (2 * np.pi)) - np.arange(_SIFT_BINS)[:, None, None]
    shares = jnp.maximum(1 - abs(turns - _SIFT_BINS * jnp.round(turns / _SIFT_BINS)), 0)
    rows, cols = map(_cell_weights, grey.shape)
    return jnp.einsum("ir,brc,jc->ijb", rows, shares * jnp.hypot(down, across), cols, precision="highest")


def _dense_sift(picture: Picture, points: Points) -> Vectors:
    """Upright SIFT whose cells are pooled once for all points, which is what makes a fine grid affordable."""
    margin = 3 * _SIFT_CELL_PX
    cells = np.asarray(_orientation_cells(mirrored_square(_standardised(picture), margin)))
    offsets = margin + (2 * np.arange(4) - 3) * _SIFT_CELL_PX // 2
    rows, cols = ((centres[:, None] + offsets) // _SIFT_LATTICE_PX for centres in points[:2])
    places = rows[:, :, None] * cells.shape[1] + cols[:, None, :]
    return _root(np.take(cells.reshape(-1, _SIFT_BINS), places, axis=0).reshape(len(rows), -1), _SIFT_FLAT)


DESCRIPTORS: dict[str, Callable[[Picture, Points], Vectors]] = {
    "lm": _leung_malik,
    "mr8": _mr8,
    "winn": _winn,
    "gabor": _gabor,
    "patch": _patch,
    "sift": _sift,
    "dense-sift": _dense_sift,
}
N_FEATURES = {"lm": 48, "mr8": 8, "winn": 17, "gabor": 16, "patch": 49, "sift": 128, "dense-sift": 128}
