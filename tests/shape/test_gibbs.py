"""The Shape Boltzmann Machine's samplers and estimates, against sums over every state of a tiny machine."""

import itertools

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from abm_jax.shape import ShapeMachine, gibbs, imputation_scores, noise, peers

N_CHAINS = 20_000


class Tiny:
    """Four overlapping patches with one unit each, and two top units. The energy is written out anew."""

    def __init__(self, size, n_labels, seed=0):
        rng, patch = np.random.default_rng(seed), (size[0] - 1, size[1] - 1)
        shapes = [(n_labels - 1, *patch, 1), (4, 2), (n_labels - 1, *size), (4,), (2,)]
        self.weights = w = gibbs.Weights(*(rng.normal(size=shape).astype(np.float32) for shape in shapes))
        self.n_labels, self.size = n_labels, size
        self.labels = np.reshape(list(itertools.product(range(n_labels), repeat=np.prod(size))), (-1, *size))
        self.hidden, self.top = (np.array(list(itertools.product([0, 1], repeat=n))) for n in (4, 2))
        planes = self.labels[:, None] == np.arange(1, n_labels)[:, None, None]
        inputs = np.stack(
            [
                (planes[..., top : top + patch[0], left : left + patch[1]] * w.filters[..., 0]).sum((1, 2, 3))
                for top, left in [(0, 0), (0, 1), (1, 0), (1, 1)]
            ],
            axis=1,
        )
        lower = (planes * w.pixel_bias).sum((1, 2, 3))[:, None] + (inputs + w.hidden_bias) @ self.hidden.T
        self.log_p = lower[..., None] + (self.hidden @ w.coupling + w.top_bias) @ self.top.T
        self.machine = ShapeMachine(weights=w, starts=self.labels[[0, -1]])


def numbered(digits, base):
    flat = np.asarray(digits, int).reshape(len(digits), -1)
    return flat @ base ** np.arange(flat.shape[1])[::-1]


def assert_drawn_from(cells, probabilities):
    """Pearson's test, with the rare cells pooled."""
    counts, expected = np.bincount(cells, minlength=probabilities.size), len(cells) * probabilities.ravel()
    assert not counts[expected == 0].any()
    common = expected >= 10
    excess = ((counts - expected)[common] ** 2 / expected[common]).sum()
    excess += (counts - expected)[~common].sum() ** 2 / max(expected[~common].sum(), 10)
    assert common.sum() >= 15
    assert stats.chi2.sf(excess, common.sum()) > 1e-4


@pytest.fixture(scope="module", params=[((3, 3), 2), ((2, 3), 3)], ids=["binary", "multinomial"])
def tiny(request):
    return Tiny(*request.param)


@jax.jit
def chains(weights, evidence):
    def sweep(index, state):
        key = noise.branch(jax.random.key(0), index)
        return gibbs.gibbs_step(key, weights, state, evidence, n_hidden_updates=2)

    shapes = [evidence.shape[:2], (4,), (2,)]
    labels, *upper = (np.zeros((N_CHAINS, *shape), np.float32) for shape in shapes)
    return jax.lax.fori_loop(0, 40, sweep, gibbs.State(labels.astype(np.int32), *upper))


@pytest.mark.parametrize("strength", [0, 1])
def test_gibbs_draws_the_joint_distribution_times_the_evidence(tiny, strength, rng):
    evidence = strength * rng.normal(size=(*tiny.size, tiny.n_labels)).astype(np.float32)
    if strength:
        evidence[0, 0, 0] = evidence[1, 1, -1] = -np.inf
    bonus = np.take_along_axis(evidence[None], tiny.labels[..., None], -1).sum((1, 2, 3))
    state = jax.device_get(chains(tiny.weights, evidence))
    drawn = numbered(state.labels, tiny.n_labels), numbered(state.hidden, 2), numbered(state.top, 2)
    exact = softmax(tiny.log_p + bonus[:, None, None])
    assert_drawn_from(np.ravel_multi_index(drawn, exact.shape), exact)
    assert_drawn_from(drawn[0], exact.sum((1, 2)))
    np.testing.assert_allclose(jax.jit(gibbs.log_joint)(tiny.weights, state), tiny.log_p[drawn], atol=1e-4)


