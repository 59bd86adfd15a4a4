import numpy as np
import pytest

from abm_jax.parsing.objects import Comparison, compare
from abm_jax.parsing.objects.comparison import false_alarm_counts, judge_faces, judge_text, line_scores


def test_false_alarms_are_counted_as_a_falling_threshold_would(rng):
    judged = []
    for n_windows in (0, 12, 30):
        finds = rng.random((n_windows, 4)) < 0.1
        judged.append((rng.integers(8, size=n_windows).astype(float), finds, ~finds.any(axis=1)))
    expected = []
    for threshold in range(7, -1, -1):
        found = sum(finds[scores >= threshold].any(axis=0).sum() for scores, finds, _ in judged)
        false = sum(is_false[scores >= threshold].sum() for scores, _, is_false in judged)
        expected += [false] * (found - len(expected))
    assert len(expected) > 4 and false_alarm_counts(judged).tolist() == expected


def test_a_face_window_finds_the_head_around_it():
    boxes = np.array([(23, 18, 77, 72), (23, 118, 77, 172), (40, 40, 56, 56)], float)
    finds, is_false = judge_faces(boxes, np.array([(0, 0, 100, 90)], float))
    assert finds[:, 0].tolist() == [True, False, False] and is_false.tolist() == [False, True, True]


def test_a_small_window_inside_a_word_is_neither_a_find_nor_false():
    boxes = np.array([(5, 0, 45, 75), (20, 20, 28, 35), (105, 0, 145, 75)], float)
    finds, is_false = judge_text(boxes, np.array([(10, 0, 40, 200)], float))
    assert finds[:, 0].tolist() == [True, False, False] and is_false.tolist() == [False, False, True]


def test_a_line_counts_each_of_its_letters_once():
    letters = np.array([(10, 0, 40, 20), (10, 1, 40, 21), (10, 30, 40, 50), (10, 300, 40, 320)], float)
    scores = line_scores(
        np.array([(5, 0, 45, 75), (105, 0, 145, 75)], float), letters, np.array([9, 8, 0, 7.0])
    )
    np.testing.assert_allclose(scores, [9 + np.log(2), 0], atol=1e-3)


def test_the_ratio_and_the_counts_at_a_recall():
    counts = {"AdaBoost alone": np.array([0, 2, 8]), "parse": np.array([0, 1, 2])}
    comparison = Comparison(counts, n_objects=4, n_images=2)
    assert comparison.ratio() == 0.3 and comparison.at_recall(0.4) == {"AdaBoost alone": 2, "parse": 1}
    assert comparison.figure().axes[0].lines[1].get_xdata().tolist() == [0, 0, 1, 2]
    with pytest.raises(ValueError, match=r"reach a recall of 0\.750"):
        comparison.at_recall(0.9)
    with pytest.raises(TypeError, match="train_faces or train_text"):
        compare("faces", [np.zeros((50, 50))], [[(0, 0, 20, 20)]])
