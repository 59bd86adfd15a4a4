"""Persistent contrastive divergence. One update serves all three stages: an RBM is a machine with no top."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from abm_jax.parallel import one_core_jit
from abm_jax.shape import gibbs
from abm_jax.shape.gibbs import Planes, State, Weights

BATCH = 32
_ADAM = optax.scale_by_adam(b1=0.5, b2=0.99)
_N_MEAN_FIELD = 4


class Learner(NamedTuple):
    """All that one stage carries from update to update."""

    weights: Weights
    moments: optax.OptState
    chains: State


def fresh_weights(
    key: PRNGKeyArray, data: Planes, patch: tuple[int, int], n_patches: int, n_units: int
) -> Weights:
    """An RBM with faint filters that draws each pixel as often as the data have it."""
    shares = (data.sum(0) + 0.5) / (len(data) + 0.5 * (data.shape[1] + 1))
    return Weights(
        filters=0.01 * jax.random.normal(key, (data.shape[1], *patch, n_units)),
        coupling=jnp.zeros((n_patches * n_units, 0)),
        pixel_bias=jnp.log(shares / (1 - shares.sum(0))),
        hidden_bias=jnp.full(n_patches * n_units, -2.0),
        top_bias=jnp.zeros(0),
    )


@jax.jit
def start(key: PRNGKeyArray, weights: Weights, data: Planes) -> Learner:
    """A learner whose chains stand at examples of the data."""
    planes = jax.random.choice(key, data, (BATCH,))
    labels = jnp.where(planes.sum(1) > 0.5, planes.argmax(1) + 1, 0)
    return Learner(weights, _ADAM.init(weights), gibbs.start_at(weights, labels))


def _uncentred(change: Weights, planes: Planes, hidden: Array, top: Array) -> Weights:
    """A change of the weights between units less their means, as one of the weights between plain units."""
    return change._replace(
        pixel_bias=2 * change.pixel_bias - gibbs.downward(change, hidden),
        hidden_bias=2 * change.hidden_bias - gibbs.upward(change, planes) - change.coupling @ top,
        top_bias=change.top_bias - hidden @ change.coupling,
    )


def _update(
    key: PRNGKeyArray, learner: Learner, data: Planes, rate: Array, weight_decay: float, n_sweeps: int
) -> Learner:
    weights, moments, chains = learner
    batch_key, chain_key = jax.random.split(key)
    batch = jax.random.choice(batch_key, data, (BATCH,))
    seen = (batch, *gibbs.mean_field(weights, batch, _N_MEAN_FIELD if len(weights.top_bias) else 1))

    keys = jax.random.split(chain_key, n_sweeps)
    chains, _ = jax.lax.scan(lambda state, key: (gibbs.gibbs_step(key, weights, state), None), chains, keys)
    planes = gibbs.planes_of(weights, chains.labels)
    dreamt = (
        planes,
        jax.nn.sigmoid(gibbs.upward(weights, planes) + chains.top @ weights.coupling.T),
        chains.top,
    )

    # Centring (Montavon and Müller) keeps the weights from doing the biases' work, which stalls a deep machine.
    means = [layer.mean(0) for layer in seen]
    both = [jnp.concatenate(pair) - mean for *pair, mean in zip(seen, dreamt, means, strict=True)]
    signs = jnp.repeat(jnp.array([1, -1]) / BATCH, BATCH)
    gradient = jax.grad(lambda weights: signs @ gibbs.harmony(weights, *both))(weights)
    gradient = gradient._replace(
        filters=gradient.filters - weight_decay * weights.filters,
        coupling=gradient.coupling - weight_decay * weights.coupling,
    )
    direction, moments = _ADAM.update(gradient, moments)
    weights = jax.tree.map(lambda old, new: old + rate * new, weights, _uncentred(direction, *means))
    return Learner(weights, moments, chains)


@functools.partial(one_core_jit, static_argnames="n_sweeps")
def updates(
    key: PRNGKeyArray,
    learner: Learner,
    data: Planes,
    rates: Float[Array, " updates"],
    weight_decay: float,
    n_sweeps: int,
) -> Learner:
    """One update for each learning rate: mean field on a batch of the data, against the persistent chains."""

    def update(learner: Learner, inputs: tuple[PRNGKeyArray, Array]) -> tuple[Learner, None]:
        return _update(inputs[0], learner, data, inputs[1], weight_decay, n_sweeps), None

    return jax.lax.scan(update, learner, (jax.random.split(key, len(rates)), rates))[0]


@jax.jit
def hidden_means(lower: Weights, data: Planes) -> Planes:
    """The first RBM's view of the data, laid out as pictures of one row for the second."""
    return jax.nn.sigmoid(gibbs.upward(lower, data))[:, None, None]


@jax.jit
def stacked(lower: Weights, upper: Weights, means: Planes, share: float = 0.5) -> Weights:
    """Two RBMs as one machine.

    Each explains the hidden layer alone, so the upper one joins at half its strength, and about its mean.
    """
    coupling = share * upper.filters[0, 0]
    top = jax.nn.sigmoid(gibbs.upward(upper, means)).mean(0)
    return lower._replace(
        coupling=coupling,
        hidden_bias=lower.hidden_bias - coupling @ top,
        top_bias=upper.hidden_bias + means.mean(0).ravel() @ (upper.filters[0, 0] - coupling),
    )
