import numpy as np
import pytest
from scipy.special import logsumexp

import abm_jax as abm
from abm_jax import datasets
from abm_jax.learning.correlation import correlate_maps, score_maps, square_roots
from abm_jax.learning.training_maps import TrainingMaps
from abm_jax.learning.transforms import response_maps

IMAGES = np.concatenate([datasets.shapes("cat", n_per_class=12).stack(), datasets.clutter(4).stack()])
TRAIN = slice(8)


@pytest.fixture(scope="module")
def raw():
    return response_maps(IMAGES)


@pytest.fixture(scope="module")
def template():
    return abm.learn(IMAGES[TRAIN], n_elements=30)


def test_the_local_sigmoid_is_the_standard_model(raw, template):
    maps = raw.sigmoid()
    np.testing.assert_allclose(maps.values[3], abm.sum1(IMAGES[3]), atol=1e-4)
    variant = maps[TRAIN].learn(30)
    np.testing.assert_allclose(variant.template.mean_responses, template.mean_responses, atol=0.05)
    assert np.corrcoef(variant.score(maps), abm.score(IMAGES, template))[0, 1] > 0.995
    assert variant._repr_png_().startswith(b"\x89PNG")


def test_window_normalisation_keeps_the_contrast_between_places(raw):
    halves = np.tile(np.sin(np.arange(80) * 1.4), (80, 1)) * np.where(np.arange(80) < 40, 1, 0.5)[:, None]
    window, local = (response_maps(halves, normalisation=kind).values[0] for kind in ("window", "local"))
    assert window.mean() == pytest.approx(1, abs=1e-3)
    assert window[8, 10, 40] / window[8, 70, 40] == pytest.approx(4, rel=0.02)
    assert local[8, 10, 40] / local[8, 70, 40] == pytest.approx(1, rel=0.02)


def test_whitening_gives_the_exponential_distribution_and_its_closed_form(raw):
    maps = raw.whitened()
    for level in (0.5, 2, 5):
        assert (maps.natural > level).mean() == pytest.approx(np.exp(-level), rel=0.05)
    fitted = maps[TRAIN].learn(30).template.select(slice(20, None))
    np.testing.assert_allclose(fitted.weights, 1 - 1 / fitted.mean_responses, atol=0.15)
    tails = (raw.natural[:, None] > raw.values[0, 0, 40, :20]).mean(axis=0)
    np.testing.assert_allclose(maps.values[0, 0, 40, :20], -np.log(tails), atol=0.03)


@pytest.mark.parametrize("method", ["learn", "correlate"])
def test_every_variant_tells_unseen_cats_from_clutter(raw, method):
    assert raw.threshold(16).values.max() == 16
    for maps in (raw.threshold(16), raw.whitened(), raw.sigmoid(3.5)):
        scores = getattr(maps[TRAIN], method)(30).score(maps)
        assert scores[8:12].min() > scores[12:].max()


def test_active_correlation_is_the_projection_on_the_mean(raw):
    roots = square_roots(TrainingMaps.from_images(IMAGES[TRAIN], abm.Config()))
    model = correlate_maps(roots, np.ones(8), 30)
    responses = np.sqrt(abm.responses(IMAGES[TRAIN], model))
    assert np.linalg.norm(model.weights) == pytest.approx(1)
    assert model.mean_responses[0] == pytest.approx(responses[:, 0].mean(), rel=1e-4)
    np.testing.assert_allclose(score_maps(roots.sum1, model), responses @ model.weights, rtol=1e-4)
    maps = raw[TRAIN].sigmoid()
    np.testing.assert_allclose(maps.correlate(30).score(maps), responses @ model.weights, rtol=0.01)


@pytest.mark.parametrize("apart", [True, False])
def test_the_adaptive_score_against_brute_force(raw, template, apart):
    sum1 = np.asarray(abm.sum1(IMAGES[9]))
    planes = sum1[template.orientations].reshape(30, -1) if apart else sum1.reshape(1, -1)
    log_z = logsumexp(template.weights[:, None] * planes, axis=1) - np.log(planes.shape[1])
    expected = abm.responses(IMAGES[9], template)[0] @ template.weights - log_z.sum()
    assert abm.adaptive_score(IMAGES[9], template, per_orientation=apart)[0] == pytest.approx(
        expected, abs=0.05
    )
    maps = raw.sigmoid()
    variant = maps[TRAIN].learn(30)
    np.testing.assert_allclose(
        variant.score(maps, adaptive=True, per_orientation=apart),
        abm.adaptive_score(IMAGES, variant.template, per_orientation=apart),
        atol=0.05,
    )


def test_the_adaptive_background_is_not_fooled_by_a_fence(template):
    bar, fence = np.zeros((80, 80)), np.tile(np.sin(np.arange(80) * 1.4), (80, 1))
    bar[:, 40:] = 1
    upright = template.select(slice(4)).replace(orientations=[8] * 4, rows=[10, 30, 50, 70], cols=[40] * 4)
    plain, adaptive = abm.score([bar, fence], upright), abm.adaptive_score([bar, fence], upright)
    assert plain.min() > 8
    assert adaptive[0] > 4 and adaptive[1] < 1
    assert abm.adaptive_score(np.zeros((80, 80)), upright)[0] == 0


def test_mistakes_are_named(raw):
    maps = raw[TRAIN].threshold(16)
    with pytest.raises(ValueError, match="made by 'local, threshold 16'"):
        maps.learn(5).score(raw)
    with pytest.raises(ValueError, match="no background to adapt"):
        maps.correlate(5).score(maps, adaptive=True)
    with pytest.raises(ValueError, match='"local" or "window"'):
        response_maps(IMAGES, normalisation="global")
    with pytest.raises(ValueError, match="blank"):
        response_maps(np.zeros((80, 80))).learn(5)
