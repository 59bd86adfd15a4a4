"""The best distinct matches of a template in a photograph, over position, scale and pose."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float

from abm_jax.core.elements import joined
from abm_jax.core.poses import Pose, anchor_to_centre, corner_offsets
from abm_jax.detection.pyramid import level_region, to_photo
from abm_jax.detection.results import Detection
from abm_jax.detection.scanning import Peaks
from abm_jax.detection.space import SearchSpace
from abm_jax.detection.suppression import MAX_OVERLAP, suppress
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


class Matcher(Protocol):
    """A model of box `size` at work on a photograph of `shape`, in the poses of a search."""

    shape: tuple[int, ...]
    size: tuple[int, int]

    def scan(self, scale: float, threshold: float) -> Peaks:
        """The bottom-up pass over one level. It may leave out peaks below the threshold."""

    def trace(self, match: Match) -> Detection:
        """The top-down pass from one peak."""


@runtime_checkable
class Cascade(Protocol):
    """A matcher that looks again at its peaks before it ranks them, and so conducts its own search."""

    def search(
        self, space: SearchSpace, threshold: float, limit: int | None, max_overlap: float, progress: bool
    ) -> list[Any]:
        """As the function `search`. Each match has a `score`."""

    def trace(self, match: Any) -> Detection:
        """The top-down pass from one match."""


def scan_levels(
    matcher: Matcher, scales: Sequence[float], threshold: float, progress: bool
) -> tuple[Peaks, Float[np.ndarray, "peaks 1"], Float[np.ndarray, "peaks 2"]]:
    """The peaks that reach `threshold` at these rising scales, with their scales and centres."""
    pixels = {scale: int(np.prod(level_region(matcher.shape, scale).shape)) for scale in scales}

    with progress_bar(sum(pixels.values()), "searching", "px", shown=progress) as bar:

        def scan_level(scale: float) -> Peaks:
            peaks = matcher.scan(scale, threshold)
            bar.update(pixels[scale])
            return Peaks(*(values[peaks.scores >= threshold] for values in peaks))

        levels = [scan_level(scale) for scale in scales if pixels[scale] > _LARGE_LEVEL_PX]
        levels += thread_map(scan_level, scales[len(levels) :])

    peaks = joined(levels)
    peak_scales = np.repeat(scales, [len(level.scores) for level in levels])[:, None]
    anchors = np.column_stack([peaks.rows, peaks.cols])
    return peaks, peak_scales, to_photo(anchors + anchor_to_centre(matcher.size), peak_scales)


def search(
    matcher: Matcher | Cascade,
    space: SearchSpace,
    *,
    threshold: float = -np.inf,
    limit: int | None = None,
    max_overlap: float = MAX_OVERLAP,
    progress: bool = False,
) -> list[Match]:
    """The matches that reach `threshold` and survive suppression, best first."""
    if isinstance(matcher, Cascade):
        return matcher.search(space, threshold, limit, max_overlap, progress)
    scales = space.scales_for(matcher.shape, matcher.size)
    peaks, peak_scales, centres = scan_levels(matcher, scales, threshold, progress)
    half_sizes = np.array([corner_offsets(matcher.size, pose).max(axis=0) for pose in space.poses])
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
