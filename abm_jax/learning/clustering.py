"""Clustering by a mixture of templates: EM, or k-means with active correlation."""

import dataclasses
import functools
import math
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.detection.tiles import QUANTA
from abm_jax.drawable import Drawable
from abm_jax.images import ImagesLike, load_images
from abm_jax.learning.alignment import distinct
from abm_jax.learning.correlation import correlate_maps
from abm_jax.learning.engine import (
    Run,
    Sketch,
    Step,
    alternate,
    best_first,
    checked_count,
    mixture,
    run_all,
    sketch_matches,
    sketcher,
)
from abm_jax.learning.local import local_start
from abm_jax.learning.matches import Matches
from abm_jax.learning.partition import partition
from abm_jax.learning.similarity import Similarity, compare
from abm_jax.learning.store import MAX_CROP_SIDE_PX, CropStore, MapStore
from abm_jax.saving import Savable
from abm_jax.template import MAX_ELEMENTS, Template

METHODS = ("em", "hard", "kmeans")
STARTS = ("similarity", "random", "local")
_FOLDS = 3
_CLEAR_ERRORS = 2  # standard errors
_USUAL_DENSITY, _MOST_USUAL_ELEMENTS = 1.6, 250  # elements to a square of the filters' radius, and in all
_MAX_COMPARED = 240  # of more images a sample is compared, so the cost stays in proportion to their number


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Clustering(Drawable, Savable):
    """A template for each cluster, and the images' memberships. No cluster is empty.

    Attributes:
        templates: One for each cluster, to score and detect with.
        history: Each iteration of the best start: its templates, their matches and the likelihood. After
            k-means, these hold the unit vectors and their correlations.
        originals: For each image, the first that is identical to it.
        start_likelihoods: Where each start ended, the best first.
        held_out: If the number of clusters was chosen, each distinct image's log-likelihood ratio under
            mixtures of 1, 2, … templates that were learned without it.
    """

    templates: tuple[Template, ...]
    history: Run
    originals: Int[np.ndarray, " images"]
    start_likelihoods: tuple[float, ...]
    held_out: Float[np.ndarray, "counts distinct"] | None = None

    def _table(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(self.templates), -1).T[self.originals]

    @property
    def memberships(self) -> Float[np.ndarray, "steps images clusters"]:
        """The responsibilities at each iteration."""
        return np.array([self._table(step.matches.weights) for step in self.history])

    @property
    def responsibilities(self) -> Float[np.ndarray, "images clusters"]:
        """The probability that each image belongs to each cluster."""
        return self._table(self.history[-1].matches.weights)

    @property
    def labels(self) -> Int[np.ndarray, " images"]:
        """Each image's most probable cluster."""
        return self.responsibilities.argmax(axis=1)

    @property
    def sizes(self) -> Int[np.ndarray, " clusters"]:
        """The number of images with each label."""
        return np.bincount(self.labels, minlength=len(self.templates))

    @property
    def scores(self) -> Float[np.ndarray, "images clusters"]:
        """Each template's score in each image, at its best pose."""
        return self._table(self.history[-1].matches.scores)

    @property
    def matches(self) -> Matches:
        """Where each image's own template lies in it."""
        count = len(self.originals)
        return self.history[-1].matches.select(self.labels * count + np.arange(count))

    @property
    def log_likelihoods(self) -> tuple[float, ...]:
        """The log-likelihood ratio of the distinct images at each iteration; for k-means, the correlation."""
        return tuple(step.log_likelihood for step in self.history)

    def __repr__(self) -> str:
        return f"Clustering({len(self.originals)} images in clusters of {', '.join(map(str, self.sizes))})"


def _correlating(store: CropStore, n_elements: int) -> tuple[CropStore, Sketch]:
    """The store and the sketch of active correlation. The maps hold √(ξh), which spans the range of h."""
    roots = store.recoded(np.sqrt(np.arange(QUANTA + 1.0) * QUANTA).round().astype(np.uint16))

    def sketch(store: MapStore, matches: Matches, room: int) -> Template:
        unit = correlate_maps(store.cut(matches, room=room), matches.weights, n_elements)
        return unit.replace(weights=unit.weights / np.sqrt(store.config.saturation))

    return roots, sketch


