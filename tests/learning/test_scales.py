import numpy as np
import pytest

import abm_jax as abm
from abm_jax import datasets, plot
from abm_jax.core.poses import Pose
from abm_jax.detection.models import searchable
from abm_jax.detection.search import search
from abm_jax.detection.space import SearchSpace
from abm_jax.learning.scales import layer_settings


@pytest.fixture(scope="module")
def crops():
    return datasets.shapes("horse", n_per_class=8)


@pytest.fixture(scope="module")
def model(crops):
    return abm.learn_multiscale(crops, gabor_scales=[1.0, 0.7], n_elements=30)


@pytest.fixture(scope="module")
def scenes():
    return datasets.shape_scenes("horse", n_per_class=4, flip=True, seed=1)


def test_layers_are_the_templates_of_their_scales(model, crops):
    assert repr(model) == "MultiScaleTemplate(30 + 21 elements at 0.7, 1, 80×80)"
    coarse = abm.learn(crops, n_elements=21, config=abm.Config(scale=1.0))
    assert model.layers[1].config == coarse.config
    np.testing.assert_array_equal(model.layers[1].elements, coarse.elements)
    np.testing.assert_allclose(
        abm.score(crops, model), abm.score(crops, model.layers[0]) + abm.score(crops, coarse), rtol=1e-5
    )


def test_settings_follow_the_scale():
    settings = layer_settings([0.7, 1.4], [9, "auto"], abm.Config(max_shift=2, saturation=3.5))
    assert settings[1] == (abm.Config(scale=1.4, max_shift=4, saturation=3.5), "auto")


def test_search_finds_the_peak_of_the_added_sum2_maps(model, scenes):
    photo, poses = scenes[0], [Pose(), Pose(flipped=True)]
    max1 = {layer: abm.max1(abm.sum1(photo, layer.config), layer.config) for layer in model.layers}
    total = np.array([sum(abm.sum2(max1[layer], layer, pose=pose) for layer in max1) for pose in poses])
    (best,) = search(searchable(model).matcher(photo, poses), SearchSpace.of(1, flip=True), limit=1)
    assert best.score == pytest.approx(total.max(), abs=0.05)
    assert total[poses.index(best.pose), best.row, best.col] == pytest.approx(total.max(), abs=0.05)
    (found,) = abm.detect(photo, model, scales=1, flip=True, threshold=-np.inf, max_detections=1)
    assert found.score == pytest.approx(total.max(), abs=0.05)
    assert len(found.to_dict()["elements"]["rows"]) == len(model)


def test_planted_objects_are_found_and_clutter_is_not(model, scenes):
    for photo, (pose,) in zip(scenes, scenes.poses, strict=True):
        (found,) = abm.detect(photo, model, flip=True)
        assert np.hypot(*np.subtract(found.center, pose.center)) < 4 and found.flipped == pose.flipped
        assert abs(np.log2(found.scale / pose.scale)) < 1 / 6
    assert not abm.detect(datasets.clutter(1, size=(160, 200))[0], model, flip=True)


def test_calibrated_template_survives_saving(model, crops, tmp_path):
    calibrated = abm.calibrate(model, datasets.clutter(3, size=(160, 200)), scales=1)
    calibrated.save(tmp_path / "horse.npz")
    loaded = abm.load(tmp_path / "horse.npz")
    assert loaded.calibration == calibrated.calibration is not None
    np.testing.assert_array_equal(abm.score(crops, loaded), abm.score(crops, model))


def test_adjustment_refits_all_layers_together(model, crops):
    negatives = datasets.clutter(8)
    adjusted = abm.adjust(model, crops, negatives)
    assert [layer.config for layer in adjusted.layers] == [layer.config for layer in model.layers]
    assert abm.score(crops, adjusted).min() > 0 > abm.score(negatives, adjusted).max()


def test_pictures_show_every_stroke(model, crops):
    fit = abm.sketch(crops[:1], model)[0]
    for axes in (
        model.figure().axes,
        fit.figure().axes,
        [plot.template(model)],
        [plot.overlay(crops[0], fit)],
    ):
        assert [len(bars.get_paths()) for ax in axes for bars in ax.collections] == [30, 21]


def test_mistakes_are_named(model, crops):
    with pytest.raises(ValueError, match="different numbers"):
        abm.learn_multiscale(crops, gabor_scales=[1, 1])
    with pytest.raises(ValueError, match="one for each of the 3"):
        abm.learn_multiscale(crops, n_elements=[5, 5])
    with pytest.raises(ValueError, match="share their size"):
        abm.MultiScaleTemplate((model.layers[0], model.layers[1].replace(size=(90, 90))))
    with pytest.raises(ValueError, match="size cannot be replaced"):
        model.replace(size=(90, 90))
