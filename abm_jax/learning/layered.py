"""The engine's store and sketch for multi-scale templates, whose layers' scores add before the search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from abm_jax.detection.layers import StackedPyramid, placements_for
from abm_jax.detection.scanning import Placements
from abm_jax.learning.engine import Sketch
from abm_jax.learning.levels import Kind, Level, Maps
from abm_jax.learning.matches import Matches
from abm_jax.learning.store import MapStore
from abm_jax.multiscale import AnyTemplate, MultiScaleTemplate


def _stacked(levels: Sequence[Level]) -> Level:
    def make(kinds: Sequence[Kind]) -> list[Maps]:
        return [np.concatenate(maps) for maps in zip(*(level.read(kinds) for level in levels), strict=True)]

    return Level(levels[0].region.shape, make)


class LayeredStore(MapStore):
    """Stores of the same photographs at several Gabor scales, the finest first, searched as one."""

    def __init__(self, layers: Sequence[MapStore], sketches: Sequence[Sketch]) -> None:
        vars(self).update(vars(layers[0]))
        self._layers = list(zip(layers, sketches, strict=True))
        self.levels = [
            {scale: _stacked([layer.levels[image][scale] for layer in layers]) for scale in levels}
            for image, levels in enumerate(layers[0].levels)
        ]
        stacks = zip(*(layer.pyramids for layer in layers), strict=True)
        self.pyramids: list[Any] = [StackedPyramid(list(stack), stack[0].shape) for stack in stacks]

    def prepare(self, template: AnyTemplate) -> Placements:
        return placements_for(template, self.space.poses)

    def sketch(self, _: MapStore, matches: Matches, room: int) -> Any:
        """The `Sketch` that learns every layer from the same matches."""
        return MultiScaleTemplate(tuple(sketch(layer, matches, room) for layer, sketch in self._layers))
