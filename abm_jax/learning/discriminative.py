"""Discriminative adjustment: keep a template's elements, and refit their weights against negatives."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from abm_jax.detection.results import Detection
from abm_jax.images import ImagesLike
from abm_jax.maps import responses
from abm_jax.multiscale import SameTemplate

DEFAULT_PENALTY = 100.0  # the authors' C = 0.01


def adjust_to_responses(
    template: SameTemplate,
    positives: Float[np.ndarray, "positives elements"],
    negatives: Float[np.ndarray, "negatives elements"],
    *,
    penalty: float = DEFAULT_PENALTY,
) -> SameTemplate:
    """`adjust`, given MAX1 at the template's elements, as from `abm.responses`."""
    from sklearn.linear_model import LogisticRegression

    if not 0 < penalty < np.inf:
        raise ValueError(f"penalty must be above 0, not {penalty}")
    for name, values in [("positives", positives), ("negatives", negatives)]:
        if values.shape[1:] != (len(template),) or not len(values):
            raise ValueError(f"the {name} must have the shape (images, {len(template)}), not {values.shape}")
    features = np.concatenate([positives, negatives], dtype=float)
    centre = features.mean(axis=0)
    is_positive = np.arange(len(features)) < len(positives)
    # Weighting the loss sets the penalty, whose own parameter has two names in the versions of scikit-learn.
    fit = LogisticRegression(solver="newton-cholesky", tol=1e-8)
    weights = fit.fit(features - centre, is_positive, np.full(len(features), 1 / penalty)).coef_[0]
    if not weights.any():
        raise ValueError("the positives and the negatives respond alike; give negatives without the object")
    # Less the odds of the training set, the log-odds are a likelihood ratio, as the generative score is.
    bias = fit.intercept_[0] - np.log(len(positives) / len(negatives))
    return template.replace(weights=weights, log_z=weights * centre - bias / len(template))


def adjust_to_detections(
    template: SameTemplate,
    positives: Iterable[Detection],
    negatives: Iterable[Detection],
    *,
    penalty: float = DEFAULT_PENALTY,
) -> SameTemplate:
    """`adjust`, given matches of these elements in any pose: true ones, and false ones found elsewhere."""
    true, false = (np.array([match.elements.responses for match in kind]) for kind in (positives, negatives))
    return adjust_to_responses(template, true, false, penalty=penalty)


def adjust(
    template: SameTemplate, positives: ImagesLike, negatives: ImagesLike, *, penalty: float = DEFAULT_PENALTY
) -> SameTemplate:
    """A copy of the template with its weights refitted by L2-regularised logistic regression.

    The score is still a log-likelihood ratio, now against these negatives, and much smaller than before.
    Weights may be negative. Any calibration is dropped.

    Args:
        template: From `learn`.
        positives: Aligned crops of the object, usually those from which the template was learned.
        negatives: Crops without it. Like the positives, each is fitted whole into the template's box.
        penalty: The loss is the summed log-loss plus penalty · |weights|² / 2, so this is 1 / C.
    """
    return adjust_to_responses(
        template, responses(positives, template), responses(negatives, template), penalty=penalty
    )
