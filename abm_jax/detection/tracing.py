"""The top-down pass: from a peak of SUM2 to the sketch and the exact score."""

from typing import cast

import numpy as np
from jaxtyping import Float

from abm_jax.core.background import log_likelihood_ratio
from abm_jax.core.elements import Elements
from abm_jax.core.pooling import read, trace_back
from abm_jax.core.poses import anchor_to_centre, place
from abm_jax.detection.layers import MultiScaleDetection, StackedPyramid
from abm_jax.detection.pyramid import Pyramid, level_region, to_photo
from abm_jax.detection.regions import Region
from abm_jax.detection.results import Detection, Strokes
from abm_jax.detection.search import Match
from abm_jax.multiscale import AnyTemplate, MultiScaleTemplate
from abm_jax.template import Template

# Positions whose sums are this close to the peak's count as its plateau.
_PLATEAU = 0.99


def _settle(sum1: np.ndarray, elements: Elements, template: Template) -> Float[np.ndarray, " 2"]:
    """The step from a peak to the object's centre.

    Elements that can shift make a good match score alike over several pixels. Within that plateau,
    the object is where the elements respond best without moving.
    """
    shift = template.config.max_shift
    steps = np.indices((2 * shift + 1,) * 2).reshape(2, -1).T - shift
    steps = steps[np.argsort((steps**2).sum(axis=1), kind="stable")]
    moved = Elements(elements.orientations[None], elements.rows + steps[:, :1], elements.cols + steps[:, 1:])
    weights = np.maximum(template.weights, 0)
    active = trace_back(sum1, moved, template.config)[1] @ weights
    rigid = read(sum1, moved) @ weights
    return steps[np.where(active >= _PLATEAU * active[0], rigid, -1).argmax()].astype(float)


def trace(pyramid: Pyramid | StackedPyramid, template: AnyTemplate, match: Match) -> Detection:
    """Deform the template to fit the photograph at a match."""
    if isinstance(template, MultiScaleTemplate):
        layers = zip(cast(StackedPyramid, pyramid).layers, template.layers, strict=True)
        return MultiScaleDetection.of(template, [trace(*layer, match) for layer in layers])
    assert isinstance(pyramid, Pyramid)
    config, pose = template.config, match.pose
    orientations, rows, cols = place(
        template.elements, template.size, pose._replace(scale=1.0), config.n_orientations
    )
    rows, cols = np.add(rows, match.row), np.add(cols, match.col)
    region = Region(
        min(rows.min(), match.row),
        min(cols.min(), match.col),
        max(rows.max(), match.row) + 1,
        max(cols.max(), match.col) + 1,
    ).grown(2 * config.max_shift)
    region = region.clipped_to(level_region(pyramid.shape, pose.scale))
    sum1 = pyramid.sum1(pose.scale, region)

    # Where an element's home is outside the level, MAX1 is 0 and it stays where it is.
    elements = Elements(orientations, rows - region.top, cols - region.left)
    inside = read(np.broadcast_to(1.0, sum1.shape), elements) > 0
    deformed, responses = trace_back(sum1, elements, config)
    orientations, rows, cols = np.where(inside, deformed, elements)
    responses = np.where(inside, responses, 0)

    centre = _settle(sum1, elements, template) + anchor_to_centre(template.size) + (match.row, match.col)
    row, col = to_photo(centre, pose.scale).tolist()
    rows, cols = to_photo(np.array([rows + region.top, cols + region.left], float), pose.scale)
    return Detection(
        score=float(log_likelihood_ratio(responses, template.weights, template.log_z)),
        center=(row, col),
        **pose._asdict(),
        elements=Strokes(orientations, rows, cols, responses),
        template=template,
    )
