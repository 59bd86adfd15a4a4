"""Julesz's stimuli and statistics."""

import numpy as np
import pytest

import abm_jax as abm
from abm_jax import texture


def test_statistics_agree_with_throwing_every_needle(rng):
    image, region = rng.random((9, 12)).astype(np.float32), rng.random((9, 12)) > 0.2
    ink = np.where(region, 1 - image, np.nan)
    padded = np.pad(ink, 2, constant_values=np.nan)
    expected = [
        [np.nanmean(ink * padded[down:, across:][:9, :12]) for across in range(5)] for down in range(5)
    ]
    np.testing.assert_allclose(texture.second_order(image, region, reach_px=2), expected, atol=1e-6)
    assert texture.first_order(image, region) == pytest.approx(np.nanmean(ink))


@pytest.mark.parametrize(("parity", "remainder"), [("even", 0), ("odd", 1)])
def test_the_counter_example_differs_only_in_the_fourth_order(parity, remainder):
    fields = [texture.parity_field(parity, n_checks=40, check_px=1, seed=seed) for seed in range(300)]
    needles = np.mean([texture.second_order(one.image, one.region, reach_px=3) for one in fields], axis=0)
    np.testing.assert_allclose(needles, np.pad([[0.5]], 3, constant_values=0.25), atol=0.01)
    checks = fields[0].image
    blocks = (checks[1:, 1:] + checks[1:, :-1] + checks[:-1, 1:] + checks[:-1, :-1]) % 2
    assert (blocks[10:29, 10:29] == remainder).all() and 0.4 < blocks[:9].mean() < 0.6


def test_orientation_and_crossings_pop_out_and_a_half_turn_does_not():
    assert texture.pop_out(texture.texton_field("tilted", "bar")) > 10
    assert texture.pop_out(texture.texton_field("+", "L", turn=True)) > 3
    assert texture.pop_out(texture.texton_field("turned L", "L")) < 1


def test_a_search_display_has_its_items_and_one_target(tmp_path):
    display = texture.search_display("+", "bar", n_items=17)
    inks = (1 - display.image).reshape(8, 20, 8, 20).sum(axis=(1, 3))
    assert np.count_nonzero(inks) == 17 and display.region.sum() == 400
    assert display.region[::20, ::20].flat[inks.argmax()]
    display.save(tmp_path / "display.npz")
    again = abm.load(tmp_path / "display.npz")
    assert (again.image == display.image).all() and again._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: texture.texton_field("X", "L"), "one of"),
        (lambda: texture.search_display("+", "L", n_items=65), "n_items"),
        (lambda: texture.parity_field("both"), "parity"),
        (lambda: texture.first_order(np.ones((5, 5)), np.zeros((5, 5))), "not empty"),
        (lambda: texture.second_order(np.ones((5, 5))), "do not fit"),
        (lambda: texture.pop_out(texture.search_display("+", "L")), "several cells"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
