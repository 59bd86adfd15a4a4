"""The best distinct matches of a template in a photograph, over position, scale and pose."""

from typing import NamedTuple

import numpy as np

from abm_jax.core.poses import Pose, anchor_to_centre, corner_offsets
from abm_jax.detection.layers import StackedPyramid, placements_for
from abm_jax.detection.pyramid import Pyramid, level_region, to_photo
from abm_jax.detection.scanning import Peaks, joined, scan
from abm_jax.detection.space import SearchSpace
from abm_jax.detection.suppression import MAX_OVERLAP, suppress
from abm_jax.multiscale import AnyTemplate
from abm_jax.parallel import thread_map
from abm_jax.progress import progress_bar

# Larger levels go one at a time, with the threads sharing their tiles; smaller ones get a thread each.
_LARGE_LEVEL_PX = 1_000_000


class Match(NamedTuple):
    """A peak of SUM2, with its anchor pixel on the pyramid level of `pose.scale`."""

    score: float
    row: int
    col: int
    pose: Pose


def search(
    pyramid: Pyramid | StackedPyramid,
    template: AnyTemplate,
    space: SearchSpace,
    *,
    threshold: float = -np.inf,
    limit: int | None = None,
    max_overlap: float = MAX_OVERLAP,
    progress: bool = False,
) -> list[Match]:
    """The matches that reach `threshold` and survive suppression, best first."""
    scales = space.scales_for(pyramid.shape, template.size)
    pixels = {scale: int(np.prod(level_region(pyramid.shape, scale).shape)) for scale in scales}
    placements = placements_for(template, space.poses)

    with progress_bar(sum(pixels.values()), "searching", "px", shown=progress) as bar:

        def scan_level(scale: float) -> Peaks:
            peaks = scan(pyramid.level(scale), placements)
            bar.update(pixels[scale])
            return Peaks(*(values[peaks.scores >= threshold] for values in peaks))

        levels = [scan_level(scale) for scale in scales if pixels[scale] > _LARGE_LEVEL_PX]
        levels += thread_map(scan_level, scales[len(levels) :])

    peaks = joined(levels)
    peak_scales = np.repeat(scales, [len(level.scores) for level in levels])[:, None]
    centres = to_photo(
        np.column_stack([peaks.rows, peaks.cols]) + anchor_to_centre(template.size), peak_scales
    )
    half_sizes = np.array([corner_offsets(template.size, pose).max(axis=0) for pose in space.poses])
    extents = half_sizes[peaks.poses] * peak_scales
    kept = suppress(peaks.scores, np.hstack([centres - extents, centres + extents]), max_overlap, limit)
    return [
        Match(
            float(peaks.scores[index]),
            int(peaks.rows[index]),
            int(peaks.cols[index]),
            space.poses[peaks.poses[index]]._replace(scale=float(peak_scales[index, 0])),
        )
        for index in kept
    ]
