"""Finding an object that nobody has pointed out: a race between many random boxes.

The likelihood cannot judge the race. Its background model knows no long lines, so a bundle of them
beats any object, in any photograph. But lines match in many places and an object in one, so a start is
judged by how far its best match in each photograph stands above its best match elsewhere in it.
"""

from collections.abc import Sequence

import numpy as np

from abm_jax.core.poses import Pose, anchor_to_centre, pose_matrix
from abm_jax.learning.engine import Run, Step, alternate, sketch_matches, sketcher
from abm_jax.learning.framing import composed
from abm_jax.learning.matches import Matches
from abm_jax.learning.store import MapStore
from abm_jax.parallel import thread_map
from abm_jax.progress import progress_bar
from abm_jax.template import Template

_PANEL = 16  # the photographs on which the starts race
_TEACHERS = 8  # those of them from which a start is learned again
_ELSEWHERE = 0.25  # a match this share of the box away is another one
_SURVIVING = 4  # one start in so many goes on to the next round
_WIDER = 2**0.5  # the view in which an object's extent is measured
_FILL = 0.85  # the share of the box that it should span


def _standing_out(store: MapStore, templates: Sequence[Template], steps: Run) -> tuple[Matches, float]:
    """The matches that lead their rivals most, and the total lead, without the greatest."""
    placements = store.prepare(templates[0])

    def lead_in(image: int) -> tuple[Matches, float]:
        peaks = store.peaks(image, placements)
        best, centers = peaks.scores.argmax(), peaks.centers(store.size)
        apart = abs(centers - centers[best]) > _ELSEWHERE * peaks.scales[best] * np.array(store.size)
        return peaks.select(best), peaks.scores[best] - peaks.scores[apart.any(axis=1)].max(initial=0)

    found, leads = zip(*thread_map(lead_in, range(len(store))), strict=True)
    order = np.argsort(np.negative(leads), kind="stable")
    # The greatest lead is that of the photograph from which the start was cut.
    return Matches.joined(found).select(np.sort(order[:_TEACHERS])), float(sum(leads) - max(leads))


def _random_box(store: MapStore, image: int, generator: np.random.Generator) -> Matches:
    scale, level = list(store.levels[image].items())[generator.integers(len(store.levels[image]))]
    room = np.maximum(np.subtract(level.region.shape, store.size), 0)
    # Photographers keep their subject away from the border.
    center = (np.divide(level.region.shape, 2) + generator.triangular(-0.5, 0, 0.5, 2) * room) * scale
    return store.at(image, center, scale)


def _moved(store: MapStore, matches: Matches, offset: np.ndarray, change: Pose) -> Matches:
    """The matches of a box that lies at `offset` from the centre of theirs, in the pose `change`."""

    def one(index: int) -> Matches:
        image, pose = matches.images[index], matches.match(index).pose
        center = matches.centers(store.size)[index] + pose_matrix(pose) @ offset
        pose = composed(pose, change)
        nearest = min(store.levels[image], key=lambda scale: abs(np.log(scale / pose.scale)))
        pose = pose._replace(scale=nearest) if np.isclose(nearest, pose.scale) else pose
        row, col = np.floor((center + 0.5) / pose.scale - anchor_to_centre(store.size))
        return Matches.of(image, row, col, pose, weights=matches.weights[index])

    return Matches.joined([one(index) for index in range(len(matches.images))])


def reframed(store: MapStore, matches: Matches, n_elements: int) -> Template:
    """The template of a box that is moved to hold the matches' object whole, upright as most of them are."""
    turns = np.deg2rad(np.where(matches.flipped, 1, -1) * matches.angles_deg)
    step = 180 / store.config.n_orientations
    turn = step * round(np.angle(np.exp(1j * turns).sum(), deg=True) / step)
    matches = _moved(store, matches, np.zeros(2), Pose(1.0, turn, bool(matches.flipped.mean() > 0.5)))
    (wide,) = sketch_matches(store, _moved(store, matches, np.zeros(2), Pose(_WIDER)), sketcher(n_elements))
    # The last elements show what chance alone collects.
    strengths = (wide.mean_responses - wide.mean_responses.min()) ** 2 + 1e-9
    points = np.column_stack([wide.rows, wide.cols]) - (np.array(store.size) - 1) / 2
    low, high = _WIDER * np.quantile(points, [0.03, 0.97], axis=0, weights=strengths, method="inverted_cdf")
    zoom = np.clip(np.max((high - low) / store.size) / _FILL, 2 ** (-1 / 3), 2 ** (1 / 3))
    zoom = 2 ** (round(6 * np.log2(zoom)) / 6)
    return sketch_matches(store, _moved(store, matches, (low + high) / 2, Pose(zoom)), sketcher(n_elements))[
        0
    ]


def discover(
    store: MapStore, n_elements: int, n_starts: int, generator: np.random.Generator, *, progress: bool = False
) -> Template:
    """The first template for an alignment: the winner among `n_starts` single boxes."""
    order = generator.permutation(len(store))
    panel = store.view(order[:_PANEL])
    rough = panel.view(range(len(panel)), every=2)
    boxes = [_random_box(store, order[start % len(store)], generator) for start in range(n_starts)]
    boxes = [box for box in boxes if store.cut(box).sum1.any()]
    starts = thread_map(lambda box: sketch_matches(store, box, sketcher(n_elements, rigid=True))[0], boxes)

    def race(where: MapStore, templates: Sequence[Template], n_iterations: int) -> list[Step]:
        def run(template: Template) -> Step:
            steps = alternate(
                where, [template], _standing_out, sketcher(n_elements), n_iterations=n_iterations
            )
            bar.update()
            return steps[-1]

        with progress_bar(len(templates), "trying boxes", "box", shown=progress) as bar:
            ranked = sorted(thread_map(run, templates), key=lambda step: -step.log_likelihood)
        return ranked[: -(-len(ranked) // _SURVIVING)]

    leaders = race(rough, starts, 0)
    leaders = race(
        rough, [sketch_matches(rough, step.matches, sketcher(n_elements))[0] for step in leaders], 1
    )
    (winner, *_) = race(panel, [reframed(panel, step.matches, n_elements) for step in leaders], 2)
    return reframed(panel, winner.matches, n_elements)
