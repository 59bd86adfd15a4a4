import numpy as np
import pytest

import abm_jax as abm
from abm_jax import datasets
from abm_jax.pose_errors import pose_errors


def test_planted_poses_are_recovered_and_the_template_sharpens():
    data = datasets.shapes(
        "cat", n_per_class=16, size_px=64, max_shift_px=4, scale_range=(0.92, 1.08), max_angle_deg=10
    )
    result = abm.learn_with_shifts(data, n_elements=30)
    assert pose_errors(result.detections, [poses[0] for poses in data.poses]).within().mean() >= 0.9
    assert result.template.mean_responses.mean() > 1.05 * abm.learn(data, n_elements=30).mean_responses.mean()
    assert sum(found.score for found in result.detections) == pytest.approx(
        result.log_likelihoods[-1], rel=0.01
    )


def test_mirrored_images_are_turned_back():
    crops = datasets.shapes("duck", n_per_class=8, size_px=64).stack()
    mirrored = np.arange(8) % 3 == 1
    crops = np.where(mirrored[:, None, None], crops[..., ::-1], crops)
    result = abm.learn_with_shifts(crops, n_elements=30, scales=1, angles_deg=0, flip=True)
    assert len({found.flipped ^ truth for found, truth in zip(result.detections, mirrored, strict=True)}) == 1


def test_without_freedom_it_is_supervised_learning():
    crops = datasets.shapes("duck", n_per_class=8, size_px=64).stack()
    result = abm.learn_with_shifts(crops, n_elements=10, max_shift_px=0, scales=1, angles_deg=0)
    np.testing.assert_array_equal(result.template.elements, abm.learn(crops, n_elements=10).elements)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_shift_px": -1}, "max_shift_px"),
        ({"max_shift_px": 2.5}, "max_shift_px"),
        ({"scales": [1, 9]}, "try align"),
        ({"n_iterations": -1}, "n_iterations"),
        ({"size": (2000, 20)}, "past the limit"),
    ],
)
def test_bad_options_are_named(rng, options, message):
    with pytest.raises(ValueError, match=message):
        abm.learn_with_shifts(rng.random((2, 32, 32)), **options)
