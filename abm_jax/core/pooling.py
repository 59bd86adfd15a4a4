"""MAX1: each element's best response over its moves, and the trace back to the move that gave it."""

import functools
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, Real, Shaped

from abm_jax.core.config import Config
from abm_jax.core.elements import AnyArray, Elements, namespace, stored, window
from abm_jax.core.filters import orientation_angles


@functools.cache
def _shifts(config: Config) -> Int[np.ndarray, "orientations shifts 2"]:
    """Steps along each orientation's normal, as (row, column), the smallest first."""
    angles = orientation_angles(config.n_orientations)
    distances = np.array(sorted(range(-config.max_shift, config.max_shift + 1), key=abs))
    normals = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    return np.rint(distances[:, None] * normals[:, None]).astype(np.int32)


@functools.cache
def moves(config: Config) -> Int[np.ndarray, "orientations moves 3"]:
    """Each orientation's allowed (new orientation, row step, column step), the smallest move first."""
    turns = sorted(range(-config.max_turn, config.max_turn + 1), key=abs)
    return np.array(
        [
            [((orientation + turn) % config.n_orientations, *step) for step in steps for turn in turns]
            for orientation, steps in enumerate(_shifts(config))
        ],
        np.int32,
    )


def greatest(arrays: Iterable[Array]) -> Array:
    """The elementwise maximum. Unlike `jnp.maximum` it minds no NaNs, and so is one machine instruction."""
    return functools.reduce(lambda best, other: lax.select(other > best, other, best), arrays)


def pool_plane(plane: Callable[[Array], Array], orientation: Int[Array, ""], config: Config) -> Array:
    """MAX1 at one orientation, from the (..., rows, cols) SUM1 planes that `plane` gives.

    The rows come end to end, which makes each shift one long, fast loop; `unflatten` parts them.
    """
    turns = range(-config.max_turn, config.max_turn + 1)
    count, shift = config.n_orientations, config.max_shift
    turned = stored(lambda: greatest(plane((orientation + turn) % count) for turn in turns))
    *leading, rows, cols = turned.shape
    starts = jnp.asarray((_shifts(config) + shift) @ (cols, 1))[orientation]
    length = (rows - 2 * shift) * cols - 2 * shift
    line = turned.reshape(*leading, -1)
    return greatest(window(line, (start,), (length,)) for start in starts)


def unflatten(line: Array, cols: int, config: Config) -> Array:
    """Results of `pool_plane` on planes `cols` wide, as maps that are `max_shift` smaller on every side."""
    spare = 2 * config.max_shift
    line = jnp.pad(line, [(0, 0)] * (line.ndim - 1) + [(0, spare)])
    return line.reshape(*line.shape[:-1], -1, cols)[..., : cols - spare]


def pool_planes(padded: Array, config: Config) -> Array:
    """`pool_plane` at every orientation of (orientations, rows, cols) maps."""

    def plane(orientation: Array) -> Array:
        return window(padded, (orientation, 0, 0), (1, *padded.shape[1:]))[0]

    return lax.map(lambda orientation: pool_plane(plane, orientation, config), jnp.arange(len(padded)))


def pad_for_moves(
    sum1: Real[AnyArray, "*leading rows cols"], config: Config
) -> Real[AnyArray, "*leading padded_rows padded_cols"]:
    """Surround maps with the zeros that a move out of the image meets."""
    return namespace(sum1).pad(sum1, [(0, 0)] * (sum1.ndim - 2) + [(config.max_shift,) * 2] * 2)


@jax.jit
def max1(
    sum1: Real[AnyArray, "orientations rows cols"], config: Config
) -> Real[Array, "orientations rows cols"]:
    """The MAX1 maps: the maximum of SUM1 over turns, and over shifts along the normal."""
    padded = jnp.asarray(pad_for_moves(sum1, config))
    return unflatten(pool_planes(padded, config), padded.shape[2], config)


def read(
    maps: Shaped[AnyArray, "*images orientations rows cols"], elements: Elements
) -> Real[AnyArray, "..."]:
    """The maps' values at the elements, as (*images, *elements); 0 for those outside."""
    xp = namespace(maps, elements)
    rows = xp.clip(elements.rows, 0, maps.shape[-2] - 1)
    cols = xp.clip(elements.cols, 0, maps.shape[-1] - 1)
    inside = (rows == elements.rows) & (cols == elements.cols)
    return xp.where(inside, xp.asarray(maps)[..., elements.orientations, rows, cols], 0)


def perturbations(elements: Elements, config: Config) -> Elements:
    """Every allowed version of the elements, along a new last axis, the smallest move first."""
    table = namespace(elements).asarray(moves(config))[elements.orientations]
    return Elements(
        table[..., 0], elements.rows[..., None] + table[..., 1], elements.cols[..., None] + table[..., 2]
    )


def trace_back(
    sum1: Real[AnyArray, "*images orientations rows cols"], elements: Elements, config: Config
) -> tuple[Elements, Real[AnyArray, "..."]]:
    """The deformed elements and their responses (which are MAX1), each as (*images, *elements).

    Among equal responses the smallest move wins.
    """
    xp = namespace(sum1, elements)
    versions = perturbations(elements, config)
    responses = read(sum1, versions)
    best = responses.argmax(axis=-1)[..., None]

    def chosen(values: AnyArray) -> AnyArray:
        return xp.take_along_axis(xp.broadcast_to(values, responses.shape), best, axis=-1)[..., 0]

    return Elements(*map(chosen, versions)), chosen(responses)
