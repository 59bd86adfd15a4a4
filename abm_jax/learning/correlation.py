"""Active correlation: the template as a unit vector, with no background model.

With h the transformed response, elements are selected by Σ w √h over the images. Their weights θ are the
mean √h scaled to unit norm, and an image scores Σ θ √h.
"""

import numpy as np
from jaxtyping import Float

from abm_jax.core.background import log_likelihood_ratio
from abm_jax.core.pooling import trace_back
from abm_jax.learning.supervised import pursue_maps
from abm_jax.learning.training_maps import TrainingMaps
from abm_jax.template import Template


def square_roots(maps: TrainingMaps) -> TrainingMaps:
    """The maps of √h, from those of h."""
    roots = TrainingMaps(len(maps.sum1), maps.size, maps.config)
    np.sqrt(maps.sum1, out=roots.sum1)
    return roots


def correlate_maps(roots: TrainingMaps, weights: Float[np.ndarray, " images"], n_elements: int) -> Template:
    """The unit vector of up to `n_elements` that correlates best with weighted maps of √h.

    Its log Z is 0 and its mean responses are those of √h, so score it on such maps, with `score_maps`.
    """
    picks = pursue_maps(roots, weights, n_elements)
    means = np.asarray(picks.mean_response)
    if not len(means):
        raise ValueError("the training images are blank: they have no edges to sketch")
    return Template(
        **picks.element._asdict(),
        mean_responses=means,
        weights=means / np.linalg.norm(means),
        log_z=np.zeros_like(means),
        size=roots.size,
        config=roots.config,
    )


def score_maps(
    maps: Float[np.ndarray, "images orientations rows cols"], template: Template
) -> Float[np.ndarray, " images"]:
    """The template's score on aligned maps of the kind from which it was learned."""
    responses = trace_back(maps, template.elements, template.config)[1]
    return np.asarray(log_likelihood_ratio(responses, template.weights, template.log_z))
