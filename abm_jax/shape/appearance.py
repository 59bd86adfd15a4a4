"""What each part looks like: a mixture of colour histograms, whatever the part's place and shape.

Pixels are sorted into the bins of a palette, and each cell of the shape grid keeps their histogram.
A part picks an appearance class, and its cells follow that class's histogram. With a `concentration`, the
histogram in one photograph is instead a Dirichlet draw around the class's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int, PRNGKeyArray

from abm_jax.shape.machine import check_room
from abm_jax.shape.noise import branch, normal, uniform
from abm_jax.soundness import require

Cells = Float[Array, "cells bins"]
Counts = Float[Array, "*chains looks bins"]
LogHistograms = Float[Array, "*chains looks bins"]

_STRONGEST = 1e20  # beyond it, single precision would overflow
_PRIOR_CELLS = 10.0  # each class's histogram is smoothed as if by so many cells of every colour alike


class Appearance(NamedTuple):
    """The colours of the parts. `looks` says which look each label has in each cell; see `assign_looks`."""

    palette: Float[Array, "bins 3"]
    looks: Int[Array, "labels cells"]
    class_weights: Float[Array, "looks classes"]
    histograms: Float[Array, "looks classes bins"]
    power: float  # the likelihood of each cell is raised to it
    concentration: float | None

    def check_suits(self, grid: tuple[int, int], n_labels: int) -> None:
        """Refuse an appearance from a file unless it can serve shapes of this kind."""
        require(
            self.looks.shape == (n_labels, grid[0] * grid[1]),
            "the looks do not fit the shapes' grid and labels",
        )
        require((self.looks >= 0) & (self.looks < len(self.histograms)), "a label has an unknown look")
        require(
            (self.histograms > 0).all() and (self.class_weights > 0).all(), "a probability is not above 0"
        )
        _check_strengths(self.power, self.concentration)


def _check_strengths(power: float, concentration: float | None) -> None:
    if not 0 < power < _STRONGEST or not (concentration is None or 0 < concentration < _STRONGEST):
        raise ValueError(
            f"power and concentration must be positive and under {_STRONGEST:g}, "
            f"not {power} and {concentration}"
        )


def assign_looks(
    grid: tuple[int, int], n_labels: int, n_bands: int, shared: Sequence[Sequence[int]] = ()
) -> Int[np.ndarray, "labels cells"]:
    """Give the background a look for each of `n_bands` level bands, and each part or `shared` group one."""
    owners, grouped = np.arange(n_labels), [label for group in shared for label in group]
    if len(set(grouped)) < len(grouped) or not set(grouped) <= set(range(1, n_labels)):
        raise ValueError(f"shared looks are separate groups of the parts 1 to {n_labels - 1}, not {shared}")
    for group in filter(len, shared):
        owners[list(group)] = group[0]
    looks = np.repeat(
        np.unique(owners, return_inverse=True)[1][:, None] + n_bands - 1, grid[0] * grid[1], axis=1
    )
    looks[0] = np.repeat(np.arange(grid[0]) * n_bands // grid[0], grid[1])
    return looks.astype(np.int32)


def look_counts(appearance: Appearance, cells: Cells, shares: Float[Array, "*chains labels cells"]) -> Counts:
    """The colours that each look has to explain, given each label's share of each cell."""
    pooling = jax.nn.one_hot(appearance.looks, len(appearance.histograms), axis=1)
    return (
        sum(
            share[..., None, :] * pool
            for share, pool in zip(jnp.unstack(shares, axis=-2), pooling, strict=True)
        )
        @ cells
    )


def class_log_joint(appearance: Appearance, counts: Counts) -> Float[Array, "*chains looks classes"]:
    """log p(class, the look's cells), with the photograph's own histogram integrated out."""
    tempered = appearance.power * counts[..., None, :]
    if appearance.concentration is None:
        return jnp.log(appearance.class_weights) + (tempered * jnp.log(appearance.histograms)).sum(-1)
    prior = appearance.concentration * appearance.histograms
    normaliser = gammaln(appearance.concentration + tempered.sum(-1)) - gammaln(appearance.concentration)
    return (
        jnp.log(appearance.class_weights) + (gammaln(prior + tempered) - gammaln(prior)).sum(-1) - normaliser
    )


def log_likelihood(appearance: Appearance, counts: Counts) -> Float[Array, "*chains"]:
    """log p(photograph | labels), raised to the power."""
    return jax.nn.logsumexp(class_log_joint(appearance, counts), axis=-1).sum(-1)


