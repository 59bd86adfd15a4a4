"""A template from one line drawing."""

from typing import Literal

import numpy as np
import scipy  # which imports ndimage on first use
from jaxtyping import Bool

from abm_jax.composition.parts import checked_numbers
from abm_jax.core.background import fit_weights
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.filters import valid_energy
from abm_jax.images import Grey, ImageLike, load_image, resize
from abm_jax.learning.background import pool_background
from abm_jax.learning.supervised import checked_n_elements, pursue_maps
from abm_jax.learning.training_maps import TrainingMaps
from abm_jax.parallel import one_core_jit, round_up
from abm_jax.template import MAX_ELEMENTS, Template

MAX_DRAWING_PX = 512
# A drawing saturates every stroke, which no photograph does. Its strokes get this share of the saturation,
# which is about what those of learned templates reach.
_EXPECTED_RESPONSE = 0.6
_LEAST_RESPONSE = 0.7  # of the usual one on the lines; a weaker stroke lies across them, or past their ends
_MARGIN_PX = 3  # from the lines to the edge of the box
_CANVAS_BUCKET = 128  # all drawings up to this size share one compiled sketch

_energy = one_core_jit(valid_energy)


def sketch_lines(ink: Grey, config: Config, n_elements: int | Literal["auto"] = "auto") -> Template:
    """The strokes along the lines of an image that is 1 on them and 0 elsewhere, all with the same weight."""
    ink = np.pad(ink, _MARGIN_PX)
    rows, cols = ink.shape
    side = round_up(max(rows, cols), _CANVAS_BUCKET)
    ink = np.pad(ink, [(0, side - rows), (0, side - cols)])
    # Plain amplitudes: normalised and saturated, strokes that cross a line would respond like those along it.
    maps = TrainingMaps(1, (side, side), config.replace(max_shift=0, max_turn=0))
    maps.sum1[0] = np.sqrt(_energy(np.pad(ink, config.filter_radius), config))
    ridge: Bool[np.ndarray, "rows cols"] = ink > 0.6 * scipy.ndimage.maximum_filter(ink, 5).clip(
        0.25 * ink.max()
    )
    usual = float(np.median(maps.sum1[0].max(axis=0)[ridge]))
    room = min(int(ridge.sum()), 256 * (side // _CANVAS_BUCKET) ** 2, MAX_ELEMENTS)
    count, least = (room, _LEAST_RESPONSE * usual) if n_elements == "auto" else (n_elements, 0.0)
    picks = pursue_maps(maps, np.ones(1), max(count, 1), least_response=least, allowed=ridge)
    if not len(picks.mean_response):
        raise ValueError("the drawing has no lines long enough to sketch; enlarge it")
    mean_responses = np.full(len(picks.mean_response), _EXPECTED_RESPONSE * config.saturation)
    weights, log_z = fit_weights(pool_background(config=config), mean_responses)
    return Template(
        **picks.element._asdict(),
        mean_responses=mean_responses,
        weights=np.asarray(weights),
        log_z=np.asarray(log_z),
        size=(rows, cols),
        config=config,
    )


def learn_drawing(
    drawing: ImageLike,
    *,
    side_px: float = 100,
    n_elements: int | Literal["auto"] = "auto",
    config: Config = DEFAULT_CONFIG,
) -> Template:
    """Learn a template from one line drawing, dark on light or light on dark. Its box hugs the lines.

    Args:
        drawing: A path, array or PIL image. The lines may be of any thickness.
        side_px: The box around the lines gets the area of a square of this side.
        n_elements: How many strokes; "auto" covers the lines once.
        config: The filters and the elements' freedom.
    """
    from skimage.morphology import skeletonize

    checked_numbers(side_px, "side_px", 16, MAX_DRAWING_PX, counts=[1])
    n_elements, grey = checked_n_elements(n_elements), load_image(drawing)
    ink = abs(grey - np.median(grey))
    if not ink.max() > 0:
        raise ValueError("the drawing is blank")
    lines = skeletonize(ink > ink.max() / 2)
    lines = lines[scipy.ndimage.find_objects(lines.astype(np.int8))[0]]
    zoom = min(side_px / np.sqrt(lines.size), MAX_DRAWING_PX / max(lines.shape))
    rows, cols = np.maximum(np.round(zoom * np.array(lines.shape)), 1).astype(int)
    return sketch_lines(resize(lines.astype(np.float32), (rows, cols)).clip(0), config, n_elements)
