"""Training a detector's first stage: the box, the resolution and the template, from boxed objects."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from abm_jax.images import Grey
from abm_jax.learning.discriminative import adjust
from abm_jax.learning.supervised import TrainingMaps, sketch_maps
from abm_jax.parallel import thread_map
from abm_jax.recognition.detector import Proposer
from abm_jax.recognition.features import Layout, describe
from abm_jax.recognition.kernels import Embedding, likeness
from abm_jax.recognition.mounting import fill_their_pictures
from abm_jax.recognition.windows import Cutter, Windows

_MARGIN = 0.1
_SIDES_PX = (48, 80)  # the template's side follows the objects' own, within these
_PIXELS_PER_ELEMENT = 64
_MAX_CROPS = 200
_N_BACKGROUNDS = 300
_STRETCH_STEP = 1.35
_SIZE_POWER = 2.0  # a photograph has a quarter as many windows of twice the side


def _facing_the_other_way(crops: Sequence[Grey], layout: Layout) -> Bool[np.ndarray, " crops"]:
    """Which crops to mirror so that all look most alike; the smaller party is the one to turn."""
    features = np.stack(thread_map(lambda crop: describe(crop, layout), crops))
    vectors = Embedding.of(features)(features)
    plain, mirror = likeness(vectors, vectors)
    turned = np.linalg.eigh(plain - mirror)[1][:, -1] < 0
    return ~turned if turned.mean() > 0.5 else turned


def train_proposer(
    photos: Sequence[Grey],
    boxes: Sequence[Float[np.ndarray, "objects 4"]],
    backgrounds: Sequence[Grey],
    mirror: bool,
    rng: np.random.Generator,
) -> Proposer:
    """Learn a template from the boxes, and weigh its elements against windows of the backgrounds."""
    owners = np.repeat(np.arange(len(photos)), list(map(len, boxes))).tolist()
    objects = Windows.around(np.concatenate(boxes))
    sides, aspects = np.sqrt(objects.sizes.prod(axis=1)), objects.sizes[:, 1] / objects.sizes[:, 0]
    aspect, smaller = float(np.median(aspects)), np.percentile(sides, 10)
    # Objects that fill their pictures show no surroundings to learn from.
    margin = 0.0 if fill_their_pictures(photos, boxes) else _MARGIN
    side = 8 * round(np.clip(smaller * (1 + 2 * margin), *_SIDES_PX) / 8)
    layout = Layout(aspect, (side,), 8)
    size = max(round(np.sqrt(side**2 / aspect)), 8), max(round(np.sqrt(side**2 * aspect)), 8)

    chosen = rng.permutation(len(owners))[:_MAX_CROPS].tolist()
    crops = thread_map(lambda index: Cutter(photos[owners[index]]).cut(objects, index, size, margin), chosen)
    if mirror:
        turned = _facing_the_other_way(crops, layout)
        crops = [crop[:, ::-1] if turn else crop for crop, turn in zip(crops, turned, strict=True)]
    maps = TrainingMaps.from_images(np.array(crops), layout.config)
    template = sketch_maps(maps, np.ones(len(crops)), side**2 // _PIXELS_PER_ELEMENT)
    seeds = rng.integers(2**31, size=_N_BACKGROUNDS).tolist()
    cutter = functools.cache(lambda index: Cutter(backgrounds[index]))
    others = thread_map(
        lambda seed: cutter(seed % len(backgrounds)).anywhere(size, np.random.default_rng(seed)), seeds
    )

    steps = np.round(np.log(np.percentile(aspects, [5, 95]) / aspect) / np.log(_STRETCH_STEP)).clip(-3, 3)
    return Proposer(
        template=adjust(template, crops, others),
        size=(max(round(smaller / np.sqrt(aspect)), 1), max(round(smaller * np.sqrt(aspect)), 1)),
        margin=margin,
        stretches=tuple((_STRETCH_STEP ** np.arange(steps[0], steps[1] + 1)).tolist()),
        mirror=mirror,
        size_power=_SIZE_POWER,
    )
