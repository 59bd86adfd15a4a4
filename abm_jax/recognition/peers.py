"""HOG with a linear SVM (Dalal and Triggs, 2005), from scikit-image and scikit-learn, to compare with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view
from skimage.feature import hog
from sklearn.svm import LinearSVC

from abm_jax.detection.suppression import MAX_OVERLAP, suppress
from abm_jax.images import Grey, resize
from abm_jax.recognition.windows import Cutter, Windows

_CELL_PX, _WINDOW_CELLS, _MARGIN = 8, 9, 0.1
_BORDER_CELLS = 2  # a window may reach so far past the photograph
_ZOOMS = 1.5 * 2 ** (-np.arange(24) / 5)


def hog_blocks(image: Grey) -> Float[np.ndarray, "rows cols 36"]:
    """HOG with cells of 8×8 pixels in blocks of 2×2."""
    blocks = hog(image, pixels_per_cell=(_CELL_PX,) * 2, cells_per_block=(2, 2), feature_vector=False)
    return blocks.reshape(*blocks.shape[:2], -1)


def hog_pyramid(photo: Grey) -> dict[float, Float[np.ndarray, "rows cols 36"]]:
    """The blocks of a photograph at five zooms an octave. All detectors can share them."""
    sizes = {zoom: np.round(zoom * np.array(photo.shape)).astype(int) for zoom in _ZOOMS}
    return {
        zoom: hog_blocks(np.pad(resize(photo, size), _BORDER_CELLS * _CELL_PX, mode="edge"))
        for zoom, size in sizes.items()
        if size.min() >= 3 * _CELL_PX
    }


class HogMatch(NamedTuple):
    """A window's score, its box in the photograph, and its blocks."""

    score: float
    box: Float[np.ndarray, " 4"]
    blocks: Float[np.ndarray, "rows cols 36"]


class HogDetector:
    """A sliding window that faces either way, trained in three rounds of hard negatives."""

    def __init__(
        self, photos: Sequence[Grey], boxes: Sequence[np.ndarray], negatives: Sequence[dict], seed: int = 0
    ) -> None:
        """`negatives` are `hog_pyramid`s of photographs without the object."""
        sides = Windows.around(np.concatenate(boxes)).sizes
        widen = np.sqrt(np.median(sides[:, 1] / sides[:, 0]))
        self.cells = round(_WINDOW_CELLS / widen), round(_WINDOW_CELLS * widen)
        size = (self.cells[0] * _CELL_PX, self.cells[1] * _CELL_PX)
        crops = [
            Cutter(photo).cut(Windows.around(own), index, size, _MARGIN)
            for photo, own in zip(photos, boxes, strict=True)
            for index in range(len(own))
        ]
        plain, mirror = (np.array([hog_blocks(crop[:, ::step]) for crop in crops]) for step in (1, -1))
        # The objects are turned to face one way, and a second filter is learned from their mirror images.
        differences = (plain - mirror).reshape(len(crops), -1)
        turned = (np.linalg.svd(differences, full_matrices=False)[0][:, 0] < 0)[:, None, None, None]
        facings = np.where(turned, mirror, plain), np.where(turned, plain, mirror)
        self.filters = [(facing.mean(axis=0) - facing.mean(), 0.0) for facing in facings]
        hard: list[np.ndarray] = []
        for _ in range(3):
            hard += [match.blocks for pyramid in negatives for match in self.detect(pyramid, 15)]
            self.filters = [self._fit(facing, np.array(hard), seed) for facing in facings]

    @staticmethod
    def _fit(positives: np.ndarray, negatives: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
        blocks = np.concatenate([positives, negatives])
        svm = LinearSVC(C=0.01, class_weight="balanced", intercept_scaling=10, random_state=seed)
        svm.fit(blocks.reshape(len(blocks), -1), np.arange(len(blocks)) < len(positives))
        return svm.coef_.reshape(blocks.shape[1:]).astype(np.float32), float(svm.intercept_[0])

    def detect(self, pyramid: dict[float, np.ndarray], limit: int) -> list[HogMatch]:
        """The best distinct matches in a `hog_pyramid`."""
        shape, matches = self.filters[0][0].shape, []
        for zoom, blocks in pyramid.items():
            if (np.array(blocks.shape) < shape).any():
                continue
            windows = sliding_window_view(blocks, shape)[:, :, 0]
            scores = np.max(
                [np.einsum("ijrcf,rcf", windows, taps) + bias for taps, bias in self.filters], axis=0
            )
            halves = np.multiply(self.cells, _CELL_PX / zoom / (2 + 4 * _MARGIN))
            for place in np.column_stack(np.unravel_index(np.argsort(-scores, axis=None)[:40], scores.shape)):
                centre = (place + np.divide(self.cells, 2) - _BORDER_CELLS) * _CELL_PX / zoom
                matches.append(
                    HogMatch(scores[*place], np.r_[centre - halves, centre + halves], windows[*place])
                )
        scores, boxes = np.array([one.score for one in matches]), np.array([one.box for one in matches])
        return [matches[index] for index in suppress(scores, boxes.reshape(-1, 4), MAX_OVERLAP, limit)]
