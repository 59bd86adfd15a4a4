"""A template with one layer of elements for each size of Gabor filter."""

import dataclasses
import functools
from typing import Any, TypeVar

import numpy as np

from abm_jax.drawable import Drawable
from abm_jax.saving import Savable
from abm_jax.template import ELEMENT_FIELDS, Calibration, Template


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MultiScaleTemplate(Drawable, Savable):
    """Templates of one object in one box, at different Gabor scales. Their scores add.

    `detect`, `calibrate`, `score`, `sketch`, `responses` and `adjust` take it as they take a `Template`.

    Attributes:
        layers: The templates, which are put in order with the finest first.
        calibration: Set by `calibrate`, for the layers together.
    """

    layers: tuple[Template, ...]
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        if not self.layers or not all(isinstance(layer, Template) for layer in self.layers):
            raise ValueError("the layers must be one or more templates from learn")
        shared = {(layer.size, layer.config.n_orientations, layer.config.saturation) for layer in self.layers}
        if len(shared) > 1:
            raise ValueError(
                f"the layers must share their size, n_orientations and saturation: {self.layers}"
            )
        object.__setattr__(self, "layers", tuple(sorted(self.layers, key=lambda layer: layer.config.scale)))

    @property
    def size(self) -> tuple[int, int]:
        """The box, as (rows, cols)."""
        return self.layers[0].size

    @functools.cached_property
    def flat(self) -> Template:
        """All elements, layer by layer: their geometry and weights, but the finest layer's filters."""
        return self.layers[0].replace(
            **{name: np.concatenate([vars(layer)[name] for layer in self.layers]) for name in ELEMENT_FIELDS}
        )

    def __len__(self) -> int:
        return sum(map(len, self.layers))

    def replace(self, *, calibration: Calibration | None = None, **per_element: Any) -> "MultiScaleTemplate":
        """A copy with a calibration, or with other `weights`, `log_z`, … in the order of `flat`."""
        if unknown := per_element.keys() - ELEMENT_FIELDS.keys():
            raise ValueError(
                f"{', '.join(sorted(unknown))} cannot be replaced in all layers; change each one"
            )
        flat, ends = self.flat.replace(**per_element), np.cumsum([len(layer) for layer in self.layers])
        layers = [
            flat.select(slice(end - len(layer), end)).replace(config=layer.config)
            for layer, end in zip(self.layers, ends, strict=True)
        ]
        return MultiScaleTemplate(tuple(layers), calibration)

    def __repr__(self) -> str:
        counts = " + ".join(str(len(layer)) for layer in self.layers)
        scales = ", ".join(f"{layer.config.scale:g}" for layer in self.layers)
        calibrated = ", calibrated" if self.calibration else ""
        return f"MultiScaleTemplate({counts} elements at {scales}, {self.size[0]}×{self.size[1]}{calibrated})"


AnyTemplate = Template | MultiScaleTemplate
SameTemplate = TypeVar("SameTemplate", Template, MultiScaleTemplate)  # what goes in comes out
