import numpy as np
import pytest
from scipy import ndimage
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

import abm_jax as abm
from abm_jax.recognition import kernels
from abm_jax.recognition.features import Layout, describe, mirrored

SMALL = {"sides_px": (48, 80), "n_cells": 9}
CLASSES = ["cat", "duck", "mug"]


@pytest.fixture(scope="module")
def train():
    return abm.datasets.shapes(CLASSES, n_per_class=12, flip=True)


@pytest.fixture(scope="module")
def unseen():
    return abm.datasets.shapes(CLASSES, n_per_class=10, flip=True, seed=1)


@pytest.fixture(scope="module")
def classifier(train):
    return abm.Classifier(**SMALL).fit(train, train.labels)


def test_mirrored_features_are_those_of_the_mirrored_image(train):
    layout = Layout(1.0, **SMALL)
    np.testing.assert_allclose(
        mirrored(describe(train[0], layout)), describe(train[0][:, ::-1], layout), atol=2e-3
    )


def test_held_out_scores_are_those_of_refitting(rng):
    points, targets = rng.normal(size=(9, 4)), rng.normal(size=(9, 2))
    kernel = points @ points.T
    held_out = kernels.ridge_with_held_out(kernel, targets, 0.3)[1]
    for index in range(9):
        rest = np.delete(np.arange(9), index)
        votes = kernels.ridge(kernel[np.ix_(rest, rest)], targets[rest], 0.3)
        np.testing.assert_allclose(held_out[index], kernel[index, rest] @ votes)


def test_the_widest_margin_leaves_no_gradient(rng):
    points = rng.normal(size=(60, 5))
    signs = np.where(points[:, 0] + 0.5 * rng.normal(size=60) > 0.5, 1, -1)
    votes = kernels.widest_margin(points @ points.T, signs, 0.5)
    weights = points.T @ votes
    slack = np.maximum(1 - signs * (points @ weights - 1), 0)
    np.testing.assert_allclose(0.5 * weights, points.T @ (signs * slack), atol=1e-4)


def test_it_names_unseen_shapes(classifier, unseen):
    probabilities = classifier.predict_proba(unseen)
    assert classifier.score(unseen, unseen.labels) >= 0.95
    assert classifier.classes_.tolist() == CLASSES
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.max(axis=1).mean() > 0.8
    np.testing.assert_array_equal(classifier.decision_function(unseen).argmax(1), probabilities.argmax(1))


def test_it_tells_left_from_right_when_the_labels_do(classifier):
    ducks = abm.datasets.shapes("duck", n_per_class=24).stack((80, 80))
    ducks[::2] = ducks[::2, :, ::-1]
    labels = np.arange(24) % 2
    facing = abm.Classifier(**SMALL).fit(ducks[:12], labels[:12])
    assert classifier.mirror_ and not facing.mirror_
    np.testing.assert_array_equal(facing.decision_function(ducks[12:]) > 0, labels[12:])


def test_it_works_in_scikit_learn(train):
    assert cross_val_score(abm.Classifier(**SMALL), list(train), train.labels, cv=2).mean() > 0.9
    search = GridSearchCV(clone(abm.Classifier(**SMALL)), {"histograms": [False, True]}, cv=2)
    assert search.fit(train.stack((80, 80)), train.labels.astype(object)).best_score_ > 0.9


def test_it_saves_and_loads(classifier, unseen, tmp_path):
    classifier.save(tmp_path / "shapes.npz")
    loaded = abm.load(tmp_path / "shapes.npz")
    np.testing.assert_array_equal(loaded.predict_proba(unseen), classifier.predict_proba(unseen))
    np.testing.assert_array_equal(loaded.predict(unseen), classifier.predict(unseen))
    assert loaded.get_params() == classifier.get_params()


def test_the_slope_is_the_derivative(classifier, unseen, rng):
    exemplars, features = classifier.exemplars_, describe(unseen[0], classifier.layout_)
    mix = np.array([1, -1, 0], np.float32)
    slope = exemplars.slope(features, mix)
    step = (1e-2 * np.sign(slope) * (rng.random(slope.shape) < 0.3)).astype(np.float32)
    change = np.diff(exemplars(np.stack([features - step, features + step])) @ mix)[0] / 2
    length = np.linalg.norm((features - exemplars.embedding.mean) * exemplars.embedding.gain)
    assert change == pytest.approx(np.vdot(slope, step) / length, rel=0.02)


def test_the_explanation_favours_the_outline(classifier, unseen):
    near, chance = [], []
    for sample in unseen.samples[::5]:
        why = classifier.explain(sample.image, n_elements=20)
        assert why.label == sample.label
        distance = ndimage.distance_transform_edt(sample.mask) + ndimage.distance_transform_edt(~sample.mask)
        near.append(np.mean(ndimage.map_coordinates(distance, why.elements[1:3], order=0) <= 3))
        chance.append(np.mean(distance <= 3))
    assert np.mean(near) > 2 * np.mean(chance)
    assert why._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "count", "labels", "cause"),
    [
        ({}, 2, ["a", "a"], "two classes"),
        ({}, 2, ["a", "b", "a"], "2 images for 3 labels"),
        ({}, 2, [0.3, 0.7], "continuous"),
        ({}, 2, [0, 1] * 7000, "limit"),
        ({"sides_px": [4]}, 2, [0, 1], "sides_px"),
        ({"n_cells": 0}, 2, [0, 1], "n_cells"),
        ({"mirror": "yes"}, 2, [0, 1], "mirror"),
        ({"penalty": 0}, 2, [0, 1], "penalty"),
        (SMALL, 2, [0, 1], "blank"),
    ],
)
def test_bad_input_is_named(options, count, labels, cause):
    with pytest.raises(ValueError, match=cause):
        abm.Classifier(**options).fit(np.zeros((count, 80, 80)), labels)


def test_it_must_be_fitted_first():
    with pytest.raises(NotFittedError):
        abm.Classifier().predict(np.zeros((2, 80, 80)))
