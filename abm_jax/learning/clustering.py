"""Clustering by a mixture of templates: EM, or k-means with active correlation."""

import dataclasses
import math
from typing import Any, Literal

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
    checked_count,
    mixture,
    several_starts,
    sketch_matches,
    sketcher,
)
from abm_jax.learning.local import local_start
from abm_jax.learning.matches import Matches
from abm_jax.learning.partition import partition
from abm_jax.learning.similarity import Similarity, compare
from abm_jax.learning.store import CropStore, MapStore
from abm_jax.progress import progress_bar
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
    """Everything that the runs of one call of `cluster` share. Starts compare the images of the `sample`."""

    store: CropStore
    sample: Int[np.ndarray, " sample"]
    similarity: Similarity | None
    sketch: Sketch
    method: str
    start: str
    n_iterations: int

    def first_matches(self, members: np.ndarray, count: int, generator: np.random.Generator) -> Matches:
        """The first partition of the `members` into `count` clusters."""
        if self.similarity is not None:
            similarity = self.similarity.among(members)
            labels = partition(similarity.values, count, generator)
            upright = self.store.centred(similarity.images, templates=labels)
            return upright._replace(flipped=similarity.to_mirror(labels))
        if self.start == "local":
            return local_start(self.store, np.intersect1d(members, self.sample), count)
        return self.store.centred(members, templates=generator.permutation(len(members)) % count)

    def run(self, members: Int[np.ndarray, " members"], first: Matches) -> Run:
        """EM or k-means on the `members` alone."""
        templates = sketch_matches(self.store, first, self.sketch)
        assign = mixture(hard=self.method != "em", equal_shares=self.method == "kmeans", members=members)
        return alternate(self.store, templates, assign, self.sketch, n_iterations=self.n_iterations)


def _evidence(step: Step) -> Float[np.ndarray, " images"]:
    """The mixture's log-likelihood ratio of every image, member or not."""
    shares = np.bincount(step.matches.templates, step.matches.weights) / step.matches.weights.sum()
    return np.logaddexp.reduce(step.matches.scores.reshape(len(shares), -1) + np.log(shares)[:, None])


def _held_out(
    learner: _Learner, members: np.ndarray, max_clusters: int, generator: np.random.Generator, progress: bool
) -> Float[np.ndarray, "counts members"]:
    """Cross-validated log-likelihood ratios for 1 to `max_clusters` clusters."""
    if len(members) < 2 * _FOLDS:
        raise ValueError(f'n_clusters="auto" needs at least {2 * _FOLDS} different images; give a number')
    folds = generator.permutation(len(members)) % _FOLDS
    table = np.empty((min(max_clusters, len(learner.sample) // _FOLDS), len(members)))
    with progress_bar(len(table) * _FOLDS, "choosing the number", "run", shown=progress) as bar:
        for row, fold in np.ndindex(len(table), _FOLDS):
            training = members[folds != fold]
            last = learner.run(training, learner.first_matches(training, row + 1, generator))[-1]
            table[row, folds == fold] = _evidence(last)[members[folds == fold]]
            bar.update()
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

    crops = load_images(images, size=size)
    if n_elements is None:
        n_elements = min(
            math.ceil(_USUAL_DENSITY * crops[0].size / config.filter_radius**2), _MOST_USUAL_ELEMENTS
        )
    n_elements = checked_count(n_elements, "n_elements", most=MAX_ELEMENTS)
    members, owners = map(np.array, distinct(list(crops)))
    if count is not None and count > len(members):
        raise ValueError(f"{len(members)} different image(s) cannot fill {count} clusters; ask for fewer")
    plain = CropStore.from_images(
        crops, None, config, max_shift_px, scales, angles_deg, flip, progress=progress
    )
    store, sketch = _correlating(plain, n_elements) if method == "kmeans" else (plain, sketcher(n_elements))
    sample = np.sort(generator.permutation(members)[: max(_MAX_COMPARED, count or 0)])
    similarity = compare(plain, sample) if start == "similarity" and len(sample) > 1 else None
    learner = _Learner(store, sample, similarity, sketch, method, start, n_iterations)

    held_out = None
    if count is None:
        held_out = _held_out(learner, members, max_clusters, generator, progress)
        count = _fewest_adequate(held_out)
    n_starts = 1 if start == "local" or count == 1 else n_starts
    finished: dict[bytes, Run] = {}

    def run(generator: np.random.Generator) -> Run:
        first = learner.first_matches(members, count, generator)
        if (key := first.templates.tobytes()) not in finished:  # equal starts end alike
            finished[key] = learner.run(members, first)
        return finished[key]

    runs = several_starts(run, n_starts, seed, progress=progress)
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
