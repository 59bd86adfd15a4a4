"""The active basis template."""

import dataclasses
import math
import os
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import Elements
from abm_jax.drawable import Drawable

MAX_ELEMENTS = 10_000
MAX_SIDE_PX = 2_048

ELEMENT_FIELDS = {
    "orientations": np.int32,
    "rows": np.int32,
    "cols": np.int32,
    "mean_responses": np.float32,
    "weights": np.float32,
    "log_z": np.float32,
}


class Calibration(NamedTuple):
    """How high background scores get.

    Attributes:
        threshold: The score that gives the chosen rate of false alarms in a search of `placements`.
        placements: The amount searched; see `SearchSpace.placements`.
        tail_scale: The rise in score that makes false alarms e times rarer.
    """

    threshold: float
    placements: float
    tail_scale: float

    @classmethod
    def from_saved_fields(cls, threshold: float, placements: float, tail_scale: float) -> "Calibration":
        """A calibration from a file, which may be damaged."""
        if math.isnan(threshold) or not (0 < float(placements) < math.inf and 0 <= float(tail_scale) < 1e30):
            raise ValueError("its calibration is damaged")
        return cls(float(threshold), float(placements), float(tail_scale))

    def threshold_for(self, placements: float) -> float:
        """The score that gives the same rate of false alarms in a search of another size."""
        return float(self.threshold + self.tail_scale * np.log(placements / self.placements))


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Template(Drawable):
    """A deformable template: Gabor elements in a box, in the order in which they were selected.

    Attributes:
        orientations: Index o of each element's angle πo/A. 0 is horizontal, and it grows anticlockwise.
        rows, cols: Positions from the top-left corner of the box.
        mean_responses: Each element's mean MAX1 in training.
        weights, log_z: Each element's λ and log Z(λ). The score is Σ λ·MAX1 − log Z.
        size: The box, as (rows, cols).
        config: The settings with which it was learned and must be matched.
        calibration: Set by `calibrate`. Without one, `detect` derives its own from bundled photographs.
    """

    orientations: Int[np.ndarray, " elements"]
    rows: Int[np.ndarray, " elements"]
    cols: Int[np.ndarray, " elements"]
    mean_responses: Float[np.ndarray, " elements"]
    weights: Float[np.ndarray, " elements"]
    log_z: Float[np.ndarray, " elements"]
    size: tuple[int, int]
    config: Config = DEFAULT_CONFIG
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        count = np.size(self.orientations)
        if not 1 <= count <= MAX_ELEMENTS:
            raise ValueError(f"a template has 1 to {MAX_ELEMENTS} elements, not {count}")
        for name, dtype in ELEMENT_FIELDS.items():
            values = np.asarray(getattr(self, name))
            if (
                values.shape != (count,)
                or values.dtype.kind not in "iuf"
                or not (abs(values.astype(float)) < 2**31).all()
            ):
                raise ValueError(f"{name} must hold one finite number for each of the {count} elements")
            if dtype is np.int32 and (values != np.round(values)).any():
                raise ValueError(f"{name} must be whole numbers")
            values = values.astype(dtype)
            values.flags.writeable = False
            object.__setattr__(self, name, values)
        if len(self.size) != 2 or not all(1 <= side <= MAX_SIDE_PX for side in self.size):
            raise ValueError(f"size must be (rows, cols), each from 1 to {MAX_SIDE_PX}, not {self.size}")
        object.__setattr__(self, "size", (int(self.size[0]), int(self.size[1])))
        if not isinstance(self.calibration, Calibration | None):
            raise ValueError("calibration must be None, or come from `calibrate`")
        limits = (self.config.n_orientations, *self.size)
        for name, indices, limit in zip(Elements._fields, self.elements, limits, strict=True):
            if indices.min() < 0 or indices.max() >= limit:
                raise ValueError(f"{name} must lie from 0 to {limit - 1}")

    @property
    def elements(self) -> Elements:
        """The orientations, rows and columns together."""
        return Elements(self.orientations, self.rows, self.cols)

    def __len__(self) -> int:
        return len(self.orientations)

    def replace(self, **changes: Any) -> "Template":
        """A copy with some fields changed. A calibration would no longer hold, and is dropped."""
        return dataclasses.replace(self, calibration=changes.pop("calibration", None), **changes)

    def select(self, which: slice | np.ndarray) -> "Template":
        """A template of some of the elements: `select(slice(20))` keeps the first twenty."""
        return self.replace(**{name: getattr(self, name)[which] for name in ELEMENT_FIELDS})

    def save(self, path: str | os.PathLike) -> None:
        """Write the template to a file that `abm.load` opens; for MATLAB if its name ends in `.mat`."""
        from abm_jax.saving import save

        save(self, path)

    def __repr__(self) -> str:
        calibrated = ", calibrated" if self.calibration else ""
        return f"Template({len(self)} elements, {self.size[0]}×{self.size[1]}, {self.config}{calibrated})"

    def tree_flatten(self) -> tuple[list[np.ndarray], tuple]:
        return [getattr(self, name) for name in ELEMENT_FIELDS], (self.size, self.config, self.calibration)

    @classmethod
    def tree_unflatten(cls, static: tuple, arrays: list) -> "Template":
        template = object.__new__(cls)  # tracers cannot be validated
        vars(template).update(
            zip([*ELEMENT_FIELDS, "size", "config", "calibration"], [*arrays, *static], strict=True)
        )
        return template
