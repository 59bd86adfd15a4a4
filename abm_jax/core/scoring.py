"""SUM2: a weighted sum of shifted planes. One level up, the same sum over parts is SUM3."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Real

from abm_jax.core.elements import AnyArray, Elements, window

GROUP = 10  # elements added in one pass over the sum; more would only spill registers


def flat_index(elements: Elements, rows: int, cols: int) -> Int[AnyArray, "*elements"]:
    """Where elements lie in maps of (planes, rows, cols) once those are flattened."""
    return (elements.orientations * rows + elements.rows) * cols + elements.cols


def _product(weight: Real[Array, ""], values: Real[Array, " length"]) -> Real[Array, " length"]:
    """Of 16-bit integers, the upper half of the product, which is one machine instruction."""
    if weight.dtype != jnp.int16:
        return weight * values
    return (values.astype(jnp.int32) * weight.astype(jnp.int32) >> 16).astype(jnp.int16)


def shifted_sum(
    line: Real[Array, " pixels"],
    starts: Int[Array, " elements"],
    weights: Real[Array, " elements"],
    length: int,
    n_elements: Int[ArrayLike, ""] | None = None,
) -> Real[Array, " length"]:
    """Σ weight × `line[start : start + length]`. On flattened maps, every shift is such a slice.

    A traced `n_elements` skips the padding at the end, whose weights must be 0. Weights of type int16
    count in units of 2⁻¹⁶, and give a 16-bit sum of 15-bit values, which is nearly twice as fast.
    """
    spare = -len(weights) % GROUP
    grouped_starts, grouped_weights = (
        jnp.pad(values, (0, spare)).reshape(-1, GROUP) for values in (starts, weights)
    )

    def add_group(group: Array, total: Array) -> Array:
        terms = (window(table, (group, 0), (1, GROUP))[0] for table in (grouped_starts, grouped_weights))
        for start, weight in zip(*terms, strict=True):
            total += _product(weight, window(line, (start,), (length,)).astype(total.dtype))
        return total

    n_groups = len(grouped_starts) if n_elements is None else (jnp.asarray(n_elements) + GROUP - 1) // GROUP
    return lax.fori_loop(0, n_groups, add_group, jnp.zeros(length, weights.dtype))


@functools.partial(jax.jit, static_argnames="reach")
def sum2(
    max1: Float[AnyArray, "orientations rows cols"],
    offsets: Elements,
    weights: Float[AnyArray, " elements"],
    log_z: Float[AnyArray, " elements"],
    reach: int,
) -> Float[Array, "rows cols"]:
    """The log-likelihood ratio at each point, of elements at `offsets` of at most `reach` pixels from it."""
    _, rows, cols = max1.shape
    # One row's left margin is the right margin of the row before.
    padded = jnp.pad(max1, [(0, 0), (reach, reach + 2), (reach, 0)])
    starts = flat_index(offsets, *padded.shape[1:]) + reach * (padded.shape[2] + 1)
    sums = shifted_sum(padded.ravel(), jnp.asarray(starts), jnp.asarray(weights), rows * padded.shape[2])
    return sums.reshape(rows, -1)[:, :cols] - log_z.sum()
