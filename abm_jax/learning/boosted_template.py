"""AdaBoost with every orientation and position of SUM1 or MAX1 as a feature: the discriminative rival."""

import dataclasses
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from abm_jax.core import filters, pooling
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import Elements
from abm_jax.drawable import Drawable
from abm_jax.images import ImagesLike, load_images
from abm_jax.learning.boosting import Stumps, boost
from abm_jax.learning.transforms import map_each
from abm_jax.parallel import thread_map
from abm_jax.saving import Savable

Layer = Literal["sum1", "max1"]
Maps = Float[np.ndarray, "images orientations rows cols"]


def _layer(crop: np.ndarray, layer: Layer, config: Config) -> np.ndarray:
    if layer not in ("sum1", "max1"):
        raise ValueError(f'layer must be "sum1" or "max1", not {layer!r}')
    sum1 = filters.sum1(crop, config)
    return np.asarray(sum1 if layer == "sum1" else pooling.max1(sum1, config))


def layer_maps(images: ImagesLike, layer: Layer = "max1", *, config: Config = DEFAULT_CONFIG) -> Maps:
    """The SUM1 or MAX1 maps of aligned crops, to boost on many times."""
    return map_each(lambda crop: _layer(crop, layer, config), load_images(images))


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BoostedTemplate(Drawable, Savable):
    """Threshold tests on elements of a layer. The stumps' features index the flattened maps of the box."""

    stumps: Stumps
    layer: Layer
    size: tuple[int, int]
    config: Config

    @property
    def elements(self) -> Elements:
        """The element that each stump tests."""
        return Elements(*np.unravel_index(self.stumps.features, (self.config.n_orientations, *self.size)))

    def __len__(self) -> int:
        return len(self.stumps)

    def __repr__(self) -> str:
        return f"BoostedTemplate({len(self)} tests of {self.layer.upper()}, {self.size[0]}×{self.size[1]})"

    def first(self, count: int) -> "BoostedTemplate":
        """What boosting would have returned after `count` rounds."""
        return dataclasses.replace(self, stumps=self.stumps.first(count))

    def score_maps(self, maps: Maps) -> Float[np.ndarray, " images"]:
        """The summed vote on the maps from `layer_maps`."""
        if maps.shape[1:] != (expected := (self.config.n_orientations, *self.size)):
            raise ValueError(f"each image's maps must have the shape {expected}, not {maps.shape[1:]}")
        return self.stumps.score(maps.reshape(len(maps), -1))

    def score(self, images: ImagesLike) -> Float[np.ndarray, " images"]:
        """The summed vote on each aligned crop, which is positive for the object."""

        def vote(crop: np.ndarray) -> np.ndarray:
            return self.score_maps(_layer(crop, self.layer, self.config)[None])

        return np.concatenate(thread_map(vote, load_images(images, size=self.size)))


def boost_maps(
    maps: Maps,
    is_positive: Any,
    *,
    layer: Layer,
    n_features: int = 50,
    step_px: int = 1,
    config: Config = DEFAULT_CONFIG,
) -> BoostedTemplate:
    """`boost_template`, given the result of `layer_maps` for the same layer and config."""
    if not (isinstance(step_px, int) and step_px >= 1):
        raise ValueError(f"step_px must be a whole number from 1, not {step_px!r}")
    tried = np.s_[..., ::step_px, ::step_px]
    stumps = boost(maps[tried].reshape(len(maps), -1), is_positive, n_features)
    in_box = np.arange(maps[0].size).reshape(maps.shape[1:])[tried].ravel()
    stumps = dataclasses.replace(stumps, features=in_box[stumps.features])
    return BoostedTemplate(stumps=stumps, layer=layer, size=(maps.shape[2], maps.shape[3]), config=config)


def boost_template(
    positives: ImagesLike,
    negatives: ImagesLike,
    *,
    n_features: int = 50,
    layer: Layer = "max1",
    step_px: int = 1,
    config: Config = DEFAULT_CONFIG,
    size: tuple[int, int] | None = None,
) -> BoostedTemplate:
    """Select elements by AdaBoost, to tell aligned positives from negatives.

    Args:
        positives, negatives: Crops with and without the object.
        n_features: Rounds of boosting. It stops early if one test alone separates the training images.
        layer: "max1" lets each element move as in an active basis, and "sum1" does not.
        step_px: Try only every so many rows and columns.
        config: The filters and the elements' freedom.
        size: The box into which all crops are fitted; by default the positives' median size.
    """
    objects = load_images(positives, size=size)
    crops = np.concatenate([objects, load_images(negatives, size=(objects.shape[1], objects.shape[2]))])
    maps, is_positive = layer_maps(crops, layer, config=config), np.arange(len(crops)) < len(objects)
    return boost_maps(maps, is_positive, layer=layer, n_features=n_features, step_px=step_px, config=config)