def sample_histograms(key: PRNGKeyArray, appearance: Appearance, counts: Counts) -> LogHistograms:
    """The Gibbs step for appearance: draw each look's class, and then its histogram."""
    logits = class_log_joint(appearance, counts)
    classes = (logits - jnp.log(-jnp.log(uniform(branch(key, 0), logits.shape)))).argmax(
        axis=-1
    )  # Gumbel's trick
    chosen = appearance.histograms[jnp.arange(classes.shape[-1]), classes]
    if appearance.concentration is None:
        return jnp.log(chosen)
    return jax.nn.log_softmax(
        log_gamma(branch(key, 1), appearance.concentration * chosen + appearance.power * counts)
    )


def log_evidence(
    appearance: Appearance, cells: Cells, drawn: LogHistograms
) -> Float[Array, "*chains labels cells"]:
    """What each cell's colours say for each label."""
    by_look = appearance.power * drawn @ cells.T
    return by_look[..., appearance.looks, jnp.arange(len(cells))]


def log_gamma(key: PRNGKeyArray, shapes: Float[Array, "*any"]) -> Float[Array, "*any"]:
    """Logarithms of gamma variates, by Marsaglia and Tsang's rejection method.

    It treats the whole array at once, where `jax.random.loggamma` takes one element at a time on a CPU.
    """
    middle = shapes + 2 / 3  # a draw for shape + 1, times U^(1 / shape), is a draw for shape

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        count, found = state
        proposed = normal(branch(key, 2 * count), shapes.shape)
        test, boost = jnp.log1p(-uniform(branch(key, 2 * count + 1), (2, *shapes.shape)))
        log_cube = 3 * jnp.log1p(proposed / jnp.sqrt(9 * middle))
        accepted = test < proposed**2 / 2 + middle * (log_cube - jnp.expm1(log_cube))
        drawn = jnp.log(middle) + log_cube + boost / shapes
        return count + 1, jnp.where(jnp.isnan(found) & accepted, drawn, found)

    def unfinished(state: tuple[Array, Array]) -> Array:
        return (jnp.isnan(state[1]) & (shapes > 0) & (shapes < jnp.inf)).any()

    return jax.lax.while_loop(unfinished, attempt, (jnp.int32(0), jnp.full_like(shapes, jnp.nan)))[1]


def _with_members(
    appearance: Appearance, counts: Float[Array, "n looks bins"], members: Float[Array, "n looks classes"]
) -> Appearance:
    totals = jnp.einsum("nlk,nlw->lkw", members, counts) + _PRIOR_CELLS / counts.shape[-1]
    sizes = members.sum(axis=0) + 0.5
    return appearance._replace(
        class_weights=sizes / sizes.sum(-1, keepdims=True), histograms=totals / totals.sum(-1, keepdims=True)
    )


def refitted(appearance: Appearance, counts: Float[Array, "n looks bins"]) -> Appearance:
    """One round of EM: each class's histogram becomes that of its members."""
    return _with_members(appearance, counts, jax.nn.softmax(class_log_joint(appearance, counts)))


@jax.jit
def _fitted(blank: Appearance, counts: Float[Array, "n looks bins"], members: Array) -> Appearance:
    return jax.lax.fori_loop(
        0, 10, lambda _, model: refitted(model, counts), _with_members(blank, counts, members)
    )


def fit_appearance(
    palette: np.ndarray,
    looks: Int[np.ndarray, "labels cells"],
    counts: Float[np.ndarray, "n looks bins"],
    *,
    n_classes: int,
    power: float,
    concentration: float | None,
    seed: int,
) -> Appearance:
    """Learn the classes by EM from each look's colours in each photograph. Each starts from one of those."""
    _check_strengths(power, concentration)
    n, n_looks, n_bins = counts.shape
    check_room(photographs=n, looks=n_looks, classes=n_classes, colours=n_bins)
    rng = np.random.default_rng(seed)
    founders = np.stack(
        [np.eye(n, n_classes, dtype=np.float32)[rng.permutation(n)] for _ in range(n_looks)], 1
    )
    no_counts = np.zeros((n_looks, n_classes, n_bins), np.float32)
    blank = Appearance(
        jax.device_put(palette),
        jax.device_put(looks),
        jax.device_put(founders[0]),
        jax.device_put(no_counts),
        power=float(power),
        concentration=None if concentration is None else float(concentration),
    )
    return jax.device_get(_fitted(blank, counts, founders))._replace(power=power, concentration=concentration)
