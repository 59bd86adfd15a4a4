"""Cheap random numbers for Gibbs samplers, from a hash of the key and a counter.

On a CPU, `jax.random.uniform` takes a third of a sweep, and most of the time to compile one.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, UInt32

_GOLDEN = np.uint32(0x9E3779B9)


def _mix(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """MurmurHash3's finaliser: a permutation in which each bit flips every other half of the time."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def _hash(key: PRNGKeyArray, counter: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    words = jax.random.key_data(key)
    return _mix(_mix(counter * _GOLDEN + words[0]) ^ words[1])


def branch(key: PRNGKeyArray, index: ArrayLike) -> PRNGKeyArray:
    """A new key for each index, like `jax.random.fold_in`."""
    counters = ~(2 * jnp.asarray(index, jnp.uint32) + np.arange(2, dtype=np.uint32))
    return jax.random.wrap_key_data(_hash(key, counters), impl="threefry2x32")


def uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    """Numbers from [0, 1)."""
    bits = _hash(key, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape))
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


def normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    """Standard normal numbers."""
    return 2**0.5 * jax.lax.erf_inv(2 * uniform(key, shape) - np.float32(1 - 2.0**-24))


def key_from(rng: np.random.Generator) -> PRNGKeyArray:
    """A key that costs no compilation."""
    words = jax.device_put(rng.integers(2**32, size=2, dtype=np.uint32))
    return jax.random.wrap_key_data(words, impl="threefry2x32")
