"""The engine's store and sketch for multi-scale templates, whose layers' scores add before the search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from abm_jax.detection.layers import StackedPyramid, placements_for
from abm_jax.detection.scanning import Placements
from abm_jax.learning.engine import Sketch
from abm_jax.learning.matches import Matches
from abm_jax.learning.store import Level, MapStore
from abm_jax.multiscale import AnyTemplate, MultiScaleTemplate


class LayeredStore(MapStore):
    """Stores of the same photographs at several Gabor scales, the finest first, searched as one."""

    def __init__(self, layers: Sequence[MapStore], sketches: Sequence[Sketch]) -> None:
        vars(self).update(vars(layers[0]))
        self._layers = list(zip(layers, sketches, strict=True))
        self.levels = [
            {
                scale: Level(
                    level.sum1, np.concatenate([layer.levels[image][scale].max1 for layer in layers])
                )
                for scale, level in levels.items()
            }
            for image, levels in enumerate(layers[0].levels)
        ]
        stacks = zip(*(layer.pyramids for layer in layers), strict=True)
        self.pyramids: list[Any] = [StackedPyramid(list(stack), stack[0].shape) for stack in stacks]

    def prepare(self, template: AnyTemplate) -> Placements:
        return placements_for(template, self.space.poses)

    def sketch(self, _: MapStore, matches: Matches, room: int) -> Any:
        """The `Sketch` that learns every layer from the same matches."""
        return MultiScaleTemplate(tuple(sketch(layer, matches, room) for layer, sketch in self._layers))
