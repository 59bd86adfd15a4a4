import numpy as np
import pytest

import abm_jax as abm
from abm_jax import datasets, plot
from abm_jax.learning.boosted_template import boost_maps, boost_template
from abm_jax.learning.boosting import boost


def least_error(features, labels, weights):
    errors = [weights @ ((column > cut) != labels) for column in features.T for cut in np.unique(column)[:-1]]
    return min(min(errors), 1 - max(errors))


@pytest.mark.parametrize(("n_samples", "n_values"), [(40, 4), (40, 10**6), (300, 7)])
def test_each_round_finds_the_least_error_that_brute_force_does(n_samples, n_values):
    rng = np.random.default_rng(n_values)
    features, labels = rng.integers(n_values, size=(n_samples, 9)), rng.random(n_samples) < 0.3
    start, signs = rng.uniform(1, 2, n_samples), np.where(labels, 1, -1)
    stumps = boost(features, labels, 12, weights=start)
    assert len(stumps) == 12
    for count in range(12):
        weights = start * np.exp(-signs * stumps.first(count).score(features))
        weights /= weights.sum()
        says = (features[:, stumps.features[count]] > stumps.thresholds[count]) == (stumps.votes[count] > 0)
        assert weights @ (says != labels) == pytest.approx(stumps.errors[count])
        assert stumps.errors[count] == pytest.approx(least_error(features, labels, weights), abs=1e-6)
    # Freund and Schapire's identity holds only for the best votes.
    loss = np.average(np.exp(-signs * stumps.score(features)), weights=start)
    assert loss == pytest.approx(np.prod(2 * np.sqrt(stumps.errors * (1 - stumps.errors))))


def test_a_faultless_feature_in_the_last_block_ends_the_boosting():
    features, labels = np.random.default_rng(0).random((60, 9001), np.float32), np.arange(60) < 20
    features[:, 9000] = np.where(labels, 1, np.nextafter(np.float32(1), 2, dtype=np.float32))
    stumps = boost(features, labels, 5)
    assert stumps.features.tolist() == [9000]
    np.testing.assert_array_equal(stumps.score(features) > 0, labels)


@pytest.mark.parametrize(
    ("features", "labels", "rounds", "message"),
    [
        ([[0.0], [np.nan]], [0, 1], 1, "NaN"),
        ([[1], [1]], [0, 1], 1, "no feature tells"),
        ([[0], [1]], [1, 1], 1, "some of each"),
        ([0, 1], [0, 1], 1, "shape"),
        ([[0], [1]], [0, 1], 0, "rounds"),
    ],
)
def test_mistakes_are_named(features, labels, rounds, message):
    with pytest.raises(ValueError, match=message):
        boost(features, labels, rounds)


def test_a_planted_element_is_found_at_its_place_when_skipping_pixels():
    maps, labels = np.random.default_rng(0).random((30, 16, 9, 13)), np.arange(30) < 10
    maps[labels, 5, 4, 10] += 1
    model = boost_maps(maps, labels, layer="sum1", step_px=2)
    assert np.ravel(model.elements).tolist() == [5, 4, 10]
    np.testing.assert_array_equal(model.score_maps(maps) > 0, labels)
    bar = plot.weights(model).collections[0].get_paths()[0].vertices[:6]
    np.testing.assert_allclose(bar.mean(axis=0), [10, 4])


def test_a_boosted_template_knows_unseen_cats_and_is_saved(tmp_path):
    cats, clutter = datasets.shapes("cat", n_per_class=30, contrast=0.5).stack(), datasets.clutter(40).stack()
    boost_template(cats[:20], clutter[:30], n_features=10, step_px=2).save(tmp_path / "cat.npz")
    model = abm.load(tmp_path / "cat.npz")
    assert (model.score(cats[20:]) > 0).sum() + (model.score(clutter[30:]) < 0).sum() >= 16
    assert model._repr_png_().startswith(b"\x89PNG")
