"""The weighted shared sketch algorithm.

SUM1 is never written to. One bit for each element of each image says whether it has been explained
away, so the same maps serve any number of sketches without a copy.

Explaining away can only lower the pooled map, so a value that is out of date is still an upper bound.
A step marks what it may have changed, and pools again only where such a value comes out on top.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32

from abm_jax.core.config import Config
from abm_jax.core.elements import AnyArray, Elements, paste, stored, window
from abm_jax.core.inhibition import WORD_BITS, inhibition
from abm_jax.core.pooling import pad_for_moves, perturbations, pool_plane, read, unflatten

PaddedMaps = Float[AnyArray, "images orientations padded_rows padded_cols"]
ImageWeights = Float[AnyArray, " images"]

_TIE = 1 - 1e-6  # equal sums can differ by round-off


class PursuitState(NamedTuple):
    """The pursuit between two steps.

    Attributes:
        standing: Bits over the orientations, set where SUM1 has not been explained away.
            It has a margin of the inhibition's radius about the box.
        pooled: The weighted sum of MAX1 over the images. Its greatest value is up to date.
        stale: Where `pooled` may be too high.
        row_best: The maximum of each row of `pooled`, which spares a search of the whole.
        allowed: Where elements may be placed.
    """

    standing: UInt32[Array, "images words wide_rows wide_cols"]
    pooled: Float[Array, "orientations rows cols"]
    stale: Bool[Array, "orientations rows cols"]
    row_best: Float[Array, "orientations rows"]
    allowed: Bool[Array, "rows cols"]


class Pick(NamedTuple):
    """What a step chose: the shared element, and its version and response in each image."""

    element: Elements
    mean_response: Float[Array, "*steps"]
    deformed: Elements
    responses: Float[Array, "*steps images"]


def _weighted_sum(weights: ImageWeights, values: Array) -> Array:
    return jnp.tensordot(weights, values, axes=1, precision=lax.Precision.HIGHEST)


def _all_reduce(values: Array, axis_name: str | None) -> Array:
    return values if axis_name is None else lax.psum(values, axis_name)


def _word_and_bit(orientations: AnyArray) -> tuple[AnyArray, Array]:
    return orientations // WORD_BITS, jnp.uint32(1) << (orientations % WORD_BITS).astype(jnp.uint32)


@jax.jit
def pool_images(
    padded: PaddedMaps, weights: ImageWeights, config: Config
) -> Float[Array, "orientations rows cols"]:
    """The weighted sum of the images' MAX1 maps, without storing those."""
    count, n_orientations, *shape = padded.shape
    spare = 2 * config.max_shift

    def one_orientation(orientation: Array) -> Array:
        def add_image(image: Array, total: Array) -> Array:
            def plane(turned: Array) -> Array:
                return window(jnp.asarray(padded), (image, turned, 0, 0), (1, 1, *shape))[0, 0]

            return total + jnp.asarray(weights)[image] * pool_plane(plane, orientation, config)

        nothing = jnp.zeros((shape[0] - spare) * shape[1] - spare, padded.dtype)
        return lax.fori_loop(0, count, add_image, nothing)

    return unflatten(lax.map(one_orientation, jnp.arange(n_orientations)), shape[1], config)


def start(
    pooled: Float[AnyArray, "orientations rows cols"],
    allowed: Bool[AnyArray, "rows cols"],
    n_images: int,
    config: Config,
) -> PursuitState:
    """The state before the first step, from the result of `pool_images`."""
    survivors, radius, _ = inhibition(config)
    shape = (n_images, survivors.shape[2], *(side + 2 * radius for side in allowed.shape))
    pooled = jnp.where(allowed, pooled, 0)
    standing, stale = ~jnp.zeros(shape, jnp.uint32), jnp.zeros(pooled.shape, bool)
    return PursuitState(standing, pooled, stale, pooled.max(axis=2), jnp.asarray(allowed))


def _responses(padded: PaddedMaps, state: PursuitState, versions: Elements, config: Config) -> Array:
    """What is left of SUM1 at some elements, as (images, elements)."""
    orientations, rows, cols = versions
    shift, radius = config.max_shift, inhibition(config).radius
    words, bits = _word_and_bit(orientations)
    is_standing = state.standing[:, words, rows + radius, cols + radius] & bits != 0
    return jnp.where(is_standing, jnp.asarray(padded)[:, orientations, rows + shift, cols + shift], 0)


