from pathlib import Path

import numpy as np
import pytest
from skimage import data

import abm_jax as abm
from abm_jax import texture

PEERS = dict(np.load(Path(__file__).parents[1] / "reference" / "texture_peers.npz"))
GRAVEL = abm.load_image(data.gravel())
BUILDERS = {
    "gaussian": texture.gaussian_pyramid,
    "laplacian": texture.laplacian_pyramid,
    "real": lambda image: texture.steerable_pyramid(image, n_orientations=3),
    "complex": lambda image: texture.steerable_pyramid(image, is_complex=True),
}


def joined(pyramid):
    parts = getattr(pyramid, "levels", None) or [pyramid.highpass, *pyramid.bands, pyramid.lowpass]
    return np.concatenate([part.ravel() for part in parts])


@pytest.mark.parametrize("kind", BUILDERS)
@pytest.mark.parametrize(("rows", "cols"), [(16, 22), (19, 21)])
def test_pyramids_agree_with_pyrtools_and_reconstruct(kind, rows, cols):
    image = GRAVEL[:rows, :cols]
    pyramid = BUILDERS[kind](image)
    np.testing.assert_allclose(joined(pyramid), PEERS[f"{kind} {rows}x{cols}"], atol=1e-4)
    np.testing.assert_allclose(pyramid.reconstruct(), image, atol=1e-5)


@pytest.mark.parametrize("kind", ["laplacian", "real"])
@pytest.mark.parametrize("shape", [(1, 1), (9, 6)])
def test_tiny_images_reconstruct(kind, shape, rng):
    image = rng.random(shape, np.float32)
    np.testing.assert_allclose(BUILDERS[kind](image).reconstruct(), image, atol=1e-5)


@pytest.mark.parametrize("kind", ["real", "complex"])
def test_steering_follows_the_cosine_law(kind):
    rows, cols = np.mgrid[:16, :22]
    pyramid = BUILDERS[kind](np.cos(2 * np.pi * (3 * rows / 16 + 4 * cols / 22)))
    direction = np.degrees(np.arctan2(3 / 16, 4 / 22))
    peak = pyramid.steer(direction)
    assert peak.std() > 0.3
    for turn in (20, 90, -50):
        law = np.cos(np.radians(turn)) ** (pyramid.n_orientations - 1)
        np.testing.assert_allclose(pyramid.steer(direction + turn), law * peak, atol=1e-5)


@pytest.mark.parametrize("kind", ["laplacian", "complex"])
def test_a_pyramid_saves_and_draws(kind, tmp_path):
    pyramid = BUILDERS[kind](GRAVEL[:16, :22])
    pyramid.save(tmp_path / "pyramid.npz")
    loaded = abm.load(tmp_path / "pyramid.npz")
    assert repr(loaded) == repr(pyramid) and "16×22" in repr(loaded)
    np.testing.assert_array_equal(joined(loaded), joined(pyramid))
    assert len(loaded.figure().axes) == {"laplacian": 3, "complex": 10}[kind]


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (texture.laplacian_pyramid, {"n_levels": 4}, "16×22 pixels, n_levels .* 1 to 3"),
        (texture.steerable_pyramid, {"n_scales": 1.5}, "whole number"),
        (texture.steerable_pyramid, {"n_orientations": 1, "is_complex": True}, "2 to 16"),
    ],
)
def test_bad_options_are_named(build, options, message):
    with pytest.raises(ValueError, match=message):
        build(GRAVEL[:16, :22], **options)
