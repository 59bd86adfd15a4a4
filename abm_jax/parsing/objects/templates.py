"""An active basis template as a proposer: its object is a Gabor sketch on smooth shading."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage, special
from skimage.morphology import convex_hull_image

from abm_jax.core.filters import gabor_bank
from abm_jax.detection.detect import check_options, detect
from abm_jax.detection.results import Detection
from abm_jax.images import Grey, ImageLike
from abm_jax.parsing.candidates import Candidate
from abm_jax.parsing.objects import windows
from abm_jax.parsing.objects.model import onto_pixels, pixel_box
from abm_jax.parsing.picture import Picture, prepare

_SHADING_SIGMA, _REACH = 0.35, 0.5  # in filter radii: what the strokes leave to the shading, and their width


def _candidate(grey: Grey, found: Detection, kind: str, log_odds: float) -> Candidate:
    """The sketch is fitted at the template's scale, inside the hull of its strokes."""
    config, strokes = found.template.config, found.elements
    radius, step = config.filter_radius, found.stroke_scale
    centres = np.column_stack([strokes.rows, strokes.cols]) + 0.5
    corner = centres.min(axis=0) - (radius + 0.5) * step
    places = np.round((centres - centres.min(axis=0)) / step).astype(int)
    size = places.max(axis=0) + 2 * radius + 1
    span = np.r_[corner, corner + size * step]
    patch = windows.cut(grey, span, tuple(size.tolist()))

    shading = ndimage.gaussian_filter(patch, _SHADING_SIGMA * radius)
    left, hull = patch - shading, np.zeros(size, bool)
    filters = gabor_bank(config)[strokes.orientations]
    for (row, col), pair in [*zip(places, filters, strict=True)] * 3:  # least squares, a stroke at a time
        under = left[row : row + len(pair), col : col + len(pair)]
        under -= (np.vdot(pair, under) * pair).real
    hull[tuple((places + radius).T)] = True
    hull = convex_hull_image(ndimage.binary_dilation(hull, iterations=math.ceil(_REACH * radius)))

    box = pixel_box(span, grey.shape)
    mask, rendering = (
        onto_pixels(hull.astype(np.float32), span, box) >= 0.5,
        onto_pixels(patch - left, span, box),
    )
    return Candidate(
        kind=kind,
        box=box,
        mask=mask,
        rendering=rendering.clip(0, 255),
        cost=None,
        prior_cost=0.0,  # the threshold, which `log_odds` is counted from, stands for it
        probability=float(special.expit(log_odds)),
        over_clutter=log_odds,
        parameters=found.to_dict(),
    )


@dataclasses.dataclass(frozen=True, eq=False)
class _TemplateProposer:
    template: Any = dataclasses.field(repr=False)
    kind: str
    options: dict[str, Any]

    def __call__(self, image: ImageLike | Picture) -> list[Candidate]:
        grey = prepare(image).grey
        found = detect(grey / 255, self.template, **self.options)
        even = found.threshold if math.isfinite(found.threshold) else 0.0
        return [_candidate(grey, each, self.kind, each.score - even) for each in found]


def from_template(template: Any, kind: str = "object", **options: Any) -> Callable[[Any], list[Candidate]]:
    """A proposer of the objects that `abm.detect(photo, template, **options)` finds.

    The score is a log-likelihood ratio, so a match tilts the regions beneath it, from even odds at the
    threshold. It competes for its pixels with the other objects.
    """
    check_options(template, **options)
    return _TemplateProposer(template, kind, options)
