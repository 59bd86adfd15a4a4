"""AdaBoost over every window of a photograph, and its training with hard negatives."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy import ndimage, special

from abm_jax.detection.suppression import suppress
from abm_jax.images import Grey
from abm_jax.learning.boosting import Stumps, boost
from abm_jax.parallel import thread_map
from abm_jax.parsing.objects import windows
from abm_jax.parsing.objects.windows import Features, Size
from abm_jax.progress import progress_bar
from abm_jax.soundness import Sound, require

CONTEXT = 1.5  # a training example shows this much of its surroundings, at twice the window's resolution

_BLOCK = 16  # stumps between two rejections
_ROUNDS_PER_STAGE = 3 * _BLOCK
_MAX_OVERLAP = 0.4
_LEAST_NEGATIVES = 100
_SLACK = 0.8  # of the floors, in units of the votes' root sum of squares

Patches = Float[np.ndarray, "n rows cols"]
Boxes = Float[np.ndarray, "n 4"]


class Window(NamedTuple):
    """A box that AdaBoost takes for an object. Its `score` is in log-odds."""

    box: tuple[float, float, float, float]
    score: float

    @property
    def probability(self) -> float:
        """AdaBoost's probability that the object is there."""
        return float(special.expit(self.score))


class Background(NamedTuple):
    """A photograph to take negatives from, and a test of which boxes hold no object."""

    photo: Grey
    is_free: Callable[[Boxes], np.ndarray] | None = None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Cascade(Sound):
    """Boosted stumps that give up on a window as soon as its running vote falls too low.

    Attributes:
        size: The window, in pixels.
        features: The two boxes of each stump.
        floors: The least running vote after each block of 16 stumps.
        slope, even_vote: The log-odds are slope × (vote − even_vote).
    """

    size: Size
    features: Features
    stumps: Stumps
    floors: Float[np.ndarray, " blocks"]
    slope: float = 2.0
    even_vote: float = 0.0

    def check_relations(self) -> None:
        require(len(self.features) == len(self.stumps), "each stump needs one feature")
        require(
            len(self.floors) == -(-len(self.stumps) // _BLOCK),
            f"each block of {_BLOCK} stumps needs one floor",
        )
        require(windows.fit_window(self.features, self.size), "a feature lies outside the window")

    def __repr__(self) -> str:
        return f"Cascade({len(self.stumps)} stumps on windows of {self.size[0]}×{self.size[1]})"

    def _survivors(self, level: Grey, stride: int) -> tuple[np.ndarray, np.ndarray]:
        """The corners and votes of the windows that pass every floor."""
        tables = windows.integral_tables(level)
        n_rows, n_cols = np.subtract(level.shape, self.size) + 1
        thresholds, votes = self.stumps.thresholds.astype(np.float32), self.stumps.votes.astype(np.float32)

        def everywhere(channel: Any, row: Any, col: Any) -> np.ndarray:
            return tables[channel, row : row + n_rows : stride, col : col + n_cols : stride]

        def among_survivors(channel: Any, row: Any, col: Any) -> np.ndarray:
            return tables.take(np.ravel_multi_index((channel, row, col), tables.shape)[:, None] + origins)

        divisor = windows.contrast(everywhere, self.size)
        total = np.full(divisor.shape, -votes[:_BLOCK].sum())
        for feature, threshold, vote in zip(self.features[:_BLOCK], thresholds, votes, strict=False):
            total += (windows.differences(everywhere, feature) > threshold * divisor) * (2 * vote)
        rows, cols = np.nonzero(alive := total >= self.floors[0])
        origins, total, divisor = stride * (rows * tables.shape[2] + cols), total[alive], divisor[alive]
        for index, floor in enumerate(self.floors[1:], 1):
            if not len(total):
                break
            block = slice(index * _BLOCK, (index + 1) * _BLOCK)
            above = windows.differences(among_survivors, self.features[block]) > np.outer(
                thresholds[block], divisor
            )
            total += 2 * votes[block] @ above - votes[block].sum()
            origins, total, divisor = (values[total >= floor] for values in (origins, total, divisor))
        return np.column_stack(np.divmod(origins, tables.shape[2])), total

    def scan(self, photo: Grey, first_scale: float, stride: int = 1) -> tuple[Boxes, np.ndarray]:
        """The boxes and votes of all surviving windows, from `first_scale` times the window's size up."""

        def one(scaled: tuple[float, Grey]) -> np.ndarray:
            corners, votes = self._survivors(scaled[1], stride)
            return np.column_stack([scaled[0] * corners, scaled[0] * (corners + self.size), votes])

        found = np.vstack(
            [np.empty((0, 5)), *thread_map(one, windows.pyramid(photo, self.size, first_scale))]
        )
        return found[:, :4], found[:, 4]

    def detect(self, photo: Grey, *, min_height_px: float, min_log_odds: float, limit: int) -> list[Window]:
        """The best windows, no two on the same place."""
        boxes, votes = self.scan(photo, min_height_px / self.size[0])
        scores = self.slope * (votes - self.even_vote)
        boxes, scores = boxes[scores >= min_log_odds], scores[scores >= min_log_odds]
        best = suppress(scores, boxes, _MAX_OVERLAP, limit)
        return [Window(tuple(boxes[index].tolist()), float(scores[index])) for index in best]


def example(photo: Grey, box: Any, size: Size) -> Grey:
    """An object's window with its surroundings, as `train_cascade` takes it."""
    return windows.cut(
        photo, windows.grown(box, CONTEXT), (round(2 * CONTEXT * size[0]), round(2 * CONTEXT * size[1]))
    )


def jittered(
    examples: Patches, size: Size, count: int, rng: np.random.Generator, *, amount: float = 1.0, mirror: bool
) -> Patches:
    """Windows on the examples, each a little moved, scaled, turned, relit and sharpened."""
    patches, half = np.empty((count, *size), np.float32), np.array(size[::-1])
    for patch, index in zip(patches, itertools.cycle(rng.permutation(len(examples))), strict=False):
        angle, stretch = (
            rng.normal(0, 0.07 * amount),
            np.exp(amount * (rng.uniform(-0.1, 0.1) + rng.normal(0, 0.03, 2))),
        )
        stretch[0] *= rng.choice([-1, 1]) if mirror else 1
        linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
        shift = CONTEXT * half - linear @ half + rng.uniform(-1.3, 1.3, 2) * amount
        moved = Image.fromarray(examples[index]).transform(
            (2 * half).tolist(),
            Image.Transform.AFFINE,
            np.column_stack([linear, shift]).ravel().tolist(),
            Image.Resampling.BILINEAR,
        )
        patch[:] = np.asarray(moved.reduce(2))
    sharpening, gamma, gain, noise = rng.uniform(
        [0, -0.4, 0.5, 0], [1.6, 0.4, 1, 0.012], (count, 1, 1, 4)
    ).transpose(3, 0, 1, 2)
    patches += sharpening * (patches - ndimage.gaussian_filter(patches, (0, 0.8, 0.8)))
    return (gain * patches.clip(0, 1) ** np.exp(gamma) + noise * rng.normal(size=patches.shape)).astype(
        np.float32
    )


def _views(backgrounds: Sequence[Background], rng: np.random.Generator) -> Iterator[Background]:
    """The backgrounds without end. Those with no object come back mirrored, and later turned too."""
    for lap in itertools.count():
        for index in rng.permutation(len(backgrounds)):
            photo, is_free = backgrounds[index]
            if is_free is None:
                photo = np.rot90(photo[:, :: (-1) ** lap], lap // 2)
            yield Background(photo, is_free)


def _false_alarms(
    cascade: Cascade | None,
    size: Size,
    views: Iterator[Background],
    megapixels: float,
    count: int,
    rng: np.random.Generator,
) -> list[tuple[float, Grey, np.ndarray]]:
    """The vote, photograph and box of the cascade's worst mistakes; without one, of random windows."""
    found: list[tuple[float, Grey, np.ndarray]] = []
    searched = 0.0
    while searched < megapixels:
        photo, is_free = next(views)
        first_scale = max(1, np.sqrt(photo.size / 3e5)) * rng.uniform(1, 1.5)
        share = max(photo.size / first_scale**2 / 1e6, 0.005)
        quota = int(np.ceil(2 * count * min(share / megapixels, 1)))
        searched += share
        if cascade is None:
            sides = np.outer(first_scale * 2 ** rng.uniform(0, 2, quota), size)
            corners = rng.random((quota, 2)) * (photo.shape - sides)
            boxes, votes = np.hstack([corners, corners + sides]), rng.random(quota)
        else:
            boxes, votes = cascade.scan(photo, first_scale, stride=2)
        best = np.argsort(-votes)[: 30 * quota]
        best = best if is_free is None else best[is_free(boxes[best])]
        found += [(votes[k], photo, boxes[k]) for k in best[suppress(votes[best], boxes[best], 0.8, quota)]]
    return sorted(found, key=lambda item: -item[0])[:count]


def _extended(
    cascade: Cascade | None, positives: Patches, negatives: Patches, n_features: int, rng: np.random.Generator
) -> Cascade:
    """One more stage of boosting, on new random features, from the weights that the earlier ones leave."""
    size, is_positive = positives.shape[1:], np.arange(len(positives) + len(negatives)) < len(positives)
    values = windows.patch_features(np.concatenate([positives, negatives]))
    weights = np.ones(len(is_positive))
    if cascade is not None:
        weights = special.expit(np.where(is_positive, -1, 1) * cascade.stumps.vote(values(cascade.features)))
    weights = (weights + 1e-9) / np.where(
        is_positive, weights[is_positive].sum(), weights[~is_positive].sum()
    )
    pool = windows.random_features(size, n_features, rng)
    stumps = boost(values(pool), is_positive, _ROUNDS_PER_STAGE, weights=weights)
    features = pool[stumps.features]
    if cascade is not None:
        features = np.concatenate([cascade.features, features])
        stumps = Stumps(
            *map(np.concatenate, zip(vars(cascade.stumps).values(), vars(stumps).values(), strict=True))
        )
    stumps = dataclasses.replace(stumps, features=np.arange(len(features)))
    running = np.where(values(features)[is_positive] > stumps.thresholds, stumps.votes, -stumps.votes).cumsum(
        axis=1
    )
    ends = np.minimum(np.arange(_BLOCK, len(stumps) + _BLOCK, _BLOCK), len(stumps)) - 1
    # Unseen objects score lower than those trained on, and more so with each stump.
    slack = _SLACK * np.sqrt(np.cumsum(stumps.votes**2)[ends] * np.linspace(0, 1, len(ends)))
    # Easy examples, such as drawn letters, would set floors that real objects fail.
    floors = np.minimum(np.quantile(running[:, ends], 0.01, axis=0), 0.5) - slack
    return Cascade(size, features, stumps, floors)


def train_cascade(
    examples: Patches,
    backgrounds: Sequence[Background],
    *,
    effort: float,
    mirror: bool,
    rng: np.random.Generator,
    progress: bool,
) -> tuple[Cascade, Patches, list[Grey]]:
    """Boost in stages, each on newly jittered examples and on the false alarms so far.

    Returns the cascade, those false alarms, and some new ones as `example` cuts them.
    """
    size = (round(examples.shape[1] / CONTEXT / 2), round(examples.shape[2] / CONTEXT / 2))
    n_stages, count = max(2, round(5 * effort**0.5)), round(1500 * effort**0.5)
    views, cascade = _views(backgrounds, rng), None
    negatives: list[Grey] = []
    with progress_bar(n_stages, "boosting", "stage", shown=progress) as bar:
        for stage in range(n_stages):
            megapixels = 0.25 * effort**0.5 * (stage + 1)
            mistakes = _false_alarms(cascade, size, views, megapixels, count if stage else 2 * count, rng)
            negatives += [windows.cut(photo, box, size) for _, photo, box in mistakes]
            if len(negatives) < _LEAST_NEGATIVES:
                raise ValueError("too few windows are free of objects; give more or larger negatives")
            positives = jittered(examples, size, 2 * count, rng, mirror=mirror)
            cascade = _extended(
                cascade, positives, np.array(negatives[-3 * count :]), round(768 * effort**0.25), rng
            )
            bar.update()
    assert cascade is not None
    mistakes = _false_alarms(cascade, size, views, megapixels, count, rng)
    cascade = _calibrated(cascade, np.array([vote for vote, _, _ in mistakes]), megapixels)
    return cascade, np.array(negatives), [example(photo, box, size) for _, photo, box in mistakes[:100]]


def _calibrated(cascade: Cascade, false_votes: np.ndarray, megapixels: float) -> Cascade:
    """Fit an exponential tail to the false alarms, with even odds where there are five in a megapixel."""
    tail = false_votes[:60]
    if len(tail) < 10:
        return dataclasses.replace(cascade, even_vote=float(cascade.floors[-1]))
    slope = 1 / max(tail.mean() - tail[-1], 0.1)
    return dataclasses.replace(
        cascade, slope=float(slope), even_vote=float(tail[-1] + np.log(len(tail) / megapixels / 5) / slope)
    )
