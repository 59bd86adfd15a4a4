"""FRAME, and the division of a photograph into sketch and texture."""

import jax
import numpy as np
import pytest
from scipy import ndimage

import abm_jax as abm
from abm_jax import plot, texture
from abm_jax.texture import langevin
from tests.damage import check_damaged_copies


def streaks(shape, rng):
    """Noise drawn out along the columns."""
    return ndimage.gaussian_filter(rng.standard_normal(shape), (4, 0.7), mode="wrap")


@pytest.fixture(scope="module")
def model():
    grey = streaks((121, 133), np.random.default_rng(0))
    return texture.learn_frame(0.5 + grey, n_filters=8, size=(48, 51), n_steps=200)


def test_histograms_and_energy_interpolate_between_the_bins(rng):
    responses, weights = rng.uniform(-6, 6, (2, 5, 7)), rng.normal(size=(2, langevin.N_BINS))
    shares = [np.interp(responses, langevin.BIN_CENTRES, one) for one in np.eye(langevin.N_BINS)]
    expected = np.mean(shares, axis=(2, 3)).T
    np.testing.assert_allclose(langevin.soft_histograms(responses), expected, atol=1e-6)
    assert jax.jit(langevin.energy)(responses, weights) == pytest.approx(
        35 * (weights * expected).sum(), abs=1e-3
    )


def test_the_sampler_draws_from_the_gibbs_distribution(rng):
    """With the intensity alone, pixels are independent and their density is known."""
    shape, levels = (48, 51), np.linspace(-6, 6, 2001)
    weights, spectra = np.zeros((4, langevin.N_BINS), np.float32), np.zeros((4, 48, 26), np.complex64)
    weights[0], spectra[0] = abs(np.subtract(langevin.BIN_CENTRES, 0.9)), 1
    density = np.exp(-abs(levels - 0.9) - levels**2 / (2 * langevin.REFERENCE_DEVIATION**2))
    mean = np.average(levels, weights=density)
    settings = np.float32(0), np.float32(0), np.int32(200), jax.random.key(0)
    field = langevin.Field(spectra, weights)
    image, after = langevin.run(np.zeros(shape, np.float32), field, 0 * weights, *settings)
    assert np.mean(np.asarray(image)) == pytest.approx(mean, abs=0.1)
    assert np.std(np.asarray(image)) == pytest.approx(
        np.average((levels - mean) ** 2, weights=density) ** 0.5, rel=0.1
    )
    np.testing.assert_array_equal(after, weights)


def test_pursuit_adds_the_worst_filter_and_lowers_the_error(model):
    names = list(texture.candidate_filters())
    assert model.names[:2] == ("intensity", names[model.errors[1].argmax()])
    assert len(set(model.names)) == 8 and model.errors[-1].mean() < 0.7 * model.errors[1].mean()


def test_a_fresh_sample_has_the_histograms_and_the_grain(model):
    sample = model.sample(seed=1)
    assert abs(model.histograms(sample) - model.observed).sum(axis=1).max() / 2 < 0.06
    down, across = ((sample - np.roll(sample, 3, axis)).std() for axis in (0, 1))  # at the Gabors' scale
    assert across > 1.5 * down
    assert sample.std() == pytest.approx(model.deviation, rel=0.15)


def test_a_model_is_saved_drawn_and_seeded(model, tmp_path):
    model.save(tmp_path / "frame.npz")
    again = abm.load(tmp_path / "frame.npz")
    np.testing.assert_array_equal(again.sample(n_steps=5), model.sample(n_steps=5))
    assert (model.sample(n_steps=5, seed=1) != model.sample(n_steps=5)).any()
    assert len(again.figure().axes) == 9 and len(plot.textons.potentials(again).axes) == 21


def test_a_lone_line_is_sketch_and_the_same_line_in_a_fence_is_texture(rng, tmp_path):
    photo = np.zeros((128, 288))
    photo[:, [40, *range(150, 288, 9)]] = 1
    found = texture.sketch_or_texture(ndimage.gaussian_filter(photo, 1))
    lone, fence = abs(found.cols - 40) < 3, (found.cols > 190) & (found.orientations == 8)
    assert found.is_sketch[lone & (found.orientations == 8)].all() and not found.is_sketch[fence].any()
    assert np.median(found.generic_scores[fence]) > 0
    assert [np.median(found.labels[:, col]) for col in (95, 240, 40)] == [0, 1, 2]
    found.save(tmp_path / "parts.npz")
    assert abm.load(tmp_path / "parts.npz").shares == found.shares and len(found.figure().axes) == 3
    assert texture.sketch_or_texture(0 * photo).shares["flat"] == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: texture.learn_frame(np.ones((50, 50))), "flat"),
        (lambda: texture.learn_frame(np.eye(20)), "32 pixels"),
        (lambda: texture.learn_frame(np.eye(50), n_filters=0), "n_filters"),
        (lambda: texture.learn_frame(np.eye(50), size=(8, 5000)), "size"),
        (lambda: texture.sketch_or_texture(np.eye(20)), "under 32"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_damaged_files(model, tmp_path, rng):
    check_damaged_copies(model, lambda own: own.sample(n_steps=1), tmp_path, rng)


def test_photographs_of_other_proportions_share_the_programs(rng, compilations):
    texture.sketch_or_texture(rng.random((60, 100)))
    compilations.clear()
    found = texture.sketch_or_texture(rng.random((90, 71)))
    assert not compilations and found.rows.max() < 90 and found.cols.max() < 71
