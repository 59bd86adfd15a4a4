"""Finding an object that nobody has pointed out: a race between many random boxes.

A texture matches in many places and an object in one. So a start is judged by its lead: how far its best
match in each photograph stands above its best match elsewhere in it. A template always finds again
the matches that taught it, right or wrong, so two halves of the photographs take turns to teach and to test.
"""

import functools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from abm_jax.core.elements import joined
from abm_jax.core.poses import Pose
from abm_jax.executors import executor_map
from abm_jax.learning.engine import Run, alternate
from abm_jax.learning.framing import moved, stroke_offset
from abm_jax.learning.matches import Matches
from abm_jax.learning.rough import RoughStore
from abm_jax.learning.store import MapStore
from abm_jax.parallel import thread_map
from abm_jax.progress import progress_bar
from abm_jax.template import Template

_PANEL = 24  # the photographs on which the starts race
_HEAT = 16  # the starts in one task, which carries the maps with it
_LEAST_TEACHERS = 3
_CANDIDATES = 6  # random boxes for each start, of which the one with the strongest edges is taken
_ELSEWHERE = 0.25  # a match this share of the box away is another one
_SURVIVING = 4  # one start in so many goes on to the next round
_WIDER = 2**0.5  # the view in which an object's extent is measured
_CLOSER = (2 ** (-1 / 2), 2 ** (-2 / 3))
_CLEARLY = 1.05  # a closer view must lead by so much more, lest a part replace the whole by chance
_FILL = 0.75  # the share of the box that it should span
_PULL = 0.15  # a step towards the wanted frame is worth this share of the matches at the search's ends


class _Runner(NamedTuple):
    """Where a start has got to: its latest matches in both halves, and their lead."""

    matches: Matches
    lead: float


def strong_box(store: MapStore, image: int, generator: np.random.Generator) -> Matches:
    """Of a few random upright boxes in one photograph, at one random scale, that with the strongest edges."""
    scale, level = list(store.levels[image].items())[generator.integers(len(store.levels[image]))]
    room = np.maximum(np.subtract(level.region.shape, store.size), 0)
    centers = np.divide(level.region.shape, 2) + generator.uniform(-0.5, 0.5, (_CANDIDATES, 2)) * room
    strengths = (store.cut(store.at(image, centers * scale, scale)).sum1 ** 2).sum(axis=(1, 2, 3))
    if strengths.max() < 1:  # all fell on blank paper, so go to the strongest edge
        return store.at(image, scale * np.argwhere(level.sum1 == level.sum1.max())[0, 1:], scale)
    return store.at(image, centers[strengths.argmax()] * scale, scale)


def _leading(
    store: MapStore, templates: Sequence[Template], steps: Run, *, share: float, in_turns: bool
) -> tuple[Matches, float]:
    """The `share` of the best matches that lead most, and the mean lead for weights of unit length."""
    placements = store.prepare(templates[0])

    def lead_in(image: int) -> tuple[Matches, float]:
        peaks = store.peaks(image, placements)
        best, centers = peaks.scores.argmax(), peaks.centers(store.size)
        apart = abs(centers - centers[best]) > _ELSEWHERE * peaks.scales[best] * np.array(store.size)
        rival = peaks.scores[apart.any(axis=1)].max(initial=peaks.scores.min())
        return peaks.select(best), peaks.scores[best] - rival

    images = range(1 - len(steps) % 2, len(store), 2) if in_turns else range(len(store))
    found, leads = zip(*thread_map(lead_in, images), strict=True)
    teachers = np.argsort(np.negative(leads), kind="stable")[
        : max(round(share * len(leads)), _LEAST_TEACHERS)
    ]
    lead = np.mean(leads) / max(float(np.linalg.norm(templates[0].weights)), 1e-6)
    return joined(found).select(np.sort(teachers)), float(lead)


def _improve(
    store: RoughStore, template: Template, n_elements: int, n_iterations: int, **options: Any
) -> Run:
    def sketch(_: MapStore, matches: Matches, room: int) -> Template:
        return store.sketch(matches, n_elements)

    return alternate(
        store, [template], functools.partial(_leading, **options), sketch, n_iterations=n_iterations
    )


def _race(
    panel: RoughStore, where: RoughStore, n_elements: int, n_iterations: int, starts: Sequence[Matches]
) -> list[_Runner]:
    def run(start: Matches) -> _Runner:
        template = panel.sketch(start, n_elements)
        steps = _improve(where, template, n_elements, n_iterations, share=0.5, in_turns=True)[-2:]
        matches = joined([step.matches for step in steps])
        return _Runner(matches, sum(step.log_likelihood for step in steps))

    return thread_map(run, starts)


def _strain(values: np.ndarray, least: Any, most: Any, step: float) -> np.ndarray:
    """How badly each row of values fits a searched range. One at its end may belong beyond it."""
    room = np.minimum(values - least, most - values) / step
    return np.mean((room < 0.5) + 2.0 * (room < -0.5), axis=1)


