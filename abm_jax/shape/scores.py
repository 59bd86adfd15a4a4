"""Splitting photographs for a fair test, scoring segmentations against masks, and two baselines."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse.csgraph import connected_components

from abm_jax.binning import histograms
from abm_jax.images import image_list, load_colour, load_images
from abm_jax.shape.masks import (
    MAX_LABELS,
    Labels,
    check_fit,
    label_shares,
    mask_list,
    picture_sources,
    resize_labels,
    stretched,
    strongest,
)

_THUMBNAIL = (16, 16)
_SAME_PHOTOGRAPH = 0.97  # thumbnails correlate so well only when they show one photograph


class RegionScore(NamedTuple):
    """How well one region was found, over the pixels of all photographs."""

    accuracy: float  # the share of its pixels that were given to it
    iou: float  # intersection over union


def repeat_groups(images: Any) -> Int[np.ndarray, " n"]:
    """A number for each image, the same for copies of one photograph, even if resized or mirrored."""
    thumbnails = load_images(images, size=_THUMBNAIL, keep_aspect=False)
    thumbnails = thumbnails - thumbnails.mean(axis=(1, 2), keepdims=True)
    thumbnails /= np.linalg.norm(thumbnails, axis=(1, 2), keepdims=True) + 1e-9
    plain, mirrored = (view.reshape(len(view), -1) for view in (thumbnails, thumbnails[:, :, ::-1]))
    alike = np.maximum(plain @ plain.T, plain @ mirrored.T) > _SAME_PHOTOGRAPH
    return connected_components(alike, directed=False)[1]


def split_groups(groups: Any, n_train: int, *, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Indices of `n_train` random items and of the rest, with each group wholly on one side.

    There are fewer to train only if no group that is left fits.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if not 0 < n_train < len(members):
        raise ValueError(f"n_train must be from 1 to {len(members) - 1} to leave some to test, not {n_train}")
    trains = np.zeros(len(sizes), bool)
    for group in np.random.default_rng(seed).permutation(len(sizes)):
        trains[group] = sizes[trains].sum() + sizes[group] <= n_train
    return np.flatnonzero(trains[members]), np.flatnonzero(~trains[members])


def mean_mask(masks: Any, images: Any, *, parts: bool = False) -> list[Labels]:
    """The trivial segmentation: each place's commonest label in `masks`, stretched over each image."""
    maps = mask_list(masks, parts=parts)
    n_labels = max(int(labels.max()) for labels in maps) + 1
    shares = np.sum([label_shares(labels, (64, 64), n_labels) for labels in maps], axis=0)
    return [strongest(stretched(shares, image.shape)) for image in image_list(images)]


def _confusions(found: Sequence[Any], masks: Any, *, parts: bool) -> Float[np.ndarray, "n true found"]:
    truths = mask_list(masks, parts=parts)
    if len(truths) != len(found):
        raise ValueError(f"there are {len(truths)} masks for {len(found)} segmentations; give one for each")
    tables = []
    for index, (result, truth) in enumerate(zip(found, truths, strict=True)):
        labels = np.asarray(getattr(result, "labels", result))
        check_fit(truth, labels, (index, index), index)
        said = labels if parts else labels > 0
        tables.append(histograms(resize_labels(truth, labels.shape), said, (MAX_LABELS, MAX_LABELS)))
    return np.array(tables)


def pixel_accuracies(found: Sequence[Any], masks: Any, *, parts: bool = False) -> np.ndarray:
    """For each segmentation or map of labels, the share of pixels that are right.

    Only object against background counts, unless `parts` is true.
    """
    tables = _confusions(found, masks, parts=parts)
    return tables.trace(axis1=1, axis2=2) / tables.sum(axis=(1, 2))


def region_scores(
    found: Sequence[Any], masks: Any, regions: Mapping[str, Sequence[int]] | None = None
) -> dict[str, RegionScore]:
    """Score regions, each a set of labels; by default "background" and "object". An absent one scores NaN."""
    table = _confusions(found, masks, parts=regions is not None).sum(axis=0)
    scores = {}
    for name, labels in (regions or {"background": [0], "object": [1]}).items():
        inside = np.isin(np.arange(MAX_LABELS), labels)
        both, true, said = table[inside][:, inside].sum(), table[inside].sum(), table[:, inside].sum()
        scores[name] = RegionScore(
            *(float(both / total) if true else np.nan for total in (true, true + said - both))
        )
    return scores


def grabcut(images: Any, *, margin: float = 0.08, n_iterations: int = 5, seed: int = 0) -> list[Labels]:
    """OpenCV's GrabCut, which knows no shape. Its box leaves a `margin`, as a share of each side."""
    if not 0 < margin < 0.5:
        raise ValueError(f"margin must lie between 0 and 0.5, not {margin}")
    try:
        import cv2
    except ImportError:
        raise ImportError("GrabCut needs OpenCV: pip install 'abm-jax[bench]'") from None

    def cut(source: Any) -> Labels:
        photo = (255 * load_colour(source).clip(0, 1)).round().astype(np.uint8)
        rows, cols = photo.shape[:2]
        top, left = max(round(margin * rows), 1), max(round(margin * cols), 1)
        marks = np.full((rows, cols), cv2.GC_BGD, np.uint8)
        marks[top:-top, left:-left] = cv2.GC_PR_FGD
        cv2.setRNGSeed(seed)
        mixtures = np.zeros((1, 65)), np.zeros((1, 65))
        cv2.grabCut(photo, marks, (0, 0, cols, rows), *mixtures, n_iterations, cv2.GC_INIT_WITH_MASK)
        return np.isin(marks, [cv2.GC_FGD, cv2.GC_PR_FGD]).astype(np.uint8)

    return [cut(source) for source in picture_sources(images)]
