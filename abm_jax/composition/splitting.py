"""Cutting a flat template into parts that move."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from abm_jax.composition.model import Composite
from abm_jax.composition.parts import Freedom, Part, checked_numbers
from abm_jax.composition.scene import Scene
from abm_jax.images import ImagesLike, image_list
from abm_jax.parallel import thread_map
from abm_jax.template import Template

_HALVES = {(1, 2): ["left", "right"], (2, 1): ["top", "bottom"]}


def _edges(cuts: Any, side: int, name: str) -> list[int]:
    inner = checked_numbers(cuts, name, 1, side - 1) if np.size(cuts) else ()
    return sorted({0, *map(round, inner), side})


def split(
    template: Template,
    *,
    rows: Any = (),
    cols: Any = (),
    max_shift_px: Any = 10,
    angles_deg: Any = 0,
    scales: Any = 1,
    cost: float = 0.0,
    step_px: int = 2,
) -> Composite:
    """Cut a template into cells, each of which may then move on its own. Empty cells are left out.

    Two halves are named "left" and "right", or "top" and "bottom"; more cells "row,col", counted from 0.

    Args:
        template: From `learn` or `load`.
        rows, cols: The rows and columns before which to cut. With neither, the cut is down the middle.
        max_shift_px, angles_deg, scales, cost: Each cell's `Freedom`.
        step_px: The step of the shifts.
    """
    if not isinstance(template, Template):
        raise TypeError(f"split needs a flat template from learn or load, not {type(template).__name__}")
    if not np.size(rows) and not np.size(cols):
        cols = template.size[1] // 2
    freedom = Freedom(max_shift_px=max_shift_px, angles_deg=angles_deg, scales=scales, cost=cost)
    row_edges, col_edges = _edges(rows, template.size[0], "rows"), _edges(cols, template.size[1], "cols")
    shape = len(row_edges) - 1, len(col_edges) - 1
    names = _HALVES.get(shape) or [f"{row},{col}" for row, col in np.ndindex(shape)]
    cells = itertools.product(itertools.pairwise(row_edges), itertools.pairwise(col_edges))
    parts = []
    for name, ((top, bottom), (left, right)) in zip(names, cells, strict=True):
        down, across = template.rows - top, template.cols - left
        inside = (down >= 0) & (down < bottom - top) & (across >= 0) & (across < right - left)
        if inside.any():
            size, center = (bottom - top, right - left), ((top + bottom - 1) / 2, (left + right - 1) / 2)
            own = template.select(inside).replace(rows=down[inside], cols=across[inside], size=size)
            parts.append(Part(name=name, template=own, center=center, freedom=freedom))
    return Composite(parts=tuple(parts), size=template.size, step_px=step_px)


class Cuts(NamedTuple):
    """The cuts that `choose_cut` tried.

    Attributes:
        model: The two halves at the best cut.
        positions: The column, or row, of each cut.
        scores: Its MAX3 in each photograph.
    """

    model: Composite
    positions: Int[np.ndarray, " cuts"]
    scores: Float[np.ndarray, "cuts photos"]

    @property
    def best(self) -> int:
        """The position of the cut with the greatest mean MAX3."""
        return int(self.positions[self.scores.mean(axis=1).argmax()])

    def __repr__(self) -> str:
        return f"Cuts(the best of {len(self.positions)} is at {self.best})"


def choose_cut(
    template: Template,
    photos: ImagesLike,
    *,
    along: str = "cols",
    positions: Sequence[int] | None = None,
    max_shift_px: Any = 10,
    scales: Any = None,
    flip: bool = False,
) -> Cuts:
    """Cut a template in two where that gives the greatest mean MAX3 in some photographs.

    Args:
        template: From `learn` or `load`.
        photos: One or more photographs of the object.
        along: "cols" for a left and a right half, "rows" for a top and a bottom one.
        positions: The cuts to try; by default each tenth of the side, from the second to the eighth.
        max_shift_px: How far each half may shift, as one number or as (rows, cols).
        scales, flip: The search in each photograph, as for `detect`.
    """
    if along not in ("rows", "cols"):
        raise ValueError(f'along must be "rows" or "cols", not {along!r}')
    side = template.size[along == "cols"]
    cuts = _edges(side * np.arange(2, 9) // 10 if positions is None else positions, side, "positions")[1:-1]
    if not cuts:
        raise ValueError("positions is empty; give one or more cuts to try")
    options: list[dict[str, Any]] = [{along: cut, "max_shift_px": max_shift_px} for cut in cuts]
    models = [split(template, **own) for own in options]

    def max3(photo: np.ndarray) -> list[float]:
        scene = Scene(photo, template.config)
        return [scene.best(model, scales=scales, flip=flip).score for model in models]

    scores = np.array(thread_map(max3, image_list(photos))).T
    return Cuts(models[scores.mean(axis=1).argmax()], np.array(cuts), scores)
