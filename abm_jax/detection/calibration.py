"""Thresholds from the scores that a template reaches where there is no object."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from abm_jax.detection.layers import pyramid_for
from abm_jax.detection.search import search
from abm_jax.detection.space import SearchSpace
from abm_jax.images import Grey, ImagesLike, image_list, resize
from abm_jax.multiscale import AnyTemplate, SameTemplate
from abm_jax.parallel import thread_map
from abm_jax.photographs import background_photographs
from abm_jax.template import Calibration

DEFAULT_FALSE_ALARMS = 0.1
_TAIL = 30  # the best background matches, to which the exponential tail is fitted
_TRUSTED = 5  # from this rank on, a score is read off the matches instead of the fitted tail

_defaults: weakref.WeakKeyDictionary[AnyTemplate, Calibration] = weakref.WeakKeyDictionary()


def _fit(scores: Float[np.ndarray, " matches"], expected: float, placements: float) -> Calibration:
    """The calibration that `expected` of these background matches would reach."""
    scores = np.sort(scores)[::-1]
    tail = scores[: _TAIL + 1]
    if len(tail) < 3 or tail[0] == tail[-1]:
        raise ValueError(
            "the negatives are blank or too few to show how background scores; give more photographs"
        )
    tail_scale = float(np.mean(tail[:-1] - tail[-1]))
    rank = min(max(expected, _TRUSTED), len(scores) - 1)
    # Halfway between the k-th score and the next, exactly k matches pass.
    threshold = np.interp(rank, np.arange(len(scores)) + 0.5, scores) + tail_scale * np.log(rank / expected)
    if expected < rank:  # a fitted tail may promise no more than the negatives bear out
        threshold = max(threshold, np.nextafter(scores[int(expected)], np.inf) + 0.01)
    return Calibration(float(threshold), placements, tail_scale)


def _calibration(
    template: AnyTemplate, photos: Sequence[Grey], space: SearchSpace, rate: float
) -> Calibration:
    expected = rate * len(photos)
    limit = max(_TAIL, int(expected)) + 2

    def best_scores(photo: Grey) -> list[float]:
        return [match.score for match in search(pyramid_for(photo, template), template, space, limit=limit)]

    placements = float(np.mean([space.placements(photo.shape, template.size) for photo in photos]))
    small = max(photo.size for photo in photos) < 500_000  # large ones at once would multiply the memory
    scores = thread_map(best_scores, photos) if small else list(map(best_scores, photos))
    return _fit(np.concatenate(scores), expected, placements)


def calibrate(
    template: SameTemplate,
    negatives: ImagesLike,
    *,
    false_alarms_per_image: float = DEFAULT_FALSE_ALARMS,
    scales: Any = None,
    angles_deg: Any = 0,
    flip: bool = False,
    stretches: Any = 1,
) -> SameTemplate:
    """A copy of the template whose threshold gives this rate of false alarms on photographs like `negatives`.

    The negatives must not show the object. Give the search options that you will give `detect`; for
    any other search, or size of photograph, `detect` moves the threshold to keep the rate.
    """
    if not 0 < false_alarms_per_image < np.inf:
        raise ValueError(f"false_alarms_per_image must be above 0, not {false_alarms_per_image}")
    space = SearchSpace.of(scales, angles_deg, flip, stretches)
    calibration = _calibration(template, image_list(negatives), space, false_alarms_per_image)
    return template.replace(calibration=calibration)


def calibration_of(template: AnyTemplate) -> Calibration:
    """The template's own calibration, or one from the bundled photographs, derived on first use."""
    if template.calibration is None and template not in _defaults:
        photos = background_photographs()
        # They are enlarged for a template that would not fit them.
        zoom = max(1.0, 2.1 * max(template.size) / min(min(photo.shape) for photo in photos))
        if zoom > 1:
            photos = tuple(
                resize(photo, np.ceil(zoom * np.array(photo.shape)).astype(int)) for photo in photos
            )
        space = SearchSpace.of(scales=[1, 1.26, 1.59, 2])
        _defaults[template] = _calibration(template, photos, space, DEFAULT_FALSE_ALARMS)
    return template.calibration or _defaults[template]
