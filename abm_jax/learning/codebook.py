"""Codebooks: several small templates, learned together, that between them sketch whole photographs."""

import dataclasses
import functools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
from jaxtyping import Int

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import joined
from abm_jax.core.poses import Pose
from abm_jax.detection.results import Detections
from abm_jax.detection.space import SearchSpace
from abm_jax.detection.suppression import suppress
from abm_jax.drawable import Drawable
from abm_jax.images import ImageLike, ImagesLike, checked_size, image_list, load_image
from abm_jax.learning.discovery import strong_box
from abm_jax.learning.engine import (
    Run,
    Sketch,
    alternate,
    checked_count,
    several_starts,
    sketch_matches,
    sketcher,
)
from abm_jax.learning.framing import moved, stroke_offset
from abm_jax.learning.matches import Matches
from abm_jax.learning.store import MapStore
from abm_jax.parallel import thread_map
from abm_jax.saving import Savable
from abm_jax.template import MAX_ELEMENTS, Template

_MOST_TEACHERS = 32  # a template is learned from an even spread of this many of its matches
_FEW_TEACHERS = 8  # the sketch has one program for so many, and one for more
_FULL_CIRCLE = tuple(np.arange(-157.5, 181, 22.5).tolist())
_WARM_UP = 3  # iterations in which each template grows alone, before they compete
_FIRST_TEACHERS = 6
_OWN_SPACING = 0.5
_OFF_CENTRE = 0.07  # of the box's side


def _encode(
    store: MapStore, templates: Sequence[Template], spacing: float, *, least_score: float = 0.0
) -> Matches:
    """In each image, take the best match of any template, block its surroundings, and repeat."""
    placements = [store.prepare(template) for template in templates]

    def encode_one(image: int) -> Matches:
        peaks = joined([store.peaks(image, each, index) for index, each in enumerate(placements)])
        peaks = peaks.select(peaks.scores > least_score)
        centers, reach = peaks.centers(store.size), spacing / 2 * np.outer(peaks.scales, store.size)
        kept = suppress(peaks.scores, np.hstack([centers - reach, centers + reach]), 0.0, None)
        return peaks.select(np.array(kept, int))

    return joined(thread_map(encode_one, range(len(store))))


def _best_few(store: MapStore, templates: Sequence[Template], steps: Run) -> tuple[Matches, float]:
    """Each template's own best matches, whatever their scores. That of one patch fits nothing else yet."""

    def best_of(index: int) -> Matches:
        found = _encode(store, [templates[index]], _OWN_SPACING, least_score=-np.inf)
        found = found.select(np.argsort(-found.scores, kind="stable")[:_FIRST_TEACHERS])
        return found._replace(templates=found.templates + index)

    matches = joined(thread_map(best_of, range(len(templates))))
    return matches, float(matches.scores.sum())


def _centring_sketcher(n_elements: int) -> Sketch:
    """A sketch whose box follows its strokes. At the box's rim they would escape the blocking."""
    plain = sketcher(n_elements)

    def sketch(store: MapStore, matches: Matches, room: int) -> Template:
        order = np.argsort(-matches.scores, kind="stable")
        spread = np.linspace(0, len(order) - 1, min(len(order), _MOST_TEACHERS)).astype(int)
        teachers = matches.select(order[spread])
        room = _FEW_TEACHERS if len(spread) <= _FEW_TEACHERS else _MOST_TEACHERS
        template = plain(store, teachers, room)
        offset = stroke_offset(template)
        if (abs(offset) < _OFF_CENTRE * np.array(store.size)).all():
            return template
        return plain(store, moved(store, teachers, offset, Pose()), room)

    return sketch


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Codebook(Drawable, Savable):
    """Templates that recur in a set of photographs, the one that explains most first.

    Attributes:
        counts: How often each is used in those photographs.
        log_likelihoods: The total score of their codes, before and after each iteration.
        space, spacing: The poses in which the templates are matched, and how close two matches may lie.
    """

    templates: tuple[Template, ...]
    counts: Int[np.ndarray, " templates"]
    log_likelihoods: tuple[float, ...]
    space: SearchSpace
    spacing: float

    def encode(self, photo: ImageLike) -> Detections:
        """The matches that sketch a photograph, best first. Each one's `template` is one of `templates`."""
        photo, first = load_image(photo), self.templates[0]
        store = MapStore([photo], first.size, self.space, first.config)
        found = store.detections(_encode(store, self.templates, self.spacing), self.templates)
        return Detections(tuple(sorted(found, key=lambda match: -match.score)), photo, 0.0)

    def __repr__(self) -> str:
        return f"Codebook({len(self.templates)} of {self.templates[0]}, {self.counts.sum()} matches)"


