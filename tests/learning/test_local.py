import numpy as np
import pytest

import abm_jax as abm
from abm_jax import datasets
from abm_jax.learning.engine import Step
from abm_jax.learning.local import prune
from abm_jax.learning.matches import Matches


@pytest.fixture(scope="module")
def data():
    return datasets.shapes(["cat", "fish", "house"], n_per_class=5, size_px=64)


@pytest.fixture(scope="module")
def local(data):
    return abm.learn_locally(data, n_neighbours=4, n_elements=20)


def test_each_kind_gets_a_template_of_its_own(data, local):
    assert sorted(map(tuple, data.labels[local.neighbours])) == [(name,) * 4 for name in data.classes]
    assert len(np.unique(local.neighbours)) == local.neighbours.size


def test_neighbours_are_the_best_scoring_images_and_the_best_template_is_first(data, local):
    for template, neighbours, scores in zip(local.templates, local.neighbours, local.scores, strict=True):
        plain = abm.score(data, template)
        np.testing.assert_array_equal(neighbours, np.argsort(-plain)[:4])
        np.testing.assert_allclose(scores, plain[neighbours], atol=0.05)
    assert (np.diff(local.scores.sum(axis=1)) <= 0).all()


def test_only_survivors_prune():
    neighbours, scores = np.array([[1, 2], [0, 1], [2, 3]]), np.array([[2], [3], [1]])
    step = Step((None,) * 3, Matches.of(neighbours, 0, 0, abm.Pose(), scores=scores), 0.0)
    assert prune(step) == ([1, 2], [0])


def test_copies_of_an_image_are_no_neighbourhood(data, local):
    repeated = abm.learn_locally([*data, *[data[0]] * 4], n_neighbours=4, n_elements=20)
    np.testing.assert_array_equal(repeated.neighbours, local.neighbours)


def test_it_saves_and_draws(data, local, tmp_path):
    local.save(tmp_path / "local.npz")
    loaded = abm.load(tmp_path / "local.npz")
    np.testing.assert_array_equal(loaded.neighbours, local.neighbours)
    assert repr(loaded) == "LocalTemplates(3 templates of 4 images each)"
    assert len(loaded.figure().axes) == 3
    assert sum(len(ax.images) for ax in abm.plot.members(data, loaded).axes) == 12


def test_too_few_images_are_refused(data):
    with pytest.raises(ValueError, match="n_neighbours, for 3 different images"):
        abm.learn_locally(data[:3])
