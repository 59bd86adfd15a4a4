"""Hiding photographs in larger ones, so that no fixed box finds their objects."""

import dataclasses

import numpy as np

from abm_jax.datasets.dataset import Dataset, Sample
from abm_jax.images import ImagesLike, checked_size, image_list, resize


def pasted(
    objects: Dataset,
    backgrounds: ImagesLike,
    *,
    size: tuple[int, int] = (320, 480),
    scale_range: tuple[float, float] = (0.8, 1.25),
    seed: int = 0,
) -> Dataset:
    """Each photograph with its boxes, rescaled at random, anywhere on a background stretched to `size`."""
    generator, scenes, size = np.random.default_rng(seed), image_list(backgrounds), checked_size(size)
    order = np.resize(generator.permutation(len(scenes)), len(objects))
    samples = []
    for sample, scene in zip(objects.samples, order, strict=True):
        zoom = np.exp(generator.uniform(*np.log(scale_range)))
        rows, cols = (round(side * zoom) for side in sample.image.shape)
        if rows > size[0] or cols > size[1]:
            raise ValueError(
                f"{sample.id}, rescaled to {rows}×{cols}, does not fit {size}; give a larger size"
            )
        top, left = generator.integers(np.subtract(size, (rows, cols)) + 1)
        image = resize(scenes[scene], size).copy()
        image[top : top + rows, left : left + cols] = resize(sample.image, (rows, cols))
        boxes = sample.boxes * np.tile(np.divide((rows, cols), sample.image.shape), 2) + [top, left] * 2
        samples.append(Sample(image, boxes, id=sample.id, label=sample.label, split=sample.split))
    return dataclasses.replace(objects, samples=tuple(samples))
