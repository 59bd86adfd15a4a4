"""The maps of a pyramid level, which are kept while there is room and otherwise made again."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from jaxtyping import UInt16

from abm_jax.detection.pyramid import Pyramid, level_region
from abm_jax.detection.regions import Region, copy_overlap
from abm_jax.detection.tiles import quantise

Kind = Literal["sum1", "max1"]
Maps = UInt16[np.ndarray, "orientations rows cols"]
KINDS: tuple[Kind, ...] = ("max1", "sum1")  # searches read every level, and sketches only a few


def cropped(maps: Maps, region: Region) -> Maps:
    """A region of a level's maps, with 0 beyond them."""
    piece = np.zeros((len(maps), *region.shape), maps.dtype)
    copy_overlap(maps, Region(0, 0, *maps.shape[1:]), piece, region)
    return piece


class Level:
    """SUM1 and MAX1 in units of saturation / `QUANTA`. `make` gives those of the kinds that it is asked."""

    def __init__(self, shape: tuple[int, int], make: Callable[[Sequence[Kind]], Sequence[Maps]]) -> None:
        self.region, self._make = Region(0, 0, *shape), make
        self._kept: dict[Kind, Maps] = {}

    @classmethod
    def of(cls, pyramid: Pyramid, scale: float) -> "Level":
        """A level of a photograph, which is not filtered yet."""

        def make(kinds: Sequence[Kind]) -> list[Maps]:
            level = pyramid.level(scale)
            return [
                level.quantised_max1(level.region)
                if kind == "max1"
                else quantise(level.sum1(level.region), pyramid.config)
                for kind in kinds
            ]

        return cls(level_region(pyramid.shape, scale).shape, make)

    def mapped(self, change: Callable[[Maps], Maps], shape: tuple[int, int] | None = None) -> "Level":
        """The level whose maps are these ones changed."""
        return Level(shape or self.region.shape, lambda kinds: list(map(change, self.read(kinds))))

    def read(self, kinds: Sequence[Kind]) -> list[Maps]:
        """Several kinds of map, from at most one filtering."""
        missing = [kind for kind in kinds if kind not in self._kept]
        maps = self._kept | dict(zip(missing, self._make(missing) if missing else (), strict=True))
        return [maps[kind] for kind in kinds]

    def keep(self, kinds: Sequence[Kind]) -> None:
        """Keep these kinds of map from now on, and no other."""
        self._kept = dict(zip(kinds, self.read(kinds), strict=True))

    @property
    def sum1(self) -> Maps:
        return self.read(["sum1"])[0]

    @property
    def max1(self) -> Maps:
        return self.read(["max1"])[0]

    def __getstate__(self) -> dict[str, Any]:
        """It travels as maps, since `make` cannot."""
        return {"region": self.region, "_kept": dict(zip(KINDS, self.read(KINDS), strict=True))}
