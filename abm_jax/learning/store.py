"""Images filtered once, whose maps are searched and cut any number of times."""

import copy
import functools
import itertools
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt16

from abm_jax.core.config import Config
from abm_jax.core.elements import Elements, joined
from abm_jax.core.poses import Pose, anchor_to_centre, corner_offsets, place
from abm_jax.core.scoring import flat_index, shifted_sum
from abm_jax.detection.pyramid import Pyramid
from abm_jax.detection.regions import Region
from abm_jax.detection.results import Detection
from abm_jax.detection.scanning import Placements, prepare, scan_maps
from abm_jax.detection.space import SearchSpace
from abm_jax.detection.tiles import QUANTA
from abm_jax.detection.tracing import trace
from abm_jax.images import Grey, ImagesLike, load_images
from abm_jax.learning.levels import KINDS, Kind, Level, Maps, cropped
from abm_jax.learning.matches import Matches
from abm_jax.learning.training_maps import MAX_MAP_BYTES, TrainingMaps
from abm_jax.parallel import aligned_zeros, one_core_jit, thread_map
from abm_jax.progress import progress_bar
from abm_jax.template import Template

MAX_CROP_SIDE_PX = 1024
KEPT_BYTES = 3 * 2**30  # of maps, in `align` and in the learners of crops
_BATCH = 32  # crops searched side by side


def _square(row: int, col: int, radius: int) -> Region:
    return Region(row, col, row + 1, col + 1).grown(radius)


@functools.lru_cache(maxsize=256)
def _sources(size: tuple[int, int], pose: Pose, config: Config) -> tuple[np.ndarray, np.ndarray, int]:
    """Where the planes and pixels of a padded box lie in a pose, in a square of the returned radius."""
    shift = config.max_shift
    rows, cols = np.mgrid[-shift : size[0] + shift, -shift : size[1] + shift]
    pixels = place(Elements(0 * rows, rows, cols), size, pose, config.n_orientations)
    planes = np.arange(config.n_orientations)
    planes = np.asarray(place(Elements(planes, planes, planes), size, pose, config.n_orientations)[0])
    radius = int(np.abs(pixels[1:]).max())
    return (
        planes,
        np.asarray((pixels.rows + radius) * (2 * radius + 1) + pixels.cols + radius, np.intp),
        radius,
    )


def _upright(level: Level, row: int, col: int, pose: Pose, size: tuple[int, int], config: Config) -> Maps:
    """SUM1 in the padded box at an anchor, with the pose undone."""
    if pose == Pose():
        top, left = row - size[0] // 2, col - size[1] // 2
        box = Region(top, left, top + size[0], left + size[1])
        return cropped(level.sum1, box.grown(config.max_shift))
    planes, pixels, radius = _sources(size, pose, config)
    around = cropped(level.sum1, _square(row, col, radius))
    return around.reshape(len(planes), -1).take(pixels, axis=1, mode="clip")[planes]


