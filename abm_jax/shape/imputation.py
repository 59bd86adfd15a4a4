"""The imputation score: how probable a model finds one ninth of an unseen shape, given the rest."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from scipy.special import logsumexp

from abm_jax.learning.engine import checked_count
from abm_jax.parallel import one_core_jit
from abm_jax.shape import gibbs
from abm_jax.shape.gibbs import State, Weights
from abm_jax.shape.machine import MAX_SWEEPS, UNKNOWN, ShapeMachine, check_room, in_blocks
from abm_jax.shape.noise import branch

_BURN_IN = 30
_HARDEST = 8.0  # the penalty for a wrong pixel, in nats, just before it is forbidden


def segments(size: tuple[int, int]) -> Bool[np.ndarray, "9 rows cols"]:
    """The cells of a 3×3 grid, in reading order."""
    rows, cols = (3 * np.arange(side) // side for side in size)
    return np.stack(
        [np.outer(rows == row, cols == col) for row, col in itertools.product(range(3), repeat=2)]
    )


@one_core_jit
def _log_weights(
    key: PRNGKeyArray, weights: Weights, penalties: Array, starts: Array, truth: Array, cell: Array
) -> Float[Array, " chains"]:
    """Annealed importance sampling, from the machine given the rest to the machine given the whole shape.

    A wrong pixel of the cell pays each of `penalties` in turn. The pixels are summed out of the weights.
    """
    right = truth[..., None] == jnp.arange(len(weights.pixel_bias) + 1)

    def anneal(
        carry: tuple[State, Array], step: tuple[Array, Array, Array]
    ) -> tuple[tuple[State, Array], None]:
        (state, total), (index, now, then) = carry, step
        state = gibbs.sample_hidden(branch(key, 2 * index), weights, state)
        hit = gibbs.probability_of(weights, state.hidden, truth)
        ratio = (hit + (1 - hit) * jnp.exp(-then)) / (hit + (1 - hit) * jnp.exp(-now))
        evidence = jnp.where(right, 0, jnp.where(cell, -then, -jnp.inf)[..., None])
        labels = gibbs.sample_labels(branch(key, 2 * index + 1), weights, state.hidden, evidence)
        return (
            state._replace(labels=labels),
            total + jnp.where(cell, jnp.log(ratio), 0).sum((1, 2)),
        ), None

    first = gibbs.start_at(weights, jnp.where(cell, starts, truth)), jnp.zeros(len(truth), jnp.float32)
    steps = jnp.arange(len(penalties) - 1), penalties[:-1], penalties[1:]
    return jax.lax.scan(anneal, first, steps)[0][1]


def imputation_scores(
    machine: ShapeMachine, shapes: Any, *, n_chains: int = 8, n_sweeps: int = 150, seed: int = 0
) -> Float[np.ndarray, "shapes 9"]:
    """log p(segment | the rest of the shape) for each cell of a 3×3 grid, in nats.

    The estimate is by annealed importance sampling, and errs low: it rises with `n_chains` and `n_sweeps`.
    No chain starts from the pixels that it is to predict.
    """
    labels = machine.checked(shapes)
    n_chains = checked_count(n_chains, "n_chains", 1, 10_000)
    check_room(shapes=len(labels), segments=9, chains=n_chains, pixels=labels[0].size)
    ramp = np.linspace(0, 1, checked_count(n_sweeps, "n_sweeps", 1, MAX_SWEEPS))
    penalties = np.concatenate([np.zeros(_BURN_IN), _HARDEST * ramp**2, [np.inf]], dtype=np.float32)
    weights = jax.device_put(machine.weights)
    truth, cells = labels.repeat(9, axis=0), np.tile(segments(machine.size), (len(labels), 1, 1))
    starts = machine.starts_near(np.where(cells, UNKNOWN, truth), n_chains)
    chains = starts, truth.repeat(n_chains, axis=0), cells.repeat(n_chains, axis=0)
    log_weights = in_blocks(
        lambda key, *block: _log_weights(key, weights, penalties, *block),
        np.random.default_rng(seed),
        *chains,
    ).reshape(len(labels), 9, n_chains)
    return logsumexp(log_weights, axis=-1) - np.log(n_chains)
