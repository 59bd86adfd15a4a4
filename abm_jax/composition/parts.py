"""The parts of a composite model: where each lies, what it hangs from, and how far it may move."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from abm_jax.core.poses import Pose
from abm_jax.template import MAX_SIDE_PX, Template

MAX_PARTS = 64
MAX_VERSIONS = 1_024
MAX_SHIFT_PX = 256

Point = tuple[float, float]


def checked_numbers(
    values: Any, name: str, least: float, most: float, *, counts: Sequence[int] | None = None
) -> tuple[float, ...]:
    """One or more numbers within a range, or an error that names them. There may be `counts` of them."""
    try:
        numbers = np.ravel(values)
    except ValueError:
        numbers = np.array([])
    fits = len(numbers) in counts if counts else len(numbers) > 0
    if not (fits and numbers.dtype.kind in "iuf" and ((numbers >= least) & (numbers <= most)).all()):
        how_many = " or ".join(map(str, counts)) if counts else "one or more"
        what = "a number" if how_many == "1" else f"{how_many} numbers"
        raise ValueError(f"{name} must be {what} from {least:g} to {most:g}, not {values!r:.60}")
    return tuple(numbers.astype(float).tolist())


def checked_point(point: Any, name: str) -> Point:
    """A (row, col) point, or an error that names it."""
    row, col = checked_numbers(point, name, -MAX_SIDE_PX, MAX_SIDE_PX, counts=[2])
    return row, col


@dataclasses.dataclass(frozen=True, kw_only=True)
class Freedom:
    """How a part may differ from its place in the layout. MAX2 is the maximum over all combinations.

    Attributes:
        max_shift_px: How far its joint may move, as one number or as (rows, cols).
        angles_deg: Its turns about the joint, anticlockwise.
        scales: Its sizes.
        stretches: Its ratios of length to width.
        cost: The score that it loses at the end of each of these ranges. The loss grows with the square.
    """

    max_shift_px: Any = 0
    angles_deg: Any = 0
    scales: Any = 1
    stretches: Any = 1
    cost: float = 0.0

    def __post_init__(self) -> None:
        shifts = checked_numbers(self.max_shift_px, "max_shift_px", 0, MAX_SHIFT_PX, counts=[1, 2])
        vars(self).update(
            max_shift_px=(shifts[0], shifts[-1]),
            angles_deg=checked_numbers(self.angles_deg, "angles_deg", -180, 180),
            scales=checked_numbers(self.scales, "scales", 0.25, 4),
            stretches=checked_numbers(self.stretches, "stretches", 0.1, 10),
            cost=checked_numbers(self.cost, "cost", 0, 1e4, counts=[1])[0],
        )
        if len(self.angles_deg) * len(self.scales) * len(self.stretches) > MAX_VERSIONS:
            raise ValueError(
                f"angles_deg, scales and stretches give over {MAX_VERSIONS} versions; use coarser steps"
            )

    def versions(self) -> tuple[Pose, np.ndarray]:
        """The dictionary of a part, as a pose of arrays with the plainest first, and each version's cost."""
        table = np.array(list(itertools.product(self.scales, self.angles_deg, self.stretches)))
        changes = np.column_stack([np.log(table[:, 0]), table[:, 1], np.log(table[:, 2])])
        strain = ((changes / np.maximum(abs(changes).max(axis=0), 1e-9)) ** 2).sum(axis=1)
        order = np.argsort(strain, kind="stable")
        scales, angles_deg, stretches = table[order].T
        return Pose(scales, angles_deg, np.zeros(len(order), bool), stretches), self.cost * strain[order]


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Part:
    """A template in its place in a composite model. Points are (row, col) in the model's box.

    Attributes:
        name: Its name, which no other part of the model has.
        template: Its strokes, in a box of their own.
        center: Where the centre of that box lies.
        pose: How that box is mirrored, stretched, scaled and turned.
        freedom: How it may move from there.
        parent: The name of the part that it hangs from and moves with; None for the model's box.
        joint: The point at which it hangs, and about which it turns; by default its centre.
    """

    name: str
    template: Template
    center: Point
    pose: Pose = Pose()  # noqa: RUF009 (immutable)
    freedom: Freedom = Freedom()
    parent: str | None = None
    joint: Point = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if not isinstance(self.template, Template):
            raise ValueError(f"part {self.name!r} needs a Template, not a {type(self.template).__name__}")
        center = checked_point(self.center, "center")
        vars(self).update(
            center=center, joint=center if self.joint is None else checked_point(self.joint, "joint")
        )

    def replace(self, **changes: Any) -> "Part":
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def __repr__(self) -> str:
        hangs = f", from {self.parent!r}" if self.parent else ""
        row, col = self.center
        return f"Part({self.name!r}, {len(self.template)} elements at ({row:.1f}, {col:.1f}){hangs})"


def parents_first(names: Sequence[Any], parents: Sequence[Any]) -> list[int]:
    """The parts' indices with each after its parent, or an error that says why they form no tree."""
    if not 1 <= len(names) <= MAX_PARTS:
        raise ValueError(f"a model has 1 to {MAX_PARTS} parts, not {len(names)}")
    for name, parent in zip(names, parents, strict=True):
        if not (isinstance(name, str) and name):
            raise ValueError(f"a part's name must be some text, not {name!r:.60}")
        if names.count(name) > 1:
            raise ValueError(f"two parts have the name {name!r}; give each its own")
        if parent is not None and parent not in names:
            raise ValueError(f"part {name!r} has the parent {parent!r:.60}, but the parts are {list(names)}")
    parent_of, depths = dict(zip(names, parents, strict=True)), []
    for name in names:
        chain = [name]
        while (parent := parent_of[chain[-1]]) is not None:
            if parent in chain:
                cycle = " → ".join(map(repr, [*chain[chain.index(parent) :], parent]))
                raise ValueError(f"the parents form a cycle, {cycle}; one of these parts must have none")
            chain.append(parent)
        depths.append(len(chain))
    return np.argsort(depths, kind="stable").tolist()
