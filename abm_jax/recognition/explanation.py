"""The top-down pass of a classifier: from its decision to the strokes that speak for it."""

import dataclasses
from typing import Any

import numpy as np
import scipy  # which imports ndimage on first use
from jaxtyping import Float

from abm_jax.core import filters
from abm_jax.core.config import Config
from abm_jax.detection.results import Strokes
from abm_jax.drawable import Drawable
from abm_jax.images import Grey, resize
from abm_jax.recognition.features import Features, Layout, cell_weights


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Drawable):
    """The strokes that speak most for a label, strongest first.

    Attributes:
        crop: The image, fitted into the classifier's box.
        elements: The strokes in the crop's pixels, with their SUM1 responses.
        scales: Each stroke's size over that of the filters of `config`.
        evidence: What each adds to the label's lead over the others, as a share of the strongest.
    """

    crop: Grey
    label: Any
    probability: float
    elements: Strokes
    scales: Float[np.ndarray, " elements"]
    evidence: Float[np.ndarray, " elements"]
    config: Config

    def __repr__(self) -> str:
        return f"Explanation({self.label!r}, probability {self.probability:.2f}, {len(self.scales)} strokes)"


def strongest_strokes(
    crop: Grey, evidence: Features, layout: Layout, count: int
) -> tuple[Strokes, Float[np.ndarray, " elements"], Float[np.ndarray, " elements"]]:
    """The strokes whose responses feed the cells with the most evidence, with their sizes and shares."""
    evidence = evidence.reshape(len(layout.sides_px), -1, *evidence.shape[1:]).sum(axis=1)
    found = []
    for side, cells in zip(layout.sides_px, evidence, strict=True):
        sum1 = np.asarray(filters.sum1(resize(crop, layout.shape(side)), layout.config))
        # A stroke feeds the cells around it, in its own orientation and the two next to it.
        down, across = map(cell_weights, layout.grid, sum1.shape[1:])
        cells = scipy.ndimage.convolve1d(cells, [0.5, 1, 0.5], axis=0, mode="wrap")
        shares = (down / down.sum(axis=0)).T @ cells @ (across / across.sum(axis=0)) * sum1
        peaks = shares * (sum1 == scipy.ndimage.maximum_filter(sum1, (3, 1, 1), mode="wrap"))
        reach = layout.config.filter_radius // 2
        peaks *= peaks == scipy.ndimage.maximum_filter(
            peaks, (3, 2 * reach + 1, 2 * reach + 1), mode=("wrap", "nearest", "nearest")
        )
        places, zoom = np.argwhere(peaks > 0), np.divide(crop.shape, sum1.shape[1:])
        points, scales = (places[:, 1:] + 0.5) * zoom - 0.5, np.full(len(places), zoom.mean())
        found.append(np.column_stack([places[:, 0], points, sum1[peaks > 0], scales, peaks[peaks > 0]]))
    table = np.concatenate(found)
    orientations, rows, cols, responses, scales, shares = table[np.argsort(-table[:, -1])[:count]].T
    return (
        Strokes(orientations.astype(int), rows, cols, responses),
        scales,
        shares / shares.max(initial=1e-30),
    )