class MapStore:
    """Photographs of any sizes, in which a box of `size` may lie anywhere, in any pose of `space`.

    `overhang` is the share of the box's side that may lie outside a photograph. `scales` gives each
    photograph its own, in place of those of `space`. `room_bytes` is as for `keep`.
    """

    def __init__(
        self,
        photos: Sequence[Grey],
        size: tuple[int, int],
        space: SearchSpace,
        config: Config,
        *,
        overhang: float = 0.25,
        scales: Sequence[Sequence[float]] | None = None,
        room_bytes: float = math.inf,
        progress: bool = False,
    ) -> None:
        self.size, self.space, self.config, self.overhang = size, space, config, overhang
        scales = scales or [self._scales_for(photo) for photo in photos]
        self.pyramids = [Pyramid(photo, config) for photo in photos]
        self.levels = [
            {scale: self._level(image, scale) for scale in own} for image, own in enumerate(scales)
        ]
        if self.n_bytes > MAX_MAP_BYTES:
            raise ValueError(
                f"the maps of these {len(photos)} images are past the limit of {MAX_MAP_BYTES >> 30} GiB; "
                "shrink the images, or search fewer scales"
            )
        self.anchors = [self._anchors_on(levels) for levels in self.levels]
        self.keep(room_bytes, progress=progress)

    def __len__(self) -> int:
        return len(self.pyramids)

    def _bytes_of_a_kind(self) -> list[int]:
        pixels = (sum(math.prod(level.region.shape) for level in own.values()) for own in self.levels)
        return [2 * self.config.n_orientations * count for count in pixels]

    @property
    def n_bytes(self) -> int:
        """The memory that all of its maps would take."""
        return len(KINDS) * sum(self._bytes_of_a_kind())

    def _kinds_that_fit(self, room_bytes: float, order: Sequence[Kind] = KINDS) -> list[list[Kind]]:
        """For each image; all images get one kind of map before any gets the next."""
        fits = np.cumsum([self._bytes_of_a_kind()] * len(order)).reshape(len(order), -1) <= room_bytes
        return [list(itertools.compress(order, own)) for own in fits.T]

    def keep(self, room_bytes: float = math.inf, *, progress: bool = False) -> None:
        """Filter the images, and keep the maps that fit. The others are made again whenever they are read."""
        kinds = self._kinds_that_fit(room_bytes)
        with progress_bar(len(self), "filtering", "image", shown=progress and any(kinds)) as bar:

            def keep_image(image: int) -> None:
                for level in self.levels[image].values():
                    level.keep(kinds[image])
                bar.update()

            thread_map(keep_image, range(len(self)))

    def view(self, images: Iterable[int], *, every: int = 1) -> Self:
        """A store of some of the photographs, and of one level in `every`. It shares their maps."""
        view, images = copy.copy(self), list(images)
        view.pyramids = [self.pyramids[image] for image in images]
        view.levels = [dict(list(self.levels[image].items())[::-every]) for image in images]
        view.anchors = [dict(self.anchors[image]) for image in images]
        return view

    def _scales_for(self, photo: Grey) -> Sequence[float]:
        return self.space.scales_for(photo.shape, self.size)

    def _level(self, image: int, scale: float) -> Level:
        return Level.of(self.pyramids[image], scale)

    def at(self, images: Any, centers: Any, scale: float = 1.0, **fields: Any) -> Matches:
        """Upright boxes centred at (row, col) points of the images, with any templates and weights."""
        anchors = np.floor((np.asarray(centers) + 0.5) / scale - anchor_to_centre(self.size) + 1e-6)
        return Matches.of(images, anchors[..., 0], anchors[..., 1], Pose(scale), **fields)

    def prepare(self, template: Template) -> Placements:
        """A template laid out in the poses of the search, for `peaks`."""
        return prepare(template, self.space.poses)

    def _poses(self, indices: np.ndarray, scale: float | np.ndarray) -> Pose:
        return Pose(
            scale, *(np.array(values)[indices] for values in list(zip(*self.space.poses, strict=True))[1:])
        )

    def _anchors(self, level: Region) -> Region:
        """Where the box may lie on a level. Along a side that it does not fit, it stays in the middle."""
        extents = np.min([corner_offsets(self.size, pose).max(axis=0) for pose in self.space.poses], axis=0)
        rows, cols = np.minimum(extents * (1 - 2 * self.overhang), (np.array(level.shape) - 1) // 2).astype(
            int
        )
        return Region(int(rows), int(cols), level.bottom - int(rows), level.right - int(cols))

    def _anchors_on(self, levels: dict[float, Level]) -> dict[float, Region]:
        return {scale: self._anchors(level.region) for scale, level in levels.items()}

    def peaks(self, image: int, placements: Placements, template: int = 0) -> Matches:
        """The best placement in every small cell of every level of one image."""
        found = []
        for scale, level in self.levels[image].items():
            scores, rows, cols, poses = scan_maps(
                level.max1, level.region, self.anchors[image][scale], placements
            )
            found.append(
                Matches.of(image, rows, cols, self._poses(poses, scale), templates=template, scores=scores)
            )
        return joined(found)

    def _best_of(self, template: Template) -> Matches:
        placements = self.prepare(template)

        def best_in(image: int) -> Matches:
            peaks = self.peaks(image, placements)
            return peaks.select(peaks.scores.argmax())

        return joined(thread_map(best_in, range(len(self))))

    def best(self, templates: Sequence[Template]) -> Matches:
        """The best placement of each template in each image. The arrays reshape to (templates, images)."""
        indices = np.arange(len(templates)).repeat(len(self))
        return joined([self._best_of(template) for template in templates])._replace(templates=indices)

    def cut(self, matches: Matches, *, config: Config | None = None, room: int = 0) -> TrainingMaps:
        """The SUM1 maps under the matches, with their poses undone by moving pixels and permuting planes.

        `config` may allow other moves than the store's. Blank maps follow, up to `room` in all.
        """
        config, count = config or self.config, len(matches.images)
        maps = TrainingMaps(max(count, room), self.size, config)

        def fill(index: int) -> None:
            _, row, col, pose = matches.match(index)
            levels, image = self.levels[matches.images[index]], matches.images[index]
            level = levels[pose.scale] if pose.scale in levels else self._level(image, pose.scale)
            upright = _upright(level, row, col, pose._replace(scale=1.0), self.size, config)
            np.multiply(upright, np.float32(config.saturation / QUANTA), out=maps.padded[index])

        thread_map(fill, range(count))
        return maps

    def detections(self, matches: Matches, templates: Sequence[Template]) -> list[Detection]:
        """Each match traced back: its template deformed to fit the image."""

        def traced(index: int) -> Detection:
            pyramid, template = self.pyramids[matches.images[index]], templates[matches.templates[index]]
            return trace(pyramid, template, matches.match(index))

        return thread_map(traced, range(len(matches.images)))