@dataclasses.dataclass(frozen=True)
class _Learner:
    """What the runs of one call of `cluster` share. It travels as crops, which are far smaller than maps."""

    filtering: Callable[[], CropStore]
    n_elements: int
    method: str
    n_iterations: int

    def __reduce__(self) -> tuple:
        return _Learner, (self.filtering, self.n_elements, self.method, self.n_iterations)

    @functools.cached_property
    def plain(self) -> CropStore:
        return self.filtering()

    @functools.cached_property
    def store_and_sketch(self) -> tuple[CropStore, Sketch]:
        if self.method == "kmeans":
            return _correlating(self.plain, self.n_elements)
        return self.plain, sketcher(self.n_elements)

    def run(self, start: "_Start") -> Run:
        """EM or k-means on the start's members alone."""
        (members, first), (store, sketch) = start, self.store_and_sketch
        assign = mixture(hard=self.method != "em", equal_shares=self.method == "kmeans", members=members)
        templates = sketch_matches(store, first, sketch)
        return alternate(store, templates, assign, sketch, n_iterations=self.n_iterations)


class _Start(NamedTuple):
    """Some of the images, and their first partition."""

    members: Int[np.ndarray, " members"]
    first: Matches


class _Starter(NamedTuple):
    """Makes starts of the `kind`, comparing only the images of the `sample`."""

    store: CropStore
    sample: Int[np.ndarray, " sample"]
    similarity: Similarity | None
    kind: str

    def start(self, members: np.ndarray, count: int, generator: np.random.Generator) -> _Start:
        """A partition of the `members` into `count` clusters."""
        if self.similarity is not None:
            similarity = self.similarity.among(members)
            labels = partition(similarity.values, count, generator)
            upright = self.store.centred(similarity.images, templates=labels)
            return _Start(members, upright._replace(flipped=similarity.to_mirror(labels)))
        if self.kind == "local":
            return _Start(members, local_start(self.store, np.intersect1d(members, self.sample), count))
        labels = generator.permutation(len(members)) % count
        return _Start(members, self.store.centred(members, templates=labels))


def _evidence(step: Step) -> Float[np.ndarray, " images"]:
    """The mixture's log-likelihood ratio of every image, member or not."""
    shares = np.bincount(step.matches.templates, step.matches.weights) / step.matches.weights.sum()
    return np.logaddexp.reduce(step.matches.scores.reshape(len(shares), -1) + np.log(shares)[:, None])


