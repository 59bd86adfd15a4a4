"""Scoring detections against true boxes. Boxes are (top, left, bottom, right)."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Float, Int

from abm_jax.detection.results import Detection
from abm_jax.detection.suppression import areas, intersections
from abm_jax.drawable import Drawable

Rule = Literal["iou", "uiuc"]

_UIUC_REACH = 0.25  # of the true box's height and width


def _boxes(values: Any) -> Float[np.ndarray, "*boxes 4"]:
    boxes = np.asarray(values, float)
    if boxes.shape == (0,):
        return boxes.reshape(0, 4)
    if boxes.shape[-1:] != (4,) or not np.isfinite(boxes).all() or (boxes[..., 2:] < boxes[..., :2]).any():
        raise ValueError(
            "a box is four finite numbers (top, left, bottom, right), with top ≤ bottom and left ≤ right"
        )
    return boxes


def _centres_and_sizes(boxes: Any) -> tuple[np.ndarray, np.ndarray]:
    start, stop = np.split(_boxes(boxes), 2, axis=-1)
    return (start + stop) / 2, stop - start


def iou(first: Any, second: Any) -> Any:
    """Intersection over union of boxes (..., 4), broadcast against each other.

    >>> float(iou((0, 0, 10, 10), (0, 0, 10, 20)))
    0.5
    """
    first, second = _boxes(first), _boxes(second)
    shared = intersections(first, second)
    return shared / np.maximum(areas(first) + areas(second) - shared, np.finfo(float).tiny)


def uiuc_distance(found: Any, truth: Any) -> Any:
    """The measure of Agarwal, Awan and Roth (2004), broadcast like `iou`; up to 1 is correct.

    It is the length of the errors in the centre's row, its column and the width, each in quarters of
    the true box's size. Boxes of one size leave the ellipse of their single-scale test.
    """
    (centre, size), (true_centre, true_size) = _centres_and_sizes(found), _centres_and_sizes(truth)
    reach = np.maximum(_UIUC_REACH * true_size, 1e-9)
    misplaced, missized = (centre - true_centre) / reach, (size - true_size)[..., 1] / reach[..., 1]
    return np.sqrt((misplaced**2).sum(axis=-1) + missized**2)


def match(found: Any, truth: Any, *, rule: Rule = "iou", min_iou: float = 0.5) -> Bool[np.ndarray, " found"]:
    """Which of one image's boxes, given best first, are correct. A second find of an object is not."""
    if rule not in ("iou", "uiuc") or not 0 < min_iou <= 1:
        raise ValueError(f'rule must be "iou" or "uiuc", and min_iou from 0 to 1, not {rule!r} and {min_iou}')
    pairs = _boxes(found).reshape(-1, 1, 4), _boxes(truth).reshape(1, -1, 4)
    slack = iou(*pairs) - min_iou if rule == "iou" else 1 - uiuc_distance(*pairs)
    correct = np.zeros(len(slack), bool)
    for index, row in enumerate(slack):
        if row.max(initial=-1) >= -1e-9:
            correct[index] = True
            slack[:, row.argmax()] = -1
    return correct


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DetectionCurve(Drawable):
    """What a detector finds as its threshold falls through the distinct scores.

    Attributes:
        thresholds: The scores, falling.
        n_correct, n_false: How many correct and false detections reach each.
        n_objects, n_images: The size of the test set.
    """

    thresholds: Float[np.ndarray, " points"]
    n_correct: Int[np.ndarray, " points"]
    n_false: Int[np.ndarray, " points"]
    n_objects: int
    n_images: int

    def __post_init__(self) -> None:
        for values in (self.thresholds, self.n_correct, self.n_false):
            values.flags.writeable = False

    @property
    def recall(self) -> Float[np.ndarray, " points"]:
        """The share of the objects that are found, also called the detection rate."""
        return self.n_correct / self.n_objects

    @property
    def precision(self) -> Float[np.ndarray, " points"]:
        """The share of the detections that are correct."""
        return self.n_correct / (self.n_correct + self.n_false)

    @property
    def false_alarms_per_image(self) -> Float[np.ndarray, " points"]:
        """The false detections over the number of images."""
        return self.n_false / self.n_images

    @property
    def recall_at_equal_error(self) -> float:
        """The recall where it equals the precision: with as many detections as there are objects."""
        return float(
            np.interp(self.n_objects, np.r_[0, self.n_correct + self.n_false], np.r_[0, self.recall])
        )

    def detection_rate(self, *, false_alarms_per_image: float) -> float:
        """The greatest recall with no more false alarms than this."""
        if not false_alarms_per_image >= 0:
            raise ValueError(f"false_alarms_per_image must be 0 or more, not {false_alarms_per_image}")
        return float(self.recall[self.false_alarms_per_image <= false_alarms_per_image].max(initial=0))

    def __repr__(self) -> str:
        return (
            f"DetectionCurve({self.n_objects} objects in {self.n_images} images, "
            f"recall at equal error {self.recall_at_equal_error:.3f})"
        )


def detection_curve(
    found: Sequence[Sequence[Detection]],
    truth: Sequence[Any],
    *,
    rule: Rule = "iou",
    min_iou: float = 0.5,
    margin: float = 0.0,
) -> DetectionCurve:
    """Score a detector over a test set.

    Args:
        found: For each image, its detections, or anything else with a `score` and a `box`.
            Detect with a low threshold, or the curve stops early.
        truth: For each image, its true boxes as (objects, 4).
        rule: "iou" asks for an intersection over union of `min_iou`; "uiuc" for a `uiuc_distance` up to 1.
        margin: The one given to `Dataset.crops` in training, which is taken off the detected boxes.
    """
    if len(found) != len(truth):
        raise ValueError(f"there are detections for {len(found)} images, but true boxes for {len(truth)}")
    if not margin >= 0:
        raise ValueError(f"margin must be 0 or more, not {margin}")
    n_objects = sum(_boxes(boxes).size // 4 for boxes in truth)
    if not n_objects:
        raise ValueError("there are no true boxes, so there is no recall to measure")
    scores, correct = [], []
    for detections, boxes in zip(found, truth, strict=True):
        ranked = sorted(detections, key=lambda detection: -detection.score)
        centres, sizes = _centres_and_sizes([detection.box for detection in ranked])
        halves = sizes / (2 + 4 * margin)
        scores += [detection.score for detection in ranked]
        correct += match(
            np.hstack([centres - halves, centres + halves]), boxes, rule=rule, min_iou=min_iou
        ).tolist()
    # Equal scores pass a threshold together, so the order of the images cannot matter.
    negated, rank = np.unique(np.negative(scores), return_inverse=True)
    n_correct, n_false = (
        np.bincount(rank[np.array(correct, bool) == kind], minlength=len(negated)).cumsum()
        for kind in (True, False)
    )
    return DetectionCurve(
        thresholds=-negated, n_correct=n_correct, n_false=n_false, n_objects=n_objects, n_images=len(truth)
    )