@functools.partial(one_core_jit, static_argnames="side")
def _scan_batch(
    batch: UInt16[Array, " pixels_by_crops"],
    starts: Int[Array, "lines elements"],
    weights: Float[Array, " elements"],
    n_elements: Int[Array, ""],
    side: int,
) -> Float[Array, "lines side_by_crops"]:
    """SUM2 along lines of `side` pixels. The crops are interleaved, so one slice spans them all."""
    return lax.map(lambda line: shifted_sum(batch, line * _BATCH, weights, side * _BATCH, n_elements), starts)


class CropStore(MapStore):
    """Roughly aligned crops of one size, in which the box stays within `max_shift_px` of the middle."""

    def __init__(
        self,
        crops: Float[np.ndarray, "images rows cols"],
        space: SearchSpace,
        config: Config,
        *,
        max_shift_px: int = 0,
        progress: bool = False,
    ) -> None:
        size = crops.shape[1], crops.shape[2]
        super().__init__(list(crops), size, space, config, room_bytes=0)
        self.max_shift_px = max_shift_px
        self._reach = max(int(np.abs(corner_offsets(self.size, pose)).max()) for pose in space.poses) + 2
        # The search reads the batches alone, so SUM1 comes first in the room that they leave.
        self._batches: dict[float, list[np.ndarray]] = {scale: [] for scale in self.levels[0]}
        pixels = (2 * (self._reach + max_shift_px) + 1) ** 2 * len(self._batches) * len(self)
        kinds = self._kinds_that_fit(KEPT_BYTES - 2 * config.n_orientations * pixels, ["sum1", "max1"])
        with progress_bar(len(self), "filtering", "image", shown=progress) as bar:
            for first in range(0, len(self), _BATCH):
                for scale, batches in self._batches.items():
                    batches.append(self._interleaved(scale, first, kinds))
                bar.update(min(_BATCH, len(self) - first))

    @classmethod
    def from_images(
        cls,
        images: ImagesLike,
        size: tuple[int, int] | None,
        config: Config,
        max_shift_px: int = 0,
        scales: Any = 1,
        angles_deg: Any = 0,
        flip: bool = False,
        *,
        progress: bool = False,
    ) -> "CropStore":
        """Check a learner's options, fit its images into one size, and filter them."""
        space = SearchSpace.of(scales, angles_deg, flip)
        crops = load_images(images, size=size, max_side_px=MAX_CROP_SIDE_PX)
        rows, cols = crops.shape[1:]
        if not all(0.25 <= scale <= min(4, rows, cols) for scale in space.scales or ()):
            raise ValueError(f"scales of roughly aligned images lie from 0.25 to 4, not {scales}; try align")
        if not (isinstance(max_shift_px, numbers.Integral) and 0 <= max_shift_px <= max(rows, cols)):
            raise ValueError(
                f"max_shift_px must be a whole number from 0 to the images' side, not {max_shift_px!r}"
            )
        if len(blank := np.flatnonzero(np.ptp(crops, axis=(1, 2)) <= 1e-6 * abs(crops).max(axis=(1, 2)))):
            raise ValueError(f"image {blank[0]} (counting from 0) is blank, so it has no shape; leave it out")
        return cls(crops, space, config, max_shift_px=max_shift_px, progress=progress)

    def recoded(self, table: UInt16[np.ndarray, " quanta"]) -> "CropStore":
        """A copy whose responses are looked up in a table. That must rise, so that MAX1 stays MAX1."""
        store = copy.copy(self)

        def looked_up(maps: np.ndarray) -> np.ndarray:
            return table.take(maps, mode="clip", out=aligned_zeros(maps.shape, np.uint16))

        store.levels = [
            {scale: level.mapped(looked_up) for scale, level in own.items()} for own in self.levels
        ]
        store._batches = {scale: list(map(looked_up, batches)) for scale, batches in self._batches.items()}
        return store

    def _scales_for(self, photo: Grey) -> Sequence[float]:
        # Among equal scores the first scale wins, so the plainest goes first.
        return sorted(self.space.scales or [1.0], key=lambda scale: abs(np.log(scale)))

    @property
    def usual_scale(self) -> float:
        """The searched scale that is nearest to 1."""
        return next(iter(self.levels[0]))

    def usual_max1(self, images: Iterable[int]) -> list[Maps]:
        """MAX1 of some crops at the usual scale."""
        return thread_map(lambda image: self.levels[image][self.usual_scale].max1, images)

    def centred(self, images: Any, scale: float | None = None, **fields: Any) -> Matches:
        """Upright boxes in the middle of some crops, with any templates and weights."""
        return self.at(images, (np.array(self.size) - 1) / 2, scale or self.usual_scale, **fields)

    def _interleaved(
        self, scale: float, first: int, kinds: Sequence[list[Kind]]
    ) -> UInt16[np.ndarray, " pixels_by_crops"]:
        _, row, col, _ = self.centred(0, scale).match(0)
        region = _square(row, col, self._reach + self.max_shift_px)
        apart = np.zeros((_BATCH, self.config.n_orientations, *region.shape), np.uint16)

        def fill(image: int) -> None:
            level = self.levels[image][scale]
            level.keep(KINDS if kinds[image] else ["max1"])
            apart[image - first] = cropped(level.max1, region)
            level.keep(kinds[image])

        thread_map(fill, range(first, min(first + _BATCH, len(self))))
        together = aligned_zeros((apart[0].size, _BATCH), np.uint16)
        together[:] = apart.reshape(_BATCH, -1).T
        return together.ravel()

    def _best_of(self, template: Template) -> Matches:
        placed, side = self.prepare(template), 2 * self.max_shift_px + 1
        stride = side + 2 * self._reach
        corners = flat_index(placed.offsets, stride, stride)[: placed.n_poses] + self._reach * (stride + 1)
        starts = (corners[:, None] + stride * np.arange(side)[:, None]).reshape(placed.n_poses * side, -1)
        arguments = starts.astype(np.int32), placed.weights, np.int32(placed.n_elements), side
        poses, *steps = np.indices((placed.n_poses, side, side)).reshape(3, -1)
        down, right = np.subtract(steps, self.max_shift_px)
        plainest_first = np.lexsort([down**2 + right**2, poses])
        crops, found = np.arange(len(self)), []
        for scale, batches in self._batches.items():
            sums = np.hstack(
                [np.asarray(_scan_batch(batch, *arguments)).reshape(-1, _BATCH) for batch in batches]
            )
            best = plainest_first[sums[plainest_first].argmax(axis=0)][crops]
            _, row, col, _ = self.centred(0, scale).match(0)
            pose, scores = self._poses(poses[best], scale), sums[best, crops] - placed.log_z
            found.append(Matches.of(crops, row + down[best], col + right[best], pose, scores=scores))
        level = np.argmax([matches.scores for matches in found], axis=0)
        return joined(found).select(level * len(self) + crops)
