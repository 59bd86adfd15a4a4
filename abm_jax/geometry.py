"""A template in another pose."""

import numpy as np

from abm_jax.core.poses import Pose, corner_offsets, place
from abm_jax.detection.space import SearchSpace
from abm_jax.template import Template


def transform(
    template: Template,
    *,
    scale: float = 1.0,
    angle_deg: float = 0.0,
    flipped: bool = False,
    stretch: float = 1.0,
) -> Template:
    """The template mirrored, stretched, scaled and turned anticlockwise, in the upright box around it.

    The elements move and turn, but keep their length and their weights. That suits scales near 1;
    `detect` rescales the photograph instead.
    """
    SearchSpace.of(scale, angle_deg, flipped, stretch)  # refuses what a search would
    pose = Pose(scale, angle_deg, bool(flipped), stretch)
    size = np.ceil(2 * corner_offsets(template.size, pose).max(axis=0) - 1e-6).astype(int)
    orientations, rows, cols = place(template.elements, template.size, pose, template.config.n_orientations)
    # Offsets count from the old anchor, which lies half a pixel past the centre on an even side.
    anchor = (size - np.array(template.size) % 2) // 2
    rows, cols = np.clip(np.column_stack([rows, cols]) + anchor, 0, size - 1).T
    return template.replace(orientations=orientations, rows=rows, cols=cols, size=tuple(size))
