"""Learning a multi-scale template: one shared sketch for each size of Gabor filter."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.images import ImagesLike, checked_size, image_list
from abm_jax.learning.supervised import checked_n_elements, learn
from abm_jax.multiscale import MultiScaleTemplate
from abm_jax.parallel import thread_map_if_small
from abm_jax.template import Template

DEFAULT_GABOR_SCALES = (0.7, 1.0, 1.4)  # filters of 17, 25 and 35 pixels

Count = int | Literal["auto"]


def layer_settings(
    gabor_scales: Sequence[float], n_elements: Count | Sequence[Count], config: Config
) -> list[tuple[Config, Count]]:
    """Each layer's settings and number of elements; `learn_multiscale` explains the arguments."""
    if np.ndim(gabor_scales) != 1 or not 0 < len(set(gabor_scales)) == len(gabor_scales):
        raise ValueError(f"gabor_scales must be a list of different numbers, not {gabor_scales!r}")
    configs = [
        config.replace(scale=scale).replace(
            max_shift=round(config.max_shift * scale / config.scale),
            window_radius=max(round(config.window_radius * scale / config.scale), 1),
        )
        for scale in gabor_scales
    ]
    counts: Any = n_elements
    if np.ndim(counts) == 0:
        finest = checked_n_elements(counts)
        # Longer strokes cover the same outline with fewer.
        shares = min(gabor_scales) / np.array(gabor_scales)
        counts = [finest if finest == "auto" else max(round(finest * share), 1) for share in shares]
    if len(counts) != len(configs):
        raise ValueError(f"n_elements must be one number, or one for each of the {len(configs)} gabor_scales")
    return list(zip(configs, map(checked_n_elements, counts), strict=True))


def learn_multiscale(
    images: ImagesLike,
    *,
    gabor_scales: Sequence[float] = DEFAULT_GABOR_SCALES,
    n_elements: Count | Sequence[Count] = 50,
    config: Config = DEFAULT_CONFIG,
    weights: Any = None,
    masks: ImagesLike | None = None,
    size: tuple[int, int] | None = None,
    progress: bool = False,
) -> MultiScaleTemplate:
    """Learn one template at each Gabor scale from the same aligned images.

    Args:
        images, weights, masks, size, progress: As for `learn`.
        gabor_scales: The `Config.scale` of each layer.
        n_elements: For the finest layer, the others getting fewer in proportion; or one for each layer.
        config: The other settings. Its shift and its window grow in proportion to each layer's scale.
    """
    settings = layer_settings(gabor_scales, n_elements, config)
    originals, masks = image_list(images), None if masks is None else image_list(masks)
    options = {"weights": weights, "masks": masks, "size": size, "progress": progress}

    def learn_layer(setting: tuple[Config, Count]) -> Template:
        return learn(originals, n_elements=setting[1], config=setting[0], **options)

    # Side by side, the layers' programs compile on all cores.
    pixels = (
        len(originals) * math.prod(checked_size(size)) if size is not None else sum(map(np.size, originals))
    )
    return MultiScaleTemplate(tuple(thread_map_if_small(learn_layer, settings, pixels)))
