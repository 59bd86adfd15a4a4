import numpy as np
import pytest
from skimage import data

import abm_jax as abm


def square(side=80, low=20, high=60):
    """Half-tone borders put each edge on a whole pixel."""
    profile = np.interp(np.arange(side), [low - 1, low + 1, high - 1, high + 1], [0, 1, 1, 0])
    return np.outer(profile, profile).astype(np.float32)


def distance_to_square(template):
    return abs(np.maximum(abs(template.rows - 40), abs(template.cols - 40)) - 20)


@pytest.mark.parametrize("images", [square(), [square()] * 3], ids=["one", "identical"])
def test_elements_of_one_image_lie_on_its_edges(images):
    template = abm.learn(images, n_elements=8)
    assert distance_to_square(template).max() <= 1
    assert set(template.orientations) <= {0, 8}


def test_a_weight_is_a_repeat(faces):
    weighted = abm.learn(faces[:4], weights=[2, 1, 1, 0], n_elements=15)
    repeated = abm.learn(faces[[0, 0, 1, 2]], n_elements=15)
    np.testing.assert_array_equal(weighted.elements, repeated.elements)
    np.testing.assert_allclose(weighted.weights, repeated.weights, rtol=1e-4)


@pytest.mark.parametrize("make", [lambda mask: mask, lambda mask: [255 * mask.astype(np.uint8)] * 6])
def test_masks_keep_elements_on_the_object(faces, make):
    mask = np.zeros((80, 80), bool)
    mask[:, :35] = True
    assert abm.learn(faces[:6], masks=make(mask), n_elements=20).cols.max() < 35


def test_crops_of_unequal_size_are_not_distorted():
    wide = square(160, 40, 120)[20:140]
    template = abm.learn([square(), wide, square()], n_elements=8)
    assert template.size == (80, 80)
    assert distance_to_square(template).max() <= 2
    assert abm.responses([wide], template).min() > 5


def test_auto_takes_more_elements_for_a_longer_outline(rng):
    def count(low, high):
        noisy = square(80, low, high) + rng.normal(0, 0.1, (8, 80, 80))
        return len(abm.learn(noisy, n_elements="auto"))

    assert 4 <= count(30, 50) < count(12, 68) < 60


def test_held_out_faces_outscore_other_pictures(faces):
    template = abm.learn(faces[:8], n_elements=30)
    others = abm.score(data.lfw_subset()[100:130], template)
    assert (abm.score(faces[70:], template)[:, None] > others).mean() > 0.95


def test_other_counts_of_images_and_elements_compile_nothing(faces, compilations):
    abm.learn(faces[:8], n_elements=10)
    compilations.clear()
    abm.learn(faces[:5], n_elements=37, weights=[1, 2, 3, 4, 5])
    assert not compilations


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        (np.zeros((3, 80, 80)), {}, "blank"),
        (np.full((2, 80, 80), np.nan), {}, "NaN"),
        ([], {}, "no images"),
        (square(), {"n_elements": 0}, "n_elements"),
        (square(), {"n_elements": 5000}, "too many"),
        (square(), {"weights": [1, 1]}, "each of the 1 images"),
        (square(), {"weights": [-1]}, "negative"),
        (square(), {"masks": np.ones((9, 9))}, "mask 0"),
        (square(), {"masks": np.zeros((80, 80))}, "empty"),
        (square(), {"size": (3000, 10)}, "limit"),
    ],
)
def test_bad_input_is_named(images, options, cause):
    with pytest.raises(ValueError, match=cause):
        abm.learn(images, **options)
