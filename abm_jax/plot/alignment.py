"""The pictures of alignments, close-ups, moving templates, codebooks and tunings."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from abm_jax.detection.results import Detection
from abm_jax.images import ImageLike, ImagesLike, image_list
from abm_jax.learning.alignment import Alignment
from abm_jax.learning.close_ups import CloseUps
from abm_jax.learning.codebook import Codebook
from abm_jax.learning.motion import MovingTemplate
from abm_jax.learning.tuning import Tuning
from abm_jax.multiscale import MultiScaleTemplate
from abm_jax.plot import panels
from abm_jax.plot.figures import figure_of
from abm_jax.plot.layout import Figure, grid
from abm_jax.template import Template


def _by_score(found: Sequence[Detection], count: int) -> list[int]:
    return panels.spread(np.argsort([-each.score for each in found], kind="stable"), count)


def _layers(result: Alignment | MovingTemplate) -> tuple[Template, ...]:
    return result.template.layers if isinstance(result.template, MultiScaleTemplate) else (result.template,)


def _layer_title(layer: Template, layers: Sequence[Template]) -> str:
    return "template" if len(layers) == 1 else f"Gabor scale {layer.config.scale:g}"


def located(
    photos: ImagesLike,
    result: Alignment | MovingTemplate,
    *,
    names: Sequence[str] | None = None,
    max_images: int = 11,
    n_cols: int = 4,
    show_photos: bool = True,
) -> Figure:
    """The template, then its sketch on each photograph by falling score, or on each frame in order.

    Of more than `max_images`, an even spread is shown. `names` title them.
    """
    photos, found, layers = image_list(photos), result.detections, _layers(result)
    if len(photos) != len(found):
        raise ValueError(f"give the {len(found)} images from which this was learned, not {len(photos)}")
    moving = isinstance(result, MovingTemplate)
    shown = panels.spread(np.arange(len(found)), max_images) if moving else _by_score(found, max_images)
    figure, axes = grid(len(layers) + len(shown), n_cols=n_cols, panel_inches=(1.9, 2.3))
    for ax, layer in zip(axes, layers, strict=False):
        panels.template(layer, ax=ax, title=_layer_title(layer, layers))
    for ax, index in zip(axes[len(layers) :], shown, strict=True):
        title = panels.caption(names, index, "frame" if moving else "photograph", most_letters=28)
        panels.overlay(photos[index], found[index], ax=ax, title=title, show_photo=show_photos)
    return figure


def coded(
    photo: ImageLike,
    codebook: Codebook,
    *,
    ax: Axes | None = None,
    title: str | None = None,
    show_photo: bool = True,
) -> Axes:
    """A photograph's code, each match in the colour that its template has in the codebook's picture."""
    found = codebook.encode(photo)
    ax = panels.overlay(found.photo, [], ax=ax, title=title, show_photo=show_photo)
    for match in found:
        config, color = match.template.config, _word_color(codebook.templates.index(match.template))
        strengths = match.elements.responses / config.saturation
        panels.strokes(ax, match.elements, strengths, config, scale=match.scale, color=color)
    return ax


def _word_color(index: int) -> str:
    return f"C{index % 10}"


@figure_of.register
def _(result: Alignment) -> Figure:
    layers, shown = _layers(result), _by_score(result.detections, 5)
    figure, axes = grid(len(layers) + len(shown), panel_inches=(1.8, 1.6))
    for ax, layer in zip(axes, layers, strict=False):
        panels.template(layer, ax=ax, title=_layer_title(layer, layers), color=panels.INK_COLORS[0])
    for ax, index in zip(axes[len(layers) :], shown, strict=True):
        found = result.detections[index]
        panels.sketch(found, ax=ax, title=f"{index}: score {found.score:.0f}")
    return figure


@figure_of.register
def _(result: CloseUps) -> Figure:
    figure, (whole, *axes) = grid(1 + len(result.parts), n_cols=5, panel_inches=(2.0, 1.9))
    panels.template(_layers(result.whole)[0], ax=whole, title="whole")
    for index, (ax, part, box) in enumerate(zip(axes, result.parts, result.boxes - 0.5, strict=True)):
        color = panels.INK_COLORS[index % len(panels.INK_COLORS)]
        whole.add_artist(
            Rectangle((box[1], box[0]), box[3] - box[1], box[2] - box[0], fill=False, color=color)
        )
        panels.template(_layers(part)[0], ax=ax, title=f"part {index}", color=color)
    return figure


@figure_of.register
def _(result: MovingTemplate) -> Figure:
    figure, (left, right) = grid(2, panel_inches=(2.8, 3.6))
    rows, cols = result.velocity
    panels.template(result.template, ax=left, title=f"({rows:.2f}, {cols:.2f}) pixels a frame")
    axis = int(np.ptp(result.velocities[:, 1]) >= np.ptp(result.velocities[:, 0]))
    right.plot(result.velocities[:, axis], result.scores, ".", color=panels.INK_COLORS[1])
    right.axvline(result.velocity[axis], color=panels.INK_COLORS[0], linewidth=0.8)
    right.set(xlabel=f"{['downward', 'rightward'][axis]} speed (pixels a frame)", ylabel="mean score")
    return figure


@figure_of.register
def _(result: Codebook) -> Figure:
    figure, axes = grid(len(result.templates), n_cols=10, panel_inches=(1.25, 1.05))
    for index, (ax, word, count) in enumerate(zip(axes, result.templates, result.counts, strict=True)):
        panels.template(word, ax=ax, title=f"used {count}×", color=_word_color(index))
    return figure


@figure_of.register
def _(result: Tuning) -> Figure:
    figure, (first, *axes) = grid(1 + len(result.sizes), n_cols=4, panel_inches=(2.4, 2.5))
    chosen = result.template
    panels.template(chosen, ax=first, title=f"{len(chosen)} elements, shift ±{chosen.config.max_shift}")
    for ax, size, table in zip(axes, result.sizes, result.separations, strict=True):
        ax.plot(result.counts, table.T, ".-", label=[f"shift ±{shift}" for shift in result.max_shifts])
        ax.set_title(f"{size[0]}×{size[1]}", fontsize=9)
        ax.set_xlabel("elements")
        ax.sharey(axes[0])
    axes[0].set_ylabel("held-out separation d′")
    axes[0].legend(fontsize=8)
    return figure
