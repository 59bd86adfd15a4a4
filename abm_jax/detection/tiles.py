"""SUM1 and MAX1 of an image of any size, from programs of one fixed shape.

Tiles stay in the processor's cache, bound the memory, and compile once for all photographs.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, UInt16

from abm_jax.core import filters
from abm_jax.core.config import Config
from abm_jax.core.pooling import valid_max1
from abm_jax.images import Grey
from abm_jax.parallel import thread_map

# A larger image is filtered twice, for its normaliser and for its maps, instead of keeping its energy.
MAX_KEPT_ENERGY_PX = 7_000_000
# The search reads MAX1 as 16-bit shares of the saturation: half the memory, and within 1e-5 of it.
QUANTA = 65535


class Region(NamedTuple):
    """A rectangle of pixels, which may reach outside its image."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def grown(self, margin: int) -> "Region":
        return Region(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def clipped_to(self, other: "Region") -> "Region":
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Region(
            top, left, max(top, min(self.bottom, other.bottom)), max(left, min(self.right, other.right))
        )

    def index_in(self, other: "Region") -> tuple:
        """The index of this region in an array whose last two axes cover `other`."""
        rows = slice(self.top - other.top, self.bottom - other.top)
        return ..., rows, slice(self.left - other.left, self.right - other.left)

    def split(self, height: int, width: int) -> list["Region"]:
        """Pieces of exactly this size that cover the region, from its top-left corner."""
        corners = itertools.product(range(self.top, self.bottom, height), range(self.left, self.right, width))
        return [Region(top, left, top + height, left + width) for top, left in corners]


def copy_overlap(
    source: np.ndarray, source_region: Region, target: np.ndarray, target_region: Region
) -> None:
    """Copy the pixels that two arrays have in common."""
    common = source_region.clipped_to(target_region)
    target[common.index_in(target_region)] = source[common.index_in(source_region)]


def _mirrored(image: Grey, region: Region) -> Grey:
    """A region of an image that continues past its borders as NumPy's `reflect` does."""
    for axis, (start, stop) in enumerate([(region.top, region.bottom), (region.left, region.right)]):
        last = image.shape[axis] - 1
        if start >= 0 and stop <= last + 1:
            image = image[:, start:stop] if axis else image[start:stop]
        else:
            indices = last - abs(np.arange(start, stop) % max(2 * last, 1) - last)
            image = image[:, indices] if axis else image[indices]
    return image


def tile_side(config: Config) -> int:
    """The pixels that one tile yields along a side, once its margins are gone."""
    margins = 2 * (config.filter_radius + config.max_shift)
    return filters.fast_fft_length(max(128, 5 * margins)) - margins


@jax.jit
def _energy(padded: Float[Array, "r c"], config: Config) -> tuple[Array, Array]:
    energy = filters.valid_energy(padded, config)
    return energy, filters.orientation_mean(energy)


def _inside(bounds: Array, shape: tuple[int, ...]) -> Array:
    rows, cols = jnp.ogrid[: shape[0], : shape[1]]
    return (rows >= bounds[0]) & (cols >= bounds[1]) & (rows < bounds[2]) & (cols < bounds[3])


@jax.jit
def _greatest_local_mean(mean_energy: Array, bounds: Array, config: Config) -> Array:
    local_mean = filters.valid_local_mean(mean_energy, config)
    return jnp.where(_inside(bounds, local_mean.shape), local_mean, 0).max()


@jax.jit
def _sum1(energy: Array, mean_energy: Array, bounds: Array, greatest: Array, config: Config) -> Array:
    gain = filters.inverse_normaliser(filters.valid_local_mean(mean_energy, config), greatest, config)
    gain = lax.optimization_barrier(jnp.where(_inside(bounds, gain.shape), gain, 0))
    return filters.saturate(energy * gain, config.saturation)


@jax.jit
def _max1(energy: Array, mean_energy: Array, bounds: Array, greatest: Array, config: Config) -> Array:
    sum1 = _sum1(energy, mean_energy, bounds, greatest, config)
    # Rounding keeps the order, so it can come first, and the maxima are taken 16 to a vector.
    quantised = (sum1 * (QUANTA / config.saturation) + 0.5).astype(jnp.int32).astype(jnp.uint16)
    return valid_max1(lax.optimization_barrier(quantised), config)


class FilteredImage:
    """The maps of a standardised image, computed tile by tile for whichever region is asked for.

    The normaliser's floor depends on the whole image, so making one takes a first pass over it.
    For a piece of a larger image, pass that image's `greatest_energy`.
    """

    def __init__(self, image: Grey, config: Config, greatest_energy: float | None = None) -> None:
        self.image, self.config = image, config
        self.region = Region(0, 0, *image.shape)
        self._tiles = self.region.split(tile_side(config), tile_side(config))
        self._mean_energy = np.empty(image.shape, np.float32)
        self._kept_energy = dict(zip(self._tiles, thread_map(self._first_pass, self._tiles), strict=True))
        if greatest_energy is None:
            pieces = self.region.split(2 * tile_side(config), 2 * tile_side(config))
            greatest_energy = max(thread_map(self._greatest_in, pieces))
        self.greatest_energy = greatest_energy

    def _filter(self, tile: Region) -> tuple[Array, Array]:
        margin = self.config.filter_radius + self.config.max_shift
        return _energy(_mirrored(self.image, tile.grown(margin)), self.config)

    def _first_pass(self, tile: Region) -> Array | None:
        energy, mean = self._filter(tile)
        inner = np.asarray(mean)[tile.index_in(tile.grown(self.config.max_shift))]
        copy_overlap(inner, tile, self._mean_energy, self.region)
        return energy if self.image.size <= MAX_KEPT_ENERGY_PX else None

    def _surroundings(self, region: Region) -> tuple[Grey, np.ndarray]:
        """The mean energy that a region's normaliser needs, and where the image lies within the region."""
        bounds = np.subtract(self.region, region[:2] * 2, dtype=np.int32)
        return _mirrored(self._mean_energy, region.grown(self.config.window_radius)), bounds

    def _greatest_in(self, region: Region) -> float:
        return float(_greatest_local_mean(*self._surroundings(region), self.config))

    def _assemble(self, program: Callable[..., Array], margin: int, out: np.ndarray, region: Region) -> None:
        wanted = region.clipped_to(self.region)

        def fill(tile: Region) -> None:
            energy = self._kept_energy[tile]
            energy = self._filter(tile)[0] if energy is None else energy
            surroundings = self._surroundings(tile.grown(self.config.max_shift))
            maps = np.asarray(program(energy, *surroundings, np.float32(self.greatest_energy), self.config))
            common = tile.clipped_to(wanted)
            out[common.index_in(region)] = maps[common.index_in(tile.grown(margin))]

        thread_map(fill, [tile for tile in self._tiles if min(tile.clipped_to(wanted).shape) > 0])

    def sum1(self, region: Region) -> Float[np.ndarray, "orientations rows cols"]:
        """SUM1 in a region; 0 outside the image."""
        out = np.zeros((self.config.n_orientations, *region.shape), np.float32)
        self._assemble(_sum1, self.config.max_shift, out, region)
        return out

    def quantised_max1(self, region: Region) -> UInt16[np.ndarray, "orientations rows cols"]:
        """MAX1 in a region, in units of saturation / `QUANTA`; 0 outside the image."""
        out = np.zeros((self.config.n_orientations, *region.shape), np.uint16)
        self._assemble(_max1, 0, out, region)
        return out
