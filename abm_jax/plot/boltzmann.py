"""Pictures of Shape Boltzmann Machines: rows of shapes, differences, and what the top layer encodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from abm_jax.plot.figures import figure_of
from abm_jax.plot.layout import Figure, grid
from abm_jax.shape.machine import ShapeMachine, Shapes, checked_labels, nearest

UNKNOWN_COLOR, ADDED_COLOR, MISSING_COLOR = map(to_rgb, ["#a9d3e8", "#e0409f", "#0b8ba3"])
_PALETTE = np.array([(1, 1, 1), to_rgb("#22262b"), *np.resize(colormaps["tab10"](range(10))[:, :3], (30, 3))])
_MOST_IN_A_ROW = 12

Pictures = Float[np.ndarray, "*shapes rows cols 3"]


def label_colors(labels: np.ndarray) -> Pictures:
    """White for the background, black for label 1, and pale blue where the label is unknown."""
    return np.where(labels[..., None] < 0, UNKNOWN_COLOR, _PALETTE[labels])


def blended(probabilities: Float[np.ndarray, "*shapes rows cols labels"]) -> Pictures:
    """The labels' colours, mixed in each pixel by their probabilities."""
    return (probabilities @ _PALETTE[: probabilities.shape[-1]]).clip(0, 1)


def differences(shapes: np.ndarray, others: np.ndarray) -> Pictures:
    """Grey where both have the object, pink where `shapes` adds or changes it, and blue where it lacks it."""
    changed = np.where(shapes[..., None] > 0, ADDED_COLOR, MISSING_COLOR)
    return np.where((shapes == others)[..., None], np.where(shapes[..., None] > 0, 0.8, 1.0), changed)


def _pictures(shapes: Any) -> Pictures:
    if isinstance(shapes, Shapes):
        return blended(shapes.probabilities)
    shapes = np.asarray(shapes)
    if shapes.ndim == 4:
        return shapes
    if shapes.dtype.kind == "f":
        return blended(np.stack([1 - shapes, shapes], axis=-1))
    return label_colors(checked_labels(shapes, least=-1))


def shape_rows(named: Mapping[str, Any], *, n_cols: int = _MOST_IN_A_ROW) -> Figure:
    """A row under each name: of `Shapes`, labels, probabilities of the object, or colour pictures."""
    strips = []
    for shapes in named.values():
        framed = np.pad(_pictures(shapes)[:n_cols], [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=1)
        strips.append(np.hstack(list(framed)))
    width = 0.75 * max(strip.shape[1] / strip.shape[0] for strip in strips) + 1.5
    figure, axes = grid(len(strips), n_cols=1, panel_inches=(0.84, width))
    for ax, name, strip in zip(axes, named, strips, strict=True):
        ax.imshow(strip, interpolation="nearest")
        ax.set(xticks=[], yticks=[], frame_on=False, anchor="W")
        ax.set_ylabel(name, rotation=0, ha="right", va="center", size=9, parse_math=False)
    return figure


def beside_nearest(samples: Shapes, training: Any, *, show_training: bool = True) -> Figure:
    """Samples, the training shape nearest to each, and their difference."""
    shapes = samples.likeliest[:_MOST_IN_A_ROW]
    closest = checked_labels(training)[nearest(shapes, training)[0]]
    middle = {"nearest in training": closest} if show_training else {}
    return shape_rows({"sample": samples} | middle | {"against nearest": differences(shapes, closest)})


def top_codes(top: Float[np.ndarray, "shapes top"], classes: Any, *, ax: Axes | None = None) -> Axes:
    """The top layer's means on their first two principal axes, coloured by class."""
    ax = ax or grid(panel_inches=(3.2, 4))[1][0]
    left, lengths, _ = np.linalg.svd(top - top.mean(0), full_matrices=False)
    for name in np.unique(classes):
        points = (left * lengths)[np.asarray(classes) == name]
        ax.scatter(points[:, 0], points[:, 1], s=9, label=name)
    ax.set(xlabel="first principal axis", ylabel="second principal axis", title="the top layer's codes")
    ax.legend(fontsize=8)
    return ax


@figure_of.register
def _(result: Shapes) -> Figure:
    return shape_rows({"probabilities": result, "samples": result.labels})


@figure_of.register
def _(result: ShapeMachine) -> Figure:
    return shape_rows({"samples": result.sample(_MOST_IN_A_ROW, n_sweeps=50)})
