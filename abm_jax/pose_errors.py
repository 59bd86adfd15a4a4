"""Scoring an alignment. A learned template has its own origin, size and upright, which are no errors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from abm_jax.core.poses import Pose, pose_matrix
from abm_jax.detection.results import Detection
from abm_jax.evaluation import iou

_LEAST_IOU = 0.5


class PoseErrors(NamedTuple):
    """How far each detection is from the true pose: in pixels, in octaves, in degrees, and in its mirror."""

    position_px: Float[np.ndarray, " images"]
    scale_octaves: Float[np.ndarray, " images"]
    angle_deg: Float[np.ndarray, " images"]
    mirrored: Bool[np.ndarray, " images"]

    def within(
        self, *, position_px: float = 3.0, scale_octaves: float = 1 / 6, angle_deg: float = 11.25
    ) -> Bool[np.ndarray, " images"]:
        """Which detections are within all of these limits, with the right mirror."""
        near = (self.position_px <= position_px) & (self.scale_octaves <= scale_octaves)
        return near & (self.angle_deg <= angle_deg) & ~self.mirrored


def _common_points(found: Sequence[Detection], points: np.ndarray) -> Float[np.ndarray, "images 2"]:
    """Where the template's one point that best predicts `points` lies in each image."""
    centers, matrices = (
        np.array([each.center for each in found]),
        np.array([pose_matrix(each.pose) for each in found]),
    )
    common = np.median(np.linalg.solve(matrices, (points - centers)[..., None]), axis=0)
    return centers + (matrices @ common)[..., 0]


def pose_errors(found: Sequence[Detection], truth: Sequence[Any]) -> PoseErrors:
    """The errors against one true `ObjectPose` for each, after the median offset, scale and turn."""
    true = Pose(*np.array([(pose.scale, pose.angle_deg, pose.flipped) for pose in truth]).T)
    own = Pose(*np.array([each.pose for each in found]).T)
    centers = np.array([pose.center for pose in truth])
    octaves, mirrored = np.log2(own.scale / true.scale), own.flipped != true.flipped
    turns = np.exp(1j * np.deg2rad((own.angle_deg - true.angle_deg) * (1 - 2 * true.flipped)))
    angles = np.angle(turns * turns.sum().conj(), deg=True)
    return PoseErrors(
        np.linalg.norm(_common_points(found, centers) - centers, axis=1),
        abs(octaves - np.median(octaves)),
        abs(angles - np.median(angles)),
        mirrored != (mirrored.mean() > 0.5),
    )


def common_boxes(found: Sequence[Detection], truth: Any) -> Float[np.ndarray, "images 4"]:
    """The detections' boxes, given the one offset and size in the template that suit the true boxes."""
    start, stop = np.split(np.reshape(truth, (len(found), 4)), 2, axis=1)
    scales = np.array([[each.scale] for each in found])
    centers = _common_points(found, (start + stop) / 2)
    halves = scales * np.median((stop - start) / scales, axis=0) / 2
    return np.hstack([centers - halves, centers + halves])


def located(found: Sequence[Detection], truth: Any) -> Bool[np.ndarray, " images"]:
    """Which of the `common_boxes` overlap their one true box with an IoU of at least 0.5."""
    return iou(common_boxes(found, truth), np.reshape(truth, (-1, 4))) >= _LEAST_IOU


def located_by_constant_box(truth: Any) -> Bool[np.ndarray, " images"]:
    """The same for one box that never moves: the best among the true boxes and their median."""
    boxes = np.reshape(truth, (-1, 4))
    hits = iou(np.vstack([np.median(boxes, axis=0), boxes])[:, None], boxes) >= _LEAST_IOU
    return hits[hits.sum(axis=1).argmax()]


def on_outline(
    found: Sequence[Detection], masks: Sequence[np.ndarray], *, tolerance: float = 0.03
) -> Float[np.ndarray, " images"]:
    """The share of each sketch's strokes that lie on its mask's outline, within `tolerance` of its extent."""
    from skimage.segmentation import find_boundaries

    def share(sketch: Detection, mask: np.ndarray) -> float:
        outline = np.argwhere(find_boundaries(mask > 0.5, mode="inner"))
        strokes = np.column_stack([sketch.elements.rows, sketch.elements.cols])
        distances = np.linalg.norm(strokes[:, None] - outline, axis=2).min(axis=1)
        return np.mean(distances <= tolerance * np.ptp(outline, axis=0).max())

    return np.array([share(*pair) for pair in zip(found, masks, strict=True)])
