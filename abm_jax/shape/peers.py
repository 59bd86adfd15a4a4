"""What the Shape Boltzmann Machine is compared with: the mean shape and factor analysis, on binary shapes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import expit, logit, logsumexp

from abm_jax.learning.engine import checked_count
from abm_jax.parallel import one_core_jit
from abm_jax.shape import noise
from abm_jax.shape.imputation import segments
from abm_jax.shape.machine import checked_labels

_N_NEWTON_STEPS = 12
_STEP_SIZES = np.array([[1], [0.5], [0.2], [0.05]], np.float32)


class Factors(NamedTuple):
    """Factor analysis for binary pixels: z is standard normal, and a pixel is on with odds exp(z·F + c)."""

    loadings: Float[np.ndarray, "factors rows cols"]
    offsets: Float[np.ndarray, "rows cols"]

    def probabilities(self, n: int, *, seed: int = 0) -> Float[np.ndarray, "n rows cols"]:
        """The pixels' probabilities for `n` draws of z."""
        latent = np.random.default_rng(seed).normal(size=(n, len(self.loadings)))
        return expit(np.tensordot(latent, self.loadings, 1) + self.offsets)


def mean_shape(shapes: Any) -> Factors:
    """Independent pixels: factor analysis with no factors. Half a count keeps each pixel uncertain."""
    labels = checked_labels(shapes, n_labels=2)
    shares = (labels.sum(0) + 0.5) / (len(labels) + 1)
    return Factors(np.zeros((0, *shares.shape), np.float32), logit(shares).astype(np.float32))


def _log_likelihoods(logits: Array, pixels: Array) -> Array:
    return pixels * logits - jax.nn.softplus(logits)


@one_core_jit
def _fit(key: PRNGKeyArray, first: tuple, pixels: Array, precision: float, n_updates: int) -> tuple:
    def loss(parameters: tuple, key: PRNGKeyArray) -> Array:
        loadings, offsets, means, log_spreads = parameters
        latent = means + jnp.exp(log_spreads) * noise.normal(key, means.shape)
        divergence = (means**2 + jnp.exp(2 * log_spreads)) / 2 - log_spreads
        penalty = (precision * (loadings**2).sum() + 0.01 * (offsets**2).sum()) / 2
        return divergence.sum() + penalty - _log_likelihoods(latent @ loadings + offsets, pixels).sum()

    adam = optax.adam(lambda count: 0.05 * (1 - count / n_updates))

    def update(index: Array, state: tuple) -> tuple:
        change, moments = adam.update(jax.grad(loss)(state[0], noise.branch(key, index)), state[1])
        return optax.apply_updates(state[0], change), moments

    return jax.lax.fori_loop(0, n_updates, update, (first, adam.init(first)))[0]


def fit_factors(
    shapes: Any, *, n_factors: int = 40, precision: float = 3.0, n_updates: int = 1000, seed: int = 0
) -> Factors:
    """Maximise the variational bound, with a Gaussian prior of that `precision` on the loadings."""
    labels, rng = checked_labels(shapes, n_labels=2), np.random.default_rng(seed)
    pixels = labels.reshape(len(labels), -1).astype(np.float32)
    means = np.zeros((len(pixels), checked_count(n_factors, "n_factors", 1, 500)))
    first = (
        rng.normal(0, 0.05, (n_factors, pixels.shape[1])),
        mean_shape(labels).offsets.ravel(),
        means,
        means - 1,
    )
    first = jax.tree.map(np.float32, first)
    n_updates = checked_count(n_updates, "n_updates", 1, 10**6)
    loadings, offsets, *_ = jax.device_get(
        _fit(noise.key_from(rng), first, pixels, float(precision), n_updates)
    )
    return Factors(loadings.reshape(-1, *labels.shape[1:]), offsets.reshape(labels.shape[1:]))


def _log_marginal(draws: np.ndarray, loadings: np.ndarray, offsets: np.ndarray, pixels: np.ndarray) -> float:
    """log p(pixels), by importance sampling from the Laplace approximation to the posterior of z."""

    def log_joint(latent: np.ndarray) -> np.ndarray:
        logits = latent @ loadings + offsets
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return logits @ pixels - softplus.sum(-1) - (latent**2).sum(-1) / 2

    mode = np.zeros(len(loadings), np.float32)
    for _ in range(_N_NEWTON_STEPS):
        on = expit(mode @ loadings + offsets)
        hessian = (loadings * on * (1 - on)) @ loadings.T + np.eye(len(mode), dtype=np.float32)
        trials = mode + _STEP_SIZES * np.linalg.solve(hessian, loadings @ (pixels - on) - mode)
        mode = trials[log_joint(trials).argmax()]
    root = np.linalg.cholesky(hessian)
    log_weights = log_joint(mode + draws @ np.linalg.inv(root)) + (draws**2).sum(-1) / 2
    return float(logsumexp(log_weights) - np.log(len(draws)) - np.log(root.diagonal()).sum())


def factor_imputation_scores(
    factors: Factors, shapes: Any, *, n_draws: int = 1000, seed: int = 0
) -> Float[np.ndarray, "shapes 9"]:
    """`imputation_scores` for factor analysis, as log p(shape) − log p(the rest)."""
    size = factors.offsets.shape[0], factors.offsets.shape[1]
    labels = checked_labels(shapes, n_labels=2, size=size).astype(np.float32)
    n_draws = checked_count(n_draws, "n_draws", 1, 10**6) if len(factors.loadings) else 1
    draws = np.random.default_rng(seed).standard_normal((n_draws, len(factors.loadings)), np.float32)
    views = [np.ones(size, bool), *~segments(size)]
    marginals = np.array(
        [
            [
                _log_marginal(draws, factors.loadings[:, seen], factors.offsets[seen], shape[seen])
                for seen in views
            ]
            for shape in labels
        ]
    )
    return marginals[:, :1] - marginals[:, 1:]
