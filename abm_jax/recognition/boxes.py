"""Photographs with checked boxes, from arrays or from annotation files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from abm_jax.image_files import image_paths
from abm_jax.images import Grey, ImagesLike, image_list, load_image
from abm_jax.recognition.annotations import Annotations

MIN_SIDE_PX = 4

Boxes = Float[np.ndarray, "objects 4"]


def _checked_boxes(values: Any, shape: tuple[int, ...], name: object) -> Boxes:
    try:
        boxes = np.asarray([] if values is None else values, float)
    except (TypeError, ValueError):
        boxes = np.full(1, np.nan)
    if (boxes.size and boxes.shape[-1:] != (4,)) or not np.isfinite(boxes).all():
        raise ValueError(f"the boxes of {name} must be rows of four numbers (top, left, bottom, right)")
    for box in (boxes := boxes.reshape(-1, 4)):
        sides, seen = box[2:] - box[:2], np.minimum(box[2:], shape) - np.maximum(box[:2], 0)
        if sides.min() < MIN_SIDE_PX or seen.min() <= 0 or seen.prod() < sides.prod() / 2:
            raise ValueError(
                f"the box {box.tolist()} of {name} ({shape[0]}×{shape[1]}) is under {MIN_SIDE_PX} pixels a "
                "side, or mostly outside; a box is (top, left, bottom, right) in pixels"
            )
    return boxes


def _sample(boxes: Sequence[Any], limit: int, rng: np.random.Generator) -> list[int]:
    """The indices of up to `limit` photographs with objects, and as many without."""
    order = rng.permutation(len(boxes)).tolist()
    filled = [own is not None and np.size(np.asarray(own, object)) > 0 for own in boxes]
    if not any(filled):
        raise ValueError("none of the photographs has a box")
    return sorted(
        index for kind in (True, False) for index in [i for i in order if filled[i] == kind][:limit]
    )


def _from_files(
    photos: Any, source: Any, label: str | None, limit: int, rng: np.random.Generator
) -> tuple[list[Grey], list[Boxes]]:
    if not all(
        isinstance(path, str | os.PathLike)
        for path in ([photos] if isinstance(photos, str | os.PathLike) else photos)
    ):
        raise ValueError("boxes in a file are matched by name, so give the photographs as paths or a folder")
    annotations = Annotations(source)
    category = annotations.category(label)
    # An image that the annotations do not mention, or that shows a crowd, may hold objects without a box.
    entries = [(path, entry) for path in image_paths(photos) if (entry := annotations.find(path))]
    if not entries:
        raise ValueError("the annotations mention none of the photographs; their file names must agree")
    owners: dict[int, Path] = {}
    for path, entry in entries:
        if owners.setdefault(id(entry), path) != path:
            raise ValueError(
                f"the annotation {entry.name} fits both {owners[id(entry)]} and {path}; rename one"
            )
    entries = [(path, entry) for path, entry in entries if category not in entry.has_crowd_of]
    listed = [[box for name, box in entry.objects if name == category] for _, entry in entries]
    pictures, boxes = [], []
    for index in _sample(listed, limit, rng):
        path, entry = entries[index]
        pictures.append(picture := load_image(path))
        if entry.shape not in (None, picture.shape):
            raise ValueError(
                f"{path} is {picture.shape[0]}×{picture.shape[1]} when upright, but was annotated at "
                f"{entry.shape[0]}×{entry.shape[1]}; it has been resized or turned since"  # type: ignore[index]
            )
        boxes.append(_checked_boxes(listed[index], picture.shape, path))
    return pictures, boxes


def boxed_photos(
    photos: ImagesLike, boxes: Any, label: str | None, limit: int, rng: np.random.Generator
) -> tuple[list[Grey], list[Boxes]]:
    """The photographs and each one's checked boxes; at most `limit` with objects and as many without."""
    if isinstance(boxes, Mapping) or not (hasattr(boxes, "__getitem__") or isinstance(boxes, os.PathLike)):
        raise TypeError("boxes must be a list with each photograph's boxes, or a COCO or VOC file's path")
    if isinstance(boxes, str | os.PathLike) or (len(boxes) and isinstance(boxes[0], str | os.PathLike)):
        return _from_files(photos, boxes, label, limit, rng)
    pictures = image_list(photos)
    if len(boxes) != len(pictures):
        raise ValueError(
            f"there are {len(pictures)} photographs but {len(boxes)} lists of boxes; give one for each"
        )
    chosen = _sample(boxes, limit, rng)
    return [pictures[index] for index in chosen], [
        _checked_boxes(boxes[index], pictures[index].shape, f"photograph {index}") for index in chosen
    ]
