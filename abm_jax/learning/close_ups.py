"""Part templates: after an alignment, each part of the object is learned again at a finer resolution."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.poses import pose_matrix
from abm_jax.detection.space import SearchSpace
from abm_jax.drawable import Drawable
from abm_jax.images import ImagesLike
from abm_jax.learning.alignment import Alignment
from abm_jax.learning.engine import checked_count
from abm_jax.learning.framing import carried, carried_matches, upright_crop
from abm_jax.learning.shifts import from_the_middle
from abm_jax.learning.store import CropStore
from abm_jax.parallel import thread_map
from abm_jax.saving import Savable
from abm_jax.template import MAX_ELEMENTS

_QUARTER = 0.6  # the default parts are the corners of the box, of this share of its side, so they overlap
_MAX_SHIFT = 0.12  # of a part's side
_SCALES = 2 ** (np.arange(-1, 2) / 6)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CloseUps(Drawable, Savable):
    """An object's parts, each with its own finer template and its own place in every photograph.

    Attributes:
        whole: The alignment of the object.
        parts: An alignment for each part, in the same photographs.
        boxes: Each part's home (top, left, bottom, right) in the whole template.
    """

    whole: Alignment
    parts: tuple[Alignment, ...]
    boxes: Float[np.ndarray, "parts 4"]

    def __repr__(self) -> str:
        return f"CloseUps({len(self.parts)} parts of {self.whole})"


def _checked_boxes(boxes: Any, size: tuple[int, int]) -> Float[np.ndarray, "parts 4"]:
    if boxes is None:
        starts = (1 - _QUARTER) * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        return np.hstack([starts, starts + _QUARTER]) * np.tile(size, 2)
    values = np.array(boxes, float, ndmin=2)
    if values.shape[1:] == (4,) and len(values):
        start, stop = values[:, :2], values[:, 2:]
        if (start >= 0).all() and (stop >= start + 1).all() and (stop <= size).all():
            return values
    raise ValueError(
        f"boxes must be (top, left, bottom, right) within the template's {size[0]}×{size[1]} pixels"
    )


def learn_close_ups(
    photos: ImagesLike,
    alignment: Alignment,
    *,
    boxes: Any = None,
    zoom: float = 2.0,
    n_elements: int = 30,
    n_iterations: int = 3,
    config: Config = DEFAULT_CONFIG,
) -> CloseUps:
    """Learn a template for each part of an aligned object, at `zoom` times the resolution.

    Each part may shift, rescale and turn a little on its own, so it is sharper than in the whole.

    Args:
        photos, alignment: The photographs that were given to `align`, and its result.
        boxes: Each part's (top, left, bottom, right) in the template; by default four overlapping quarters.
        zoom: How much finer the parts are.
        n_elements: The strokes of each part.
        n_iterations: The most times that each part is found and learned again.
        config: The filters and the elements' freedom.
    """
    n_elements = checked_count(n_elements, "n_elements", most=MAX_ELEMENTS)
    n_iterations = checked_count(n_iterations, "n_iterations", least=0)
    if not 1 <= zoom <= 8:
        raise ValueError(f"zoom must lie from 1 to 8, not {zoom}")
    homes, pairs = _checked_boxes(boxes, alignment.template.size), alignment.with_photos(photos)
    space = SearchSpace.of(_SCALES, 180 / config.n_orientations * np.arange(-1, 2))
    poses = [at.pose._replace(scale=at.scale / zoom) for _, at in pairs]

    def learn_part(home: np.ndarray) -> Alignment:
        size = round(zoom * (home[2] - home[0])), round(zoom * (home[3] - home[1]))
        offset = (home[:2] + home[2:] - alignment.template.size) / 2
        centers = [at.center + pose_matrix(at.pose) @ offset for _, at in pairs]
        crops = thread_map(lambda i: upright_crop(pairs[i][0], centers[i], poses[i], size), range(len(pairs)))
        store = CropStore(np.stack(crops), space, config, max_shift_px=round(_MAX_SHIFT * min(size)))
        steps = from_the_middle(store, n_elements, n_iterations)
        found = store.detections(steps[-1].matches, steps[-1].templates)
        return Alignment.of(
            [step._replace(matches=carried_matches(store, step.matches, centers, poses)) for step in steps],
            [carried(*part, size) for part in zip(found, centers, poses, strict=True)],
        )

    return CloseUps(whole=alignment, parts=tuple(map(learn_part, homes)), boxes=homes)
