import numpy as np
import pytest

import abm_jax as abm
from abm_jax import datasets

OPTIONS = {"sides_px": [64], "max_shifts": [0, 3], "n_elements": [2, 20]}


@pytest.fixture(scope="module")
def ducks():
    return datasets.shapes("duck", n_per_class=8, size_px=64, deformation=3)


def test_deformed_shapes_need_activity_and_more_than_two_strokes(ducks, tmp_path):
    result = abm.tune(ducks, **OPTIONS)
    assert (result.template.config.max_shift, len(result.template)) == (3, 20)
    np.testing.assert_array_equal(result.template.elements, abm.learn(ducks, n_elements=20).elements)
    result.save(tmp_path / "tuning.npz")
    assert len(abm.load(tmp_path / "tuning.npz").figure().axes) == 2


def test_the_tables_are_those_of_leaving_each_image_out(ducks):
    images, negatives = ducks.stack(), datasets.clutter(8, size=(64, 64))
    result = abm.tune([*images, images[0]], negatives=negatives, n_folds=8, **OPTIONS)
    templates = [abm.learn(np.delete(images, index, axis=0), n_elements=20) for index in range(8)]
    own = np.concatenate([abm.score(image, each) for image, each in zip(images, templates, strict=True)])
    other = np.concatenate([abm.score(negatives, each) for each in templates])
    assert result.log_likelihoods[0, 1, 1] == pytest.approx(own.mean(), rel=0.02)
    separation = (own.mean() - other.mean()) / np.sqrt((own.var() + other.var()) / 2)
    assert result.separations[0, 1, 1] == pytest.approx(separation, rel=0.05)


def test_too_few_images_or_candidates_are_refused(ducks):
    with pytest.raises(ValueError, match="for 3 distinct images"):
        abm.tune(ducks[:3])
    with pytest.raises(ValueError, match="max_shifts is empty"):
        abm.tune(ducks, max_shifts=[])
