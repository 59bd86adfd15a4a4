"""Learning a hierarchical template by EM: place the parts, put their maps back home, sketch, repeat."""

import dataclasses
import functools
from typing import Any

import numpy as np

from abm_jax.composition.layout import nearest
from abm_jax.composition.model import Composite
from abm_jax.composition.results import CompositeDetection
from abm_jax.composition.scene import Scene
from abm_jax.composition.splitting import split
from abm_jax.core.elements import Elements
from abm_jax.core.poses import anchor_to_centre, place
from abm_jax.detection.regions import Region
from abm_jax.detection.results import Detection
from abm_jax.drawable import Drawable
from abm_jax.images import ImagesLike, image_list
from abm_jax.learning.engine import checked_count
from abm_jax.learning.supervised import sketch_maps
from abm_jax.learning.training_maps import TrainingMaps
from abm_jax.parallel import thread_map
from abm_jax.progress import progress_bar
from abm_jax.saving import Savable
from abm_jax.template import Template


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Hierarchy(Drawable, Savable):
    """A hierarchical template, and where it and its parts lie in the photographs that taught it.

    Attributes:
        template: The learned model, for `detect`.
        detections: One for each photograph, in their order.
        log_likelihoods: The total score at each iteration, starting with the flat template cut into parts.
    """

    template: Composite
    detections: tuple[CompositeDetection, ...]
    log_likelihoods: tuple[float, ...]

    def __repr__(self) -> str:
        return f"Hierarchy({self.template}, from {len(self.detections)} photographs)"


def _upright(scene: Scene, fit: Detection, level_scale: float) -> np.ndarray:
    """SUM1 under a match, with its pose undone by moving pixels and permuting planes."""
    size, count = fit.template.size, scene.config.n_orientations
    pose, planes = fit.pose._replace(scale=fit.scale / level_scale), np.arange(count)
    anchor = nearest((np.array(fit.center) + 0.5) / level_scale - 0.5 - anchor_to_centre(size))
    _, rows, cols = place(Elements(np.zeros(size, int), *np.indices(size)), size, pose, count)
    rows, cols = rows + anchor[0], cols + anchor[1]
    region = Region(rows.min(), cols.min(), rows.max() + 1, cols.max() + 1)
    turned = place(Elements(planes, planes, planes), size, pose, count).orientations
    return scene.sum1(level_scale, region)[:, rows - region.top, cols - region.left][turned]


def _stitch(scene: Scene, found: CompositeDetection, out: np.ndarray) -> None:
    """Write each part's maps into its home cell. Cells without a part follow the whole."""
    out[:] = _upright(scene, found, found.scale)
    for part, fit in zip(found.template.parts, found.fits, strict=True):
        rows, cols = part.template.size
        top, left = nearest(part.center - (np.array([rows, cols]) - 1) / 2)
        out[:, top : top + rows, left : left + cols] = _upright(scene, fit, found.scale)


def learn_hierarchy(
    photos: ImagesLike,
    start: Template,
    *,
    cells: tuple[int, int] = (3, 3),
    part_shift_px: Any = None,
    part_angles_deg: Any = (-22.5, -11.25, 0, 11.25, 22.5),
    part_scales: Any = (0.9, 1, 1.1),
    part_cost: float = 1.0,
    scales: Any = None,
    angles_deg: Any = 0,
    flip: bool = False,
    step_px: int = 2,
    n_iterations: int = 3,
    progress: bool = False,
) -> Hierarchy:
    """Learn a template whose parts move, from photographs in which the object's pose is unknown.

    Args:
        photos: A folder, glob or list of photographs of any sizes.
        start: A flat template, from `align`, or from `learn` on one image. It sets the box, the settings
            and the number of elements.
        cells: The grid of parts, as (rows, cols).
        part_shift_px, part_angles_deg, part_scales, part_cost: Each part's `Freedom`. By default it
            shifts by a fifth of its size.
        scales, angles_deg, flip: The whole object's poses, as for `detect`.
        step_px: The step of the parts' shifts.
        n_iterations: How often the template is learned again.
        progress: Whether long work shows a bar on the terminal.
    """
    if not isinstance(start, Template):
        raise TypeError(f"start must be a flat template from learn or align, not {type(start).__name__}")
    n_iterations = checked_count(n_iterations, "n_iterations", least=0)
    counts = [checked_count(count, "cells", most=8) for count in cells] if np.shape(cells) == (2,) else None
    if counts is None or counts == [1, 1]:
        raise ValueError(f"cells must be (rows, cols) with two or more cells in all, not {cells!r}")
    rows, cols = (side * np.arange(1, count) // count for side, count in zip(start.size, counts, strict=True))
    shift = np.divide(start.size, counts) / 5 if part_shift_px is None else part_shift_px
    freedom = {"max_shift_px": shift, "angles_deg": part_angles_deg, "scales": part_scales, "cost": part_cost}
    template, likelihoods = start, []
    scenes = [Scene(photo, start.config) for photo in image_list(photos)]

    with progress_bar(n_iterations + 1, "learning", "iteration", shown=progress) as bar:
        for iteration in range(n_iterations + 1):
            model = split(template, rows=rows, cols=cols, step_px=step_px, **freedom)
            best = functools.partial(Scene.best, model=model, scales=scales, angles_deg=angles_deg, flip=flip)
            found = thread_map(best, scenes)
            likelihoods.append(sum(match.score for match in found))
            if iteration < n_iterations:
                maps = TrainingMaps(len(scenes), start.size, start.config)
                thread_map(lambda one: _stitch(*one), zip(scenes, found, maps.sum1, strict=True))
                template = sketch_maps(maps, np.ones(len(scenes)), len(start))
            bar.update()
    return Hierarchy(template=model, detections=tuple(found), log_likelihoods=tuple(likelihoods))
