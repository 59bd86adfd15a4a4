"""Persistent contrastive divergence. One update serves all three stages: an RBM is a machine with no top."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import expit

from abm_jax.parallel import one_core_jit
from abm_jax.shape import gibbs
from abm_jax.shape.gibbs import Planes, State, Weights

BATCH = 32
_ADAM = optax.scale_by_adam(b1=0.5, b2=0.99)
_N_MEAN_FIELD = 4
_SPARSE_BIAS = -2.0
_UPPER_SHARE = 0.35

Examples = Float[np.ndarray, "examples planes rows cols"]


class Learner(NamedTuple):
    """All that one stage carries from update to update."""

    weights: Weights
    moments: optax.OptState
    chains: State


def fresh_weights(
    rng: np.random.Generator, data: Examples, patch: tuple[int, int], n_patches: int, n_units: int
) -> Weights:
    """An RBM with faint filters that draws each pixel as often as the data have it."""
    shares = (data.sum(0) + 0.5) / (len(data) + 0.5 * (data.shape[1] + 1))
    arrays = (
        rng.normal(0, 0.01, (data.shape[1], *patch, n_units)),
        np.zeros((n_patches * n_units, 0)),
        np.log(shares / (1 - shares.sum(0))),
        np.full(n_patches * n_units, _SPARSE_BIAS),
        np.zeros(0),
    )
    return jax.tree.map(np.float32, Weights(*arrays))  # type: ignore[arg-type]


def start(rng: np.random.Generator, weights: Weights, data: Examples) -> Learner:
    """A learner whose chains stand at examples of the data."""
    planes = rng.choice(data, BATCH)
    labels = np.where(planes.sum(1) > 0.5, planes.argmax(1) + 1, 0).astype(np.int32)
    upper = [np.zeros((BATCH, n_units), np.float32) for n_units in weights.coupling.shape]
    moments = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), jax.eval_shape(_ADAM.init, weights))
    return Learner(weights, moments, State(labels, *upper))  # type: ignore[arg-type]


def _uncentred(change: Weights, planes: Planes, hidden: Array, top: Array) -> Weights:
    """A change of the weights between units less their means, as one of the weights between plain units."""
    links = change._replace(pixel_bias=-change.pixel_bias, hidden_bias=-change.hidden_bias)
    return change._replace(
        pixel_bias=-gibbs.downward(links, hidden),
        hidden_bias=-gibbs.upward(links, planes) - change.coupling @ top,
        top_bias=change.top_bias - hidden @ change.coupling,
    )


@one_core_jit
def update(
    key: PRNGKeyArray,
    learner: Learner,
    batch: Planes,
    rate: float,
    decays: tuple[float, float],
    n_sweeps: int,
) -> Learner:
    """One step of Adam up the likelihood: mean field on a batch of the data, against persistent chains.

    `decays` are the penalties on the filters and on the coupling.
    """
    weights, moments, chains = learner
    seen = (batch, *gibbs.mean_field(weights, batch, _N_MEAN_FIELD if len(weights.top_bias) else 1))
    chains = gibbs.sweeps(key, weights, chains, n_sweeps)
    planes = gibbs.planes_of(weights, chains.labels)
    hidden = jax.nn.sigmoid(gibbs.upward(weights, planes) + chains.top @ weights.coupling.T)

    # Centring (Montavon and Müller) keeps the weights from doing the biases' work.
    means = [layer.mean(0) for layer in seen]
    pairs = zip(seen, (planes, hidden, chains.top), means, strict=True)
    both = [jnp.concatenate([data, model]) - mean for data, model, mean in pairs]
    signs = np.repeat(np.array([1, -1], np.float32) / len(batch), len(batch))
    gradient = jax.grad(lambda weights: signs @ gibbs.harmony(weights, *both))(weights)
    gradient = gradient._replace(
        filters=gradient.filters - decays[0] * weights.filters,
        coupling=gradient.coupling - decays[1] * weights.coupling,
    )
    direction, moments = _ADAM.update(gradient, moments)
    weights = jax.tree.map(lambda old, new: old + rate * new, weights, _uncentred(direction, *means))
    return Learner(weights, moments, chains)


@jax.jit
def hidden_means(lower: Weights, data: Planes) -> Planes:
    """The first RBM's view of the data, laid out as pictures of one row for the second."""
    return jax.nn.sigmoid(gibbs.upward(lower, data))[:, None, None]


def stacked(lower: Weights, upper: Weights, means: Examples) -> Weights:
    """Two RBMs as one machine.

    Each explains the hidden layer alone, so the upper one joins at part of its strength, and about its mean.
    """
    lower, upper = jax.device_get((lower, upper))
    hidden, links = means[:, 0, 0], upper.filters[0, 0]
    coupling, top = _UPPER_SHARE * links, expit(hidden @ links + upper.hidden_bias).mean(0)
    return lower._replace(
        coupling=coupling,
        hidden_bias=lower.hidden_bias - coupling @ top,
        top_bias=upper.hidden_bias + hidden.mean(0) @ (links - coupling),
    )
