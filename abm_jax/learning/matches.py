"""Where templates lie in images: what the search hands to the shared sketch."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from abm_jax.core.poses import Pose, anchor_to_centre
from abm_jax.detection.pyramid import to_photo
from abm_jax.detection.search import Match


class Matches(NamedTuple):
    """Placements of templates in images, one entry of each array for a placement.

    Attributes:
        images, templates: The index of the image, and of the template that lies in it.
        scores: The template's score there.
        weights: How much the placement counts when its template is learned again.
        rows, cols: The anchor pixel, on the pyramid level of the scale.
        scales, angles_deg, flipped, stretches: The pose.
    """

    images: Int[np.ndarray, " matches"]
    templates: Int[np.ndarray, " matches"]
    scores: Float[np.ndarray, " matches"]
    weights: Float[np.ndarray, " matches"]
    rows: Int[np.ndarray, " matches"]
    cols: Int[np.ndarray, " matches"]
    scales: Float[np.ndarray, " matches"]
    angles_deg: Float[np.ndarray, " matches"]
    flipped: Bool[np.ndarray, " matches"]
    stretches: Float[np.ndarray, " matches"]

    @classmethod
    def of(
        cls,
        images: Any,
        rows: Any,
        cols: Any,
        pose: Pose,
        *,
        templates: Any = 0,
        scores: Any = 0.0,
        weights: Any = 1.0,
    ) -> "Matches":
        """Matches from numbers and arrays, which are broadcast against each other and flattened."""
        fields = np.broadcast_arrays(images, templates, scores, weights, rows, cols, *pose)
        kinds = (int, int, float, float, int, int, float, float, bool, float)
        return cls(*(values.astype(kind).ravel() for values, kind in zip(fields, kinds, strict=True)))

    def select(self, which: Any) -> "Matches":
        """The matches at some indices, in a slice, or where a mask is true."""
        return Matches(*(np.atleast_1d(values[which]) for values in self))

    def match(self, index: int) -> Match:
        """One of them, as `tracing.trace` takes it."""
        _, _, score, _, row, col, *pose = (values[index].item() for values in self)
        return Match(score, row, col, Pose(*pose))

    def centers(self, size: tuple[int, int]) -> Float[np.ndarray, "matches 2"]:
        """Where the centres of boxes of `size` lie, in the images' own pixels."""
        anchors = np.column_stack([self.rows, self.cols])
        return to_photo(anchors + anchor_to_centre(size), self.scales[:, None])

    def __repr__(self) -> str:
        return f"Matches({len(self.images)} placements)"
