"""The scales and poses that a search tries."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from abm_jax.core.poses import Pose
from abm_jax.detection.pyramid import level_region

SCALES_PER_OCTAVE = 6
SMALLEST_DEFAULT_STEP = -4  # an object of 0.63 times the template's size
MAX_POSES = 4_096
MAX_SCALES = 256
MAX_LEVEL_PX = 500_000_000


def _numbers(values: Any, name: str, least: float, most: float) -> tuple[float, ...]:
    try:
        numbers = np.ravel(np.asarray(values, float))
    except (TypeError, ValueError):
        numbers = np.array([])
    if not numbers.size or not ((numbers >= least) & (numbers <= most)).all():
        raise ValueError(f"{name} must be one or more numbers from {least:g} to {most:g}, not {values!r}")
    return tuple(dict.fromkeys(numbers.tolist()))


@dataclasses.dataclass(frozen=True)
class SearchSpace:
    """Scales, searched with a pyramid, and poses, searched by moving the elements.

    Without `scales`, they run from 0.63 up to the largest at which the template fits the photograph.
    """

    scales: tuple[float, ...] | None
    poses: tuple[Pose, ...]

    @classmethod
    def of(
        cls, scales: Any = None, angles_deg: Any = 0, flip: bool = False, stretches: Any = 1
    ) -> "SearchSpace":
        """Check the options of `detect`, and form all their combinations."""
        scales = None if scales is None else _numbers(scales, "scales", 0.05, 1000)
        angles = _numbers(angles_deg, "angles_deg", -360, 360)
        widenings = _numbers(stretches, "stretches", 0.1, 10)
        flips = (False, True) if flip else (False,)
        if len(angles) * len(widenings) * len(flips) > MAX_POSES or len(scales or ()) > MAX_SCALES:
            raise ValueError(
                f"a search takes at most {MAX_SCALES} scales and {MAX_POSES} poses; use coarser steps"
            )
        poses = [Pose(1.0, *pose) for pose in itertools.product(angles, flips, widenings)]
        # Among equal scores the first pose wins, so the plainest goes first.
        poses.sort(key=lambda pose: (abs(pose.angle_deg), abs(np.log(pose.stretch))))
        return cls(scales, tuple(poses))

    def largest_scale(self, shape: tuple[int, ...], size: tuple[int, int]) -> float:
        """The scale at which the box just fits the photograph, upright or, if it may lie so, on its side."""
        boxes = {size if abs((pose.angle_deg + 90) % 180 - 90) <= 45 else size[::-1] for pose in self.poses}
        return max(min(shape[0] / rows, shape[1] / cols) for rows, cols in boxes) * (1 + 1e-6)

    def fits(self, shape: tuple[int, ...], size: tuple[int, int]) -> bool:
        """Whether a photograph is large enough to be searched."""
        smallest = min(self.scales or [2 ** (SMALLEST_DEFAULT_STEP / SCALES_PER_OCTAVE)])
        return smallest <= self.largest_scale(shape, size)

    def scales_for(self, shape: tuple[int, ...], size: tuple[int, int]) -> list[float]:
        """The scales at which to search a photograph of `shape` for a box of `size`, the finest first."""
        largest = self.largest_scale(shape, size)
        last_step = max(int(np.floor(SCALES_PER_OCTAVE * np.log2(largest))), SMALLEST_DEFAULT_STEP)
        usual = [2 ** (step / SCALES_PER_OCTAVE) for step in range(SMALLEST_DEFAULT_STEP, last_step + 1)]
        scales = sorted(self.scales or usual)
        if not self.fits(shape, size):
            raise ValueError(
                f"the photograph ({shape[0]}×{shape[1]}) is smaller than the template ({size[0]}×{size[1]}) "
                f"at every scale searched; enlarge it, or search scales up to {largest:.2f}"
            )
        if np.prod(level_region(shape, scales[0]).shape) > MAX_LEVEL_PX:
            raise ValueError(
                f"scale {scales[0]:g} enlarges the photograph past {MAX_LEVEL_PX // 10**6} megapixels; "
                "search larger scales"
            )
        return [scale for scale in scales if scale <= min(shape)]

    def placements(self, shape: tuple[int, ...], size: tuple[int, int]) -> float:
        """The amount searched: the pixels of all levels, times the root of the number of poses.

        The root is there because poses that are alike raise their false alarms at the same places.
        """
        pixels = sum(shape[0] * shape[1] / scale**2 for scale in self.scales_for(shape, size))
        return pixels * len(self.poses) ** 0.5