def _held_out(
    starter: _Starter,
    run_starts: Callable[..., list[Run]],
    members: np.ndarray,
    max_clusters: int,
    generator: np.random.Generator,
) -> Float[np.ndarray, "counts members"]:
    """Cross-validated log-likelihood ratios for 1 to `max_clusters` clusters."""
    if len(members) < 2 * _FOLDS:
        raise ValueError(f'n_clusters="auto" needs at least {2 * _FOLDS} different images; give a number')
    folds = generator.permutation(len(members)) % _FOLDS
    table = np.empty((min(max_clusters, len(starter.sample) // _FOLDS), len(members)))
    cases = list(np.ndindex(len(table), _FOLDS))
    starts = [starter.start(members[folds != fold], row + 1, generator) for row, fold in cases]
    for (row, fold), steps in zip(cases, run_starts(starts, description="choosing the number"), strict=True):
        table[row, folds == fold] = _evidence(steps[-1])[members[folds == fold]]
    return table


def _fewest_adequate(held_out: Float[np.ndarray, "counts images"]) -> int:
    """The fewest clusters whose held-out likelihood, image by image, is not clearly below the best."""
    losses = held_out[held_out.mean(axis=1).argmax()] - held_out
    errors = losses.std(axis=1, ddof=1) / np.sqrt(held_out.shape[1])
    return int(np.argmax(losses.mean(axis=1) <= _CLEAR_ERRORS * errors)) + 1


def cluster(
    images: ImagesLike,
    *,
    n_clusters: int | Literal["auto"] = "auto",
    n_elements: int | None = None,
    method: Literal["em", "hard", "kmeans"] = "em",
    start: Literal["similarity", "random", "local"] = "similarity",
    max_shift_px: int = 0,
    scales: Any = 1,
    angles_deg: Any = 0,
    flip: bool = False,
    n_starts: int = 5,
    n_iterations: int = 5,
    max_clusters: int = 8,
    config: Config = DEFAULT_CONFIG,
    size: tuple[int, int] | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool = False,
) -> Clustering:
    """Sort roughly aligned images by shape, and learn a template for each cluster.

    Args:
        images: A folder, glob, list or (n, rows, cols) array. Identical images count once.
        n_clusters: How many, or "auto" to choose up to `max_clusters` by held-out likelihood.
        n_elements: The strokes of each template; by default enough to fill the box, 250 for 100×100. Fewer
            are faster, but give less pure clusters.
        method: "em" shares an image among the templates, "hard" gives it to the most probable one, and
            "kmeans" to the one with which it correlates best.
        start: The first partition: by "similarity" of the MAX1 maps, "random", or from "local" learning,
            which is tried once.
        max_shift_px, scales, angles_deg, flip: Local shifts, as for `learn_with_shifts`; by default none.
        n_starts: The runs, of which the most likely is kept.
        n_iterations: The most times that a run learns its templates again.
        config, size, progress: As for `learn`.
        seed: Fixes the starts.
        executor: Takes the runs, with the same result; by default they are made here, in turn.
    """
    for name, value, choices in [("method", method, METHODS), ("start", start, STARTS)]:
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    count = None if n_clusters == "auto" else checked_count(n_clusters, 'n_clusters, unless "auto",')
    if count is None and method == "kmeans":
        raise ValueError(
            "k-means has no likelihood by which to choose the number of clusters; give n_clusters"
        )
    n_starts, max_clusters = checked_count(n_starts, "n_starts"), checked_count(max_clusters, "max_clusters")
    n_iterations = checked_count(n_iterations, "n_iterations", least=0)
    generator = np.random.default_rng(checked_count(seed, "seed", least=0, most=2**64))

    crops = load_images(images, size=size, max_side_px=MAX_CROP_SIDE_PX)
    if n_elements is None:
        n_elements = min(
            math.ceil(_USUAL_DENSITY * crops[0].size / config.filter_radius**2), _MOST_USUAL_ELEMENTS
        )
    n_elements = checked_count(n_elements, "n_elements", most=MAX_ELEMENTS)
    members, owners = map(np.array, distinct(list(crops)))
    if count is not None and count > len(members):
        raise ValueError(f"{len(members)} different image(s) cannot fill {count} clusters; ask for fewer")
    search = config, max_shift_px, scales, angles_deg, flip
    filtering = functools.partial(CropStore.from_images, crops, None, *search, progress=progress)
    learner = _Learner(filtering, n_elements, method, n_iterations)
    plain, store = learner.plain, learner.store_and_sketch[0]
    sample = np.sort(generator.permutation(members)[: max(_MAX_COMPARED, count or 0)])
    similarity = compare(plain, sample) if start == "similarity" and len(sample) > 1 else None
    starter = _Starter(store, sample, similarity, start)
    run_starts = functools.partial(run_all, learner.run, executor=executor, progress=progress)

    held_out = None
    if count is None:
        held_out = _held_out(starter, run_starts, members, max_clusters, generator)
        count = _fewest_adequate(held_out)
    generators = np.random.default_rng(seed).spawn(1 if start == "local" or count == 1 else n_starts)
    starts = [starter.start(members, count, own) for own in generators]
    firsts, equals = distinct([own.first.templates for own in starts])  # equal starts end alike
    finished = run_starts([starts[index] for index in firsts])
    runs = best_first(finished[index] for index in equals)
    last = runs[0][-1]
    return Clustering(
        templates=last.templates
        if store is plain
        else sketch_matches(plain, last.matches, sketcher(n_elements)),
        history=runs[0],
        originals=members[owners],
        start_likelihoods=tuple(steps[-1].log_likelihood for steps in runs),
        held_out=held_out,
    )
