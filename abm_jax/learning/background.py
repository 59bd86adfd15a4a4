"""The background model q, pooled from natural photographs."""

from collections.abc import Sequence

import numpy as np

from abm_jax.core.background import Background, histogram
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.detection.pyramid import Pyramid
from abm_jax.images import Grey, ImagesLike, image_list
from abm_jax.photographs import background_photographs, texture_photographs

_SAMPLES = 2**17  # from each photograph; a fixed number compiles once

_defaults: dict[Config, Background] = {}


def _sample(maps: np.ndarray) -> np.ndarray:
    return maps.ravel()[np.random.default_rng(0).integers(maps.size, size=_SAMPLES)]


def _pool(photos: Sequence[Grey], config: Config) -> Background:
    parts = []
    for photo in photos:
        level = Pyramid(photo, config).level(1.0)
        strips = level.region.split(max(4_000_000 // photo.shape[1], 1), photo.shape[1])
        for strip in (strip.clipped_to(level.region) for strip in strips):
            parts.append((histogram(_sample(level.sum1(strip)), config.saturation), np.prod(strip.shape)))
    histograms, pixels = zip(*parts, strict=True)
    probabilities = np.average([part.probabilities for part in histograms], axis=0, weights=pixels)
    if probabilities[0] > 1 - 1e-6:
        raise ValueError("the background photographs are blank")
    return Background(np.asarray(histograms[0].responses, float), probabilities)


def _plain(config: Config) -> Config:
    """SUM1 does not depend on the other settings, so their variants share one background."""
    names = ["scale", "n_orientations", "saturation", "window_radius", "floor"]
    kept = {name: getattr(config, name) for name in names}
    return Config(**kept, max_turn=min(1, (config.n_orientations - 1) // 2))


def has_default_background(config: Config) -> bool:
    """Whether the bundled photographs have been pooled for these settings."""
    return _plain(config) in _defaults


def pool_background(photos: ImagesLike | None = None, *, config: Config = DEFAULT_CONFIG) -> Background:
    """The distribution q of SUM1 over your photographs, or over the bundled ones, to give to `learn`."""
    if photos is not None:
        return _pool(image_list(photos), config)
    if (plain := _plain(config)) not in _defaults:
        _defaults[plain] = _pool(background_photographs() + texture_photographs(), plain)
    return _defaults[plain]
