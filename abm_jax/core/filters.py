"""SUM1: Gabor energy, normalised locally and saturated."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Complex, Float

from abm_jax.core.config import Config
from abm_jax.core.elements import AnyArray, SameArray, namespace, stored

# Far above the round-off in the energy of a standardised image, and far below any visible edge.
_LEAST_ENERGY = 1e-9
_LARGEST_CONSTANT_PX = 256 * 256


def orientation_angles(n_orientations: int) -> Float[np.ndarray, " orientations"]:
    """The angle α of each orientation; its normal is (cos α, sin α) in (row, column)."""
    return np.pi * np.arange(n_orientations) / n_orientations


@functools.cache
def gabor_bank(config: Config) -> Complex[np.ndarray, "orientations side side"]:
    """The cosine filters as real parts and the sine filters as imaginary parts: sum 0 and unit norm each."""
    radius = config.filter_radius
    row, col = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    angles = orientation_angles(config.n_orientations)[:, None, None]
    across = (row * np.cos(angles) + col * np.sin(angles)) / config.scale
    along = (col * np.cos(angles) - row * np.sin(angles)) / config.scale
    envelope = np.exp(-(4 * across**2 + along**2) / 100) * (row**2 + col**2 <= radius**2)
    cosine, sine = envelope * np.cos(across), envelope * np.sin(across)
    cosine -= envelope * (cosine.sum((1, 2)) / envelope.sum((1, 2)))[:, None, None]
    cosine, sine = (part / np.linalg.norm(part, axis=(1, 2), keepdims=True) for part in (cosine, sine))
    return cosine + 1j * sine


def standardise(image: Float[AnyArray, "rows cols"]) -> Float[AnyArray, "rows cols"]:
    """Map the grey range onto -1 to 1, and a flat image onto exactly 0."""
    low, high = image.min() / 2, image.max() / 2
    return (image - (low + high)) / namespace(image).where(high > low, high - low, 1)


def fast_fft_length(least: int) -> int:
    """The first length from `least` on that is a multiple of 4 with no prime factor above 5."""
    length = -(-least // 4) * 4
    while pow(30, length.bit_length(), length):
        length += 4
    return length


def _bank_spectrum(config: Config, shape: tuple[int, int]) -> Float[AnyArray, "orientations rows cols"]:
    """The filters' spectra, which are real because each filter is centred and conjugate-symmetric."""
    # A small spectrum is best a constant of the program; a large one would bloat it.
    xp = np if np.prod(shape) <= _LARGEST_CONSTANT_PX else jnp
    bank = (gabor_bank(config) / np.prod(shape)).astype(np.complex64)
    padded = xp.pad(bank, [(0, 0), *((0, side - bank.shape[-1]) for side in shape)])
    return xp.fft.fft2(xp.roll(padded, -config.filter_radius, axis=(1, 2))).real


def valid_energy(
    padded: Float[Array, "padded_rows padded_cols"], config: Config
) -> Float[Array, "orientations rows cols"]:
    """Gabor energy wherever a whole filter fits: `filter_radius` less on every side."""
    valid = tuple(slice(config.filter_radius, side - config.filter_radius) for side in padded.shape)
    shape = (fast_fft_length(padded.shape[0]), fast_fft_length(padded.shape[1]))
    spectrum = jnp.fft.fft2(padded, shape)

    def one_orientation(gain: Array) -> Array:
        # The conjugate turns the inverse transform into a forward one, which saves its scaling pass.
        product = lax.complex(spectrum.real * gain, -spectrum.imag * gain)
        response = lax.fft(product, lax.FftType.FFT, shape)[valid]
        return response.real**2 + response.imag**2

    return lax.map(one_orientation, _bank_spectrum(config, shape))


def _running_sum(values: Array, length: int, axis: int) -> Array:
    """Sums of `length` neighbours, from short runs: unlike a cumulative sum, they keep their precision."""

    def add(array: Array, starts: range, count: int) -> Any:
        return sum(lax.slice_in_dim(array, start, start + count, axis=axis) for start in starts)

    run, count = math.isqrt(length), values.shape[axis] - length + 1
    whole = length - length % run
    runs = stored(lambda: add(values, range(run), values.shape[axis] - run + 1))
    return stored(lambda: add(runs, range(0, whole, run), count) + add(values, range(whole, length), count))


def valid_local_mean(
    padded: Float[Array, "padded_rows padded_cols"], config: Config
) -> Float[Array, "rows cols"]:
    """The mean over the normalisation window wherever it fits: `window_radius` less on every side."""
    side = 2 * config.window_radius + 1
    return _running_sum(_running_sum(padded, side, 0), side, 1) / side**2


def orientation_mean(energy: Float[Array, "orientations rows cols"]) -> Float[Array, "rows cols"]:
    """The mean over orientations. Adding whole planes vectorises, where a reduction does not."""
    return sum(energy[1:], energy[0]) / len(energy)


def inverse_normaliser(
    local_mean: Float[Array, "rows cols"], greatest: Float[ArrayLike, ""], config: Config
) -> Float[Array, "rows cols"]:
    """One over the local mean energy, floored at a share of the image's `greatest`."""
    floor = jnp.maximum(config.floor * greatest, _LEAST_ENERGY)
    return stored(lambda: 1 / jnp.maximum(local_mean, floor))


def saturate(response: SameArray, saturation: Float[ArrayLike, ""]) -> SameArray:
    """The paper's sigmoid, ξ·tanh(r/ξ)."""
    return saturation * namespace(response, saturation).tanh(response * (1 / saturation))


def quick_tanh(values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """tanh of values that are not negative, to 2e-5 and never above 1, in half the operations.

    That serves a search. Learning needs `saturate`, which keeps strong responses in their order.
    """
    values = lax.select(values < 6, values, jnp.full_like(values, 6))
    square = values * values
    above = (0.00149554236 * square + 0.114472557) * square + 0.999971154
    below = ((5.51852933e-5 * square + 0.0174873415) * square + 0.447713922) * square + 1
    return values * above / below


def normalise(
    energy: Float[Array, "orientations wide_rows wide_cols"],
    config: Config,
    inside: tuple[slice, slice] = np.s_[:, :],
) -> Float[Array, "orientations rows cols"]:
    """An image's energy over its local mean. The image may lie `inside` larger maps, which spares a copy."""
    mean = stored(lambda: orientation_mean(energy[:, *inside]))
    local_mean = valid_local_mean(jnp.pad(mean, config.window_radius, mode="reflect"), config)
    return energy[:, *inside] * inverse_normaliser(local_mean, local_mean.max(), config)


@jax.jit
def gabor_energy(
    image: Float[AnyArray, "rows cols"], config: Config
) -> Float[Array, "orientations rows cols"]:
    """The energy of each Gabor pair on the standardised image, mirrored at its borders."""
    return valid_energy(jnp.pad(standardise(image), config.filter_radius, mode="reflect"), config)


@jax.jit
def normalised_energy(
    image: Float[AnyArray, "rows cols"], config: Config
) -> Float[Array, "orientations rows cols"]:
    """Gabor energy over its local mean: the response r, before saturation."""
    return normalise(gabor_energy(image, config), config)


@jax.jit
def sum1(image: Float[AnyArray, "rows cols"], config: Config) -> Float[Array, "orientations rows cols"]:
    """The SUM1 maps, from 0 to the saturation. They do not depend on gain, offset or polarity."""
    return saturate(normalised_energy(image, config), config.saturation)
