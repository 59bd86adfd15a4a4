"""Learning from photographs in which the object's position, size, rotation and mirror are unknown."""

import dataclasses
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
from jaxtyping import Float

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import joined
from abm_jax.detection.results import Detection
from abm_jax.detection.space import SCALES_PER_OCTAVE, SearchSpace
from abm_jax.drawable import Drawable
from abm_jax.images import Grey, ImagesLike, checked_size, image_list
from abm_jax.learning.discovery import discover, reframed, spread
from abm_jax.learning.engine import (
    Assign,
    Run,
    Sketch,
    Step,
    alternate,
    checked_count,
    mixture,
    sketch_matches,
    sketcher,
)
from abm_jax.learning.framing import held, on_levels, upright_crop
from abm_jax.learning.layered import LayeredStore
from abm_jax.learning.matches import Matches
from abm_jax.learning.rough import RoughStore, near
from abm_jax.learning.scales import layer_settings
from abm_jax.learning.store import KEPT_BYTES, MapStore
from abm_jax.multiscale import AnyTemplate
from abm_jax.saving import Savable
from abm_jax.template import MAX_ELEMENTS, Template

DEFAULT_SIDE_PX = 100
DEFAULT_STARTS = 64
_LEAST_SHARE = 1 / 3  # of the largest box that fits a photograph: the smallest that is searched
_GREATEST_SHARE = 1.45  # a wide object that fills its photograph needs a box taller than that
_BOX_LEEWAY = 1.6  # how much smaller, for its photograph, an object may be than the one in the first box


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Alignment(Drawable, Savable):
    """A template, and where it lies in each of the photographs from which it was learned.

    Attributes:
        detections: One for each photograph, in their order. A low score marks one without the object.
        history: Each iteration of the winning start on the full maps, up to the best: its one template,
            a match for each photograph, and the total score of the distinct photographs.
    """

    template: AnyTemplate
    detections: tuple[Detection, ...]
    history: Run

    @classmethod
    def of(cls, steps: Iterable[Step], detections: Iterable[Detection]) -> "Alignment":
        """The result of a run of the engine with one template."""
        history = tuple(steps)
        return cls(template=history[-1].templates[0], detections=tuple(detections), history=history)

    @property
    def log_likelihoods(self) -> tuple[float, ...]:
        """The total score of the distinct photographs at each iteration."""
        return tuple(step.log_likelihood for step in self.history)

    def with_photos(self, photos: ImagesLike) -> list[tuple[Grey, Detection]]:
        """Each of the photographs that were aligned, with its detection."""
        loaded = image_list(photos)
        if len(loaded) != len(self.detections):
            raise ValueError(
                f"give the {len(self.detections)} photographs that were aligned, not {len(loaded)}"
            )
        return list(zip(loaded, self.detections, strict=True))

    def crops(self, photos: ImagesLike, *, zoom: float = 1.0) -> Float[np.ndarray, "photos rows cols"]:
        """The object cut from each photograph with its pose undone, at `zoom` times the template's size."""
        if not 0.1 <= zoom <= 20:
            raise ValueError(f"zoom must lie from 0.1 to 20, not {zoom}")
        rows, cols = (max(round(side * zoom), 1) for side in self.template.size)
        return np.stack(
            [
                upright_crop(
                    photo, np.array(at.center), at.pose._replace(scale=at.scale / zoom), (rows, cols)
                )
                for photo, at in self.with_photos(photos)
            ]
        )

    def __repr__(self) -> str:
        score = np.median([found.score for found in self.detections])
        return f"Alignment({self.template}, {len(self.detections)} photographs, median score {score:.0f})"


def distinct(photos: Sequence[Grey]) -> tuple[list[int], list[int]]:
    """The first of each set of identical photographs, and for each photograph its place among those."""
    places: dict[tuple, int] = {}
    owners = [places.setdefault((photo.shape, hash(photo.tobytes())), len(places)) for photo in photos]
    return np.unique(owners, return_index=True)[1].tolist(), owners


def _checked_box(box: Any, photo: Grey) -> Float[np.ndarray, "2 2"]:
    corners = np.asarray(box, float)
    if corners.size == 4 and np.isfinite(corners).all():
        start, stop = corners = corners.reshape(2, 2)
        if (stop >= start + 1).all() and (abs(start + stop - photo.shape) < photo.shape).all():
            return corners
    raise ValueError(
        "first_box must be (top, left, bottom, right) in the first photograph, which is "
        f"{photo.shape[0]}×{photo.shape[1]}, not {box!r}"
    )