def _turn(store: MapStore, matches: Matches) -> float:
    """The turn that sets the box upright as most matches are, yet keeps their angles within the search."""
    angles = np.unique([pose.angle_deg for pose in store.space.poses])
    if len(angles) == 1:
        return 0.0
    signs, step = np.where(matches.flipped, -1, 1), float(np.median(np.diff(angles)))
    upright = np.angle(np.exp(-1j * np.deg2rad(signs * matches.angles_deg)).sum(), deg=True)
    if np.ptp(angles) + 1.5 * step > 360:
        return step * round(upright / step)
    turns = step * np.arange(1 - len(angles), len(angles))
    strains = _strain(matches.angles_deg + np.outer(turns, signs), angles[0], angles[-1], step)
    return float(turns[np.argmin(strains + _PULL * abs(turns - upright) / step)])


def _zoom(store: MapStore, matches: Matches, wanted: float) -> float:
    """The zoom near `wanted` that keeps the matches' scales within the search."""
    octaves = [np.log2(sorted(store.levels[image])) for image in matches.images]
    if len(octaves[0]) == 1:
        return 1.0
    least, most = np.array([own[[0, -1]] for own in octaves]).T
    step = float(np.median(np.diff(octaves[0])))
    zooms = step * np.arange(-2, 3)
    strains = _strain(np.log2(matches.scales) + zooms[:, None], least, most, step)
    return float(2 ** zooms[np.argmin(strains + _PULL * abs(zooms - np.log2(wanted)) / step)])


def reframed(store: RoughStore, matches: Matches, n_elements: int) -> Matches:
    """The matches of a box that is moved to hold their object whole, upright as most of them are."""
    change = Pose(1.0, _turn(store, matches), bool(matches.flipped.mean() > 0.5))
    matches = moved(store, matches, np.zeros(2), change)
    wide = store.sketch(moved(store, matches, np.zeros(2), Pose(_WIDER)), n_elements)
    # The last elements show what chance alone collects.
    strengths = (wide.mean_responses - wide.mean_responses.min()) ** 2 + 1e-9
    points = np.column_stack([wide.rows, wide.cols]) - (np.array(store.size) - 1) / 2
    low, high = _WIDER * np.quantile(points, [0.03, 0.97], axis=0, weights=strengths, method="inverted_cdf")
    wanted = np.clip(np.max((high - low) / store.size) / _FILL, 2 ** (-1 / 3), 2 ** (1 / 3))
    return moved(store, matches, (low + high) / 2, Pose(_zoom(store, matches, wanted)))


def discover(
    store: RoughStore,
    n_elements: int,
    n_starts: int,
    generator: np.random.Generator,
    *,
    executor: Executor | None = None,
    progress: bool = False,
) -> Template:
    """The first template for an alignment: the winner among `n_starts` single boxes."""
    panel = store.view(generator.permutation(len(store))[:_PANEL])
    sparse = panel.view(range(len(panel)), every=2)
    boxes = [strong_box(panel, image, generator) for image in np.resize(range(0, len(panel), 2), n_starts)]

    def race(where: RoughStore, starts: Sequence[Matches], n_iterations: int) -> list[_Runner]:
        run = functools.partial(_race, panel.detached(), where.detached(), n_elements, n_iterations)
        heats = [starts[first : first + _HEAT] for first in range(0, len(starts), _HEAT)]
        runners = []
        with progress_bar(len(starts), "trying boxes", "box", shown=progress) as bar:
            for heat in executor_map(run, heats, executor):
                runners += heat
                bar.update(len(heat))
        return sorted(runners, key=lambda runner: -runner.lead)

    def survivors(runners: Sequence[_Runner]) -> list[Matches]:
        return [runner.matches for runner in runners[: len(runners) // _SURVIVING + 1]]

    leaders = survivors(race(sparse, survivors(race(sparse, boxes, 1)), 3))
    # A box that holds a part of the object may do better on the whole of it.
    leaders += thread_map(lambda found: reframed(panel, found, n_elements), leaders)
    winner = race(panel, leaders, 3)[0]
    # One that holds its surroundings too may do better without them.
    template = panel.sketch(winner.matches, n_elements)
    closer = [moved(panel, winner.matches, stroke_offset(template), Pose(zoom)) for zoom in _CLOSER]
    rival = race(panel, closer, 3)[0]
    return panel.sketch(rival.matches, n_elements) if rival.lead > _CLEARLY * winner.lead else template


def spread(store: RoughStore, template: Template, n_elements: int) -> Matches:
    """A match in every photograph. The clearer half teach the template first, and then all of them."""
    steps = _improve(store, template, n_elements, 3, share=0.5, in_turns=len(store) > 1)
    template = store.sketch(joined([step.matches for step in steps[-2:]]), n_elements)
    return _improve(store, template, n_elements, 1, share=1.0, in_turns=False)[-1].matches
