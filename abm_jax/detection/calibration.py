"""Thresholds from the scores that a template reaches where there is no object."""

import weakref
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float

from abm_jax.detection.models import Model, Searchable, searchable
from abm_jax.detection.search import search
from abm_jax.detection.space import SearchSpace
from abm_jax.images import Grey, ImagesLike, image_list, resize
from abm_jax.multiscale import AnyTemplate
from abm_jax.parallel import thread_map_if_small
from abm_jax.photographs import background_photographs
from abm_jax.template import Calibration

DEFAULT_FALSE_ALARMS = 0.1

# Two figures from ten animal templates on the 80 photographs of `bsds` (see docs/detection.md).
_TAIL_SHARE = 0.025  # false alarms fall e-fold when the threshold rises by this share of the score's range
_BUNDLED_BUSYNESS = 2.5  # the bundled photographs give this many times the false alarms of ordinary ones

_TOP = 8  # so many of the best background matches place the tail
_BUNDLED_SCALES = [1, 1.26, 1.59, 2]

Calibrated = TypeVar("Calibrated", bound=AnyTemplate | Model)

_defaults: weakref.WeakKeyDictionary[AnyTemplate | Model, Calibration] = weakref.WeakKeyDictionary()


def _background_scores(
    model: Searchable, photos: Sequence[Grey], space: SearchSpace, limit: int
) -> Float[np.ndarray, " matches"]:
    """The scores of up to `limit` matches in each photograph, best first."""

    def best_scores(photo: Grey) -> list[float]:
        return [match.score for match in search(model.matcher(photo, space.poses), space, limit=limit)]

    scores = thread_map_if_small(best_scores, photos, max(photo.size for photo in photos))
    return np.sort(np.concatenate(scores))[::-1]


def calibration_from_scores(
    scores: Float[np.ndarray, " matches"], expected: float, placements: float, score_range: float
) -> Calibration:
    """The threshold that `expected` of these background matches, which come best first, should reach."""
    tail_scale = _TAIL_SHARE * score_range
    if expected >= _TOP / 2 and len(scores) > _TOP:
        # Halfway between the k-th score and the next, exactly k matches pass.
        threshold = np.interp(int(expected), np.arange(len(scores)) + 0.5, scores)
    else:
        # In an exponential tail, the mean of the best k is the score that about k / e matches reach.
        top = scores[:_TOP]
        threshold = top.mean() + tail_scale * np.log(len(top) / np.e / expected)
    return Calibration(float(threshold), placements, tail_scale)


def _calibration(
    model: Searchable, photos: Sequence[Grey], space: SearchSpace, rate: float, *, verify: bool
) -> Calibration:
    expected = rate * len(photos)
    scores = _background_scores(model, photos, space, limit=max(_TOP, int(expected) + 2))
    if model.score_range > 0 and len(scores) > 1 and scores[0] == scores[-1]:
        raise ValueError("the negatives are blank; give photographs like those that you will search")
    placements = np.mean([space.placements(photo.shape, model.size) for photo in photos])
    found = calibration_from_scores(scores, expected, float(placements), model.score_range)
    if verify and int(expected) < len(scores):
        return found._replace(threshold=max(found.threshold, float(scores[int(expected)]) + 1e-3))
    return found


def calibrate(
    template: Calibrated,
    negatives: ImagesLike,
    *,
    false_alarms_per_image: float = DEFAULT_FALSE_ALARMS,
    scales: Any = None,
    angles_deg: Any = 0,
    flip: bool = False,
    stretches: Any = 1,
) -> Calibrated:
    """A copy of the template whose threshold gives this rate of false alarms on photographs like `negatives`.

    The negatives must not show the object. Give the search options that you will give `detect`; for
    any other search, or size of photograph, `detect` moves the threshold to keep the rate.
    """
    if not 0 < false_alarms_per_image < np.inf:
        raise ValueError(f"false_alarms_per_image must be above 0, not {false_alarms_per_image}")
    space = SearchSpace.of(scales, angles_deg, flip, stretches)
    calibration = _calibration(
        searchable(template), image_list(negatives), space, false_alarms_per_image, verify=True
    )
    return template.replace(calibration=calibration)  # type: ignore[return-value]


def calibration_of(template: AnyTemplate | Model) -> Calibration:
    """The template's own calibration, or one from the bundled photographs, derived on first use."""
    if template.calibration is None and template not in _defaults:
        photos = background_photographs()
        # They are enlarged for a template that would not fit them.
        zoom = max(1.0, 2.1 * max(template.size) / min(min(photo.shape) for photo in photos))
        if zoom > 1:
            photos = tuple(
                resize(photo, np.ceil(zoom * np.array(photo.shape)).astype(int)) for photo in photos
            )
        space, rate = SearchSpace.of(_BUNDLED_SCALES), _BUNDLED_BUSYNESS * DEFAULT_FALSE_ALARMS
        _defaults[template] = _calibration(searchable(template), photos, space, rate, verify=False)
    return template.calibration or _defaults[template]
