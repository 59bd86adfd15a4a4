"""Learning a template from aligned images."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import Bool, Float

from abm_jax.core import pursuit
from abm_jax.core.background import Background, fit_weights
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import Elements
from abm_jax.core.pooling import trace_back
from abm_jax.images import ImagesLike, image_list, load_images
from abm_jax.learning.background import has_default_background, pool_background
from abm_jax.learning.sharded import ShardedMaps
from abm_jax.learning.training_maps import TrainingMaps
from abm_jax.parallel import round_up, thread_map
from abm_jax.template import MAX_ELEMENTS, MAX_SIDE_PX, Template

_CHANCE_DEVIATIONS = 3.5  # the best of some thousands of independent places lies this far above their mean
_ELEMENT_BUCKET = 256


def pursue_maps(
    maps: TrainingMaps | ShardedMaps,
    weights: Float[np.ndarray, " images"],
    n_elements: int,
    *,
    least_response: float = 0.0,
    allowed: Bool[np.ndarray, "rows cols"] | None = None,
) -> pursuit.Pick:
    """Run the shared sketch. It stops short of `n_elements` if the responses fall to `least_response`."""
    count = len(weights)
    shares = np.pad(weights / weights.sum(), (0, len(maps.padded) - count)).astype(np.float32)
    allowed = np.ones(maps.size, bool) if allowed is None else allowed
    limits = allowed, np.int32(n_elements), np.float32(least_response)
    picks, found = maps.pursue(shares, limits, round_up(n_elements, _ELEMENT_BUCKET))
    used = (slice(int(found)), slice(count))
    return jax.tree.map(lambda values: np.asarray(values)[used[: values.ndim]], picks)


def _chance_response(maps: TrainingMaps | ShardedMaps, weights: Float[np.ndarray, " images"]) -> float:
    """The mean response that the best element would reach if the images had nothing in common."""
    shares, rng = weights / weights.sum(), np.random.default_rng(0)
    orientations, *points = (
        rng.integers(side, size=256) for side in (maps.config.n_orientations, *maps.size)
    )
    places = Elements(orientations, *np.add(points, maps.config.max_shift))
    heaviest = np.argsort(-shares)[: min(np.count_nonzero(shares), 64)]
    responses = np.array(
        [trace_back(np.asarray(maps.padded[image]), places, maps.config)[1] for image in heaviest]
    )
    best = responses.mean() + _CHANCE_DEVIATIONS * responses.std() * np.linalg.norm(shares)
    # One or two images agree by chance wherever they have an edge; then the strong edges are kept.
    return min(float(best), 0.8 * maps.config.saturation)


def sketch_maps(
    maps: TrainingMaps | ShardedMaps,
    weights: Float[np.ndarray, " images"],
    n_elements: int | Literal["auto"],
    *,
    background: Background | None = None,
    allowed: Bool[np.ndarray, "rows cols"] | None = None,
) -> Template:
    """The template of weighted maps, with up to `n_elements`: select them, then fit their λ and log Z."""
    config = maps.config
    if background is not None and not np.isclose(background.responses[-1], config.saturation):
        raise ValueError("the background was pooled with another saturation; pool it with the same config")
    # There is hardly room for more strokes than squares of a filter's radius.
    room = min(maps.size[0] * maps.size[1] // config.filter_radius**2 + 1, MAX_ELEMENTS)
    n_picks = room if n_elements == "auto" else n_elements
    pursue = functools.partial(pursue_maps, maps, weights, n_picks, allowed=allowed)
    if background is None and not has_default_background(config):  # both take seconds the first time
        tasks: list[Any] = [pursue, lambda: pool_background(config=config)]
        picks, _ = thread_map(lambda task: task(), tasks)
    else:
        picks = pursue()
    if n_elements == "auto":
        n_picks = max(int((picks.mean_response > _chance_response(maps, weights)).sum()), 1)
    if not len(picks.mean_response):
        raise ValueError("the training images are blank: they have no edges to sketch")
    mean_responses = np.asarray(picks.mean_response[:n_picks])
    element_weights, log_z = map(
        np.asarray, fit_weights(background or pool_background(config=config), mean_responses)
    )
    elements = {name: values[:n_picks] for name, values in picks.element._asdict().items()}
    return Template(
        **elements,
        mean_responses=mean_responses,
        weights=element_weights,
        log_z=log_z,
        size=maps.size,
        config=config,
    )


def checked_n_elements(n_elements: Any) -> int | Literal["auto"]:
    """The number of elements, or an error that says what it may be."""
    if isinstance(n_elements, numbers.Integral) and 1 <= int(n_elements) <= MAX_ELEMENTS:
        return int(n_elements)
    if n_elements == "auto":
        return "auto"
    raise ValueError(
        f'n_elements must be a whole number from 1 to {MAX_ELEMENTS}, or "auto", not {n_elements!r}'
    )


def _checked_weights(weights: Any, count: int) -> Float[np.ndarray, " images"]:
    weights = np.ones(count) if weights is None else np.asarray(weights, float)
    if weights.shape != (count,):
        raise ValueError(
            f"weights must have one number for each of the {count} images, not shape {weights.shape}"
        )
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("weights must be finite, not negative, and not all 0")
    return weights


def _checked_masks(
    masks: ImagesLike, images: list, size: tuple[int, int]
) -> Bool[np.ndarray, "images rows cols"]:
    given = image_list(masks)
    if len(given) not in (1, len(images)):
        raise ValueError(
            f"there are {len(given)} masks for {len(images)} images; give one each, or one for all"
        )
    for index, mask in enumerate(given):
        if mask.shape not in (images[index].shape, size):
            raise ValueError(
                f"mask {index} has the shape {mask.shape}, but its image has {images[index].shape}"
            )
    if not any(mask.max() > 0 for mask in given):
        raise ValueError("the masks are empty; they must be true or white on the object")
    # Half of the mask's own maximum suits 0/1, 0/255 and JPEG-blurred masks alike.
    return load_images([(mask > mask.max() / 2).astype(np.float32) for mask in given], size=size) > 0.5


def learn(
    images: ImagesLike,
    *,
    n_elements: int | Literal["auto"] = 50,
    config: Config = DEFAULT_CONFIG,
    weights: Any = None,
    masks: ImagesLike | None = None,
    size: tuple[int, int] | None = None,
    background: Background | None = None,
    devices: Sequence[jax.Device] | None = None,
    progress: bool = False,
) -> Template:
    """Learn a template from roughly aligned images by the shared sketch algorithm.

    Args:
        images: A folder, glob, list or (n, rows, cols) array; one image alone works too.
        n_elements: How many strokes. "auto" stops when the images agree on one no more than by chance.
        config: The filters and the elements' freedom.
        weights: How much each image counts.
        masks: True on the object, one for each image or one for all. Edges elsewhere are ignored.
        size: The box into which the images are fitted, without distortion; by default their median size.
            About 100 pixels a side works best.
        background: From `pool_background`; by default that of the bundled photographs.
        devices: Some of `jax.devices()`, over which the images are shared out. By default the first.
        progress: Whether long work shows a bar on the terminal.
    """
    n_elements = checked_n_elements(n_elements)
    originals = [] if masks is None else image_list(images)
    crops = load_images(originals or images, size=size, max_side_px=MAX_SIDE_PX)
    box = (crops.shape[1], crops.shape[2])
    weights = _checked_weights(weights, len(crops))
    inside = None if masks is None else _checked_masks(masks, originals, box)

    maps: TrainingMaps | ShardedMaps
    if devices is None and jax.default_backend() == "cpu":
        maps = TrainingMaps.from_images(crops, config, progress=progress)
        if inside is not None:
            maps.sum1 *= inside[:, None]
    else:
        maps = ShardedMaps(crops, inside, config, jax.devices()[:1] if devices is None else devices)
    allowed = None if inside is None else inside.max(axis=0)
    template = sketch_maps(maps, weights, n_elements, background=background, allowed=allowed)
    if n_elements != "auto" and len(template) < n_elements:
        raise ValueError(
            f"{len(template)} elements explain away all of these {box[0]}×{box[1]} images, so n_elements="
            f"{n_elements} is too many; ask for fewer, or enlarge the images"
        )
    return template
