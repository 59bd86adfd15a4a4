"""FRAME's pure core: soft histograms of filter responses, their energy, and Langevin's sampler."""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float

from abm_jax.core.elements import AnyArray, namespace
from abm_jax.parallel import one_core_jit

# In root mean squares of the texture's response. Responses crowd around 0, so the bins are narrow there.
BIN_CENTRES = (-6.0, -3.0, -1.7, -0.9, -0.35, 0.0, 0.35, 0.9, 1.7, 3.0, 6.0)
N_BINS = len(BIN_CENTRES)
REFERENCE_DEVIATION = 3.0  # of the white noise q, in the texture's: wide, so that the filters decide
_STEP = 0.6
_LEAST_CURVATURE = 0.2
_RARE = 0.05  # keeps the weights of nearly empty bins from running away


class Field(NamedTuple):
    """A Markov random field on a torus.

    Attributes:
        spectra: The filters, each scaled so that its response to the texture has the root mean square 1.
        weights: λ, the energy that one pixel's response adds in each bin.
    """

    spectra: Complex[AnyArray, "filters rows half_cols"]
    weights: Float[AnyArray, "filters bins"]


def _ramps(responses: AnyArray) -> list[AnyArray]:
    """How far each response has come from one bin's centre to the next, from 0 to 1."""
    return [((responses - low) * (1 / (high - low))).clip(0, 1) for low, high in pairwise(BIN_CENTRES)]


def soft_histograms(responses: Float[AnyArray, "filters rows cols"]) -> Float[AnyArray, "filters bins"]:
    """Each response is shared between its two nearest bins, so the histograms have a gradient."""
    xp = namespace(responses)
    beyond = xp.stack([ramp.mean(axis=1) for ramp in _ramps(responses.reshape(len(responses), -1))], axis=1)
    return -xp.diff(beyond, prepend=xp.float32(1), append=xp.float32(0))


def energy(responses: Float[Array, "filters rows cols"], weights: Float[Array, "filters bins"]) -> Array:
    """Σ_k ⟨λ_k, H_k⟩ with H in counts. A wall beyond the outer bins turns back responses that stray."""
    rises = jnp.diff(weights).T[..., None, None]
    wall = jnp.maximum(abs(responses) - BIN_CENTRES[-1], 0) ** 2 / 2
    return sum(map(jnp.multiply, rises, _ramps(responses)), weights[:, :1, None] + wall).sum()


def precision(powers: Float[AnyArray, "filters rows half_cols"]) -> Float[AnyArray, "rows half_cols"]:
    """At each frequency, the inverse variance of the Gaussian field with potentials of such curvature."""
    return REFERENCE_DEVIATION**-2 + powers.sum(axis=0)


@one_core_jit
def run(
    image: Float[Array, "rows cols"],
    field: Field,
    observed: Float[Array, "filters bins"],
    rate: Array,
    tether: Array,
    n_steps: Array,
    key: Array,
) -> tuple[Float[Array, "rows cols"], Float[Array, "filters bins"]]:
    """Langevin steps on exp(−energy) q, while λ moves at `rate` towards giving the observed histograms.

    `tether` adds a penalty on the histograms' own error. It vanishes where they match, and keeps the chain
    out of the other phases that a field with wells in its potentials has.

    Each frequency steps in inverse proportion to the energy's mean curvature there, since sharp filters
    would otherwise force tiny steps on all. The curvature is the mean squared slope, by Fisher's identity.
    """
    shape, powers = image.shape, jnp.abs(field.spectra) ** 2

    def step(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        spectrum, weights = state
        responses = jnp.fft.irfft2(spectrum * field.spectra, shape)
        excess = (soft_histograms(responses) - observed) / (observed + _RARE)
        slopes = jax.grad(energy)(responses, weights + tether * excess)
        gradient = spectrum / REFERENCE_DEVIATION**2 + (jnp.fft.rfft2(slopes) * field.spectra.conj()).sum(
            axis=0
        )
        curvatures = (slopes**2).mean(axis=(1, 2), keepdims=True) + _LEAST_CURVATURE
        mobility = _STEP**2 / precision(curvatures * powers)
        noise = jnp.fft.rfft2(jax.random.normal(jax.random.fold_in(key, index), shape, image.dtype))
        moved = spectrum - mobility / 2 * gradient + jnp.sqrt(mobility) * noise
        return moved, weights + rate * jnp.clip(excess, -1, 1)

    spectrum, weights = lax.fori_loop(0, n_steps, step, (jnp.fft.rfft2(image), field.weights))
    return jnp.fft.irfft2(spectrum, shape), weights
