"""The SUM and MAX maps of whole images, and the scores of aligned crops."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from abm_jax.core import filters, pooling, scoring
from abm_jax.core.background import log_likelihood_ratio
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import AnyArray
from abm_jax.core.poses import Pose, corner_offsets, place
from abm_jax.detection.layers import MultiScaleDetection
from abm_jax.detection.models import Model
from abm_jax.detection.results import Detection, Strokes
from abm_jax.images import ImageLike, ImagesLike, load_image, load_images
from abm_jax.multiscale import AnyTemplate, MultiScaleTemplate
from abm_jax.parallel import round_up, thread_map
from abm_jax.template import Template

_UPRIGHT = Pose()


def sum1(image: ImageLike, config: Config = DEFAULT_CONFIG) -> Float[Array, "orientations rows cols"]:
    """The SUM1 maps: Gabor energy, normalised locally and saturated. Under `jit`, give a grey array."""
    grey = jnp.asarray(image, jnp.float32) if isinstance(image, jax.core.Tracer) else load_image(image)
    return filters.sum1(grey, config)


def _check_maps(maps: AnyArray, config: Config) -> None:
    if maps.ndim != 3 or len(maps) != config.n_orientations:
        raise ValueError(
            f"the maps must have the shape ({config.n_orientations}, rows, cols), not {maps.shape}"
        )


def max1(sum1_maps: AnyArray, config: Config = DEFAULT_CONFIG) -> Float[Array, "orientations rows cols"]:
    """The MAX1 maps: at each element, the best SUM1 among its allowed shifts and turns."""
    _check_maps(sum1_maps, config)
    return pooling.max1(sum1_maps, config)


def sum2(max1_maps: AnyArray, template: Template, *, pose: Pose = _UPRIGHT) -> Float[Array, "rows cols"]:
    """The SUM2 map: the template's score with its pixel `size // 2` at each point of the image."""
    _check_maps(max1_maps, template.config)
    offsets = place(template.elements, template.size, pose, template.config.n_orientations)
    reach = round_up(int(np.abs(corner_offsets(template.size, pose)).max()) + 2, 64)
    return scoring.sum2(max1_maps, offsets, template.weights, template.log_z, reach)


def deform_on(maps: Float[np.ndarray, "orientations rows cols"], template: Template) -> Detection:
    """The template deformed to fit SUM1 maps of its own size."""
    deformed, responses = pooling.trace_back(maps, template.elements, template.config)
    orientations, rows, cols = map(np.asarray, deformed)
    return Detection(
        score=float(log_likelihood_ratio(responses, template.weights, template.log_z)),
        center=((template.size[0] - 1) / 2, (template.size[1] - 1) / 2),
        **_UPRIGHT._asdict(),
        elements=Strokes(orientations, rows.astype(float), cols.astype(float), np.asarray(responses)),
        template=template,
    )


def sketch(images: ImagesLike, template: AnyTemplate | Model) -> list[Detection]:
    """The template deformed to fit each aligned crop. Crops of another size are fitted into its box."""
    crops = load_images(images, size=template.size)
    if isinstance(template, Model):
        return list(template.sketch(crops))
    if isinstance(template, MultiScaleTemplate):
        by_layer = [sketch(crops, layer) for layer in template.layers]
        return [MultiScaleDetection.of(template, layers) for layers in zip(*by_layer, strict=True)]
    return thread_map(
        lambda crop: deform_on(np.asarray(filters.sum1(crop, template.config)), template), crops
    )


def responses(images: ImagesLike, template: AnyTemplate | Model) -> Float[np.ndarray, "images elements"]:
    """MAX1 at the template's elements in each aligned crop."""
    return np.array([fit.elements.responses for fit in sketch(images, template)])


def score(images: ImagesLike, template: AnyTemplate | Model) -> Float[np.ndarray, " images"]:
    """The log-likelihood ratio of each aligned crop."""
    return np.array([fit.score for fit in sketch(images, template)], np.float32)
