import numpy as np
import pytest

import abm_jax as abm


def template(size):
    rng = np.random.default_rng(0)
    places = rng.integers((16, *size), size=(20, 3)).T
    numbers = dict.fromkeys(["mean_responses", "weights", "log_z"], rng.random(20))
    return abm.Template(orientations=places[0], rows=places[1], cols=places[2], size=size, **numbers)


def planes(model):
    marks = np.zeros((16, *model.size), bool)
    marks[model.elements] = True
    return marks


@pytest.mark.parametrize("size", [(30, 40), (31, 41), (30, 41), (31, 40)])
def test_mirror_and_half_turn_move_elements_as_numpy_moves_pixels(size):
    model = template(size)
    marks = planes(model)
    np.testing.assert_array_equal(planes(abm.transform(model)), marks)
    np.testing.assert_array_equal(planes(abm.transform(model, flipped=True)), marks[-np.arange(16), :, ::-1])
    np.testing.assert_array_equal(planes(abm.transform(model, angle_deg=180)), marks[:, ::-1, ::-1])
    turned = np.roll(np.rot90(marks, axes=(1, 2)), 8, axis=0)
    np.testing.assert_array_equal(planes(abm.transform(model, angle_deg=90)), turned)


def test_stretch_flattens_diagonals_and_keeps_weights():
    model = template((40, 40)).replace(orientations=np.full(20, 4))
    wide = abm.transform(model, stretch=4, scale=2)
    assert wide.size == (40, 160) and set(wide.orientations) == {1}  # arctan(1/4) is 14°
    np.testing.assert_allclose(wide.cols, 4 * model.cols + 1.5, atol=0.5)
    np.testing.assert_array_equal(wide.weights, model.weights)
    with pytest.raises(ValueError, match="scales must be"):
        abm.transform(model, scale=0)
