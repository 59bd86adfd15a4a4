"""Generated people in colour, with maps of their parts: an offline stand-in for the pedestrians."""

import numpy as np
from PIL import Image, ImageDraw

from abm_jax.datasets.dataset import Dataset, Sample
from abm_jax.datasets.generated import CREDIT, clutter
from abm_jax.images import load_image

_ROWS, _COLS = 96, 48
_HAIR, _FACE, _UPPER, _LOWER, _ARMS, _LEGS = range(1, 7)


def walkers(n: int = 40, *, seed: int = 0) -> Dataset:
    """People of 96×48 who stride on clutter, in clothes of any colour, labelled as the `pedestrians` are."""
    samples = []
    for index, ground in enumerate(clutter(n, size=(_ROWS, _COLS), seed=seed)):
        rng = np.random.default_rng([seed, index])
        labels, paints = _figure(rng), rng.uniform(0, 1, (7, 3))
        paints[_HAIR] *= 0.25
        paints[[_FACE, _ARMS, _LEGS]] = np.array([0.95, 0.75, 0.6]) * rng.uniform(0.5, 1)
        scene = np.where(labels[..., None] > 0, paints[labels], ground[..., None] + (paints[0] - 0.5) / 3)
        colour = (scene + rng.normal(0, 0.04, scene.shape)).clip(0, 1).astype(np.float32)
        samples.append(
            Sample(load_image(colour), mask=labels, id=f"walkers/{index}", label="walker", colour=colour)
        )
    return Dataset("walkers", tuple(samples), CREDIT)


def _figure(rng: np.random.Generator) -> np.ndarray:
    canvas = Image.new("L", (_COLS, _ROWS))
    pen = ImageDraw.Draw(canvas)
    middle, hip = _COLS / 2 + rng.uniform(-4, 4), rng.uniform(46, 56)
    stride, swing, girth, hem = rng.uniform([3, 0, 6, 0.5], [16, 9, 10, 1])
    for side in (-1, 1):
        top, foot = np.array([middle + 3 * side, hip - 2]), np.array([middle + stride * side, _ROWS - 3])
        pen.line([*top, *foot], _LEGS, 5)
        pen.line([*top, *(top + hem * (foot - top))], _LOWER, 9)
        pen.line([middle + girth * side, 23, middle + (girth + 2 + swing) * side, hip], _ARMS, 4)
    pen.rounded_rectangle([middle - girth, 17, middle + girth, hip], 4, _UPPER)
    pen.ellipse([middle - 6, 2, middle + 6, 17], _FACE)
    pen.pieslice([middle - 6, 2, middle + 6, 17], 180, 360, _HAIR)
    return np.array(canvas)
