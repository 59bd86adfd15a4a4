"""The pursuit player, the EM viewer and the sum-max browser show what the library computes."""

import numpy as np
import pytest

import abm_jax as abm
from abm_jax.core.inhibition import overlap_masks
from abm_jax.template import Calibration


def test_the_player_selects_what_learn_selects(player, horse):
    np.testing.assert_array_equal(player.recording.picks.element, horse.elements)
    player.set(step=9)
    assert (player.numbers["row"], player.numbers["col"]) == (horse.rows[8], horse.cols[8])
    assert player.numbers["mean_response"] == pytest.approx(horse.mean_responses[8], abs=1e-4)
    assert player.recording.pooled[8].max() == pytest.approx(horse.mean_responses[8], abs=1e-4)


def test_the_first_element_explains_away_what_overlaps_its_version(player):
    masks, recording = overlap_masks(abm.Config()), player.recording
    for image, erased_at in enumerate(recording.erased_at):
        orientation, row, col = (values[0, image] for values in recording.picks.deformed)
        expected = np.argwhere(masks[orientation]) + np.subtract(
            (0, row, col), (0, *[masks.shape[-1] // 2] * 2)
        )
        np.testing.assert_array_equal(np.argwhere(erased_at == 0), expected)


def test_the_player_takes_one_image(horses):
    assert len(abm.widgets.PursuitPlayer(horses[0], n_elements=3).numbers["responses"]) == 1


def test_the_viewer_counts_members_and_switches(viewer, clustered):
    result, _ = clustered
    labels = result.memberships.argmax(axis=2)
    viewer.set(iteration=1)
    assert viewer.numbers["n_switched"] == (labels[0] != labels[1]).sum()
    viewer.set(iteration=len(result.history) - 1)
    assert viewer.numbers["sizes"] == result.sizes.tolist()
    assert viewer.numbers["log_likelihood"] == pytest.approx(result.log_likelihoods[-1] / 16)


def test_the_viewer_takes_an_alignment(horses):
    shifted = [np.roll(image, index % 4 * 2 - 3, axis=1) for index, image in enumerate(horses)]
    result = abm.learn_with_shifts(shifted, n_elements=20, scales=1, angles_deg=0, n_iterations=2)
    viewer = abm.widgets.EMViewer(result, shifted)
    viewer.set(iteration=1)
    before, after = (step.matches.centers((80, 80)) for step in result.history[:2])
    assert viewer.numbers["n_moved"] == (before != after).any(axis=1).sum() > 0


def test_the_browser_keeps_what_detect_finds(browser, halves, herd):
    for threshold in (browser["threshold"], -40):
        browser.set(threshold=threshold)
        found = abm.detect(herd[0], halves, scales=[0.8, 1], flip=True, threshold=threshold)
        assert len(found) >= 2
        assert browser.numbers["scores"] == pytest.approx([each.score for each in found], abs=0.05)
    assert browser.numbers["peak_sum3"] == pytest.approx(found[0].score, abs=0.05)


def test_the_browser_shows_the_maps_of_a_flat_template(horse, herd):
    calibrated = horse.replace(calibration=Calibration(20, 1e5, 1))
    browser = abm.widgets.SumMaxBrowser(calibrated, herd, scales=1)
    browser.set(orientation=8)
    sum1 = np.asarray(abm.sum1(herd[0]))
    max1 = np.asarray(abm.max1(sum1))
    assert browser.numbers["mean_sum1"] == pytest.approx(sum1[8].mean(), abs=0.01)
    assert browser.numbers["mean_max1"] == pytest.approx(max1[8].mean(), abs=0.01)
    assert browser.numbers["peak_sum2"] == pytest.approx(float(abm.sum2(max1, horse).max()), abs=0.1)
    assert "peak_sum3" not in browser.numbers
