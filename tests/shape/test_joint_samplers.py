"""The samplers of the joint models of shape and appearance, against enumeration and quadrature."""

import itertools

import jax
import numpy as np
import pytest
from scipy import special, stats

from abm_jax.shape import gibbs, layers, parts
from abm_jax.shape.appearance import (
    Appearance,
    assign_looks,
    fit_appearance,
    log_gamma,
    log_likelihood,
    look_counts,
)
from abm_jax.shape.elliptical import elliptical_slice
from abm_jax.shape.noise import branch

N_CHAINS, N_LABELS, GRID = 6000, 3, (2, 2)
LABELLINGS = np.array(list(itertools.product(range(N_LABELS), repeat=4)))
KEY = jax.random.key(0)


def run(step, state, n_steps=25):
    """Each chain's last state is one independent draw."""
    return jax.jit(lambda: jax.lax.fori_loop(0, n_steps, lambda i, now: step(branch(KEY, i), now), state))()


def fits(drawn, exact):
    """Whether Pearson's test accepts that the outcomes `drawn` have the probabilities `exact`."""
    seen, expected = np.bincount(np.asarray(drawn), minlength=len(exact)), exact / exact.sum() * len(drawn)
    common = expected > 5
    surplus = ((seen - expected)[common] ** 2 / expected[common]).sum()
    return stats.chi2.sf(surplus, common.sum()) > 1e-4


def numbered(labels):
    return np.asarray(labels).reshape(N_CHAINS, 4) @ N_LABELS ** np.arange(4)[::-1]


def tiny_appearance(rng, concentration, shared=()):
    looks = assign_looks(GRID, N_LABELS, 2, shared)
    n_looks = looks.max() + 1
    weights, histograms = rng.dirichlet([3, 3], n_looks), rng.dirichlet([1, 1], (n_looks, 2))
    return Appearance(np.zeros((2, 3)), looks, weights, histograms, 1.5, concentration), rng.dirichlet(
        [0.5, 0.5], 4
    )


def likelihoods(appearance, cells):
    """p(cells | labels) for every labelling. With two colours, a histogram integrates to a beta function."""
    result = np.ones(len(LABELLINGS))
    for index, labels in enumerate(LABELLINGS):
        for look, (weights, means) in enumerate(
            zip(appearance.class_weights, appearance.histograms, strict=True)
        ):
            a, b = appearance.power * cells[appearance.looks[labels, range(4)] == look].sum(axis=0)
            if appearance.concentration is None:
                by_class = means[:, 0] ** a * means[:, 1] ** b
            else:
                first, second = appearance.concentration * means.T
                by_class = special.beta(first + a, second + b) / special.beta(first, second)
            result[index] *= weights @ by_class
    return result


def test_gamma_variates_follow_their_distribution():
    shapes = np.float32([0.01, 0.3, 1, 7.5, 400])
    drawn = np.asarray(log_gamma(KEY, np.tile(shapes, (N_CHAINS, 1))), float)
    for shape, logs in zip(shapes, drawn.T, strict=True):
        assert stats.kstest(logs, stats.loggamma(float(shape)).cdf).pvalue > 1e-4


def test_elliptical_slices_find_both_modes_in_their_proportions():
    def log_likelihood(points):
        return -((points[:, 0] ** 2 + 0.3 * points[:, 0] - 2) ** 2) + points[:, 0] * points[:, 1] / 2

    drawn = run(
        lambda key, v: elliptical_slice(key, v, lambda x: x, log_likelihood), np.zeros((N_CHAINS, 2), "f4")
    )
    nodes = np.stack(np.meshgrid(*[np.arange(-6, 6, 0.02) + 0.01] * 2), axis=-1).reshape(-1, 2)
    density = np.exp(log_likelihood(nodes) - (nodes**2).sum(axis=1) / 2)

    def box(points):
        return (np.floor(np.asarray(points) * 2).astype(int) + 12) @ [24, 1]

    assert fits(box(drawn), np.bincount(box(nodes), density))


