"""SUM1 and MAX1 of an image of any size, from programs of one fixed shape.

Tiles stay in the processor's cache, bound the memory, and compile once for all photographs.
"""

import collections
import functools
import itertools
import math
import weakref
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, UInt16

from abm_jax.core import butterflies, filters
from abm_jax.core.config import Config
from abm_jax.core.elements import AnyArray, SameArray, paste
from abm_jax.core.pooling import pool_planes
from abm_jax.images import Grey
from abm_jax.parallel import one_core_jit, thread_map

# A larger image is filtered twice, for its normaliser and for its maps, instead of keeping its energy.
MAX_KEPT_ENERGY_PX = 7_000_000
# The search reads MAX1 as 15-bit shares of the saturation: half the memory, and within 4e-5 of it.
QUANTA = 2**15 - 1
_SPARE_BYTES = 256 * 2**20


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


class _Framed(NamedTuple):
    """A map that goes on past its image's borders, as far as `frame`."""

    values: Grey
    frame: Region

    @classmethod
    def mirrored(cls, image: Grey, frame: Region) -> "_Framed":
        margins = [(-frame.top, frame.bottom - len(image)), (-frame.left, frame.right - image.shape[1])]
        return cls(np.pad(image, margins, mode="reflect"), frame)

    def at(self, region: Region) -> Grey:
        return self.values[region.index_in(self.frame)]


def _covered_by(pieces: list[Region]) -> Region:
    return Region(*pieces[0][:2], *pieces[-1][2:])


def quantise(responses: SameArray, config: Config) -> SameArray:
    """Responses in units of saturation / `QUANTA`."""
    return (responses * (QUANTA / config.saturation) + 0.5).astype(np.int32).astype(np.uint16)


@functools.cache
def _filtered_shape(config: Config) -> tuple[int, int]:
    """The pixels that one tile reads."""
    radius, margins = config.filter_radius, 2 * (config.filter_radius + config.max_shift)
    rows = max(128, 4 * margins)
    if butterflies.suits(rows, config):
        return butterflies.fast_shape(rows, rows + 2 * radius, config)
    side = filters.fast_fft_length(max(160 if jax.default_backend() == "cpu" else 512, 5 * margins))
    return side, side


def tile_shape(config: Config) -> tuple[int, int]:
    """The pixels that one tile yields, once its margins are gone."""
    (rows, cols), margins = _filtered_shape(config), 2 * (config.filter_radius + config.max_shift)
    return rows - margins, cols - margins


def _rows_in_use(energy: Array, config: Config) -> Array:
    return energy[:, config.filter_radius : -config.filter_radius]


@functools.partial(one_core_jit, donate_argnums=0)
def _energy(spare: Array, padded: Float[Array, "rows cols"], config: Config) -> tuple[Array, Array]:
    """A tile's energy, written over a spare one, and its mean. Only the `_rows_in_use` have a meaning."""
    if butterflies.suits(len(padded), config):
        energy = butterflies.column_energy(padded, config, spare)
    else:
        energy = paste(spare, filters.valid_energy(padded, config), (config.filter_radius, 0))
    return energy, filters.orientation_mean(_rows_in_use(energy, config))


def _spare_energy(config: Config) -> Array:
    try:
        return _spares(config).pop()
    except IndexError:
        rows, cols = _filtered_shape(config)
        return jnp.zeros((config.n_orientations, rows, cols - 2 * config.filter_radius), jnp.float32)


@functools.lru_cache(maxsize=3)
def _spares(config: Config) -> collections.deque[Array]:
    """Tiles of energy that are done with. Fresh memory would cost a page fault for every page."""
    return collections.deque(
        maxlen=_SPARE_BYTES // (4 * config.n_orientations * math.prod(_filtered_shape(config)))
    )


_local_mean = one_core_jit(filters.valid_local_mean)


@one_core_jit
def _sum1(energy: Array, local_mean: Array, greatest: Array, config: Config) -> Array:
    gain = filters.inverse_normaliser(local_mean, greatest, config)
    return filters.saturate(_rows_in_use(energy, config) * gain, config.saturation)


