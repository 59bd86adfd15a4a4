from collections import namedtuple

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

from abm_jax import datasets
from abm_jax.evaluation import detection_curve, iou, match, uiuc_distance

Found = namedtuple("Found", "score box")
CAR = np.array([20, 30, 60, 130])
ELSEWHERE = CAR + 500


def test_iou_equals_a_count_of_pixels():
    ends = np.sort(np.random.default_rng(0).integers(0, 20, (30, 2, 2)), axis=1)
    boxes, masks = ends.reshape(-1, 4), np.zeros((30, 20, 20), bool)
    for mask, (top, left, bottom, right) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    shared, either = (
        (join(masks[:, None], masks)).sum(axis=(2, 3)) for join in (np.logical_and, np.logical_or)
    )
    np.testing.assert_allclose(iou(boxes[:, None], boxes), shared / np.maximum(either, 1))


@pytest.mark.parametrize(
    ("down", "right", "correct"),
    [(10, 0, True), (11, 0, False), (0, -25, True), (0, -26, False), (6, 20, True), (7, 20, False)],
)
def test_uiuc_rule_is_an_ellipse_of_a_quarter_of_the_car(down, right, correct):
    assert match([CAR + np.tile([down, right], 2)], [CAR], rule="uiuc").tolist() == [correct]


def test_uiuc_rule_counts_the_width_as_a_third_axis():
    assert uiuc_distance(CAR + np.array([-5, -12.5, 5, 12.5]), CAR) == pytest.approx(1)
    assert uiuc_distance(CAR + np.array([3, -7.5, 9, 7.5]), CAR) == pytest.approx(np.hypot(0.6, 0.6))


@pytest.mark.parametrize("rule", ["iou", "uiuc"])
def test_an_object_is_found_once_and_by_the_box_that_fits_it(rule):
    neighbour = CAR + np.tile([0, 20], 2)
    assert match([CAR, CAR], [CAR], rule=rule).tolist() == [True, False]
    # The first box would pass for either car, the second for one only.
    assert match([neighbour, CAR - np.tile([0, 15], 2)], [CAR, neighbour], rule=rule).tolist() == [True, True]
    assert match([CAR], [], rule=rule).tolist() == [False]


def test_curve_agrees_with_scikit_learn_under_ties():
    rng = np.random.default_rng(1)
    hits = rng.random(200) < 0.6
    scores = rng.integers(0, 20, 200) + 5 * hits
    found = [[Found(score, CAR if hit else ELSEWHERE)] for score, hit in zip(scores, hits, strict=True)]
    curve = detection_curve(found, [[CAR] if hit else [] for hit in hits])
    precision, recall, thresholds = precision_recall_curve(hits, scores)
    np.testing.assert_allclose(curve.thresholds, thresholds[::-1])
    np.testing.assert_allclose([curve.precision, curve.recall], [precision[-2::-1], recall[-2::-1]])


def test_summaries_of_a_worked_example():
    found = [
        [Found(6, CAR), Found(9, CAR)],  # the weaker one is a repeat
        [Found(8, ELSEWHERE), Found(7, CAR)],
        [Found(5, CAR)],
        [],
        [Found(4, CAR)],
    ]
    curve = detection_curve(found, [[CAR]] * 4 + [np.empty((0, 4))])
    assert curve.recall_at_equal_error == 0.5
    rates = [curve.detection_rate(false_alarms_per_image=rate) for rate in (0, 0.2, 0.39, 0.4, 9)]
    assert rates == [0.25, 0.5, 0.5, 0.75, 0.75]
    assert repr(curve) == "DetectionCurve(4 objects in 5 images, recall at equal error 0.500)"
    assert curve.figure().axes[0].lines[0].get_ydata().max() == 0.75


def test_finding_nothing_scores_zero():
    curve = detection_curve([[]], [[CAR]])
    assert curve.recall_at_equal_error == curve.detection_rate(false_alarms_per_image=1) == 0


def test_margin_undoes_that_of_the_training_crops():
    scene = datasets.Dataset("one", (datasets.Sample(np.zeros((99, 199), np.float32), CAR),))
    crop = scene.crops(margin=0.25)
    corner = CAR[:2] - crop.boxes[0][0, :2]
    found = [[Found(1, (*corner, *(corner + crop[0].shape)))]]
    recalls = [detection_curve(found, scene.boxes, min_iou=0.99, margin=m).recall[0] for m in (0, 0.25)]
    assert recalls == [0, 1]


@pytest.mark.parametrize(
    ("truth", "options", "message"),
    [
        ([[CAR], [CAR]], {}, "for 1 images"),
        ([[]], {}, "no true boxes"),
        ([[(20, 30, 10, 10)]], {}, "top, left, bottom, right"),
        ([[CAR]], {"rule": "pascal"}, "rule must be"),
        ([[CAR]], {"min_iou": 50}, "min_iou"),
    ],
)
def test_mistakes_are_named(truth, options, message):
    with pytest.raises(ValueError, match=message):
        detection_curve([[Found(1, CAR)]], truth, **options)
