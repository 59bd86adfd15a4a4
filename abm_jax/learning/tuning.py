"""Choosing a template's size, its elements' range and their number from held-out images."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.pooling import trace_back
from abm_jax.drawable import Drawable
from abm_jax.images import Grey, ImagesLike, image_list, load_images, resize
from abm_jax.learning.alignment import distinct
from abm_jax.learning.engine import checked_count
from abm_jax.learning.supervised import sketch_maps
from abm_jax.learning.training_maps import TrainingMaps
from abm_jax.parallel import thread_map, thread_map_if_small
from abm_jax.photographs import background_photographs
from abm_jax.progress import progress_bar
from abm_jax.saving import Savable
from abm_jax.template import MAX_ELEMENTS, MAX_SIDE_PX, Template

_N_NEGATIVES = 96
_LEAST_SPREAD = 1e-3


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tuning(Drawable, Savable):
    """How well each setting does on held-out images, and the template of the best.

    Attributes:
        template: Learned from all images. Its `size`, `config.max_shift` and length are the choice.
        sizes, max_shifts, counts: The candidates, along the three axes of the tables.
        separations: The mean score of held-out images less that of negatives, in standard deviations (d′).
        log_likelihoods: The mean score of held-out images. It grows with freedom, so it decides nothing.
    """

    template: Template
    sizes: tuple[tuple[int, int], ...]
    max_shifts: tuple[int, ...]
    counts: tuple[int, ...]
    separations: Float[np.ndarray, "sizes shifts counts"]
    log_likelihoods: Float[np.ndarray, "sizes shifts counts"]

    def __repr__(self) -> str:
        return f"Tuning({self.template}, separation {self.separations.max():.2f})"


def _background_crops(shape: np.ndarray, generator: np.random.Generator) -> list[Grey]:
    """Pieces of the bundled photographs in the images' shape, so that both are resampled alike."""
    crops = []
    for photo in itertools.islice(itertools.cycle(background_photographs()), _N_NEGATIVES):
        rows, cols = np.ceil(shape * min(1, *(np.divide(photo.shape, 2) / shape))).astype(int)
        top, left = generator.integers(np.subtract(photo.shape, (rows, cols)))
        crops.append(resize(photo[top : top + rows, left : left + cols], tuple(np.ceil(shape).astype(int))))
    return crops


def _scores(
    sum1: np.ndarray, template: Template, counts: Sequence[int]
) -> Float[np.ndarray, "images counts"]:
    """The scores under the template's first elements, which are what a shorter pursuit would select."""
    gains = template.weights * trace_back(sum1, template.elements, template.config)[1] - template.log_z
    return gains.cumsum(axis=1)[:, np.minimum(counts, len(template)) - 1]


def _candidates(values: Sequence[int], name: str, least: int, most: int) -> tuple[int, ...]:
    if not np.size(values):
        raise ValueError(f"{name} is empty; give one or more candidates")
    return tuple(sorted({checked_count(value, name, least, most) for value in np.ravel(values)}))


def tune(
    images: ImagesLike,
    *,
    negatives: ImagesLike | None = None,
    sides_px: Sequence[int] = (70, 100, 140),
    max_shifts: Sequence[int] = (1, 3, 6),
    n_elements: Sequence[int] = (10, 20, 30, 50, 75, 100, 150),
    n_folds: int = 4,
    config: Config = DEFAULT_CONFIG,
    seed: int = 0,
    progress: bool = False,
) -> Tuning:
    """Learn a template with the settings that best separate held-out images from background.

    Args:
        images: Roughly aligned images, as for `learn`; at least `n_folds`. Leave out near-duplicates.
        negatives: Crops without the object; by default, pieces of the bundled photographs.
        sides_px: Candidate sizes, as the side of a square of the box's area. The images' shape is kept.
        max_shifts, n_elements: Candidates for `Config.max_shift` and for the number of strokes.
        n_folds: The images are split into this many groups, and each is held out in turn.
        config: The other settings.
        seed: Fixes the groups and the default negatives.
        progress: Whether long work shows a bar on the terminal.
    """
    shifts, counts = (
        _candidates(max_shifts, "max_shifts", 0, 24),
        _candidates(n_elements, "n_elements", 1, MAX_ELEMENTS),
    )
    sides, generator = _candidates(sides_px, "sides_px", 8, MAX_SIDE_PX), np.random.default_rng(seed)
    images = image_list(images)
    firsts, _ = distinct(images)
    images = [images[index] for index in firsts]
    n_folds = checked_count(n_folds, f"n_folds, for {len(images)} distinct images,", 2, max(len(images), 2))
    if len(images) < n_folds:
        raise ValueError("tuning holds images out, so it needs at least 2 distinct ones")
    folds = generator.permutation(len(images)) % n_folds
    shape = np.median([image.shape for image in images], axis=0)
    sizes = [tuple(np.round(side * shape / np.sqrt(shape.prod())).astype(int).tolist()) for side in sides]
    others = (
        _background_crops(shape * min(1, max(sides) / shape.min()), generator)
        if negatives is None
        else image_list(negatives)
    )

    def held_out(
        sum1: np.ndarray, background: np.ndarray, shift: int
    ) -> tuple[np.ndarray, np.ndarray, Template]:
        # Every size is sketched in a corner of the largest box, so that they share their programs.
        maps, (rows, cols) = (
            TrainingMaps(len(images), sizes[-1], config.replace(max_shift=shift)),
            sum1.shape[2:],
        )
        allowed = np.zeros(maps.size, bool)
        maps.sum1[..., :rows, :cols], allowed[:rows, :cols] = sum1, True

        def sketch(is_teacher: np.ndarray) -> Template:
            return sketch_maps(maps, is_teacher * 1.0, counts[-1], allowed=allowed).replace(size=(rows, cols))

        def fold(index: int) -> tuple[np.ndarray, np.ndarray]:
            template = sketch(folds != index)
            return _scores(sum1, template, counts)[folds == index], _scores(background, template, counts)

        template = sketch(np.ones(len(images), bool))
        own, other = map(np.concatenate, zip(*thread_map(fold, range(n_folds)), strict=True))
        spread = np.maximum(np.sqrt((own.var(axis=0) + other.var(axis=0)) / 2), _LEAST_SPREAD)
        return (own.mean(axis=0) - other.mean(axis=0)) / spread, own.mean(axis=0), template

    results = []
    with progress_bar(len(sizes) * len(shifts), "tuning", "setting", shown=progress) as bar:
        for size in sizes:
            # SUM1 does not depend on the shift, so each size is filtered once.
            sum1, background = (
                TrainingMaps.from_images(load_images(crops, size=size), config).sum1
                for crops in (images, others)
            )
            each_shift = functools.partial(held_out, sum1, background)
            results += thread_map_if_small(each_shift, shifts, len(images) * math.prod(sizes[-1]))
            bar.update(len(shifts))
    separations, likelihoods, templates = zip(*results, strict=True)
    setting, count = divmod(int(np.argmax(separations)), len(counts))
    table = (len(sizes), len(shifts), len(counts))
    return Tuning(
        template=templates[setting].select(slice(counts[count])),
        sizes=tuple(sizes),
        max_shifts=shifts,
        counts=counts,
        separations=np.reshape(separations, table),
        log_likelihoods=np.reshape(likelihoods, table),
    )
