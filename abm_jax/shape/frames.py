"""Between a whole photograph and the frame that a shape model knows: cutting out, and putting back."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Float32, UInt8
from scipy.ndimage import affine_transform

from abm_jax.detection.results import Detection
from abm_jax.images import Colour, ImageLike, check_total, checked_size, load_colour, resize_colour
from abm_jax.shape.factored import FactoredModel
from abm_jax.shape.masks import map_pairs, paired_sources, resize_labels
from abm_jax.shape.parts import PartsModel
from abm_jax.shape.segmentation import Segmentation

Corners = Float[np.ndarray, "4 2"]  # as `Detection.corners` gives them


def object_crops(
    images: Any, masks: Any, *, size: tuple[int, int], margin: float = 0.1, parts: bool = False
) -> tuple[Float32[np.ndarray, "n rows cols 3"], UInt8[np.ndarray, "n rows cols"]]:
    """Each photograph and mask cut to the mask's box plus `margin` of its sides, and stretched to `size`.

    A template and a shape model that both learn from these share one frame, as `segment_at` needs.
    """
    size = checked_size(size)
    if not 0 <= margin <= 1:
        raise ValueError(f"margin is a share of the box's sides from 0 to 1, not {margin}")
    pairs = paired_sources(images, masks)
    check_total(len(pairs), 3 * len(pairs) * size[0] * size[1])

    def crop(photo: Colour, labels: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
        labels = resize_labels(labels, photo.shape[:2])
        if not labels.any():
            raise ValueError(f"mask {name} is empty, so there is no object to cut out")
        corners = _corners_around(labels, margin)
        inside = _cut(labels, corners, order=0)
        return resize_colour(_cut_colour(photo, corners), size), resize_labels(inside, size)

    photos, labels = zip(*map_pairs(crop, pairs, parts=parts), strict=True)
    return np.stack(photos), np.stack(labels)


def segment_at(
    photo: ImageLike,
    found: Detection | Sequence[Detection],
    model: FactoredModel | PartsModel,
    **options: Any,
) -> list[Segmentation]:
    """Segment the object in each detection's box, however it is scaled, turned or mirrored.

    Each result's `labels` cover the whole photograph; the rest shows the box. `options` go to `segment`.
    """
    colour = load_colour(photo)
    frames = [one.corners for one in ([found] if isinstance(found, Detection) else found)]
    if not frames:
        return []
    results = model.segment([_cut_colour(colour, corners) for corners in frames], **options)
    return [
        dataclasses.replace(result, labels=_put_back(result.labels, corners, colour.shape[:2]))
        for result, corners in zip(results, frames, strict=True)
    ]


def _corners_around(labels: np.ndarray, margin: float) -> Corners:
    inside = np.argwhere(labels)
    low, high = inside.min(axis=0) - 0.5, inside.max(axis=0) + 0.5
    (top, left), (bottom, right) = low - margin * (high - low), high + margin * (high - low)
    return np.array([(top, left), (top, right), (bottom, right), (bottom, left)])


def _mapping(corners: Corners) -> tuple[tuple[int, int], np.ndarray, np.ndarray]:
    """The frame's size in the photograph's pixels, and the matrix and offset that take its pixels there."""
    sides = np.column_stack([corners[3] - corners[0], corners[1] - corners[0]])
    rows, cols = np.linalg.norm(sides, axis=0).round().clip(1).astype(int).tolist()
    matrix = sides / [rows, cols]
    return (rows, cols), matrix, corners[0] + matrix.sum(axis=1) / 2


def _cut(plane: np.ndarray, corners: Corners, *, order: int) -> np.ndarray:
    """Beyond its border a photograph goes on unchanged, and a map of labels is background."""
    size, matrix, offset = _mapping(corners)
    return affine_transform(
        plane, matrix, offset, size, order=order, mode="nearest" if order else "grid-constant"
    )


def _cut_colour(photo: Colour, corners: Corners) -> Colour:
    return np.stack([_cut(photo[..., channel], corners, order=1) for channel in range(3)], axis=-1)


def _put_back(labels: np.ndarray, corners: Corners, size: tuple[int, ...]) -> np.ndarray:
    _, matrix, offset = _mapping(corners)
    inverse = np.linalg.inv(matrix)
    return affine_transform(labels, inverse, -inverse @ offset, size, order=0, mode="grid-constant")
