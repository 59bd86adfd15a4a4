"""The store and the engine, against whole maps computed the plain way."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import abm_jax as abm
from abm_jax import datasets
from abm_jax.detection.space import SearchSpace
from abm_jax.learning import engine
from abm_jax.learning.store import CropStore, MapStore

SIDE, SHIFT, CONFIG = 64, 3, abm.Config()
ROUNDING = 2e-3  # of responses kept in 16 bits


@pytest.fixture(scope="module")
def crops():
    return datasets.shapes(["cat", "fish"], n_per_class=4, size_px=SIDE, max_shift_px=2).stack()


@pytest.fixture(scope="module")
def store(crops):
    return CropStore.from_images(crops, None, CONFIG, SHIFT, 1, [0, 11.25], True)


@pytest.fixture(scope="module")
def templates(crops):
    return [abm.learn(crops[:4], n_elements=20), abm.learn(crops[4:], n_elements=20)]


def test_the_search_of_crops_finds_the_maximum_of_sum2(crops, store, templates):
    found, near = store.best(templates), slice(SIDE // 2 - SHIFT, SIDE // 2 + SHIFT + 1)
    assert list(zip(found.templates, found.images, strict=True)) == list(
        itertools.product(range(2), range(8))
    )
    for index, (template, crop) in enumerate(itertools.product(templates, crops)):
        max1 = abm.max1(abm.sum1(crop))
        best = max(
            np.asarray(abm.sum2(max1, template, pose=pose))[near, near].max() for pose in store.space.poses
        )
        score, row, col, pose = found.match(index)
        assert score == pytest.approx(best, abs=0.05)
        assert np.asarray(abm.sum2(max1, template, pose=pose))[row, col] == pytest.approx(best, abs=0.05)


def test_the_search_of_photographs_finds_a_pasted_crop(crops, templates):
    photos = [np.pad(crops[0], [(top, 9), (left, 30)], mode="edge") for top, left in [(0, 41), (27, 6)]]
    found = MapStore(photos, (SIDE, SIDE), SearchSpace.of(1, 0, False), CONFIG).best(templates[:1])
    np.testing.assert_allclose(np.diff(found.centers((SIDE, SIDE)), axis=0), [[27, -35]], atol=1)


def test_cutting_undoes_a_mirror_and_a_quarter_turn(crops, store):
    upright = store.centred([0, 0, 0])
    posed = upright._replace(flipped=np.array([False, True, False]), angles_deg=np.array([0, 0, 90.0]))
    for cut, picture in zip(
        store.cut(posed).sum1, [crops[0], crops[0, :, ::-1], np.rot90(crops[0], -1)], strict=True
    ):
        np.testing.assert_allclose(cut, abm.sum1(picture), atol=ROUNDING)


def test_the_m_step_is_the_weighted_shared_sketch(crops, store, rng):
    weights = rng.uniform(0.1, 1, 8)
    (found,) = engine.sketch_matches(store, store.centred(range(8), weights=weights), engine.sketcher(10))
    expected = abm.learn(crops, n_elements=10, weights=weights)
    np.testing.assert_array_equal(found.elements, expected.elements)
    np.testing.assert_allclose(found.mean_responses, expected.mean_responses, atol=ROUNDING)


@pytest.mark.parametrize("spread", [1, 1000])
def test_the_e_step_is_bayes_rule(rng, spread):
    scores, shares = spread * rng.normal(size=(3, 7)), np.array([0.2, 0.7, 0.1])
    joint = scores + np.log(shares)[:, None]
    posterior, likelihood = engine.responsibilities(scores, shares)
    np.testing.assert_allclose(posterior, softmax(joint, axis=0), atol=1e-9)
    assert likelihood == pytest.approx(logsumexp(joint, axis=0).sum())
    hard, likelihood = engine.responsibilities(scores, shares, hard=True)
    np.testing.assert_array_equal(hard, joint == joint.max(axis=0))
    assert likelihood == pytest.approx(joint.max(axis=0).sum())


@pytest.mark.parametrize("hard", [False, True])
def test_a_template_that_wins_nothing_gets_the_worst_fitted_image(store, templates, hard):
    hopeless = templates[0].replace(log_z=templates[0].log_z + 100)
    matches, _ = engine.mixture(hard=hard)(store, [*templates, hopeless], ())
    weights, scores = matches.weights.reshape(3, 8), matches.scores.reshape(3, 8)
    np.testing.assert_array_equal(weights[2], np.arange(8) == scores.max(axis=0).argmin())
    np.testing.assert_allclose(weights.sum(axis=0), 1)


def test_images_that_are_held_out_get_no_weight(store, templates):
    matches, likelihood = engine.mixture(members=np.array([0, 5]))(store, templates, ())
    np.testing.assert_allclose(matches.weights.reshape(2, 8).sum(axis=0), np.isin(range(8), [0, 5]))
    assert likelihood == pytest.approx(
        logsumexp(matches.scores.reshape(2, 8)[:, [0, 5]], axis=0, b=0.5).sum()
    )


def test_a_run_stops_once_nothing_moves(crops, templates):
    still = CropStore.from_images(crops, None, CONFIG)
    steps = engine.alternate(
        still, templates, engine.mixture(hard=True), engine.sketcher(20), n_iterations=50
    )
    assert len(steps) == 2
    np.testing.assert_array_equal(steps[-1].matches.weights, np.eye(2).repeat(4, axis=1).ravel())


def test_starts_differ_repeat_and_come_best_first():
    def ends(seed):
        runs = engine.several_starts(lambda rng: (engine.Step((), None, rng.normal()),), 4, seed)
        return [steps[-1].log_likelihood for steps in runs]

    assert ends(0) == ends(0) == sorted(set(ends(0)), reverse=True) != ends(1)
