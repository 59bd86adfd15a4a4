"""An anti-aliased image pyramid, whose levels are made when they are needed."""

import math

import numpy as np
from jaxtyping import Float
from PIL import Image

from abm_jax.core.config import Config
from abm_jax.core.filters import standardise
from abm_jax.detection.filtered import FilteredImage
from abm_jax.detection.regions import Region
from abm_jax.images import Grey

_LARGEST_KEPT_PX = 1_000_000


def level_region(shape: tuple[int, ...], scale: float) -> Region:
    """The pixels of the level at which an object of this scale has the template's size."""
    return Region(0, 0, int(shape[0] / scale + 1e-6), int(shape[1] / scale + 1e-6))


def to_photo(points: Float[np.ndarray, "*shape"], scale: float | np.ndarray) -> Float[np.ndarray, "*shape"]:
    """From the coordinates of a level to those of the photograph."""
    return (points + 0.5) * scale - 0.5


class Pyramid:
    """A photograph at any scale."""

    def __init__(self, photo: Grey, config: Config) -> None:
        self.shape, self.config = photo.shape, config
        self._picture = Image.fromarray(np.asarray(standardise(photo), np.float32))
        self._greatest_energy: dict[float, float] = {}
        self._kept: tuple[float, FilteredImage] | None = None

    def _resample(self, scale: float, region: Region) -> Grey:
        top, left, bottom, right = np.minimum(np.multiply(region, scale), self.shape * 2)
        size = region.shape[::-1]
        return np.asarray(self._picture.resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom)))

    def level(self, scale: float) -> FilteredImage:
        """A whole level, filtered."""
        level = FilteredImage(self._resample(scale, level_region(self.shape, scale)), self.config)
        self._greatest_energy[scale] = level.greatest_energy
        return level

    def keep(self, scale: float, level: FilteredImage) -> None:
        """Hold on to one level, unless it is large, so that `sum1` need not filter there."""
        self._kept = (scale, level) if math.prod(level.region.shape) <= _LARGEST_KEPT_PX else None

    def sum1(self, scale: float, region: Region) -> Float[np.ndarray, "orientations rows cols"]:
        """SUM1 in a region of a level. A level that has been seen is not filtered whole again."""
        if self._kept and self._kept[0] == scale:
            return self._kept[1].sum1(region)
        if scale not in self._greatest_energy:
            return self.level(scale).sum1(region)
        margin = self.config.filter_radius + self.config.window_radius
        patch = region.grown(margin).clipped_to(level_region(self.shape, scale))
        filtered = FilteredImage(self._resample(scale, patch), self.config, self._greatest_energy[scale])
        return filtered.sum1(Region(*np.subtract(region, patch[:2] * 2).tolist()))
