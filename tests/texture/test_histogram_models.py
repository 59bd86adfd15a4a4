"""The χ² classifiers, the Gaussian class models, and the merging of words."""

import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from abm_jax import texture
from abm_jax.texture import merging


def documents(rng, n_synonyms=4, n_per_class=20):
    """Three classes that differ in three topics, each of which has several words."""
    labels = np.repeat(np.arange(3), n_per_class)
    chances = np.repeat(np.eye(3) + 0.5, n_synonyms, axis=1) / (2.5 * n_synonyms)
    return rng.multinomial(60, chances[labels]) / 60, labels


def test_chi_square_agrees_with_scikit_learn(rng):
    first, second = (rng.random((count, 300)) * (rng.random((count, 300)) > 0.5) for count in (70, 3))
    np.testing.assert_allclose(
        texture.chi_square(first, second), -additive_chi2_kernel(first, second) / 2, 1e-5
    )


def test_neighbours_agree_with_scikit_learn(rng):
    train, test, labels = rng.random((30, 9)), rng.random((40, 9)), np.arange(30) % 2
    for count in (1, 5):
        peer = KNeighborsClassifier(count, metric="precomputed").fit(-additive_chi2_kernel(train), labels)
        ours = texture.ChiSquareNeighbours(count).fit(train, labels)
        np.testing.assert_array_equal(ours.predict(test), peer.predict(-additive_chi2_kernel(test, train)))


def test_the_svm_is_at_its_optimum(rng):
    """For the squared hinge, each vote times the penalty is that example's signed shortfall."""
    histograms, labels = documents(rng)
    model = texture.ChiSquareSVM(penalty=0.1).fit(histograms, labels)
    signs = 2 * np.eye(3)[labels] - 1
    votes = signs * np.maximum(1 - signs * model.decision_function(histograms), 0) / 0.1
    np.testing.assert_allclose(votes[votes.any(axis=1)], model.votes_, atol=1e-3)


def test_the_evidence_is_a_multivariate_t(rng):
    roots, variance = rng.random(6), 0.04
    shape = variance * (np.eye(6) + 1 / merging._MEAN_COUNT)
    expected = stats.multivariate_t(np.zeros(6), shape, df=merging._VARIANCE_COUNT).logpdf(roots)
    assert merging._Groups(np.ones((1, 6)), variance).log_evidence(roots[None] ** 2) == pytest.approx(
        expected
    )


def test_a_class_predicts_by_the_ratio_of_evidences(rng):
    histograms, labels = documents(rng)
    new, variance = documents(rng)[0][:1], merging._Groups.of(histograms, labels).variance

    def evidence(rows):
        return merging._Groups(np.ones((1, len(rows))), variance).log_evidence(rows.T).sum()

    expected = [evidence(np.vstack([own, new])) - evidence(own) for own in np.split(histograms, 3)]
    np.testing.assert_allclose(
        texture.GaussianClasses().fit(histograms, labels).decision_function(new)[0], expected
    )


def test_merging_is_the_greedy_search(rng):
    histograms, labels = rng.dirichlet(np.ones(9), 24), np.arange(24) % 3
    classes = merging._Groups.of(histograms, labels)
    together = classes._replace(members=np.ones((1, 24)))

    def factor(words):
        return classes.log_evidence(np.array(words)).sum() - together.log_evidence(np.array(words)).sum()

    words, trace = list(histograms.T), [factor(histograms.T)]
    while len(words) > 1:
        choices = [
            [words[one] + words[other], *np.delete(words, [one, other], axis=0)]
            for one, other in itertools.combinations(range(len(words)), 2)
        ]
        words = max(choices, key=factor)
        trace.append(factor(words))
    np.testing.assert_allclose(texture.WordMerger().fit(histograms, labels).evidence_, trace[::-1], atol=1e-6)


def test_merging_finds_planted_synonyms(rng):
    histograms, labels = documents(rng)
    merger = texture.WordMerger(3).fit(histograms, labels)
    np.testing.assert_array_equal(merger.groups_, np.repeat([0, 1, 2], 4))
    np.testing.assert_allclose(merger.transform(histograms), histograms.reshape(-1, 3, 4).sum(axis=2))


@pytest.mark.parametrize("name", ["ChiSquareSVM", "ChiSquareNeighbours", "GaussianClasses", "WordMerger"])
def test_scikit_learns_own_checks(name):
    check_estimator(getattr(texture, name)(), on_skip=None)
