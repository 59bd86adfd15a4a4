"""Pictures of segmentations, and of the shape space of Factored Shapes and Appearances."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from abm_jax.detection.results import Detection
from abm_jax.images import load_colour
from abm_jax.plot import panels
from abm_jax.plot.boltzmann import blended, label_colors, shape_rows
from abm_jax.plot.figures import figure_of
from abm_jax.plot.layout import Figure, grid
from abm_jax.shape.factored import FactoredModel
from abm_jax.shape.parts import PartsModel
from abm_jax.shape.segmentation import Segmentation

_REACH = 2.0  # the shape space is shown to so many standard deviations


def painted(probabilities: np.ndarray) -> np.ndarray:
    """Probabilities of shape (..., labels, rows, cols) as colour pictures."""
    return blended(np.moveaxis(probabilities, -3, -1))


def _picture(item: Any) -> np.ndarray:
    array = np.asarray(getattr(item, "labels", item))
    return label_colors(array.astype(int)) if array.ndim == 2 else array.clip(0, 1)


def compared(
    named: Mapping[str, Sequence[Any]], *, panel_inches: tuple[float, float] = (0.95, 1.15)
) -> Figure:
    """A row under each name: of segmentations, masks, maps of labels, or colour pictures from 0 to 1."""
    n_cols = max(map(len, named.values()))
    figure, axes = grid(len(named) * n_cols, n_cols=n_cols, panel_inches=panel_inches)
    for row, (name, items) in enumerate(named.items()):
        for col, ax in enumerate(axes[row * n_cols :][:n_cols]):
            ax.set_visible(col < len(items))
            if col < len(items):
                picture = _picture(items[col])
                panels.frame(ax, picture.shape).imshow(picture)
        axes[row * n_cols].set_ylabel(name, size=8, parse_math=False)
    return figure


def shape_space(model: FactoredModel, *, factors: tuple[int, int] = (0, 1), n_steps: int = 5) -> Figure:
    """The shapes along two factors, with the others at 0, and where the training photographs lie."""
    if len(set(factors)) != 2 or not set(factors) <= set(range(model.n_factors)):
        raise ValueError(f"factors must be two of the model's 0 to {model.n_factors - 1}, not {factors}")
    steps = np.linspace(-_REACH, _REACH, n_steps)
    points = np.zeros((n_steps, n_steps, model.n_factors))
    points[..., factors[0]], points[..., factors[1]] = np.meshgrid(steps, steps[::-1])
    figure, (shapes, places) = grid(2, panel_inches=(3.8, 4))
    edge = _REACH * n_steps / max(n_steps - 1, 1)
    shapes.imshow(
        np.vstack([np.hstack(list(row)) for row in painted(model.shape_at(points))]),
        extent=(-edge, edge, -edge, edge),
    )
    places.scatter(
        model.latents[:, factors[0]], model.latents[:, factors[1]], s=10, color=panels.INK_COLORS[1]
    )
    for ax, title in [(shapes, "shapes"), (places, "training photographs")]:
        ax.set(xlabel=f"factor {factors[0]}", ylabel=f"factor {factors[1]}", title=title)
    return figure


def layers(model: FactoredModel, *, max_factors: int = 4) -> Figure:
    """For each part, its probability in the mean shape and its loadings: red adds, and blue takes away."""
    loadings = model.layers.loadings[:max_factors]
    n_cols, limit = len(loadings) + 1, float(np.abs(loadings).max())
    figure, axes = grid(len(model.layers.means) * n_cols, n_cols=n_cols, panel_inches=(1.6, 1.5))
    for part, mean in enumerate(model.shape_at([0])[1:]):
        first, *others = axes[part * n_cols :][:n_cols]
        panels.frame(first, model.grid, f"part {part + 1}").imshow(mean, cmap="gray_r", vmin=0, vmax=1)
        for factor, ax in enumerate(others):
            panels.frame(ax, model.grid, f"factor {factor}").imshow(
                loadings[factor, part], cmap="RdBu_r", vmin=-limit, vmax=limit
            )
    return figure


def outlined(
    photo: Any, detection: Detection, result: Segmentation, *, ax: Axes | None = None, show_photo: bool = True
) -> Axes:
    """A detection's box and sketch over its photograph, with the object's pixels tinted."""
    ax = panels.overlay(load_colour(photo), detection, ax=ax, show_photo=show_photo)
    ax.imshow(result.mask[..., None] * np.array([0.1, 0.6, 1.0, 0.45]))
    return ax


@figure_of.register
def _(result: Segmentation) -> Figure:
    figure, axes = grid(3, panel_inches=(2.2, 2.4))
    pictures = {
        "photograph": result.photo,
        "inferred shape": painted(result.shape),
        "labels": _picture(result),
    }
    for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
        panels.frame(ax, picture.shape, title).imshow(picture)
    return figure


@figure_of.register
def _(model: FactoredModel) -> Figure:
    return shape_rows({"mean": painted(model.shape_at([[0]])), "samples": painted(model.sample(10))})


@figure_of.register
def _(model: PartsModel) -> Figure:
    return shape_rows({"seeds": model.seeds, "samples": model.machine.sample(12)})
