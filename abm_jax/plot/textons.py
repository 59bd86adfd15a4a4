"""Pictures of Julesz's stimuli, FRAME, filter banks, texton maps, and sketch against texture."""

import numpy as np
from jaxtyping import Float, Int
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from abm_jax.core.elements import Elements
from abm_jax.plot import panels
from abm_jax.plot.figures import figure_of
from abm_jax.plot.layout import Figure, grid
from abm_jax.texture.frame import Frame
from abm_jax.texture.julesz import Stimulus
from abm_jax.texture.langevin import BIN_CENTRES
from abm_jax.texture.sketchability import PARTS, Sketchability

_PART_COLORS = ("#ffffff", "#7fb2e5", "#b4231f")


def kernels(
    bank: Float[np.ndarray, "filters side side"], *, ax: Axes | None = None, n_cols: int = 12
) -> Axes:
    """Filters side by side, each over its own range, with 0 as middle grey."""
    scaled = bank / abs(bank).max(axis=(1, 2), keepdims=True)
    scaled = np.pad(scaled, [(0, -len(bank) % n_cols), (1, 1), (1, 1)], constant_values=1)
    mosaic = np.vstack([np.hstack(list(row)) for row in np.split(scaled, len(scaled) // n_cols)])
    ax = panels.frame(ax, mosaic.shape)
    ax.imshow(mosaic, cmap="gray", vmin=-1, vmax=1)
    return ax


def word_map(
    words: Int[np.ndarray, "rows cols"], *, ax: Axes | None = None, title: str | None = None
) -> Axes:
    """Each pixel in a colour that stands for its word."""
    ax = panels.frame(ax, words.shape, title)
    ax.imshow(np.random.default_rng(0).random((words.max() + 1, 3))[words], interpolation="nearest")
    return ax


def potentials(model: Frame, *, n_filters: int = 7) -> Figure:
    """FRAME's first filters, their histograms in the texture and in the model's image, and their λ."""
    count = min(len(model.names), n_filters)
    figure, axes = grid(3 * count, n_cols=count, panel_inches=(1.4, 1.4))
    made = model.histograms(model.stages[-1])
    for index, name in enumerate(model.names[:count]):
        top, middle, bottom = axes[index::count]
        kernels(model.kernels[index : index + 1], ax=top, n_cols=1).set_title(name, fontsize=8)
        middle.plot(BIN_CENTRES, model.observed[index], color="0.7", linewidth=4, label="texture")
        middle.plot(BIN_CENTRES, made[index], color=panels.INK_COLORS[0], label="model")
        bottom.plot(BIN_CENTRES, model.weights[index], color=panels.INK_COLORS[1])
        bottom.set_xlabel("response / its r.m.s.", fontsize=7)
        for ax in (middle, bottom):
            ax.tick_params(labelsize=7)
    axes[count].set_ylabel("share of pixels", fontsize=8)
    figure.legend(
        handles=list(axes[count].lines), loc="outside lower right", ncols=2, fontsize=8, frameon=False
    )
    axes[2 * count].set_ylabel("λ", fontsize=8)
    return figure


@figure_of.register
def _(result: Stimulus) -> Figure:
    figure, (ax,) = grid()
    panels.image(result.image, ax=ax, title=result.name)
    return figure


@figure_of.register
def _(result: Frame) -> Figure:
    figure, axes = grid(len(result.stages), n_cols=7, panel_inches=(1.4, 1.25))
    titles = ["noise", *(f"+ {name}" for name in result.names)]
    for ax, stage, title in zip(axes, result.stages, titles, strict=True):
        panels.image(stage, ax=ax).set_title(title, fontsize=7)
    return figure


@figure_of.register
def _(result: Sketchability) -> Figure:
    shape = result.image.shape
    figure, axes = grid(3, panel_inches=(3.3 * min(shape[0] / shape[1], 2) + 0.65, 3.4))
    panels.image(result.image, ax=axes[0], title="photograph")
    panels.frame(axes[1], shape, "strokes: black where the texture around them fails")
    strokes = Elements(result.orientations, result.rows, result.cols)
    panels.strokes(axes[1], strokes, 0.7 * ~result.is_sketch, result.config, color=_PART_COLORS[1])
    panels.strokes(axes[1], strokes, 1.0 * result.is_sketch, result.config)
    palette = colors.ListedColormap(_PART_COLORS)
    panels.frame(axes[2], shape, "sketch or texture").imshow(result.labels, cmap=palette, vmin=0, vmax=2)
    keys = [Patch(facecolor=color, edgecolor="0.6") for color in _PART_COLORS]
    names = [f"{name} {result.shares[name]:.0%}" for name in PARTS]
    figure.legend(keys, names, loc="outside lower right", ncols=3, fontsize=8, frameon=False)
    return figure
