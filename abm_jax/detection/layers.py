"""Multi-scale templates in the ordinary search: their layers' maps are stacked as further planes."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt16

from abm_jax.core.elements import joined
from abm_jax.core.poses import Pose
from abm_jax.detection.filtered import FilteredImage
from abm_jax.detection.pyramid import Pyramid
from abm_jax.detection.regions import Region
from abm_jax.detection.results import Detection
from abm_jax.detection.scanning import Placements, prepare
from abm_jax.images import Grey
from abm_jax.multiscale import AnyTemplate, MultiScaleTemplate
from abm_jax.template import Template


class StackedLevel(NamedTuple):
    """One level of the pyramid, filtered for each layer. `scan` reads it as it does a `FilteredImage`."""

    layers: list[FilteredImage]
    region: Region

    def write_max1(self, out: UInt16[np.ndarray, "planes rows cols"], region: Region) -> None:
        for layer, planes in zip(self.layers, np.split(out, len(self.layers)), strict=True):
            layer.write_max1(planes, region)


class StackedPyramid(NamedTuple):
    """A photograph at any scale, for each layer."""

    layers: list[Pyramid]
    shape: tuple[int, ...]

    def level(self, scale: float) -> StackedLevel:
        levels = [pyramid.level(scale) for pyramid in self.layers]
        return StackedLevel(levels, levels[0].region)


def pyramid_for(photo: Grey, template: AnyTemplate) -> Pyramid | StackedPyramid:
    """The pyramid in which to search for a template."""
    if isinstance(template, Template):
        return Pyramid(photo, template.config)
    return StackedPyramid([Pyramid(photo, layer.config) for layer in template.layers], photo.shape)


def placements_for(template: AnyTemplate, poses: Sequence[Pose]) -> Placements:
    """`prepare`, with each element of a multi-scale template reading the planes of its own layer."""
    if isinstance(template, Template):
        return prepare(template, poses)
    placements, counts = prepare(template.flat, poses), [len(layer) for layer in template.layers]
    first_planes = np.arange(len(counts)) * placements.n_planes
    placements.offsets.orientations[:, : len(template)] += np.repeat(first_planes, counts)
    return placements._replace(n_planes=len(counts) * placements.n_planes)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MultiScaleDetection(Detection):
    """A match of a multi-scale template. `layers` holds each layer's own sketch and score."""

    template: MultiScaleTemplate  # type: ignore[assignment]
    layers: tuple[Detection, ...]

    @classmethod
    def of(cls, template: MultiScaleTemplate, layers: Sequence[Detection]) -> "MultiScaleDetection":
        """The layers' matches at one place, together. The finest gives the centre."""
        return cls(
            score=sum(layer.score for layer in layers),
            center=layers[0].center,
            **layers[0].pose._asdict(),
            elements=joined(layer.elements for layer in layers),
            template=template,
            layers=tuple(layers),
        )
