"""SUM2: a weighted sum of shifted planes. One level up, the same sum over parts is SUM3."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Real

from abm_jax.core.elements import AnyArray, Elements, window

# Planes added in one pass over the sum. More would only spill registers.
GROUP = 10


def shifted_sum(
    maps: Real[Array, "planes map_rows map_cols"],
    starts: Elements,
    weights: Float[Array, " elements"],
    shape: tuple[int, int],
    n_elements: Int[ArrayLike, ""] | None = None,
) -> Float[Array, "rows cols"]:
    """Σ weight × the window of `shape` that has the element's plane and top-left corner.

    A traced `n_elements` skips the padding at the end, whose weights must be 0.
    """
    spare = -len(weights) % GROUP
    table = jnp.pad(jnp.stack(starts, axis=-1), [(0, spare), (0, 0)]).reshape(-1, GROUP, 3)
    grouped_weights = jnp.pad(weights, (0, spare)).reshape(-1, GROUP)

    def add_group(group: Array, total: Array) -> Array:
        corners, factors = lax.optimization_barrier((table[group], grouped_weights[group]))
        for corner, factor in zip(corners, factors, strict=True):
            total += factor * window(maps, tuple(corner), (1, *shape))[0].astype(total.dtype)
        return total

    n_groups = len(table) if n_elements is None else (n_elements + GROUP - 1) // GROUP
    return lax.fori_loop(0, n_groups, add_group, jnp.zeros(shape, weights.dtype))


@functools.partial(jax.jit, static_argnames="reach")
def sum2(
    max1: Float[AnyArray, "orientations rows cols"],
    offsets: Elements,
    weights: Float[AnyArray, " elements"],
    log_z: Float[AnyArray, " elements"],
    reach: int,
) -> Float[Array, "rows cols"]:
    """The log-likelihood ratio at each point, of elements at `offsets` of at most `reach` pixels from it."""
    padded = jnp.pad(max1, [(0, 0), (reach, reach), (reach, reach)])
    starts = Elements(offsets.orientations, offsets.rows + reach, offsets.cols + reach)
    return shifted_sum(padded, starts, jnp.asarray(weights), (max1.shape[1], max1.shape[2])) - log_z.sum()
