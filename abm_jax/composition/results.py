"""What a composite model finds, and the maps on the way there."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float

from abm_jax.core.poses import pose_matrix
from abm_jax.detection.results import Detection
from abm_jax.drawable import Drawable
from abm_jax.images import Grey


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CompositeDetection(Detection):
    """A match of a composite model. `elements` holds the strokes of all parts, one part after another.

    Attributes:
        fits: Each part's own match, in the model's order; `parts` has them by name. Their scores add up
            to `score`, less the cost of their moves.
    """

    template: Any
    fits: tuple[Detection, ...]

    @property
    def parts(self) -> dict[str, Detection]:
        """Each part's pose, strokes and score in the photograph, by its name."""
        return {part.name: fit for part, fit in zip(self.template.parts, self.fits, strict=True)}

    @property
    def corners(self) -> Float[np.ndarray, "4 2"]:
        """The corners of a box that follows the parts: it leaves the model's margins around the strokes."""
        matrix, flat = pose_matrix(self.pose), self.template.flat
        upright, home = np.linalg.solve(matrix, self.elements[1:3]), np.array(flat.elements[1:])
        top, left = upright.min(axis=1) - home.min(axis=1) - 0.5
        bottom, right = upright.max(axis=1) - home.max(axis=1) - 0.5 + flat.size
        return np.array([[top, left], [top, right], [bottom, right], [bottom, left]]) @ matrix.T


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SumMaxMaps(Drawable):
    """The upper layers' maps of one photograph, at one scale and pose.

    A map's pixel (i, j) stands for the model's centre at about (i, j) × `step_px` in the photograph.

    Attributes:
        max2: For each part, its best score near its place in the model, with all that hangs from it.
        sum3: The model's score: the sum of `max2` over the parts that have no parent.
        step_px: The photograph's pixels from one point of the maps to the next.
        best: The match at the peak of `sum3`.
        photo: The photograph.
    """

    max2: dict[str, Float[np.ndarray, "rows cols"]]
    sum3: Float[np.ndarray, "rows cols"]
    step_px: float
    best: CompositeDetection
    photo: Grey

    def __repr__(self) -> str:
        rows, cols = self.sum3.shape
        return f"SumMaxMaps({rows}×{cols}, MAX2 of {', '.join(self.max2)}, best SUM3 {self.best.score:.1f})"
