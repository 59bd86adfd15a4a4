"""Built-in test scenes: faces and words planted in a photograph, with their boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from abm_jax.images import Grey, ImageLike, load_image
from abm_jax.parsing.objects import lettering


def planted(
    backdrop: ImageLike,
    items: Sequence[Any],
    *,
    font: str = "DejaVuSans-Bold",
    em_px: int = 28,
    seed: int = 0,
) -> tuple[Grey, Float[np.ndarray, "items 4"]]:
    """Put each item in its own band of a photograph, and return the scene and the items' boxes.

    An item is a picture, or a word, which is drawn on a sign.
    """
    rng, scene, boxes = np.random.default_rng(seed), load_image(backdrop).copy(), []
    band = len(scene) // max(len(items), 1)
    for index, item in enumerate(items):
        margin = em_px // 3 if isinstance(item, str) else 0
        if isinstance(item, str):
            paper, colour = rng.permutation([rng.uniform(0.1, 0.3), rng.uniform(0.7, 0.9)])
            cover = np.pad(lettering.ink(item, font, em_px), margin)
            item = paper + (colour - paper) * cover + rng.normal(0, 0.01, cover.shape)
        rows, cols = (item := load_image(item)).shape
        if rows > band or cols > scene.shape[1]:
            raise ValueError(f"item {index} is {rows}×{cols}, but its band is {band}×{scene.shape[1]}")
        top, left = index * band + rng.integers(band - rows + 1), rng.integers(scene.shape[1] - cols + 1)
        scene[top : top + rows, left : left + cols] = item
        boxes.append((top + margin, left + margin, top + rows - margin, left + cols - margin))
    return scene, np.array(boxes, float).reshape(-1, 4)
