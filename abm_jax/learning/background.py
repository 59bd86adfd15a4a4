"""The background model q, pooled from natural photographs."""

import functools
from collections.abc import Sequence

import numpy as np

from abm_jax.core.background import Background, histogram
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.detection.pyramid import Pyramid
from abm_jax.images import Grey, ImagesLike, image_list
from abm_jax.photographs import background_photographs, texture_photographs

_SAMPLES = 2**17  # from each photograph; a fixed number compiles once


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


@functools.lru_cache(maxsize=64)
def _default_background(config: Config) -> Background:
    return _pool(background_photographs() + texture_photographs(), config)


def pool_background(photos: ImagesLike | None = None, *, config: Config = DEFAULT_CONFIG) -> Background:
    """The distribution q of SUM1 over your photographs, or over the bundled ones, to give to `learn`."""
    if photos is not None:
        return _pool(image_list(photos), config)
    # SUM1 does not depend on the other settings, so their variants share one background.
    plain = Config(
        **{
            name: getattr(config, name)
            for name in ["scale", "n_orientations", "saturation", "window_radius", "floor"]
        },
        max_turn=min(1, (config.n_orientations - 1) // 2),
    )
    return _default_background(plain)