def _usual_scales(largest: float, least_share: float, unit: float) -> list[float]:
    first, last = SCALES_PER_OCTAVE * np.log2(largest / unit * np.array([least_share, _GREATEST_SHARE]))
    return [unit * 2 ** (step / SCALES_PER_OCTAVE) for step in range(int(np.ceil(first)), int(last // 1) + 1)]


def _from_box(rough: RoughStore, given: Matches, n_elements: int) -> Matches:
    """A match in every photograph, of the box that is given in the first."""
    matches = spread(rough, rough.sketch(given, n_elements), n_elements)
    strayed = abs(matches.centers(rough.size)[0] - given.centers(rough.size)) / given.scales / rough.size
    if strayed.max() < 0.25:  # otherwise the first photograph's match is another object
        matches = held(rough, matches, given)
    return joined([given, matches.select(slice(1, None))])


def _in_place(reference: Matches, sketch: Sketch) -> tuple[Assign, Sketch]:
    """A search and a sketch under which the template keeps the frame that it has in `reference`."""

    def hold(store: MapStore, matches: Matches) -> Matches:
        return on_levels(store, held(store, matches, reference))

    def assign(store: MapStore, templates: Sequence[Template], steps: Run) -> tuple[Matches, float]:
        return mixture()(near(store, hold(store, store.best(templates)), n_levels=1), templates, steps)

    return assign, lambda store, matches, room: sketch(store, hold(store, matches), room)


def align(
    photos: ImagesLike,
    *,
    size: tuple[int, int] | None = None,
    n_elements: int = 50,
    first_box: Any = None,
    scales: Any = None,
    angles_deg: Any = 0,
    flip: bool = False,
    gabor_scales: Sequence[float] | None = None,
    n_starts: int = DEFAULT_STARTS,
    n_iterations: int = 3,
    config: Config = DEFAULT_CONFIG,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool = False,
) -> Alignment:
    """Learn the template of the object that photographs have in common, and find it in each.

    Args:
        photos: A folder, glob or list of photographs of any sizes. Identical ones count once.
        size: The template's box. By default 100×100, or that area in the shape of `first_box`.
        n_elements: How many strokes.
        first_box: (top, left, bottom, right) of the object in the first photograph. Without it, random
            boxes compete.
        scales: Sizes of the object relative to the template. By default six steps an octave, from a box
            that fills a photograph down to a third of that.
        angles_deg: Turns to try, anticlockwise.
        flip: Whether to try the mirror image too.
        gabor_scales: For a multi-scale template, as in `learn_multiscale`. The layers' scores add.
        n_starts: The random boxes. Small objects in clutter need more.
        n_iterations: The most times that the template is learned again from all photographs.
        config: The filters and the elements' freedom.
        seed: Fixes the random boxes.
        executor: Takes the starts, with the same result; by default they are tried here.
        progress: Whether long work shows a bar on the terminal.
    """
    n_elements = checked_count(n_elements, "n_elements", most=MAX_ELEMENTS)
    n_starts = checked_count(n_starts, "n_starts")
    n_iterations = checked_count(n_iterations, "n_iterations", least=0)
    layers = layer_settings([config.scale] if gabor_scales is None else gabor_scales, n_elements, config)
    layers.sort(key=lambda layer: layer[0].scale)
    generator, space = np.random.default_rng(seed), SearchSpace.of(scales, angles_deg, flip)
    photos = image_list(photos)
    if blank := [index for index, photo in enumerate(photos) if photo.min() == photo.max()]:
        raise ValueError(
            f"photograph {blank[0]} (counting from 0) is blank, so it has no object; leave it out"
        )
    firsts, owners = distinct(photos)
    photos = [photos[index] for index in firsts]
    if first_box is None and len(photos) < 2:
        raise ValueError("one photograph cannot show what the object is; give more, or a first_box")

    box = None if first_box is None else _checked_box(first_box, photos[0])
    extent = np.ones(2) if box is None else box[1] - box[0]
    if size is None:
        size = tuple(np.ceil(DEFAULT_SIDE_PX * extent / np.sqrt(extent.prod())).astype(int))
    size = checked_size(size)
    largest = [space.largest_scale(photo.shape, size) for photo in photos]
    unit = 1.0 if box is None else float(np.max(extent / size))
    least_share = _LEAST_SHARE if box is None else min(_LEAST_SHARE, unit / largest[0] / _BOX_LEEWAY)
    usual = None if space.scales else [_usual_scales(scale, least_share, unit) for scale in largest]
    fine = MapStore(photos, size, space, layers[0][0], scales=usual, room_bytes=0)
    rough = RoughStore(fine)
    if fine.n_bytes + rough.n_bytes <= KEPT_BYTES:  # otherwise the few levels that matter are filtered again
        fine.keep(progress=progress)
    rough.keep(KEPT_BYTES, progress=progress)

    if box is None:
        start = discover(rough, n_elements, n_starts, generator, executor=executor, progress=progress)
        matches = reframed(rough, spread(rough, start, n_elements), n_elements)
    else:
        matches = _from_box(rough, rough.at(0, box.mean(axis=0) - 0.5, 2 * unit), n_elements)
    matches = rough.refined(matches)
    store, sketch, room_bytes = near(fine, matches), sketcher(n_elements), KEPT_BYTES / len(layers)
    del fine, rough
    store.keep(room_bytes, progress=progress)
    if gabor_scales is not None:
        kept = [list(levels) for levels in store.levels]
        coarser = [
            MapStore(photos, size, space, own, scales=kept, room_bytes=room_bytes, progress=progress)
            for own, _ in layers[1:]
        ]
        store = LayeredStore([store, *coarser], [sketcher(count) for _, count in layers])
        sketch = store.sketch

    first = sketch_matches(store, matches, sketch)
    rules = (mixture(), sketch) if box is None else _in_place(matches, sketch)
    steps = alternate(store, first, *rules, n_iterations=n_iterations)
    # The sketch is greedy, so an iteration may lose a little.
    steps = steps[: 1 + int(np.argmax([step.log_likelihood for step in steps]))]
    found = store.detections(steps[-1].matches, steps[-1].templates)
    every = np.arange(len(owners))
    history = [step._replace(matches=step.matches.select(owners)._replace(images=every)) for step in steps]
    return Alignment.of(history, [found[owner] for owner in owners])