def test_completion_draws_the_conditional():
    tiny, held = Tiny((2, 3), 3), np.array([[2, -1, -1], [-1, 0, -1]])
    fits = ((tiny.labels == held) | (held < 0)).all((1, 2))
    exact = softmax(np.where(fits, logsumexp(tiny.log_p, (1, 2)), -np.inf))
    drawn = tiny.machine.complete(held, n=4000, n_sweeps=40)
    assert_drawn_from(numbered(drawn.labels, 3), exact)
    marginals = np.tensordot(exact, np.eye(3)[tiny.labels], 1)
    np.testing.assert_allclose(drawn.probabilities.mean(0), marginals, atol=0.02)


def test_holding_the_top_layer_draws_the_conditional():
    tiny = Tiny((2, 3), 3)
    drawn = tiny.machine.given_top(tiny.top[2]).sample(4000, n_sweeps=40)
    assert_drawn_from(numbered(drawn.labels, 3), softmax(logsumexp(tiny.log_p[..., 2], 1)))


def test_mean_field_finds_the_best_factorial_posterior():
    tiny = Tiny((2, 3), 3)
    over_top = np.full((len(tiny.labels), len(tiny.top)), 0.25)
    for _ in range(50):  # coordinate ascent on the variational bound, over whole tables
        over_hidden = softmax(np.einsum("vht,vt->vh", tiny.log_p, over_top), axis=1)
        over_top = softmax(np.einsum("vht,vh->vt", tiny.log_p, over_hidden), axis=1)
    np.testing.assert_allclose(tiny.machine.encode(tiny.labels), over_top @ tiny.top, atol=1e-4)


def test_imputation_scores_are_the_exact_conditionals(monkeypatch):
    tiny = Tiny((2, 3), 3)
    cells = np.array([np.arange(6) != left_out for left_out in range(6)] + [np.arange(6) < 3] * 3)
    cells = cells.reshape(9, 2, 3)
    monkeypatch.setattr("abm_jax.shape.imputation.segments", lambda size: cells)
    log_p, chosen = logsumexp(tiny.log_p, (1, 2)), 400
    same_rest = ((tiny.labels[:, None] == tiny.labels[chosen]) | cells).all((2, 3))
    exact = log_p[chosen] - logsumexp(log_p[:, None], 0, b=same_rest)
    scores = imputation_scores(tiny.machine, tiny.labels[chosen], n_chains=128)
    np.testing.assert_allclose(scores[0], exact, atol=0.15)


def test_factor_analysis_is_scored_as_quadrature_scores_it(rng):
    factors = peers.Factors(rng.normal(size=(1, 6, 6)), rng.normal(size=(6, 6)))
    shape, latent = rng.random((6, 6)) < factors.probabilities(1)[0], np.linspace(-6, 6, 2001)
    logits = latent[:, None, None] * factors.loadings + factors.offsets
    log_p = -np.logaddexp(0, np.where(shape, -logits, logits))
    whole = log_p.sum((1, 2)) - latent**2 / 2
    in_cells = log_p.reshape(-1, 3, 2, 3, 2).sum((2, 4)).reshape(-1, 9)
    exact = logsumexp(whole) - logsumexp(whole[:, None] - in_cells, axis=0)
    np.testing.assert_allclose(peers.factor_imputation_scores(factors, shape)[0], exact, atol=0.03)


def test_the_random_numbers_are_uniform_and_unrelated():
    def draw(seed):
        key = jax.random.key(seed)
        return [noise.uniform(each, (50_000,)) for each in (key, noise.branch(key, 0), noise.branch(key, 1))]

    streams = np.concatenate([jax.jit(draw)(seed) for seed in (0, 1)])
    tenths = (10 * streams).astype(int)
    pairs = [*itertools.combinations(tenths, 2), *((row[::2], row[1::2]) for row in tenths)]
    for first, second in pairs:
        assert_drawn_from(10 * first + second, np.full(100, 0.01))
