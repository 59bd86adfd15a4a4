"""What `detect` returns."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from abm_jax.core.poses import Pose, corner_offsets
from abm_jax.drawable import Drawable
from abm_jax.images import Grey
from abm_jax.template import Template


class Strokes(NamedTuple):
    """Deformed elements in a photograph's own pixels, in the template's order, with their SUM1 responses."""

    orientations: Int[np.ndarray, " elements"]
    rows: Float[np.ndarray, " elements"]
    cols: Float[np.ndarray, " elements"]
    responses: Float[np.ndarray, " elements"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detection(Drawable):
    """One match of a template. Points are (row, col) in the photograph, with pixel centres at whole numbers.

    Attributes:
        score: The log-likelihood ratio of the deformed template against the background.
        center: Where the centre of the template's box lies.
        scale, angle_deg, flipped, stretch: The pose; see `Pose`.
        elements: The sketch: each element as it moved to fit this photograph.
        template: The template that was matched.
    """

    score: float
    center: tuple[float, float]
    scale: float
    angle_deg: float
    flipped: bool
    stretch: float
    elements: Strokes
    template: Template

    def __post_init__(self) -> None:
        for values in self.elements:
            values.flags.writeable = False

    @property
    def pose(self) -> Pose:
        """Scale, angle, mirror and stretch together."""
        return Pose(self.scale, self.angle_deg, self.flipped, self.stretch)

    @property
    def corners(self) -> Float[np.ndarray, "4 2"]:
        """Where the outer top-left, top-right, bottom-right and bottom-left corners of the box lie."""
        return np.add(self.center, corner_offsets(self.template.size, self.pose))

    @property
    def box(self) -> tuple[float, float, float, float]:
        """The upright (top, left, bottom, right) around the corners, as slice bounds.

        An object pasted at `photo[10:110, 20:120]` has the box (10, 20, 110, 120). It may reach
        outside the photograph.
        """
        (top, left), (bottom, right) = self.corners.min(axis=0) + 0.5, self.corners.max(axis=0) + 0.5
        return float(top), float(left), float(bottom), float(right)

    @property
    def stroke_scale(self) -> float:
        """The size of the sketch's strokes over that of the template's filters."""
        return self.scale

    @property
    def parts(self) -> dict[str, "Detection"]:
        """Each part's own match, by its name. A flat template has none."""
        return {}

    def to_dict(self) -> dict[str, Any]:
        """Plain numbers and lists, ready for JSON."""
        names = ["score", "center", "scale", "angle_deg", "stretch", "box", "corners"]
        plain = {name: _rounded(getattr(self, name)) for name in names}
        elements = {name: _rounded(values) for name, values in self.elements._asdict().items()}
        parts = {"parts": {name: part.to_dict() for name, part in self.parts.items()}} if self.parts else {}
        return {**plain, "flipped": self.flipped, "elements": elements, **parts}

    def __repr__(self) -> str:
        return (
            f"Detection(score={self.score:.1f}, center=({self.center[0]:.1f}, {self.center[1]:.1f}), "
            f"scale={self.scale:.2f}, angle_deg={self.angle_deg:g}, flipped={self.flipped}, "
            f"stretch={self.stretch:g})"
        )


def _rounded(values: Any) -> Any:
    values = np.asarray(values)
    return (values.astype(float).round(4) if values.dtype.kind == "f" else values).tolist()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Detections(Sequence[Detection], Drawable):
    """The sequence of detections in one photograph, best first, and the threshold that they reached."""

    found: tuple[Detection, ...]
    photo: Grey
    threshold: float

    def __getitem__(self, index: Any) -> Any:
        return self.found[index]

    def __len__(self) -> int:
        return len(self.found)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        if not self:
            return f"Detections(nothing here scores {self.threshold:.1f} or more)"
        others = f", and {len(self) - 3} more" if len(self) > 3 else ""
        return f"Detections({', '.join(map(repr, self[:3]))}{others})"
