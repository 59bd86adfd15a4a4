import numpy as np
import pytest
from scipy.special import expit

import abm_jax as abm
from abm_jax import datasets
from abm_jax.learning.discriminative import adjust_to_detections, adjust_to_responses


@pytest.fixture(scope="module")
def task():
    """Cats against rabbits, which share some of their strokes."""
    cats, rabbits = (datasets.shapes(name, n_per_class=8).stack() for name in ("cat", "rabbit"))
    return abm.learn(cats, n_elements=30), cats, rabbits[:5]


def test_the_weights_are_a_stationary_point_of_the_penalised_loss(task):
    template, cats, rabbits = task
    adjusted = abm.adjust(template, cats, rabbits, penalty=20)
    images, labels = np.concatenate([cats, rabbits]), np.arange(13) < 8
    misfit = labels - expit(abm.score(images, adjusted) + np.log(8 / 5))
    assert misfit.sum() == pytest.approx(0, abs=1e-4)
    np.testing.assert_allclose(misfit @ abm.responses(images, template), 20 * adjusted.weights, atol=1e-3)
    np.testing.assert_array_equal(adjusted.elements, template.elements)


def test_an_element_that_negatives_excite_more_gets_a_negative_weight(task):
    rng = np.random.default_rng(0)
    positives, negatives = rng.uniform(0, 3, (2, 200, 30))
    positives[:, 0] += 2
    negatives[:, 1] += 2
    weights = adjust_to_responses(task[0], positives, negatives).weights
    assert weights[0] > 0.4 and weights[1] < -0.4 and abs(weights[2:]).max() < 0.2


def test_mined_false_matches_are_pushed_below_the_true_ones(task):
    template, cats, _ = task
    (scene,) = datasets.shape_scenes("rabbit", n_per_class=1, n_objects=2)
    search = {"scales": 1, "flip": True, "threshold": -np.inf, "max_detections": 6}
    adjusted = adjust_to_detections(
        template, abm.sketch(cats, template), abm.detect(scene, template, **search)
    )
    assert abm.detect(scene, adjusted, **search)[0].score < 0 < abm.score(cats, adjusted).min()


def test_an_adjusted_template_is_saved_calibrated_and_found(task, tmp_path):
    template, cats, rabbits = task
    adjusted = abm.adjust(template, cats, [*rabbits, *datasets.clutter(16)])
    clutter = datasets.clutter(8, size=(160, 200), seed=1)
    abm.calibrate(adjusted, clutter, scales=1).save(tmp_path / "cat.npz")
    scene = datasets.shape_scenes("cat", n_per_class=1, scale_range=(1, 1), seed=2)
    found = abm.detect(scene[0], abm.load(tmp_path / "cat.npz"), scales=1)
    assert found[0].score > 0
    np.testing.assert_allclose(found[0].center, scene.poses[0][0].center, atol=4)
    assert abm.adjust(found[0].template, cats, rabbits).calibration is None


def test_mistakes_are_named(task):
    template, cats, rabbits = task
    with pytest.raises(ValueError, match="penalty must be above 0"):
        abm.adjust(template, cats, rabbits, penalty=0)
    with pytest.raises(ValueError, match="respond alike"):
        abm.adjust(template, cats, cats)
    with pytest.raises(ValueError, match=r"shape \(images, 30\)"):
        adjust_to_responses(template, np.ones((3, 30)), np.ones((3, 29)))
