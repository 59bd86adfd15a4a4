"""The background distribution q of SUM1, and its exponential tilts p(h; λ) = exp(λh) q(h) / Z(λ)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float

from abm_jax.core.elements import AnyArray, namespace

MAX_WEIGHT = 4.9  # where the authors' table ends
N_BINS = 256
_WEIGHT_GRID = np.linspace(0, MAX_WEIGHT, 246, dtype=np.float32)


class Background(NamedTuple):
    """A distribution of responses: the values and their probabilities."""

    responses: Float[AnyArray, " bins"]
    probabilities: Float[AnyArray, " bins"]


@jax.jit
def histogram(responses: Float[AnyArray, "*shape"], saturation: Float[ArrayLike, ""]) -> Background:
    """Pool responses from 0 to `saturation`.

    Each response is shared between the two nearest of the evenly spaced values, so the mean is kept exactly.
    """
    position = jnp.clip(jnp.ravel(responses) / saturation, 0, 1) * (N_BINS - 1)
    below = jnp.minimum(position.astype(jnp.int32), N_BINS - 2)
    share = position - below
    counts = jnp.zeros(N_BINS, share.dtype).at[below].add(1 - share).at[below + 1].add(share)
    return Background(jnp.linspace(0, saturation, N_BINS, dtype=share.dtype), counts / counts.sum())


def tilt(
    background: Background, weights: Float[AnyArray, "*shape"]
) -> tuple[Float[AnyArray, "*shape"], Float[AnyArray, "*shape"]]:
    """The mean response and log Z under each weight λ."""
    xp = namespace(background, weights)
    responses, probabilities = background
    # Measured from the greatest response that occurs, no exponent is positive and the sum cannot vanish.
    top = xp.where(probabilities > 0, responses, 0).max()
    mass = probabilities * xp.exp(weights[..., None] * xp.minimum(responses - top, 0))
    total = mass.sum(axis=-1)
    return (mass * responses).sum(axis=-1) / total, xp.log(total) + weights * top


@functools.lru_cache(maxsize=16)
def _known_means(responses: tuple[float, ...], probabilities: tuple[float, ...]) -> AnyArray:
    return tilt(Background(np.array(responses), np.array(probabilities)), _WEIGHT_GRID)[0]


def _grid_means(background: Background) -> Float[AnyArray, " weights"]:
    """The mean response under each weight of the grid. A learner asks for the same ones hundreds of times."""
    if namespace(background) is not np:
        return tilt(background, _WEIGHT_GRID)[0]
    return _known_means(*(tuple(values.tolist()) for values in background))


def fit_weights(
    background: Background, mean_responses: Float[AnyArray, "*shape"]
) -> tuple[Float[AnyArray, "*shape"], Float[AnyArray, "*shape"]]:
    """The maximum-likelihood λ for each mean response, from 0 to `MAX_WEIGHT`, and its log Z."""
    xp = namespace(background, mean_responses)
    weights = xp.interp(mean_responses, _grid_means(background), _WEIGHT_GRID)
    return weights, tilt(background, weights)[1]


def log_likelihood_ratio(
    responses: Float[AnyArray, "*images elements"],
    weights: Float[AnyArray, " elements"],
    log_z: Float[AnyArray, "*#images elements"],
) -> Float[AnyArray | np.floating, "*images"]:
    """The score Σ λ h − log Z of elements with the responses h."""
    return (weights * responses - log_z).sum(axis=-1)