@pytest.mark.parametrize("concentration", [None, 3.0])
def test_the_factored_sampler_draws_from_the_posterior(rng, concentration):
    appearance, cells = tiny_appearance(rng, concentration)
    model = layers.MaskLayers(rng.normal(size=(2, *GRID)), rng.normal(size=(1, 2, *GRID)))
    nodes = np.arange(-6, 6, 0.02) + 0.01
    masks = (model.means + nodes[:, None, None, None] * model.loadings[0]).reshape(-1, 2, 4)
    chances = special.softmax(np.pad(masks, [(0, 0), (1, 0), (0, 0)]), axis=1)
    prior = chances[:, LABELLINGS, range(4)].prod(axis=-1) * stats.norm.pdf(nodes)[:, None]
    posterior = prior * likelihoods(appearance, cells)

    model, appearance, every = jax.device_put((model, appearance, np.tile(cells, (N_CHAINS, 1, 1))))
    start = layers.Chains(np.zeros((N_CHAINS, 1), "f4"), np.zeros((N_CHAINS, 4), "i4"))
    drawn = run(lambda key, chains: layers.sweep(key, model, appearance, every, chains, 1)[0], start)
    joint = (np.floor(drawn.latents[:, 0]).astype(int) + 6) * len(LABELLINGS) + numbered(drawn.labels)
    assert fits(joint, posterior.reshape(12, 50, -1).sum(axis=1).ravel())
    assert not fits(numbered(drawn.labels), prior.sum(axis=0))


def test_the_parts_sampler_draws_from_the_posterior(rng):
    appearance, cells = tiny_appearance(rng, 3.0, shared=[(1, 2)])
    weights = gibbs.Weights(*(rng.normal(0, 0.7, size) for size in [(2, 1, 1, 1), (4, 1), (2, *GRID), 4, 1]))
    units = np.array(list(itertools.product([0, 1], repeat=5)))
    hidden, top = units[:, :4], units[:, 4]
    # Each cell is a patch of its own, with one hidden unit.
    filters, biases = (
        np.append(0, weights.filters),
        np.vstack([np.zeros(4), weights.pixel_bias.reshape(2, 4)]),
    )
    harmony = (filters[LABELLINGS] + weights.hidden_bias) @ hidden.T
    harmony += (hidden @ weights.coupling[:, 0] + weights.top_bias) * top
    prior = np.exp(harmony).sum(axis=1) * np.exp(biases[LABELLINGS, range(4)].sum(axis=1))
    exact = likelihoods(appearance, cells)

    weights, appearance, cells = jax.device_put((weights, appearance, cells))
    shares = np.eye(N_LABELS)[LABELLINGS].transpose(0, 2, 1)
    assert np.allclose(
        jax.jit(lambda: log_likelihood(appearance, look_counts(appearance, cells, shares)))(),
        np.log(exact),
        atol=1e-4,
    )
    start = gibbs.State(
        np.zeros((N_CHAINS, *GRID), "i4"), np.zeros((N_CHAINS, 4), "f4"), np.zeros((N_CHAINS, 1), "f4")
    )
    drawn = numbered(
        run(lambda key, state: parts.joint_sweep(key, weights, appearance, cells, state)[0], start).labels
    )
    assert fits(drawn, prior * exact)
    assert not fits(drawn, prior)


def test_planted_appearance_classes_are_recovered(rng):
    truth = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
    counts = rng.multinomial(200, truth[[0] * 30 + [1] * 10])[:, None].astype("f4")
    found = fit_appearance(
        np.eye(3), np.zeros((1, 4), int), counts, n_classes=2, power=1, concentration=50, seed=0
    )
    order = np.argsort(-found.class_weights[0])
    assert np.allclose(found.class_weights[0, order], [0.75, 0.25], atol=0.02)
    assert np.allclose(found.histograms[0, order], truth, atol=0.03)
