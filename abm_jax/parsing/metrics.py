"""How well a segmentation agrees with people's, by the rules of the Berkeley benchmark (BSDS500)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import entr

from abm_jax.binning import histograms


class Agreement(NamedTuple):
    covering: float  # each true region's best intersection over union, weighted by its area; 1 is best
    pri: float  # probabilistic Rand index: the share of pixel pairs on which both agree; 1 is best
    vi: float  # variation of information, in bits; 0 is best


def overlaps(
    labels: Int[np.ndarray, "*pixels"],
    truth: Int[np.ndarray, "*pixels"],
    areas: Int[np.ndarray, "*pixels"] | None = None,
) -> Float[np.ndarray, "ours theirs"]:
    """The area that each region shares with each true region. By default each entry is one pixel."""
    (ours, rows), (theirs, cols) = (np.unique(each, return_inverse=True) for each in (labels, truth))
    return histograms(rows, cols, (len(ours), len(theirs)), areas)


def table_agreement(shared: Float[np.ndarray, "ours theirs"]) -> Agreement:
    """The agreement of two segmentations, from their `overlaps`."""
    ours, theirs, total = shared.sum(axis=1), shared.sum(axis=0), shared.sum()
    unions = np.maximum(ours[:, None] + theirs - shared, 1)
    disputed_pairs = (ours @ ours + theirs @ theirs) / 2 - np.sum(shared**2)
    joint, *apart = (entr(counts / total).sum() / np.log(2) for counts in (shared, ours, theirs))
    return Agreement(
        covering=float((shared / unions).max(axis=0) @ theirs / total),
        pri=float(1 - disputed_pairs / max(total * (total - 1) / 2, 1)),
        vi=float(2 * joint - sum(apart)),
    )


def agreement(
    segmentations: Iterable[Int[np.ndarray, "rows cols"]],
    truths: Iterable[Int[np.ndarray, "people rows cols"]],
) -> Agreement:
    """Score one label map for each image against that image's label maps by one or more people.

    PRI and VI are averaged over people, then over images. Covering is pooled over all the true regions.
    """
    scores, weights = [], []
    for labels, truth in zip(segmentations, truths, strict=True):
        people = np.asarray(truth)[None] if np.ndim(truth) == 2 else np.asarray(truth)
        if people.shape[1:] != np.shape(labels):
            raise ValueError(f"a segmentation of shape {np.shape(labels)} has truths of shape {people.shape}")
        scores.append(np.mean([table_agreement(overlaps(labels, person)) for person in people], axis=0))
        weights.append(people.size)
    if not scores:
        raise ValueError("there are no segmentations to score")
    covering, pri, vi = np.transpose(scores)
    return Agreement(float(np.average(covering, weights=weights)), float(pri.mean()), float(vi.mean()))
