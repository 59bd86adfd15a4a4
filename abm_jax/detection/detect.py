"""`detect`: search a photograph, keep what beats the background, and sketch it."""

import numbers
from typing import Any

import numpy as np

from abm_jax.detection.calibration import calibration_of
from abm_jax.detection.models import Model, searchable
from abm_jax.detection.results import Detections
from abm_jax.detection.search import search
from abm_jax.detection.space import SearchSpace
from abm_jax.detection.suppression import MAX_OVERLAP
from abm_jax.images import ImageLike, load_image
from abm_jax.multiscale import AnyTemplate
from abm_jax.parallel import thread_map


def check_options(
    template: AnyTemplate | Model,
    *,
    max_detections: int | None = None,
    threshold: float | None = None,
    max_overlap: float = MAX_OVERLAP,
    progress: bool = False,
    **poses: Any,
) -> SearchSpace:
    """Refuse what `detect` would refuse for every photograph."""
    space = SearchSpace.of(**poses)
    searchable(template)
    if max_detections is not None and not (
        isinstance(max_detections, numbers.Integral) and max_detections >= 1
    ):
        raise ValueError(f"max_detections must be a whole number from 1, or None, not {max_detections!r}")
    if threshold is not None and np.isnan(threshold):
        raise ValueError("threshold is NaN; give a score, or None for the template's own")
    if not 0 <= max_overlap <= 1:
        raise ValueError(f"max_overlap must lie from 0 to 1, not {max_overlap}")
    return space


def detect(
    photo: ImageLike,
    template: AnyTemplate | Model,
    *,
    scales: Any = None,
    angles_deg: Any = 0,
    flip: bool = False,
    stretches: Any = 1,
    max_detections: int | None = None,
    threshold: float | None = None,
    max_overlap: float = MAX_OVERLAP,
    progress: bool = False,
) -> Detections:
    """Find and sketch a template's object in a photograph. The result is empty when nothing is there.

    Args:
        photo: A path, array or PIL image.
        template: From `learn` or `load`, or a composite model or script from `composition`.
        scales: Sizes of the object relative to the template. By default, six steps an octave from
            0.63 to the largest that fits the photograph.
        angles_deg: Turns to try, anticlockwise.
        flip: Whether to try the mirror image too.
        stretches: Ratios of width to height to try, relative to the template's.
        max_detections: The most to return; by default, all that reach the threshold.
        threshold: The least score. By default it follows the template and the amount searched, for
            about 0.1 false alarms in a photograph. With -inf, the best matches come back however poor.
        max_overlap: The share of the smaller box that two detections may have in common.
        progress: Whether a long search shows a bar on the terminal.
    """
    poses = {"scales": scales, "angles_deg": angles_deg, "flip": flip, "stretches": stretches}
    space = check_options(
        template, max_detections=max_detections, threshold=threshold, max_overlap=max_overlap, **poses
    )
    photo = load_image(photo)
    placements = space.placements(photo.shape, template.size)
    if threshold is None:
        threshold = calibration_of(template).threshold_for(placements)

    matcher = searchable(template).matcher(photo, space.poses)
    matches = search(
        matcher,
        space,
        threshold=threshold,
        limit=max_detections,
        max_overlap=max_overlap,
        progress=progress,
    )
    found = thread_map(matcher.trace, matches)
    return Detections(tuple(sorted(found, key=lambda detection: -detection.score)), photo, float(threshold))
