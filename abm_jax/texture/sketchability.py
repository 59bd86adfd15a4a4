"""Sketch or texture: each stroke of a photograph is tested against the texture that surrounds it."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage

from abm_jax.core import filters
from abm_jax.core.background import MAX_WEIGHT, Background, log_likelihood_ratio, tilt
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import Elements
from abm_jax.core.pooling import trace_back
from abm_jax.detection.pyramid import Pyramid
from abm_jax.drawable import Drawable
from abm_jax.images import Grey, ImageLike, load_image, resize
from abm_jax.learning.adaptive import own_background
from abm_jax.learning.background import pool_background
from abm_jax.learning.engine import checked_count
from abm_jax.learning.supervised import pursue_maps
from abm_jax.learning.training_maps import TrainingMaps
from abm_jax.parallel import round_up
from abm_jax.saving import Savable
from abm_jax.soundness import Sound, require
from abm_jax.template import MAX_ELEMENTS

PARTS = ("flat", "texture", "sketch")
FLAT, TEXTURE, SKETCH = range(3)
_N_LINKED = 3  # any texture has one strong stroke somewhere; few have three in line
_BUCKET_PX = 128
_CELL_RADII, _POOLED_CELLS = 4, 3
_PRIOR_SHARE = 0.02  # of natural images in q, so that log Z is defined where a neighbourhood is blank


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sketchability(Drawable, Savable, Sound):
    """A photograph divided into sketch, texture and flat parts.

    Attributes:
        image: The photograph, at the size at which it was analysed.
        orientations, rows, cols: Every stroke that the pursuit found.
        generic_scores: Each stroke's log-likelihood ratio against natural images at large.
        scores: The same against the histograms around it. Those above `threshold` are the sketch.
        labels: For each pixel, 0 for flat, 1 for texture or 2 for sketch.
    """

    image: Grey
    orientations: Int[np.ndarray, " strokes"]
    rows: Int[np.ndarray, " strokes"]
    cols: Int[np.ndarray, " strokes"]
    generic_scores: Float[np.ndarray, " strokes"]
    scores: Float[np.ndarray, " strokes"]
    threshold: float
    labels: Int[np.ndarray, "rows cols"]
    config: Config

    may_be_empty = ("strokes",)

    @property
    def is_sketch(self) -> Bool[np.ndarray, " strokes"]:
        """Which strokes the surrounding texture fails to explain."""
        return self.scores > self.threshold

    @property
    def shares(self) -> dict[str, float]:
        """The share of the pixels that is flat, texture and sketch."""
        return {name: float(np.mean(self.labels == at)) for at, name in enumerate(PARTS)}

    def check_relations(self) -> None:
        known = (self.orientations >= 0) & (self.orientations < self.config.n_orientations)
        require(known, "a stroke has an unknown orientation")

    def __repr__(self) -> str:
        return f"Sketchability({', '.join(f'{share:.0%} {name}' for name, share in self.shares.items())})"


def _maps_and_strokes(grey: Grey, config: Config) -> tuple[np.ndarray, Elements]:
    """SUM1, and the strokes that pursuit finds in it. Photographs of many shapes share the programs."""
    level, (rows, cols) = Pyramid(grey, config).level(1.0), grey.shape
    training = TrainingMaps(1, (round_up(rows, _BUCKET_PX), round_up(cols, _BUCKET_PX)), config)
    training.sum1[0, :, :rows, :cols] = maps = level.sum1(level.region)
    allowed = np.zeros(training.size, bool)
    allowed[:rows, :cols] = True
    room = min(2 * allowed.size // config.filter_radius**2, MAX_ELEMENTS)
    picks = pursue_maps(training, np.ones(1), room, least_response=config.saturation / 2, allowed=allowed)
    found = Elements(*(values[: 2 * grey.size // config.filter_radius**2] for values in picks.element))
    return maps, trace_back(maps, found, config)[0]


def _local_log_z(maps: np.ndarray, generic: Background, side: int, ceiling: float) -> np.ndarray:
    """log Z under the adaptive background around each cell, as (cell rows, cell cols, orientations)."""
    padded = np.pad(maps, [(0, 0), *((0, -length % side) for length in maps.shape[1:])], "reflect")
    tops, lefts = (range(0, length, side) for length in padded.shape[1:])
    cells = [
        [
            own_background(padded[:, top : top + side, left : left + side], ceiling).probabilities
            for left in lefts
        ]
        for top in tops
    ]
    pooled = ndimage.uniform_filter(np.array(cells), _POOLED_CELLS, axes=(0, 1)).clip(0)
    local = generic._replace(probabilities=(1 - _PRIOR_SHARE) * pooled + _PRIOR_SHARE * generic.probabilities)
    return np.asarray(tilt(local, np.full(pooled.shape[:3], MAX_WEIGHT))[1])


def _along(strokes: Elements, distances: np.ndarray, config: Config) -> Elements:
    """Copies of each stroke, moved along its own line, as (strokes, distances)."""
    angles = filters.orientation_angles(config.n_orientations)[strokes.orientations, None]
    rows, cols = (
        strokes.rows[:, None] - distances * np.sin(angles),
        strokes.cols[:, None] + distances * np.cos(angles),
    )
    orientations = np.broadcast_to(strokes.orientations[:, None], rows.shape)
    return Elements(orientations, rows.round().astype(int), cols.round().astype(int))


def _covered(strokes: Elements, reach_px: float, shape: tuple[int, ...], config: Config) -> np.ndarray:
    """The pixels within `reach_px` of any stroke."""
    _, rows, cols = _along(strokes, np.arange(-config.filter_radius, config.filter_radius + 1), config)
    free = np.ones(shape, bool)
    free[rows.clip(0, shape[0] - 1), cols.clip(0, shape[1] - 1)] = False
    return ndimage.distance_transform_edt(free) <= reach_px if rows.size else ~free


def sketch_or_texture(
    photo: ImageLike, *, threshold: float = 2.0, max_side_px: int = 384, config: Config = DEFAULT_CONFIG
) -> Sketchability:
    """Find which parts of a photograph are sketch, and which are texture.

    The shared sketch proposes strokes. Each is scored with its neighbours in line, as a small active basis,
    against the adaptive background of its surroundings. Texture is where strokes were proposed and failed.

    Args:
        photo: Any image.
        threshold: The log-likelihood ratio for each stroke that a contour must reach.
        max_side_px: A larger photograph is shrunk to this. What is sketch up close is texture from afar.
        config: The filters, and the strokes' freedom.
    """
    checked_count(max_side_px, "max_side_px", 32, 1024)
    if not np.isfinite(threshold):
        raise ValueError(f"threshold must be a finite number, not {threshold!r}")
    grey, radius = load_image(photo), config.filter_radius
    zoom = min(max_side_px / max(grey.shape), 1)
    grey = resize(grey, (max(round(grey.shape[0] * zoom), 1), max(round(grey.shape[1] * zoom), 1)))
    if min(grey.shape) < 4 * radius:
        raise ValueError(f"at {grey.shape[0]}×{grey.shape[1]}, the image is under {4 * radius} pixels a side")

    maps, strokes = _maps_and_strokes(grey, config)
    line = trace_back(
        maps, _along(strokes, 1.25 * radius * np.arange(1 - _N_LINKED, _N_LINKED), config), config
    )[1]
    runs = np.lib.stride_tricks.sliding_window_view(line, _N_LINKED, axis=1)
    weights = np.full(_N_LINKED, MAX_WEIGHT)  # what one image's own strokes get from `learn`

    def scores(log_z: np.ndarray) -> np.ndarray:
        ratios = log_likelihood_ratio(runs, weights, np.multiply.outer(log_z, np.ones((1, _N_LINKED))))
        return np.asarray(ratios).max(axis=1) / _N_LINKED

    generic, side = pool_background(config=config), _CELL_RADII * radius
    local = _local_log_z(maps, generic, side, config.saturation)
    own = scores(local[strokes.rows // side, strokes.cols // side, strokes.orientations])
    kept, failed = (
        Elements(*(values[which] for values in strokes)) for which in (own > threshold, own <= threshold)
    )
    labels = np.where(_covered(failed, radius, grey.shape, config), TEXTURE, FLAT).astype(np.uint8)
    labels[_covered(kept, radius / 2, grey.shape, config)] = SKETCH
    return Sketchability(
        image=grey,
        **strokes._asdict(),
        generic_scores=scores(np.full(len(runs), tilt(generic, weights[:1])[1])),
        scores=own,
        threshold=float(threshold),
        labels=labels,
        config=config,
    )
