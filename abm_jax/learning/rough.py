"""Two cheap views of a store of maps: a rough one for searching everywhere, and a near one for finishing."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, UInt16

from abm_jax.core.filters import orientation_angles
from abm_jax.detection.regions import Region
from abm_jax.detection.scanning import Placements, scan_maps
from abm_jax.detection.tiles import QUANTA
from abm_jax.learning.background import pool_background
from abm_jax.learning.framing import nearest_scales, on_levels, placed, poses_of
from abm_jax.learning.levels import KINDS, Kind, Level, Maps
from abm_jax.learning.matches import Matches
from abm_jax.learning.store import MapStore
from abm_jax.learning.supervised import sketch_maps
from abm_jax.parallel import thread_map
from abm_jax.template import Template

_LINE_STEPS = np.array([-4, -3, -2, -1, 1, 2, 3, 4]) * 1.25  # along an edge, in filter radii
_CHANCE = 1 / 3  # the share of the saturation that MAX1 reaches in background
_LEAST_ROOM = 16  # fewer matches than this share one compiled sketch
_NEAR_PX = 10


def _off_line(
    max1: UInt16[np.ndarray, "planes rows cols"], radius: int
) -> Float[np.ndarray, "planes rows cols"]:
    """A gain from 1, where an edge goes on no further than by chance, to 0 in the midst of a long line."""
    angles, (_, rows, cols) = orientation_angles(len(max1))[:, None], max1.shape
    steps = np.rint(np.stack([-np.sin(angles), np.cos(angles)], -1) * _LINE_STEPS[:, None] * radius).astype(
        int
    )
    reach, total = abs(steps).max(), np.zeros_like(max1)
    shares = np.pad(max1 // len(_LINE_STEPS), [(0, 0), (reach, reach), (reach, reach)], mode="edge")
    for plane, corners in enumerate(steps + reach):
        for top, left in corners:
            total[plane] += shares[plane, top : top + rows, left : left + cols]
    return np.sqrt(np.minimum((QUANTA - total) * np.float32(1 / (QUANTA * (1 - _CHANCE))), 1))


def _halved(sum1: Maps) -> Maps:
    sum1 = np.pad(sum1, [(0, 0), *((0, side % 2) for side in sum1.shape[1:])])
    sum1 = np.maximum(sum1[:, ::2], sum1[:, 1::2])
    return np.maximum(sum1[..., ::2], sum1[..., 1::2])


def _roughened(level: Level, radius: int) -> Level:
    def make(kinds: Sequence[Kind]) -> list[Maps]:
        max1, *sum1 = level.read(KINDS if "sum1" in kinds else ["max1"])
        max1 = np.ascontiguousarray(max1[:, ::2, ::2])
        gain = _off_line(max1, radius)
        return [((max1 if kind == "max1" else _halved(*sum1)) * gain).astype(np.uint16) for kind in kinds]

    return Level((-(-level.region.bottom // 2), -(-level.region.right // 2)), make)


class RoughStore(MapStore):
    """A store's maps at half the resolution, with long straight lines faded.

    The background model knows no lines, so a bundle of them outscores any object, in any photograph.
    Scales here are twice those of the store, and the box is half as large. It keeps no map until told to.
    """

    def __init__(self, store: MapStore) -> None:
        vars(self).update(vars(store))
        self._fine, config = store, store.config
        self.size = (-(-store.size[0] // 2), -(-store.size[1] // 2))
        self.config = config.replace(scale=max(config.scale / 2, 0.35), max_shift=config.max_shift // 2)
        self.levels = [
            {2 * scale: _roughened(level, self.config.filter_radius) for scale, level in own.items()}
            for own in store.levels
        ]
        self.anchors = [self._anchors_on(levels) for levels in self.levels]
        self._strips: list[tuple[np.ndarray, np.ndarray]] = []

    def _level(self, image: int, scale: float) -> Level:
        """A scale between or beyond the levels is sampled from the nearest one, and not filtered."""
        nearest = nearest_scales(self, image, scale)[0]
        level, zoom = self.levels[image][nearest], scale / nearest
        if np.isclose(zoom, 1):
            return level
        rows, cols = (np.arange(min(zoom, side) / 2, side, zoom).astype(int) for side in level.region.shape)
        return level.mapped(lambda maps: maps[:, rows][..., cols], (len(rows), len(cols)))

    def _side_by_side(self, levels: dict[float, Level]) -> tuple[np.ndarray, np.ndarray]:
        """The levels in one strip, so that one scan serves them all, and their left edges."""
        gap = int(self.overhang * max(self.size))
        lefts = np.cumsum([0, *(level.region.right + gap for level in levels.values())])
        height = max(level.region.bottom for level in levels.values())
        strip = np.zeros((self.config.n_orientations, height, lefts[-1]), np.uint16)
        for left, level in zip(lefts, levels.values(), strict=False):
            strip[:, : level.region.bottom, left : left + level.region.right] = level.max1
        return strip, lefts[:-1]

    def view(self, images: Iterable[int], *, every: int = 1) -> "RoughStore":
        """A view is searched many times, so it keeps its maps, and its strips too."""
        images = list(images)
        view = super().view(images, every=every)
        view.keep()
        view._fine, view._strips = self._fine.view(images), thread_map(self._side_by_side, view.levels)
        return view

    def detached(self) -> "RoughStore":
        """The store without the fine maps: it cannot refine, but is light enough to send to a worker."""
        light = copy.copy(self)
        light._fine = self._fine.view([])
        return light

    def peaks(self, image: int, placements: Placements, template: int = 0) -> Matches:
        strip, lefts = self._strips[image] if self._strips else self._side_by_side(self.levels[image])
        scales = np.array(list(self.levels[image]))
        own = np.array([self.anchors[image][scale] for scale in scales]) + np.outer(lefts, [0, 1, 0, 1])
        anywhere = Region(*own[:, :2].min(axis=0).tolist(), *own[:, 2:].max(axis=0).tolist())
        scores, rows, cols, poses = scan_maps(strip, Region(0, 0, *strip.shape[1:]), anywhere, placements)
        level = np.searchsorted(lefts, cols, side="right") - 1
        top, left, bottom, right = own[level].T
        found = Matches.of(
            image,
            rows,
            cols - lefts[level],
            self._poses(poses, scales[level]),
            templates=template,
            scores=scores,
        )
        # A level with few anchors may own no cell's peak, so the nearest to them always stay.
        outside = np.max([top - rows, left - cols, rows + 1 - bottom, cols + 1 - right], axis=0)
        return found.select(outside <= max(outside.min(), 2))

    def sketch(self, matches: Matches, n_elements: int) -> Template:
        """The template of some matches. That of a single one has no activity in training."""
        config = self.config if len(matches.images) > 1 else self.config.replace(max_shift=0, max_turn=0)
        maps, background = (
            self.cut(matches, config=config, room=_LEAST_ROOM if len(matches.images) > 1 else 0),
            pool_background(config=self._fine.config),
        )
        return sketch_maps(maps, matches.weights, n_elements, background=background).replace(
            config=self.config
        )

    def refined(self, matches: Matches) -> Matches:
        """The same matches in the store from which this one was made."""
        poses = [pose._replace(scale=pose.scale / 2) for pose in poses_of(matches)]
        return on_levels(self._fine, placed(self._fine, matches, matches.centers(self.size), poses))


def near(store: MapStore, matches: Matches, *, n_levels: int = 5) -> MapStore:
    """A view of a store that is searched only near one match in each photograph."""
    view = store.view(matches.images)
    for image, (center, scale) in enumerate(zip(matches.centers(store.size), matches.scales, strict=True)):
        scales = nearest_scales(view, image, scale)[:n_levels]
        view.levels[image] = {own: view.levels[image][own] for own in scales}
        for own in scales:
            _, row, col, _ = view.at(image, center, own).match(0)
            view.anchors[image][own] = Region(row, col, row + 1, col + 1).grown(_NEAR_PX)
    return view
