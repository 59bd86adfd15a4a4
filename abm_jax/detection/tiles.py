"""The programs that filter a sheet, tile by tile: tiles stay in the processor's cache."""

import collections
import functools
import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt16

from abm_jax.core import butterflies, filters
from abm_jax.core.config import Config
from abm_jax.core.elements import SameArray, paste, stored, window
from abm_jax.core.pooling import pool_plane
from abm_jax.parallel import one_core_jit

# The search reads MAX1 as 15-bit shares of the saturation: half the memory, and within 4e-5 of it.
QUANTA = 2**15 - 1
_SHEET_BYTES, _SPARE_BYTES = 5 * 2**20, 256 * 2**20

Energy = Float[Array, "planes tile_rows tile_cols"]  # the orientations of each tile in turn
TileRange = Int[Array, " 2"]


def quantise(responses: SameArray, config: Config) -> SameArray:
    """Responses in units of saturation / `QUANTA`."""
    return (responses * (QUANTA / config.saturation) + 0.5).astype(np.int32).astype(np.uint16)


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


def _tile_bytes(config: Config) -> int:
    return 4 * config.n_orientations * math.prod(_filtered_shape(config))


def _tiles_per_sheet(config: Config) -> int:
    return max(1, _SHEET_BYTES // _tile_bytes(config))


def sheet_shape(config: Config) -> tuple[int, int]:
    """The pixels that a row of tiles yields."""
    rows, cols = tile_shape(config)
    return rows, cols * _tiles_per_sheet(config)


@functools.lru_cache(maxsize=9)
def _spares(shape: tuple[int, ...], dtype: np.dtype) -> collections.deque[Array]:
    return collections.deque(maxlen=_SPARE_BYTES // (math.prod(shape) * dtype.itemsize))


def _spare(shape: tuple[int, ...], dtype: type) -> Array:
    try:
        return _spares(shape, np.dtype(dtype)).pop()
    except IndexError:
        return jax.device_put(np.zeros(shape, dtype), may_alias=False)  # `jnp.zeros` would compile


def give_back(arrays: Iterable[Array]) -> None:
    """Let later programs write over these results. Fresh memory would cost a page fault for every page."""
    for array in arrays:
        _spares(array.shape, array.dtype).append(array)


def spare_energy(config: Config) -> Energy:
    """Room for the result of `filter_sheet`."""
    (rows, cols), planes = _filtered_shape(config), _tiles_per_sheet(config) * config.n_orientations
    return _spare((planes, rows, cols - 2 * config.filter_radius), np.float32)


def spare_maps(config: Config, dtype: type) -> Array:
    """Room for the result of `sum1` or `max1`, and for some columns to its right that mean nothing."""
    rows, cols = sheet_shape(config)
    return _spare((config.n_orientations, rows, cols + 2 * config.max_shift), dtype)


def _energy_of(tile: Array, energy: Energy, config: Config) -> Float[Array, "orientations rows cols"]:
    """One tile's energy, with the margin that moves can reach, and one more row that means nothing."""
    count, radius, (_, rows, cols) = config.n_orientations, config.filter_radius, energy.shape
    return window(energy, (tile * count, radius, 0), (count, rows - 2 * radius + 1, cols))


def _without_margin(maps: Array, config: Config) -> Array:
    (rows, cols), shift = tile_shape(config), config.max_shift
    return maps[..., shift : shift + rows, shift : shift + cols]


@functools.partial(one_core_jit, donate_argnums=0)
def filter_sheet(
    spare: Energy, pixels: Float[Array, "wide_rows wide_cols"], tiles: TileRange, config: Config
) -> tuple[Energy, Float[Array, "rows cols"]]:
    """A sheet's energy, written over a spare one, and its mean over the orientations."""

    def fill(tile: Array, done: tuple[Array, Array]) -> tuple[Array, Array]:
        corner, first = (0, tile * tile_shape(config)[1]), tile * config.n_orientations
        padded = window(pixels, corner, _filtered_shape(config))
        if butterflies.suits(len(padded), config):
            energy = butterflies.column_energy(padded, config, done[0], first)
        else:
            energy = paste(done[0], filters.valid_energy(padded, config), (first, config.filter_radius, 0))
        mean = stored(lambda: filters.orientation_mean(_energy_of(tile, energy, config)))
        return energy, paste(done[1], _without_margin(mean, config), corner)

    return lax.fori_loop(tiles[0], tiles[1], fill, (spare, jnp.empty(sheet_shape(config), jnp.float32)))


def _shares(tile: Array, energy: Energy, local_mean: Array, greatest: Array, config: Config) -> Array:
    """A tile's responses as shares of the saturation, before the sigmoid."""
    own = _energy_of(tile, energy, config)
    local_mean = window(local_mean, (0, tile * tile_shape(config)[1]), (len(local_mean), own.shape[2]))
    gain = filters.inverse_normaliser(jnp.pad(local_mean, [(0, 1), (0, 0)]), greatest, config)
    return own * (gain * (1 / config.saturation))


@functools.partial(one_core_jit, donate_argnums=0)
def sum1(
    spare: Float[Array, "orientations rows wide_cols"],
    energy: Energy,
    local_mean: Float[Array, "wide_rows wide_cols"],
    greatest: Float[Array, ""],
    tiles: TileRange,
    config: Config,
) -> Float[Array, "orientations rows wide_cols"]:
    """A sheet's SUM1."""

    def fill(tile: Array, out: Array) -> Array:
        responses = _without_margin(_shares(tile, energy, local_mean, greatest, config), config)
        return paste(out, config.saturation * jnp.tanh(responses), (0, tile * responses.shape[2]))

    return lax.fori_loop(tiles[0], tiles[1], fill, spare)


@functools.partial(one_core_jit, donate_argnums=0)
def max1(
    spare: UInt16[Array, "orientations rows wide_cols"],
    energy: Energy,
    local_mean: Float[Array, "wide_rows wide_cols"],
    greatest: Float[Array, ""],
    tiles: TileRange,
    config: Config,
) -> UInt16[Array, "orientations rows wide_cols"]:
    """A sheet's quantised MAX1."""
    rows, cols = tile_shape(config)

    def fill(tile: Array, out: Array) -> Array:
        # Rounding keeps the order, so it can come first, and the maxima are taken 16 to a vector.
        # Adding 2²³ leaves the nearest integer in a float's low bits, without a conversion's checks.
        rounded = filters.quick_tanh(_shares(tile, energy, local_mean, greatest, config)) * QUANTA + 2.0**23
        quanta = lax.bitcast_convert_type(rounded, jnp.uint32).astype(jnp.uint16)

        def plane(orientation: Array) -> Array:
            return window(quanta, (orientation, 0, 0), (1, *quanta.shape[1:]))[0]

        def pool(orientation: Array, out: Array) -> Array:
            # Whole rows are faster than `unflatten`, and the next tile is written over their ends.
            line = pool_plane(plane, orientation, config)[: rows * quanta.shape[2]]
            return paste(out, line.reshape(1, rows, -1), (orientation, 0, tile * cols))

        return lax.fori_loop(0, config.n_orientations, pool, out)

    return lax.fori_loop(tiles[0], tiles[1], fill, spare)
