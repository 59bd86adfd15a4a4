"""A crop as a dense active basis: MAX1 and orientation histograms, pooled in cells at several resolutions."""

import functools
import hashlib
import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from abm_jax.core import filters, pooling
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import stored
from abm_jax.images import Grey, fit, resize
from abm_jax.parallel import one_core_jit

Features = Float[np.ndarray, "*crops groups orientations rows cols"]

_GREATEST_SHARE = 2.5  # of a histogram's root mean square, so that one strong edge cannot rule a cell
_MAX_ASPECT = 6

_REMEMBERED_BYTES = 200 * 2**20
_remembered: dict[tuple, Features] = {}
_remembering = threading.Lock()


class Layout(NamedTuple):
    """How crops of one shape are described.

    Attributes:
        aspect: The crops' width over their height.
        sides_px: The resolutions, each as the side of a square of the same area.
        n_cells: Likewise the grid of cells.
        histograms: Whether orientation histograms stand beside MAX1.
        gradients: Whether a last group holds the gradient's directions, which tell light from dark.
    """

    aspect: float
    sides_px: tuple[int, ...]
    n_cells: int
    histograms: bool = True
    config: Config = DEFAULT_CONFIG
    gradients: bool = False

    def shape(self, side: float) -> tuple[int, int]:
        """The (rows, cols) of this aspect that cover as much as a square of that side."""
        # Aspects go in steps, so that similar data sets share their compiled programs.
        widen = 2 ** (round(8 * math.log2(min(max(self.aspect, 1 / _MAX_ASPECT), _MAX_ASPECT))) / 16)
        return max(round(side / widen), 1), max(round(side * widen), 1)

    @property
    def crop_size(self) -> tuple[int, int]:
        """The finest resolution."""
        return self.shape(max(self.sides_px))

    @property
    def grid(self) -> tuple[int, int]:
        return self.shape(self.n_cells)


@functools.cache
def cell_weights(n_cells: int, n_points: int, spread: float = 0.5) -> Float[np.ndarray, "cells points"]:
    """Each cell's share in the points along one side: a Gaussian whose deviation is `spread` cells."""
    offsets = (np.arange(n_points) + 0.5) * n_cells / n_points - (np.arange(n_cells)[:, None] + 0.5)
    weights = np.exp(-0.5 * (offsets / spread) ** 2)
    weights[weights < 1e-6] = 0  # denormal numbers would slow the products
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _pool(
    maps: Float[Array, "planes rows cols"], grid: Sequence[int], spread: float = 0.5
) -> Float[Array, "planes cell_rows cell_cols"]:
    down, across = (cell_weights(*sides, spread) for sides in zip(grid, maps.shape[1:], strict=True))
    return jnp.einsum("ir,prc,jc->pij", down, maps, across, precision="highest")


def _histograms(
    maps: Float[Array, "planes rows cols"], grid: tuple[int, int], floor: float
) -> Float[Array, "planes cell_rows cell_cols"]:
    """Each plane's share of the local contrast, to which `floor` of the crop's mean contrast is added."""
    fine = (2 * grid[0], 2 * grid[1])
    histograms = _pool(maps, fine, 0.35)
    level = jnp.sqrt(_pool((histograms**2).mean(axis=0, keepdims=True), fine, 1.0))
    return _pool(jnp.minimum(histograms / (level + floor * level.mean() + 1e-6), _GREATEST_SHARE), grid)


def _describe(
    crop: Float[Array, "rows cols"], grid: tuple[int, int], config: Config
) -> Float[Array, "2 orientations cell_rows cell_cols"]:
    energy = stored(lambda: filters.normalised_energy(crop, config))
    sum1 = stored(lambda: filters.saturate(energy, config.saturation))
    strokes = _pool(jnp.sqrt(pooling.max1(sum1, config)), grid)

    return jnp.stack([strokes, _histograms(jnp.sqrt(energy), grid, 0.02)])


def _directions(
    crop: Float[Array, "rows cols"], grid: tuple[int, int], config: Config
) -> Float[Array, "1 directions cell_rows cell_cols"]:
    """Histograms of the gradient round the whole circle. A mirror permutes them as it does orientations."""
    down, right = jnp.gradient(filters.standardise(crop))
    count = config.n_orientations
    place = stored(lambda: jnp.arctan2(right, down) * count / (2 * np.pi))
    length = stored(lambda: jnp.hypot(down, right))
    bins_off = abs((place - np.arange(count)[:, None, None] + count / 2) % count - count / 2)
    return jnp.sqrt(_histograms(length * jnp.maximum(2 - bins_off, 0), grid, 0.1))[None]


_describe_one = one_core_jit(_describe, static_argnames="grid")
_directions_of_one = one_core_jit(_directions, static_argnames="grid")


def describe(crop: Grey, layout: Layout) -> Features:
    """One crop's features. The groups run through the resolutions, with MAX1 first in each."""
    parts = [
        _describe_one(resize(crop, layout.shape(side)), layout.grid, layout.config)
        for side in layout.sides_px
    ]
    if layout.gradients:
        parts.append(_directions_of_one(resize(crop, layout.crop_size), layout.grid, layout.config))
    return np.concatenate([np.asarray(part)[: 1 + layout.histograms] for part in parts])


def describe_once(picture: Grey, layout: Layout) -> Features:
    """The features of a picture fitted into the layout. Cross-validation meets each picture many times."""
    key = (hashlib.sha256(picture.tobytes()).digest(), picture.shape, layout)
    if (features := _remembered.get(key)) is None:
        features = describe(fit(picture, layout.crop_size), layout)
        with _remembering:
            _remembered[key] = features
            while len(_remembered) * features.nbytes > _REMEMBERED_BYTES:
                del _remembered[next(iter(_remembered))]
    return features


def mirrored(features: Features) -> Features:
    """The features of the left-right mirror images."""
    return features[..., -np.arange(features.shape[-3]), :, ::-1]
