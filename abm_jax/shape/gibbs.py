"""The Shape Boltzmann Machine as pure functions: its conditionals, block Gibbs sampling and mean field.

A pixel takes one of several labels. Label 0 is the reference, with no weights, so that two labels give
exactly the binary machine. All arrays may have any leading axes, one entry for each chain.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from abm_jax.shape.noise import branch, uniform


class Weights(NamedTuple):
    """A machine's parameters. Their shapes give its layout: one patch, or one in each corner of the grid."""

    filters: Float[
        Array, "planes patch_rows patch_cols units"
    ]  # shared by the patches; a plane a label from 1
    coupling: Float[Array, "hidden top"]
    pixel_bias: Float[Array, "planes rows cols"]
    hidden_bias: Float[Array, " hidden"]  # patch after patch
    top_bias: Float[Array, " top"]


class State(NamedTuple):
    """The three layers of each chain."""

    labels: Int[Array, "*chains rows cols"]
    hidden: Float[Array, "*chains hidden"]
    top: Float[Array, "*chains top"]


Planes = Float[Array, "*chains planes rows cols"]  # the share of each label from 1
Hidden = Float[Array, "*chains hidden"]
Top = Float[Array, "*chains top"]
PerLabel = Float[Array, "*chains rows cols labels"]


def _margins(weights: Weights) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """For each patch, the rows above and below it, and the columns to its left and right."""
    _, patch_rows, patch_cols, units = weights.filters.shape
    rows, cols = weights.pixel_bias.shape[1] - patch_rows, weights.pixel_bias.shape[2] - patch_cols
    corners = [(down, across) for down in [(0, rows), (rows, 0)] for across in [(0, cols), (cols, 0)]]
    return corners[: len(weights.hidden_bias) // units]


def planes_of(weights: Weights, labels: Int[Array, "*chains rows cols"]) -> Planes:
    """Labels as indicators."""
    return jax.nn.one_hot(labels.astype(jnp.int32) - 1, len(weights.pixel_bias), axis=labels.ndim - 2)


def upward(weights: Weights, planes: Planes) -> Hidden:
    """What the hidden units receive from the pixels, with their biases."""
    *chains, _, rows, cols = planes.shape
    patches = jnp.stack(
        [
            planes[..., a : rows - b, c : cols - d].reshape(*chains, -1)
            for (a, b), (c, d) in _margins(weights)
        ],
        axis=-2,
    )
    filters = weights.filters.reshape(patches.shape[-1], -1)
    return (patches.reshape(-1, len(filters)) @ filters).reshape(*chains, -1) + weights.hidden_bias


def downward(weights: Weights, hidden: Hidden) -> Planes:
    """The log odds of each label against label 0, given the hidden units."""
    *patch, units = weights.filters.shape
    patches = hidden.reshape(-1, units) @ weights.filters.reshape(-1, units).T
    patches = patches.reshape(*hidden.shape[:-1], -1, *patch)
    total = weights.pixel_bias
    for index, margins in enumerate(_margins(weights)):
        total += jnp.pad(patches[..., index, :, :, :], [(0, 0)] * hidden.ndim + list(margins))
    return total


def _logits(weights: Weights, hidden: Hidden, log_evidence: PerLabel | None) -> list[Array]:
    """One map for each label. Kept apart, they fuse into one pass where a short last axis would not."""
    odds = jnp.unstack(downward(weights, hidden), axis=-3)
    maps = [jnp.zeros_like(odds[0]), *odds]
    return maps if log_evidence is None else [m + log_evidence[..., label] for label, m in enumerate(maps)]


def label_logits(weights: Weights, hidden: Hidden, log_evidence: PerLabel | None = None) -> PerLabel:
    """The logits of each pixel's label given the hidden units; their softmax is the conditional."""
    return jnp.stack(_logits(weights, hidden, log_evidence), axis=-1)


def probability_of(
    weights: Weights, hidden: Hidden, labels: Int[Array, "*chains rows cols"]
) -> Float[Array, "*chains rows cols"]:
    """The probability of each pixel's label given the hidden units."""
    logits = _logits(weights, hidden, None)
    own = sum(jnp.where(labels == label, logit, 0) for label, logit in enumerate(logits))
    return 1 / jnp.asarray(sum(jnp.exp(jnp.minimum(logit - own, 60)) for logit in logits))


def _bernoulli(key: PRNGKeyArray, logits: Array) -> Array:
    return (uniform(key, logits.shape) * (1 + jnp.exp(-logits)) < 1).astype(logits.dtype)


def sample_labels(
    key: PRNGKeyArray, weights: Weights, hidden: Hidden, log_evidence: PerLabel | None = None
) -> Int[Array, "*chains rows cols"]:
    """Draw the pixels given the hidden units, with one random number a pixel."""
    logits = _logits(weights, hidden, log_evidence)
    highest = jax.tree.reduce(jnp.maximum, logits)
    running = [jnp.exp(logits[0] - highest)]
    for logit in logits[1:]:
        running.append(running[-1] + jnp.exp(logit - highest))
    point = uniform(key, highest.shape) * running[-1]
    return jnp.asarray(sum((point >= bound).astype(jnp.int32) for bound in running[:-1]))


def sample_hidden(key: PRNGKeyArray, weights: Weights, state: State, n_updates: int = 1) -> State:
    """Draw the hidden units and then the top ones, `n_updates` times, with the pixels held."""
    from_below = upward(weights, planes_of(weights, state.labels))
    hidden, top = state.hidden, state.top
    for index in range(n_updates):
        hidden = _bernoulli(branch(key, 2 * index), from_below + top @ weights.coupling.T)
        top = _bernoulli(branch(key, 2 * index + 1), hidden @ weights.coupling + weights.top_bias)
    return State(state.labels, hidden, top)


def gibbs_step(
    key: PRNGKeyArray,
    weights: Weights,
    state: State,
    log_evidence: PerLabel | None = None,
    *,
    n_hidden_updates: int = 1,
) -> State:
    """One sweep: the hidden units, the top units, then the pixels.

    It leaves p(state) · exp(Σ log_evidence[pixel, its label]) invariant. Evidence of −∞ forbids a label.
    """
    state = sample_hidden(branch(key, 0), weights, state, n_hidden_updates)
    return state._replace(labels=sample_labels(branch(key, 1), weights, state.hidden, log_evidence))


def sweeps(
    key: PRNGKeyArray,
    weights: Weights,
    state: State,
    n_sweeps: ArrayLike,
    log_evidence: PerLabel | None = None,
) -> State:
    """Many sweeps. Their number need not be static."""

    def sweep(index: Array, state: State) -> State:
        return gibbs_step(branch(key, index), weights, state, log_evidence)

    return jax.lax.fori_loop(0, n_sweeps, sweep, state)


def clamping(labels: Int[Array, "*chains rows cols"], n_labels: int) -> PerLabel:
    """The evidence that holds each pixel at its label, and leaves it free where that is negative."""
    allowed = (labels[..., None] == jnp.arange(n_labels)) | (labels[..., None] < 0)
    return jnp.where(allowed, 0.0, -jnp.inf)


def mean_field(weights: Weights, planes: Planes, n_iterations: int = 10) -> tuple[Hidden, Top]:
    """The means of the hidden and the top units given the pixels, by the factorial approximation."""
    from_below = upward(weights, planes)

    def improve(_: int, means: tuple[Hidden, Top]) -> tuple[Hidden, Top]:
        hidden = jax.nn.sigmoid(from_below + means[1] @ weights.coupling.T)
        return hidden, jax.nn.sigmoid(hidden @ weights.coupling + weights.top_bias)

    undecided = jnp.full((*from_below.shape[:-1], len(weights.top_bias)), 0.5, from_below.dtype)
    return jax.lax.fori_loop(0, n_iterations, improve, (from_below, undecided))


def start_at(weights: Weights, labels: Int[Array, "*chains rows cols"]) -> State:
    """Chains that start from given shapes, with the upper layers at their means."""
    return State(labels.astype(jnp.int32), *mean_field(weights, planes_of(weights, labels)))


def harmony(weights: Weights, planes: Planes, hidden: Hidden, top: Top) -> Float[Array, "*chains"]:
    """Minus the energy."""
    return (
        (planes * weights.pixel_bias).sum((-3, -2, -1))
        + (upward(weights, planes) * hidden).sum(-1)
        + ((hidden @ weights.coupling + weights.top_bias) * top).sum(-1)
    )


def log_joint(weights: Weights, state: State) -> Float[Array, "*chains"]:
    """The log probability of each chain's state, up to the machine's constant."""
    return harmony(weights, planes_of(weights, state.labels), state.hidden, state.top)
