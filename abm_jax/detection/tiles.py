"""SUM1 and MAX1 of an image of any size, from programs of one fixed shape.

Tiles stay in the processor's cache, bound the memory, and compile once for all photographs.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt16

from abm_jax.core import filters
from abm_jax.core.config import Config
from abm_jax.core.elements import SameArray
from abm_jax.core.pooling import valid_max1
from abm_jax.images import Grey
from abm_jax.parallel import one_core_jit, scratch, thread_map

# A larger image is filtered twice, for its normaliser and for its maps, instead of keeping its energy.
MAX_KEPT_ENERGY_PX = 7_000_000
# The search reads MAX1 as 15-bit shares of the saturation: half the memory, and within 2e-5 of it.
QUANTA = 2**15 - 1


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


def quantise(responses: SameArray, config: Config) -> SameArray:
    """Responses in units of saturation / `QUANTA`."""
    return (responses * (QUANTA / config.saturation) + 0.5).astype(np.int32).astype(np.uint16)


def tile_side(config: Config) -> int:
    """The pixels that one tile yields along a side, once its margins are gone."""
    margins = 2 * (config.filter_radius + config.max_shift)
    return filters.fast_fft_length(max(160, 5 * margins)) - margins


@one_core_jit
def _energy(
    padded: Float[Array, "side side"], in_use: Int[Array, " 2"], config: Config
) -> tuple[Array, Array]:
    """A tile's energy and its mean. At the image's edge, rows and columns past those `in_use` are skipped."""
    side = len(padded)
    short = filters.fast_fft_length(side * 3 // 5)

    def corner(rows: int, cols: int) -> Array:
        energy = filters.valid_energy(padded[:rows, :cols], config)
        return jnp.pad(energy, [(0, 0), (0, side - rows), (0, side - cols)])

    corners = [functools.partial(corner, *shape) for shape in itertools.product([short, side], repeat=2)]
    energy = lax.switch(2 * (in_use[0] > short) + (in_use[1] > short), corners)
    return energy, filters.orientation_mean(energy)


_local_mean = one_core_jit(filters.valid_local_mean)


def _saturated(energy: Array, local_mean: Array, greatest: Array, config: Config) -> Array:
    return filters.saturate(
        energy * filters.inverse_normaliser(local_mean, greatest, config), config.saturation
    )


_sum1 = one_core_jit(_saturated)


@one_core_jit
def _max1(energy: Array, local_mean: Array, greatest: Array, config: Config) -> Array:
    # Rounding keeps the order, so it can come first, and the maxima are taken 16 to a vector.
    return valid_max1(quantise(_saturated(energy, local_mean, greatest, config), config), config)


class FilteredImage:
    """The maps of a standardised image, computed tile by tile for whichever region is asked for.

    The normaliser's floor depends on the whole image, so making one takes a first pass over it.
    For a piece of a larger image, pass that image's `greatest_energy`.
    """

    def __init__(self, image: Grey, config: Config, greatest_energy: float | None = None) -> None:
        self.image, self.config = image, config
        self.region = Region(0, 0, *image.shape)
        self._tiles = self.region.split(tile_side(config), tile_side(config))
        self._kept_energy: dict[Region, np.ndarray] = {}
        if image.size <= MAX_KEPT_ENERGY_PX:
            # Copying into one block is cheaper than the page faults of keeping each tile's own result.
            side = tile_side(config) + 2 * config.max_shift
            block = scratch((len(self._tiles), config.n_orientations, side, side))
            self._kept_energy = dict(zip(self._tiles, block, strict=True))
        self._local_mean = self._smoothed(self._mean_energy())
        self.greatest_energy = float(self._local_mean.max()) if greatest_energy is None else greatest_energy

    def _filter(self, tile: Region) -> tuple[Array, Array]:
        seen = tile.grown(self.config.filter_radius + self.config.max_shift)
        ends = np.add(self.image.shape, self.config.filter_radius)
        return _energy(_mirrored(self.image, seen), (ends - seen[:2]).astype(np.int32), self.config)

    def _mean_energy(self) -> Grey:
        out = np.empty(self.image.shape, np.float32)

        def fill(tile: Region) -> None:
            energy, mean = self._filter(tile)
            inner = np.asarray(mean)[tile.index_in(tile.grown(self.config.max_shift))]
            copy_overlap(inner, tile, out, self.region)
            if self._kept_energy:
                self._kept_energy[tile][:] = energy

        thread_map(fill, self._tiles)
        return out

    def _smoothed(self, mean_energy: Grey) -> Grey:
        out, radius = np.empty_like(mean_energy), self.config.window_radius

        def fill(piece: Region) -> None:
            smoothed = _local_mean(_mirrored(mean_energy, piece.grown(radius)), self.config)
            copy_overlap(np.asarray(smoothed), piece, out, self.region)

        thread_map(fill, self.region.split(*[2 * tile_side(self.config)] * 2))
        return out

    def _assemble(self, program: Callable[..., Array], margin: int, out: np.ndarray, region: Region) -> None:
        wanted = region.clipped_to(self.region)

        def fill(tile: Region) -> None:
            energy = self._kept_energy[tile] if self._kept_energy else self._filter(tile)[0]
            # An infinite normaliser makes the responses outside the image 0.
            local_mean = np.full(energy.shape[1:], np.inf, np.float32)
            copy_overlap(self._local_mean, self.region, local_mean, tile.grown(self.config.max_shift))
            maps = np.asarray(program(energy, local_mean, np.float32(self.greatest_energy), self.config))
            common = tile.clipped_to(wanted)
            out[common.index_in(region)] = maps[common.index_in(tile.grown(margin))]

        thread_map(fill, [tile for tile in self._tiles if min(tile.clipped_to(wanted).shape) > 0])

    def sum1(self, region: Region) -> Float[np.ndarray, "orientations rows cols"]:
        """SUM1 in a region; 0 outside the image."""
        out = np.zeros((self.config.n_orientations, *region.shape), np.float32)
        self._assemble(_sum1, self.config.max_shift, out, region)
        return out

    def write_max1(self, out: UInt16[np.ndarray, "orientations rows cols"], region: Region) -> None:
        """Write quantised MAX1 into an array that covers a region, leaving what lies outside the image."""
        self._assemble(_max1, 0, out, region)

    def quantised_max1(self, region: Region) -> UInt16[np.ndarray, "orientations rows cols"]:
        """MAX1 in a region, in units of saturation / `QUANTA`; 0 outside the image."""
        out = np.zeros((self.config.n_orientations, *region.shape), np.uint16)
        self.write_max1(out, region)
        return out