def _run(
    store: MapStore,
    n_templates: int,
    n_elements: int,
    spacing: float,
    n_iterations: int,
    generator: np.random.Generator,
) -> Run:
    sketch = _centring_sketcher(n_elements)

    def assign(store: MapStore, templates: Sequence[Template], steps: Run) -> tuple[Matches, float]:
        code = _encode(store, templates, spacing)
        return code, float(code.scores.sum())

    images = generator.integers(len(store), size=n_templates)
    patches = joined([strong_box(store, image, generator) for image in images])
    first = sketch_matches(store, patches._replace(templates=np.arange(n_templates)), sketch)
    first = alternate(store, first, _best_few, sketch, n_iterations=min(n_iterations, _WARM_UP))[-1].templates
    return alternate(store, first, assign, sketch, n_iterations=n_iterations)


def learn_codebook(
    photos: ImagesLike,
    *,
    n_templates: int = 10,
    size: tuple[int, int] = (60, 60),
    n_elements: int = 12,
    scales: Any = 1,
    angles_deg: Any = _FULL_CIRCLE,
    flip: bool = False,
    spacing: float = 0.4,
    n_iterations: int = 10,
    n_starts: int = 3,
    config: Config = DEFAULT_CONFIG,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool = False,
) -> Codebook:
    """Learn the small shapes that recur in whole photographs. Templates that end unused are dropped.

    Args:
        photos: A folder, glob or list of photographs of any sizes; one alone works too.
        n_templates, size, n_elements: How many templates, their box, and the strokes of each.
        scales, angles_deg, flip: The poses of the templates; by default 16 turns around the circle.
        spacing: The least distance between two matches, as a share of the box's side.
        n_iterations: The most times that the photographs are encoded and the templates learned again.
        n_starts: Runs from different random patches; the one with the greatest total score is kept.
        config, seed, executor, progress: As for `align`.
    """
    n_templates, n_starts = (
        checked_count(n_templates, "n_templates", most=1000),
        checked_count(n_starts, "n_starts"),
    )
    n_elements = checked_count(n_elements, "n_elements", most=MAX_ELEMENTS)
    n_iterations = checked_count(n_iterations, "n_iterations", least=0)
    if not 0.1 <= spacing <= 2:
        raise ValueError(f"spacing must lie from 0.1 to 2, not {spacing}")
    space = SearchSpace.of(scales, angles_deg, flip)
    photos = [photo for photo in image_list(photos) if photo.min() < photo.max()]
    if not photos:
        raise ValueError("the photographs are blank: they have no edges to sketch")
    store = MapStore(photos, checked_size(size), space, config, progress=progress)
    run = functools.partial(_run, store, n_templates, n_elements, spacing, n_iterations)
    steps = several_starts(run, n_starts, seed, executor=executor, progress=progress)[0]
    templates, code, _ = steps[-1]
    counts = np.bincount(code.templates, minlength=n_templates)
    order = np.argsort(-np.bincount(code.templates, code.scores, n_templates), kind="stable")
    used = order[counts[order] > 0]
    if not len(used):
        raise ValueError("no template matches these photographs better than background does")
    return Codebook(
        templates=tuple(templates[index] for index in used),
        counts=counts[used],
        log_likelihoods=tuple(step.log_likelihood for step in steps),
        space=space,
        spacing=spacing,
    )
