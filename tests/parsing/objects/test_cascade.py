"""The scan against brute force: every feature from its pixels, in every window."""

import numpy as np
import pytest

from abm_jax.learning.boosting import Stumps
from abm_jax.parsing.objects import windows
from abm_jax.parsing.objects.cascade import Cascade

SIZE = (12, 16)


def slow_features(patch, features):
    levels = patch.astype(float) * 1023
    down, across = levels[2:, 1:-1] - levels[:-2, 1:-1], levels[1:-1, 2:] - levels[1:-1, :-2]
    size, angle, grey = np.hypot(down, across), np.arctan2(down, across), levels[1:-1, 1:-1]
    tuned = [np.maximum(size * np.cos(2 * angle - np.radians(turn)), 0) for turn in (0, 180, 90, 270)]
    channels = np.floor([grey, grey**2, size, *tuned])

    def mean(channel, top, left, bottom, right):
        inside = channels[channel, top:bottom, left:right]
        return inside.mean() if inside.size else 0

    return np.array([mean(*one) - mean(*other) for one, other in features]) / (grey.std() + 0.015 * 1023)


def test_features_are_differences_of_box_means(rng):
    patches, features = rng.random((3, *SIZE), np.float32), windows.random_features(SIZE, 300, rng)
    expected = [slow_features(patch, features) for patch in patches]
    np.testing.assert_allclose(windows.patch_features(patches)(features), expected, atol=0.01)


@pytest.mark.parametrize("stride", [1, 2])
def test_the_scan_keeps_exactly_the_windows_that_pass_every_floor(rng, stride):
    photo, features = rng.random((31, 40), np.float32), windows.random_features(SIZE, 40, rng)
    views = np.lib.stride_tricks.sliding_window_view(photo, SIZE)[::stride, ::stride]
    values = windows.patch_features(views.reshape(-1, *SIZE))(features)
    stumps = Stumps(np.arange(40), values.mean(axis=0) + 1e-4, rng.normal(size=40), np.zeros(40))
    running = np.where(values > stumps.thresholds, stumps.votes, -stumps.votes).cumsum(axis=1)
    floors = np.array([-2.0, -1.0, 0.0])
    passing = (running[:, [15, 31, 39]] >= floors).all(axis=1)

    boxes, votes = Cascade(SIZE, features, stumps, floors).scan(photo, 1, stride)
    unscaled = boxes[:, 2] - boxes[:, 0] == SIZE[0]
    assert 10 < passing.sum() < len(passing) - 10
    np.testing.assert_array_equal(boxes[unscaled, :2], stride * np.argwhere(passing.reshape(views.shape[:2])))
    np.testing.assert_allclose(votes[unscaled], running[passing, -1], atol=1e-4)


def test_box_sums_survive_the_overflow_of_a_large_bright_photograph():
    tables = windows.integral_tables(np.ones((300, 300), np.float32))
    assert tables.min() < 0
    divisors = windows.contrast(lambda kind, row, col: tables[kind, row : row + 280, col : col + 280], SIZE)
    np.testing.assert_allclose(divisors, 0.015 * 1023, atol=0.5)