def _leaders(state: PursuitState, config: Config) -> tuple[Elements, Bool[AnyArray, " moves"]]:
    """The versions of the element with the greatest pooled response, and which of them tie with it."""
    orientation, row = jnp.divmod(state.row_best.argmax(), state.row_best.shape[1])
    line = state.pooled[orientation, row]
    nearby = perturbations(Elements(orientation, row, line.argmax()), config)
    return nearby, read(state.pooled, nearby) >= _TIE * line.max()


def _select(
    padded: PaddedMaps, weights: ImageWeights, state: PursuitState, config: Config, axis_name: str | None
) -> Elements:
    """The element with the greatest pooled response; among equals, the one that needs to move least."""
    nearby, tied = _leaders(state, config)

    def least_moving() -> Array:
        unmoved = _all_reduce(_weighted_sum(weights, _responses(padded, state, nearby, config)), axis_name)
        return jnp.where(tied, unmoved, -1).argmax()

    best = lax.cond(tied.sum() > 1, least_moving, tied.argmax)
    return Elements(*(values[best].astype(jnp.int32) for values in nearby))


def _square(element: Elements, side: int, state: PursuitState) -> tuple[tuple[Array, Array], tuple[int, int]]:
    """The corner and size of a square about an element, moved and cut to lie within the box."""
    rows, cols = state.allowed.shape
    height, width = min(side, rows), min(side, cols)
    top = jnp.clip(element.rows - side // 2, 0, rows - height)
    return (top, jnp.clip(element.cols - side // 2, 0, cols - width)), (height, width)


def _pool_again(
    padded: PaddedMaps,
    weights: ImageWeights,
    state: PursuitState,
    centre: Elements,
    side: int,
    config: Config,
    axis_name: str | None,
) -> PursuitState:
    """Bring a square of the pooled map up to date, in one orientation."""
    shift, radius = config.max_shift, inhibition(config).radius
    (top, left), size = _square(centre, side, state)
    shape = (1, size[0] + 2 * shift, size[1] + 2 * shift)
    standing = window(state.standing, (top + radius - shift, left + radius - shift), shape[1:])

    def plane(orientation: Array) -> Array:
        word, bit = _word_and_bit(orientation)
        is_standing = window(standing, (word, 0, 0), shape) & bit != 0
        return jnp.where(is_standing, window(jnp.asarray(padded), (orientation, top, left), shape), 0)[:, 0]

    sums = _weighted_sum(weights, pool_plane(plane, jnp.asarray(centre.orientations), config))
    patch = unflatten(_all_reduce(sums, axis_name), shape[2], config)
    patch = jnp.where(window(state.allowed, (top, left), size), patch, 0)[None]
    corner = (centre.orientations, top, left)
    pooled = paste(state.pooled, patch, corner)
    lines = stored(lambda: window(pooled, (centre.orientations, top, 0), (1, size[0], pooled.shape[2])))
    return state._replace(
        pooled=pooled,
        stale=paste(state.stale, jnp.zeros(patch.shape, bool), corner),
        row_best=paste(state.row_best, lines.max(axis=2), corner[:2]),
    )


def _settle(
    padded: PaddedMaps,
    weights: ImageWeights,
    state: PursuitState,
    element: Elements,
    config: Config,
    axis_name: str | None,
) -> PursuitState:
    """Pool again about an element, and then about the greatest response until that and its equals hold."""
    margins = 2 * config.max_shift
    side = inhibition(config).radius + margins
    side += -(side + margins) % 8  # reads whole vectors

    def refresh(carry: tuple[PursuitState, Elements, Array]) -> tuple[PursuitState, Elements, Array]:
        state = _pool_again(padded, weights, carry[0], carry[1], side, config, axis_name)
        nearby, tied = _leaders(state, config)
        doubtful = jnp.logical_and(read(state.stale, nearby), tied)
        centre = Elements(*(values[doubtful.argmax()].astype(jnp.int32) for values in nearby))
        return state, centre, doubtful.any()

    return lax.while_loop(lambda carry: carry[2], refresh, (state, element, jnp.array(True)))[0]


def step(
    padded: PaddedMaps,
    weights: ImageWeights,
    state: PursuitState,
    config: Config,
    axis_name: str | None = None,
    *,
    lazy: bool = True,
) -> tuple[PursuitState, Pick]:
    """Select one element, trace it back in every image, and explain away what it overlaps there.

    Without `lazy` the picks are the same, and the whole pooled map is kept up to date.
    """
    element, mean_response = _select(padded, weights, state, config, axis_name), state.row_best.max()
    versions = perturbations(element, config)
    candidates = _responses(padded, state, versions, config)
    move, responses = candidates.argmax(axis=1), candidates.max(axis=1)
    pick = Pick(element, mean_response, Elements(*(values[move] for values in versions)), responses)

    all_survivors, radius, turn_reach = inhibition(config)
    survivors = jnp.asarray(all_survivors)[element.orientations, move]
    survivors = jnp.where(responses[:, None, None, None] > 0, survivors, ~jnp.uint32(0))
    corner = (element.rows, element.cols)
    patch = window(state.standing, corner, survivors.shape[2:]) & survivors
    state = state._replace(standing=paste(state.standing, patch, corner))

    count, turns = config.n_orientations, turn_reach + config.max_turn
    side = 2 * (radius + config.max_shift) + 1
    touched = (element.orientations + jnp.arange(-turns, turns + 1)[:count]) % count
    if not lazy:

        def refresh(state: PursuitState, orientation: Array) -> tuple[PursuitState, None]:
            centre = element._replace(orientations=orientation)
            return _pool_again(padded, weights, state, centre, side, config, axis_name), None

        return lax.scan(refresh, state, touched)[0], pick
    corner, size = _square(element, side, state)
    marks = window(state.stale, corner, size) | jnp.isin(jnp.arange(count), touched)[:, None, None]
    state = state._replace(stale=paste(state.stale, marks, corner))
    return _settle(padded, weights, state, element, config, axis_name), pick


@functools.partial(jax.jit, static_argnames=("capacity", "axis_name"))
def pursue(
    padded: PaddedMaps,
    weights: ImageWeights,
    pooled: Float[AnyArray, "orientations rows cols"],
    allowed: Bool[AnyArray, "rows cols"],
    n_elements: Int[ArrayLike, ""],
    least_response: Float[ArrayLike, ""],
    config: Config,
    *,
    capacity: int,
    axis_name: str | None = None,
) -> tuple[Pick, Int[Array, ""]]:
    """Take steps until there are `n_elements`, or no mean response is above `least_response`.

    Returns `capacity` picks and how many of them are real, so that no other count recompiles. Under
    `shard_map`, `axis_name` is the axis over which the images are shared out, and `pooled` their whole sum.
    """
    state = start(pooled, allowed, len(padded), config)

    def zeros(dtype: type, *shape: int) -> Array:
        return jnp.zeros((capacity, *shape), dtype)

    picks = Pick(
        Elements(*[zeros(jnp.int32)] * 3),
        zeros(jnp.float32),
        Elements(*[zeros(jnp.int32, len(padded))] * 3),
        zeros(jnp.float32, len(padded)),
    )

    def unfinished(carry: tuple[PursuitState, Pick, Array]) -> Array:
        state, _, count = carry
        return (count < n_elements) & (state.row_best.max() > least_response)

    def advance(carry: tuple[PursuitState, Pick, Array]) -> tuple[PursuitState, Pick, Array]:
        state, picks, count = carry
        state, pick = step(padded, weights, state, config, axis_name)
        return state, jax.tree.map(lambda every, one: every.at[count].set(one), picks, pick), count + 1

    _, picks, count = lax.while_loop(unfinished, advance, (state, picks, jnp.int32(0)))
    return picks, count


@functools.partial(jax.jit, static_argnames="n_elements")
def shared_sketch(
    sum1: Float[AnyArray, "images orientations rows cols"],
    weights: ImageWeights,
    n_elements: int,
    config: Config,
) -> Pick:
    """Select `n_elements` from the SUM1 maps of aligned images, whose weights sum to 1."""
    padded, anywhere = pad_for_moves(sum1, config), jnp.ones(sum1.shape[2:], bool)
    pooled = pool_images(padded, weights, config)
    return pursue(padded, weights, pooled, anywhere, n_elements, 0.0, config, capacity=n_elements)[0]
