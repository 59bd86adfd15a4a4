"""The composite model: templates as parts of a larger one."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from abm_jax.composition.layout import Layout, lay_out, nearest
from abm_jax.composition.parts import Freedom, Part, checked_numbers, parents_first
from abm_jax.composition.results import CompositeDetection
from abm_jax.composition.scene import CompositeMatcher, Scene
from abm_jax.core.config import Config
from abm_jax.core.elements import Elements
from abm_jax.core.poses import Pose, anchor_to_centre, place
from abm_jax.detection.search import Match
from abm_jax.drawable import Drawable
from abm_jax.images import Grey
from abm_jax.parallel import thread_map
from abm_jax.saving import Savable
from abm_jax.template import ELEMENT_FIELDS, MAX_SIDE_PX, Calibration, Template


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Composite(Drawable, Savable):
    """Parts that move as the elements of a template do. Its score, SUM3, is the sum of their best scores.

    `detect`, `calibrate`, `score`, `sketch` and `adjust` take it as they take a `Template`.

    Attributes:
        parts: The parts. Through their parents they form a tree that hangs from the box.
        size: The box, as (rows, cols).
        step_px: SUM2 is computed at every so many pixels, and parts shift by multiples of that.
        calibration: Set by `calibrate`.
    """

    parts: tuple[Part, ...]
    size: tuple[int, int]
    step_px: int = 2
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        parts = tuple(self.parts)
        if not all(isinstance(part, Part) for part in parts):
            raise ValueError("parts must be a list of Part objects")
        parents_first([part.name for part in parts], [part.parent for part in parts])
        if len(configs := {part.template.config for part in parts}) > 1:
            raise ValueError(f"the parts must share one config, but they have {configs}")
        rows, cols = checked_numbers(self.size, "size", 1, MAX_SIDE_PX, counts=[2])
        if self.step_px not in range(1, 17):
            raise ValueError(f"step_px must be a whole number from 1 to 16, not {self.step_px!r:.60}")
        vars(self).update(parts=parts, size=(int(rows), int(cols)), step_px=int(self.step_px), _layouts={})

    @property
    def config(self) -> Config:
        """The settings that all parts share."""
        return self.parts[0].template.config

    @property
    def composite(self) -> "Composite":
        """The model itself. A `Script` gives its own under the same name."""
        return self

    @property
    def score_range(self) -> float:
        """How far the score can rise from blank responses to saturated ones."""
        return self.config.saturation * sum(float(abs(part.template.weights).sum()) for part in self.parts)

    @functools.cached_property
    def flat(self) -> Template:
        """The rigid template of the same elements, one part after another."""
        fields: dict[str, Any] = {
            name: np.concatenate([vars(part.template)[name] for part in self.parts])
            for name in ELEMENT_FIELDS
        }
        placed = []
        for part in self.parts:
            own, anchor = part.template, nearest(part.center - anchor_to_centre(part.template.size))
            offsets = place(own.elements, own.size, part.pose, self.config.n_orientations)
            placed.append(np.column_stack(offsets) + np.array([0, *anchor]))
        limits = np.array([self.config.n_orientations, *self.size]) - 1
        fields["orientations"], fields["rows"], fields["cols"] = np.clip(np.concatenate(placed), 0, limits).T
        return Template(**fields, size=self.size, config=self.config)

    def __len__(self) -> int:
        return sum(len(part.template) for part in self.parts)

    def replace(self, **changes: Any) -> "Composite":
        """A copy with some fields changed, or with other `weights`, `log_z`, … in the order of `flat`.

        The costs of moves grow and shrink with the weights. A calibration would not hold, and is dropped.
        """
        if per_element := {name: changes.pop(name) for name in ELEMENT_FIELDS.keys() & changes.keys()}:
            changes["parts"] = self._parts_with(per_element)
        changes.setdefault("calibration", None)
        return dataclasses.replace(self, **changes)

    def _parts_with(self, per_element: dict[str, Any]) -> list[Part]:
        if placing := per_element.keys() & set(Elements._fields):
            raise ValueError(f"{', '.join(sorted(placing))} cannot be replaced in all parts; change each one")
        flat, parts, first = self.flat.replace(**per_element), [], 0
        unit = float(abs(flat.weights).sum() / max(abs(self.flat.weights).sum(), 1e-9))
        for part in self.parts:
            own = slice(first, first := first + len(part.template))
            template = part.template.replace(**{name: vars(flat)[name][own] for name in per_element})
            freedom = dataclasses.replace(part.freedom, cost=unit * part.freedom.cost)
            parts.append(part.replace(template=template, freedom=freedom))
        return parts

    def independent(self, *, max_shift_px: Any) -> "Composite":
        """The same parts with no joints: each turns about its centre, and shifts so far on its own."""
        parts = []
        for part in self.parts:
            freedom: Freedom = dataclasses.replace(part.freedom, max_shift_px=max_shift_px)
            parts.append(part.replace(parent=None, joint=None, freedom=freedom))
        return self.replace(parts=parts)

    def layout(self, pose: Pose) -> Layout:
        """The offsets of all parts' versions, with the box in a pose."""
        layouts = vars(self)["_layouts"]
        if pose not in layouts:
            layouts[pose] = lay_out(self.parts, self.size, self.step_px, pose)
        return layouts[pose]

    def matcher(self, photo: Grey, poses: Sequence[Pose]) -> CompositeMatcher:
        """The model set to work on one photograph, for `detect`."""
        return CompositeMatcher(Scene(photo, self.config, keep=False), self, poses)

    def sketch(self, crops: Float[np.ndarray, "images rows cols"]) -> list[CompositeDetection]:
        """The parts moved to fit crops of the model's size, for `abm.sketch`."""
        centred = Match(0.0, self.size[0] // 2, self.size[1] // 2, Pose())
        return thread_map(
            lambda crop: CompositeMatcher(Scene(crop, self.config), self, [Pose()]).trace(centred), crops
        )

    def __repr__(self) -> str:
        calibrated = ", calibrated" if self.calibration else ""
        size = f"{self.size[0]}×{self.size[1]}"
        return f"Composite({len(self.parts)} parts, {len(self)} elements, {size}{calibrated})"