@one_core_jit
def _max1_lines(energy: Array, local_mean: Array, greatest: Array, config: Config) -> Array:
    gain = filters.inverse_normaliser(local_mean, greatest, config) * (1 / config.saturation)
    # Rounding keeps the order, so it can come first, and the maxima are taken 16 to a vector.
    # Adding 2²³ leaves the nearest integer in a float's low bits, without a conversion's checks.
    quanta = filters.quick_tanh(_rows_in_use(energy, config) * gain) * QUANTA + 2.0**23
    return pool_planes(lax.bitcast_convert_type(quanta, jnp.uint32).astype(jnp.uint16), config)


def _max1(energy: Array, local_mean: np.ndarray, greatest: np.float32, config: Config) -> np.ndarray:
    """A tile's MAX1, as a view: `unflatten` would copy it."""
    lines = np.asarray(_max1_lines(energy, local_mean, greatest, config))
    strides = (lines.strides[0], energy.shape[2] * lines.itemsize, lines.itemsize)
    return np.ndarray((len(lines), *tile_shape(config)), lines.dtype, lines, strides=strides)


class FilteredImage:
    """The maps of a standardised image, computed tile by tile for whichever region is asked for.

    The normaliser's floor depends on the whole image, so making one takes a first pass over it.
    For a piece of a larger image, pass that image's `greatest_energy`.
    """

    def __init__(self, image: Grey, config: Config, greatest_energy: float | None = None) -> None:
        self.config, self.region = config, Region(0, 0, *image.shape)
        self._tiles = self.region.split(*tile_shape(config))
        self._margin = config.filter_radius + config.max_shift
        self._image = _Framed.mirrored(image, _covered_by(self._tiles).grown(self._margin))
        self._kept_energy: dict[Region, Array] = {}
        weakref.finalize(self, _spares(config).extend, self._kept_energy.values())
        self._local_mean = self._smoothed(self._mean_energy())
        self.greatest_energy = float(
            self._local_mean.at(self.region).max() if greatest_energy is None else greatest_energy
        )

    def _filter(self, tile: Region) -> tuple[Array, Array]:
        return _energy(_spare_energy(self.config), self._image.at(tile.grown(self._margin)), self.config)

    def _mean_energy(self) -> Grey:
        covered = _covered_by(self._tiles)
        out, shift = _Framed(np.empty(covered.shape, np.float32), covered), self.config.max_shift

        def fill(tile: Region) -> None:
            energy, mean = self._filter(tile)
            out.at(tile)[:] = np.asarray(mean)[tile.index_in(tile.grown(shift))]
            if math.prod(self.region.shape) <= MAX_KEPT_ENERGY_PX:
                self._kept_energy[tile] = energy
            else:
                _spares(self.config).append(energy)

        thread_map(fill, self._tiles)
        return out.at(self.region)

    def _smoothed(self, mean_energy: Grey) -> _Framed:
        pieces, radius = (
            self.region.split(*(2 * side for side in tile_shape(self.config))),
            self.config.window_radius,
        )
        source = _Framed.mirrored(mean_energy, _covered_by(pieces).grown(radius))
        # An infinite normaliser makes the responses outside the image 0.
        out = _Framed(np.full(self._image.frame.shape, np.inf, np.float32), self._image.frame)

        def fill(piece: Region) -> None:
            smoothed = _local_mean(source.at(piece.grown(radius)), self.config)
            copy_overlap(np.asarray(smoothed), piece, out.at(self.region), self.region)

        thread_map(fill, pieces)
        return out

    def _assemble(
        self, program: Callable[..., AnyArray], margin: int, out: np.ndarray, region: Region
    ) -> None:
        wanted = region.clipped_to(self.region)

        def fill(tile: Region) -> None:
            energy = self._kept_energy[tile] if self._kept_energy else self._filter(tile)[0]
            local_mean = self._local_mean.at(tile.grown(self.config.max_shift))
            maps = np.asarray(program(energy, local_mean, np.float32(self.greatest_energy), self.config))
            common = tile.clipped_to(wanted)
            out[common.index_in(region)] = maps[common.index_in(tile.grown(margin))]
            if not self._kept_energy:
                _spares(self.config).append(energy)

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
