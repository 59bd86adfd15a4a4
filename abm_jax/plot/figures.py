"""Figures of several panels, and the picture of each kind of result."""

import functools
import importlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from abm_jax import maps as sum_max_maps
from abm_jax.core.elements import AnyArray
from abm_jax.detection.results import Detection, Detections
from abm_jax.images import ImageLike, ImagesLike, load_image, load_images
from abm_jax.plot import panels
from abm_jax.plot.layout import Figure, grid
from abm_jax.template import Template


def _inches(shape: tuple[int, ...], longer_side: float) -> tuple[float, float]:
    """The size of a panel for an image of `shape`, with room for its title."""
    height, width = (max(longer_side * side / max(shape), longer_side / 3) for side in shape)
    return height + 0.25, width


def templates(models: Sequence[Template], *, titles: Sequence[str] | None = None, n_cols: int = 6) -> Figure:
    """Templates side by side."""
    figure, axes = grid(len(models), n_cols=n_cols, panel_inches=_inches(models[0].size, 1.8))
    for ax, model, title in zip(axes, models, [""] * len(models) if titles is None else titles, strict=True):
        panels.template(model, ax=ax, title=title)
    return figure


def pairs(
    images: ImagesLike,
    template: Template,
    *,
    names: Sequence[str] | None = None,
    max_images: int = 11,
    n_cols: int = 8,
    show_photos: bool = True,
) -> Figure:
    """The template, then each aligned image beside its sketch, by falling score.

    Of more than `max_images`, an even spread from the best to the worst is shown. `names` title them.
    """
    crops = load_images(images, size=template.size)
    fits = sum_max_maps.sketch(crops, template)
    order = panels.spread(np.argsort([-fit.score for fit in fits], kind="stable"), max_images)
    step = 2 if show_photos else 1
    figure, axes = grid(step * (len(order) + 1), n_cols=n_cols, panel_inches=_inches(template.size, 1.25))
    panels.template(template, ax=axes[0], title="template", color=panels.INK_COLORS[0])
    if show_photos:
        panels.image(crops.mean(axis=0), ax=axes[1], title="mean image")
    for position, index in enumerate(order, start=1):
        if show_photos:
            panels.image(crops[index], ax=axes[2 * position], title=panels.caption(names, index))
        panels.sketch(
            fits[index], ax=axes[step * position + step - 1], title=f"score {fits[index].score:.0f}"
        )
    return figure


def detections(found: Detections, *, title: str | None = None, show_photo: bool = True) -> Figure:
    """A photograph with everything that was found in it."""
    figure, (ax,) = grid(panel_inches=_inches(found.photo.shape, 7))
    verdict = f"{len(found)} found" if found else "nothing here"
    title = f"{title}: {verdict}" if title else verdict
    panels.overlay(found.photo, found, ax=ax, title=title, show_photo=show_photo)
    return figure


def maps(values: Float[AnyArray, "orientations rows cols"], *, title: str = "", n_cols: int = 8) -> Figure:
    """SUM1 or MAX1, one panel an orientation, on one colour scale."""
    figure, axes = grid(len(values), n_cols=n_cols, panel_inches=_inches(values.shape[1:], 1.3))
    limits = (0.0, float(values.max()))
    for index, ax in enumerate(axes):
        panels.heat_map(
            values[index], ax=ax, title=f"{180 * index / len(values):g}°", limits=limits, colorbar=False
        )
    figure.colorbar(axes[0].images[0], ax=axes, shrink=0.8, pad=0.01, label=title)
    return figure


def sum_max(photo: ImageLike, template: Template, *, orientation: int = 0, show_photo: bool = True) -> Figure:
    """The bottom-up pass at scale 1: SUM1 and MAX1 at one orientation, and SUM2 with its peak marked."""

    photo = load_image(photo)
    sum1 = sum_max_maps.sum1(photo, template.config)
    max1 = sum_max_maps.max1(sum1, template.config)
    sum2 = np.asarray(sum_max_maps.sum2(max1, template))
    height, width = _inches(photo.shape, 2.5)
    figure, axes = grid(3 + show_photo, panel_inches=(height, width + 0.4))
    if show_photo:
        panels.image(photo, ax=axes[0], title="photograph")
    angle, limits = f"{180 * orientation / len(sum1):g}°", (0, template.config.saturation)
    panels.heat_map(sum1[orientation], ax=axes[-3], title=f"SUM1 at {angle}", limits=limits)
    panels.heat_map(max1[orientation], ax=axes[-2], title=f"MAX1 at {angle}", limits=limits)
    panels.heat_map(sum2, ax=axes[-1], title="SUM2", limits=(float(np.percentile(sum2, 20)), None))
    row, col = np.unravel_index(sum2.argmax(), sum2.shape)
    axes[-1].plot(col, row, "o", markersize=12, markerfacecolor="none", markeredgecolor=panels.COLORS[1])
    return figure


@functools.singledispatch
def figure_of(result: object) -> Figure:
    """The picture with which a result shows itself. Each kind of result registers its own."""
    importlib.import_module(getattr(result, "plots_module", __name__))
    if (draw := figure_of.dispatch(type(result))) is not figure_of.dispatch(object):
        return draw(result)
    raise TypeError(f"there is no picture for a {type(result).__name__}")


@figure_of.register
def _(result: Template) -> Figure:
    return templates([result], titles=[f"{len(result)} elements"])


@figure_of.register
def _(result: Detection) -> Figure:
    figure, (ax,) = grid(panel_inches=_inches(result.template.size, 1.8))
    panels.sketch(result, ax=ax, title=f"score {result.score:.1f}")
    return figure


figure_of.register(Detections, detections)
