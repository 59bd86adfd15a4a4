"""The adaptive background: q pooled, for each orientation, from the very image that is scored."""

import jax
import numpy as np
from jaxtyping import Float

from abm_jax.core import filters
from abm_jax.core.background import Background, histogram, log_likelihood_ratio, tilt
from abm_jax.core.pooling import trace_back
from abm_jax.images import ImagesLike, load_images
from abm_jax.parallel import thread_map
from abm_jax.template import Template

_plane_histograms = jax.jit(jax.vmap(histogram, in_axes=(0, None), out_axes=Background(None, 0)))  # type: ignore[arg-type]


def own_background(maps: Float[np.ndarray, "orientations rows cols"], ceiling: float) -> Background:
    """One image's responses from 0 to `ceiling`, with a row of probabilities for each orientation."""
    return Background(*(np.asarray(part, float) for part in _plane_histograms(maps, np.float32(ceiling))))


def score_against(
    maps: Float[np.ndarray, "orientations rows cols"],
    background: Background,
    template: Template,
    *,
    per_orientation: bool,
) -> float:
    """One image's score, with log Z from the background's row for each element, or from the mean row."""
    rows = background.probabilities
    rows = rows[template.orientations] if per_orientation else rows.mean(axis=0)
    log_z = tilt(background._replace(probabilities=rows), template.weights)[1]
    responses = trace_back(maps, template.elements, template.config)[1]
    return float(log_likelihood_ratio(responses, template.weights, log_z))


def adaptive_score(
    images: ImagesLike, template: Template, *, per_orientation: bool = True
) -> Float[np.ndarray, " images"]:
    """The log-likelihood ratio of each aligned crop against its own texture, not natural images at large.

    The weights λ stay, and log Z(λ) follows the crop: a vertical stroke counts for little in a picture
    of a fence. Without `per_orientation`, q is pooled over all orientations, which does better in
    experiment 3. Give a template from `learn`; this would replace the bias that `adjust` fits.
    """

    def score(crop: np.ndarray) -> float:
        maps = np.asarray(filters.sum1(crop, template.config))
        background = own_background(maps, template.config.saturation)
        return score_against(maps, background, template, per_orientation=per_orientation)

    return np.array(thread_map(score, load_images(images, size=template.size)), np.float32)
