"""Gabor elements, and the array types that the core passes around."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, Int

# Geometry runs in NumPy when given NumPy arrays, which compiles nothing, and in JAX otherwise.
AnyArray = Array | np.ndarray
SameArray = TypeVar("SameArray", Array, np.ndarray)
Table = TypeVar("Table", bound=tuple)


class Elements(NamedTuple):
    """Gabor strokes: an orientation index and a position for each."""

    orientations: Int[AnyArray, "*elements"]
    rows: Int[AnyArray, "*elements"]
    cols: Int[AnyArray, "*elements"]


def joined(pieces: Iterable[Table]) -> Table:
    """Several named tuples of arrays, such as `Elements`, as one."""
    return jax.tree.map(lambda *parts: np.concatenate(parts), *pieces)


def namespace(*values: Any) -> Any:
    """`jax.numpy` if any value is a JAX array, and otherwise NumPy."""
    return jax.numpy if any(isinstance(value, jax.Array) for value in jax.tree.leaves(values)) else np


def stored(compute: Callable[[], Array]) -> Array:
    """Compute an array once, into memory.

    XLA on a CPU fuses cheap operations into each of their uses, even across `optimization_barrier`,
    and so repeats them for every shifted read. It fuses nothing across a branch.
    """
    return lax.cond(lax.optimization_barrier(True), compute, lambda: jax.numpy.zeros_like(compute()))


def window(array: Array, start: tuple[Any, ...], shape: tuple[int, ...]) -> Array:
    """A slice of the last axes that starts at traced indices, which must not be negative."""
    leading = array.shape[: array.ndim - len(shape)]
    indices = [jax.numpy.asarray(index, "int32") for index in (*[0] * len(leading), *start)]
    return lax.dynamic_slice(array, indices, (*leading, *shape), allow_negative_indices=False)


def paste(array: Array, patch: Array, start: tuple[Any, ...]) -> Array:
    """The array with its `window` at `start` replaced."""
    indices = [jax.numpy.asarray(index, "int32") for index in (*[0] * (array.ndim - len(start)), *start)]
    return lax.dynamic_update_slice(array, patch, indices, allow_negative_indices=False)
