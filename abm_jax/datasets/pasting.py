"""Hiding photographs in larger ones, so that no fixed box finds their objects."""

import dataclasses

import numpy as np

from abm_jax.datasets.dataset import Dataset
from abm_jax.images import ImagesLike, checked_size, image_list, resize, resize_colour


def pasted(
    objects: Dataset,
    backgrounds: ImagesLike,
    *,
    size: tuple[int, int] = (320, 480),
    scale_range: tuple[float, float] = (0.8, 1.25),
    seed: int = 0,
) -> Dataset:
    """Each photograph with its boxes, rescaled at random, anywhere on a background stretched to `size`.

    Boolean masks follow, and so do colours, where the photographs have them.
    """
    generator, scenes, size = np.random.default_rng(seed), image_list(backgrounds), checked_size(size)
    order = np.resize(generator.permutation(len(scenes)), len(objects))
    samples = []
    tinted = any(sample.colour is not None for sample in objects.samples)
    grounds = backgrounds.colours if tinted and isinstance(backgrounds, Dataset) else scenes
    for sample, scene in zip(objects.samples, order, strict=True):
        zoom = np.exp(generator.uniform(*np.log(scale_range)))
        rows, cols = (round(side * zoom) for side in sample.image.shape)
        if rows > size[0] or cols > size[1]:
            raise ValueError(
                f"{sample.id}, rescaled to {rows}×{cols}, does not fit {size}; give a larger size"
            )
        top, left = generator.integers(np.subtract(size, (rows, cols)) + 1)
        image, window = resize(scenes[scene], size).copy(), np.s_[top : top + rows, left : left + cols]
        image[window] = resize(sample.image, (rows, cols))
        mask = colour = None
        if sample.mask is not None and sample.mask.dtype == bool:
            mask = np.zeros(size, bool)
            mask[window] = resize(sample.mask, (rows, cols)) > 0.5
        if sample.colour is not None:
            colour = resize_colour(grounds[scene], size)
            colour[window] = resize_colour(sample.colour, (rows, cols))
        boxes = sample.boxes * np.tile(np.divide((rows, cols), sample.image.shape), 2) + [top, left] * 2
        samples.append(
            dataclasses.replace(sample, image=image, boxes=boxes, mask=mask, poses=(), colour=colour)
        )
    return dataclasses.replace(objects, samples=tuple(samples))
