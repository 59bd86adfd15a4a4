"""Gabor energy of a small image on a CPU, in two thirds of the time that a 2-D FFT takes.

A library's FFT spends half its time turning rows into vector lanes. Here only the columns are transformed,
by butterflies that combine whole rows, and along the rows the filters are applied tap by tap. Orientations
o and A − o mirror each other, so they share the sums over the even taps and over the odd ones.
"""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float

from abm_jax.core.config import Config
from abm_jax.core.elements import paste, stored
from abm_jax.core.filters import gabor_bank

_LARGEST_RADIUS, _MOST_ROWS = 14, 320  # beyond these the taps, or the misses in the cache, make an FFT faster

Spectra = Float[Array, "frequencies 2 cols"]  # real and imaginary parts
_TIMES_I = np.array([[-1], [1]], np.float32)  # once the two parts have changed places


@functools.cache
def _radices(least: int) -> tuple[int, ...]:
    """The cheapest passes for a transform of `least` rows or more. The first has radix 2."""
    later = (itertools.combinations_with_replacement((3, 4, 5, 6), count) for count in range(1, 5))
    enough = [(2, *rest) for rest in itertools.chain(*later) if 2 * math.prod(rest) >= least]
    return min(enough, key=lambda radices: math.prod(radices) * (sum(radices) + 12))


def suits(rows: int, config: Config) -> bool:
    """Whether this is the faster way to filter an image of so many rows, padding included."""
    return rows <= _MOST_ROWS and config.filter_radius <= _LARGEST_RADIUS and jax.default_backend() == "cpu"


def fast_shape(rows: int, cols: int, config: Config) -> tuple[int, int]:
    """The least shape from this one on that `column_energy` takes."""
    return math.prod(_radices(rows)), cols + -(cols - 2 * config.filter_radius) % 8


def _butterfly(values: Array, radix: int, done: int) -> list[tuple[Array, Array, np.ndarray]]:
    """A pass of Stockham's inverse FFT that joins transforms of length `done`, as (real, imag, factor)."""
    inputs = values.reshape(radix, -1, 1, done, 2, 1, values.shape[-1])
    turns = np.arange(radix * done).reshape(radix, done, 1, 1) / (radix * done)
    factors = np.exp(2j * np.pi * np.multiply.outer(np.arange(radix), turns)).astype(np.complex64)
    return [(inputs[j, ..., 0, :, :], inputs[j, ..., 1, :, :], factors[j]) for j in range(1, radix)]


def _pass(values: Array, radix: int, done: int) -> Array:
    total = values.reshape(radix, -1, 1, done, 2, values.shape[-1])[0]
    for real, imag, factor in _butterfly(values, radix, done):
        total += np.concatenate([factor.real, factor.imag], -2) * real
        total += np.concatenate([-factor.imag, factor.real], -2) * imag
    return total


def _passes(values: Array, radices: tuple[int, ...], first: int) -> Array:
    for index in range(first, len(radices)):
        values = stored(functools.partial(_pass, values, radices[index], math.prod(radices[:index])))
    return values


def _last_pass_squared(values: Array, radix: int, done: int) -> Float[Array, "radix done cols"]:
    """The squared magnitude of an inverse transform's last pass, whose two parts are never stored."""
    first = values.reshape(radix, done, 2, 1, -1)[0]
    real_sum, imag_sum = first[:, 0], first[:, 1]
    for real, imag, factor in _butterfly(values, radix, done):
        real_sum = real_sum + factor.real * real - factor.imag * imag
        imag_sum = imag_sum + factor.imag * real + factor.real * imag
    return (real_sum**2 + imag_sum**2).reshape(radix, done, -1)


def _taps(config: Config, rows: int) -> Complex[np.ndarray, "pairs frequencies taps"]:
    """The spectra of the filters' columns, from the middle one rightwards. To the left they are conjugate."""
    radius = config.filter_radius
    waves = np.exp(2j * np.pi / rows * np.outer(np.arange(rows), np.arange(-radius, radius + 1)))
    return (waves @ gabor_bank(config)[: config.n_orientations // 2 + 1, :, radius:] / rows).astype(
        np.complex64
    )


def _over_taps(spectra: Spectra, taps: Float[Array, "frequencies taps"], sign: int) -> Spectra:
    """Filter along the rows with taps that are even (`sign` 1) or odd (-1) about the middle."""
    radius, cols = taps.shape[1] - 1, spectra.shape[2]

    def shifted(step: int) -> Array:
        return spectra[..., radius + step : cols - radius + step]

    total = taps[:, 0, None, None] * shifted(0) if sign > 0 else jnp.zeros(())
    for tap in range(1, radius + 1):
        total += taps[:, tap, None, None] * (shifted(tap) + sign * shifted(-tap))
    return total


def column_energy(
    padded: Float[Array, "rows padded_cols"], config: Config, out: Array | None = None, first: Array | int = 0
) -> Float[Array, "planes rows cols"]:
    """Gabor energy of an image of a `fast_shape`, written into `out` from plane `first` if that is given.

    The columns are those where a whole filter fits. Of the rows, the first and last `filter_radius` are
    meaningless, and left for whoever reads them to skip.
    """
    radius, count = config.filter_radius, config.n_orientations
    rows, cols = len(padded), padded.shape[1] - 2 * radius
    radices, taps = _radices(rows), _taps(config, rows)
    # Of a real image, the inverse transform is the conjugate of the forward one.
    inverse = _passes(padded[:, None] * np.array([[1], [0]], np.float32), radices, 0)
    spectra = stored(lambda: inverse.reshape(rows, 2, -1) * np.array([[1], [-1]], np.float32))

    def fill_pair(pair: Array, out: Array) -> Array:
        # Lifted out of the loop, the sums of neighbours would be stored, and crowd the cache.
        own, pair = lax.optimization_barrier((spectra, pair))

        even = _over_taps(own, stored(lambda: jnp.asarray(taps.real)[pair]), 1)
        odd = _over_taps(own, stored(lambda: jnp.asarray(taps.imag)[pair]), -1)

        def fill(mirrored: Array, out: Array) -> Array:
            times_i = stored(lambda: (1 - 2 * mirrored) * _TIMES_I)

            def first_pass() -> Array:
                low, high = (
                    even[half, None] + times_i * odd[half, None, ::-1]
                    for half in (slice(rows // 2), slice(rows // 2, rows))
                )
                return low + np.array([1, -1], np.float32)[:, None, None] * high

            values = _passes(stored(first_pass), radices[:-1], 1)
            energy = _last_pass_squared(values, radices[-1], rows // radices[-1])
            return paste(out, energy[None], (first + jnp.where(mirrored, count - pair, pair), 0, 0, 0))

        return lax.fori_loop(0, jnp.where(2 * pair % count, 2, 1), fill, out)

    out = jnp.empty((count, rows, cols), padded.dtype) if out is None else out
    by_pass = out.reshape(len(out), radices[-1], -1, cols)
    return lax.fori_loop(0, count // 2 + 1, fill_pair, by_pass).reshape(out.shape)
