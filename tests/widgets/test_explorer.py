"""The explorer's numbers against the library's own, and against planted objects."""

import numpy as np
import pytest

import abm_jax as abm
from abm_jax import datasets
from abm_jax.core.background import tilt
from abm_jax.core.elements import Elements
from abm_jax.core.poses import Pose
from abm_jax.widgets import deformation


@pytest.mark.parametrize("changes", [{}, {"max_shift": 1, "max_turn": 2, "saturation": 3.0}])
def test_the_scores_are_those_of_sum2_with_that_config(explorer, horse, changes):
    explorer.set(angle_deg=5, warp_px=2, n_elements=20, **changes)
    image, _ = explorer._image_and_energy()
    config = horse.config.replace(**changes)
    model = deformation.with_saturation(horse, config.saturation).select(slice(20))
    sum1 = np.asarray(abm.sum1(image, config))
    for name, maps in [("rigid_score", sum1), ("active_score", abm.max1(sum1, config))]:
        assert explorer.numbers[name] == pytest.approx(float(abm.sum2(maps, model)[60, 60]), abs=1e-2)


@pytest.mark.parametrize("saturation", [1.0, 6.0, 12.0])
def test_log_z_follows_the_saturation(horse, saturation):
    pooled = abm.pool_background(config=abm.Config(saturation=saturation))
    expected = tilt(pooled, horse.weights)[1]
    np.testing.assert_allclose(deformation.with_saturation(horse, saturation).log_z, expected, rtol=0.05)


def test_the_picked_element_follows_the_image(horse, horses):
    # A stroke on the back is horizontal, so its normal points down.
    back = horse.select(np.flatnonzero(horse.orientations == 0)[:1])
    explorer, shifts = abm.widgets.DeformationExplorer(back, horses), []
    for down_px in (-2, 0, 2):
        explorer.set(down_px=down_px, max_shift=8, max_turn=0)
        shifts.append(explorer.numbers["shift_px"])
    assert np.diff(shifts).tolist() == [2, 2]
    assert explorer.numbers["gain"] == pytest.approx(explorer.numbers["active_score"])


def test_the_table_holds_each_move_in_its_place(rng):
    energy, config = rng.random((16, 20, 20)), abm.Config(max_shift=2, max_turn=1)
    table = deformation.move_table(energy, Elements(*map(np.array, (0, 10, 9))), config)
    np.testing.assert_allclose(table.responses, 6 * np.tanh(energy[[15, 0, 1], 8:13, 9] / 6))


def test_a_morph_turns_the_short_way_round(horse):
    energy = np.zeros((16, 80, 80))
    energy[15, 42, 40] = 1
    one = horse.select(slice(1)).replace(orientations=[0], rows=[40], cols=[40])
    half = deformation.Fit.of(energy, one, np.zeros(2, int)).morphed(0.5)
    assert np.ravel(half[:3]).tolist() == [-0.5, 41, 40]


def test_the_view_poses_the_image_as_a_pose_does():
    photo = np.zeros((41, 41), np.float32)
    photo[20, 30] = 1
    subject = deformation.Subject(photo, np.array([20, 20]), False)
    for pose, move, expected in [
        (Pose(angle_deg=90), (0, 0), (10, 20)),
        (Pose(flipped=True), (3, 0), (23, 10)),
        (Pose(scale=1.2, stretch=1.5625), (0, 1), (20, 36)),
    ]:
        image = deformation.view(subject, (41, 41), pose, move, 0)[5:-5, 5:-3]
        assert tuple(np.add(np.unravel_index(image.argmax(), image.shape), 5)) == expected


def test_a_large_mirrored_object_in_a_photograph_is_found(horse):
    scene = datasets.shape_scenes("horse", n_per_class=1, size=(140, 180), scale_range=(1.3, 1.3))[0]
    plain, mirrored = (abm.widgets.DeformationExplorer(horse, each) for each in (scene, scene[:, ::-1]))
    assert (plain["mirror"], mirrored["mirror"]) == (False, True)
    assert min(plain.numbers["active_score"], mirrored.numbers["active_score"]) > 40


def test_clicks_pick_only_the_elements_that_are_kept(explorer):
    explorer._spots[24].click()
    assert explorer["element"] == 25
    explorer.set(n_elements=10)
    assert explorer["element"] == 10
    assert [spot.disabled for spot in explorer._spots] == [False] * 10 + [True] * 20
    explorer.reset()
    assert (explorer["n_elements"], explorer.controls["element"].max) == (30, 30)
