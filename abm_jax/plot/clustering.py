"""The pictures of clusterings and of local learning."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from abm_jax.images import ImagesLike, load_images
from abm_jax.learning.clustering import Clustering
from abm_jax.learning.local import LocalTemplates
from abm_jax.plot import panels
from abm_jax.plot.figures import figure_of, templates
from abm_jax.plot.layout import Figure, grid
from abm_jax.template import Template

_MOST_STROKES = 80


def legible(template: Template) -> Template:
    """The first, strongest elements. The faint ones that fill the box would hide them."""
    return template.select(slice(_MOST_STROKES))


def _groups(result: Clustering | LocalTemplates) -> Sequence[np.ndarray]:
    """The images of each template, the best first."""
    if isinstance(result, LocalTemplates):
        return list(result.neighbours)
    order = np.argsort(-result.matches.scores, kind="stable")
    return [order[result.labels[order] == label] for label in range(len(result.templates))]


def members(
    images: ImagesLike,
    result: Clustering | LocalTemplates,
    *,
    names: Sequence[str] | None = None,
    max_images: int = 7,
    max_templates: int = 20,
) -> Figure:
    """A row for each template: its bars, then an even spread of its images from the best to the worst."""
    size, groups = result.templates[0].size, _groups(result)[:max_templates]
    crops, width = load_images(images, size=size), 1 + min(max_images, max(map(len, groups)))
    if len(crops) <= max(group.max() for group in groups):
        raise ValueError(f"give the images from which this was learned; these {len(crops)} are too few")
    inches = (1.15 * np.clip(size[0] / size[1], 0.4, 2) + 0.25, 1.15)
    figure, axes = grid(width * len(groups), n_cols=width, panel_inches=inches)
    for row, group in enumerate(groups):
        first, *others = axes[row * width : (row + 1) * width]
        panels.template(legible(result.templates[row]), ax=first, title=f"{row}: {len(group)} images")
        shown = panels.spread(group, len(others))
        for ax, index in zip(others, shown, strict=False):
            panels.image(crops[index], ax=ax, title=panels.caption(names, index))
        for ax in others[len(shown) :]:
            ax.set_axis_off()
    return figure


def iterations(result: Clustering, *, max_steps: int = 6) -> Figure:
    """A row for each cluster: its template from the first iteration to the last."""
    shown = panels.spread(np.arange(len(result.history)), max_steps)
    cells = [(label, step) for label in range(len(result.templates)) for step in shown]
    models = [legible(result.history[step].templates[label]) for label, step in cells]
    return templates(
        models, titles=[f"{label}, iteration {step}" for label, step in cells], n_cols=len(shown)
    )


def _counting_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = ax or grid(panel_inches=(3.0, 4.2))[1][0]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def likelihood_trace(result: Clustering, *, ax: Axes | None = None, **line: Any) -> Axes:
    """The log-likelihood ratio per image at each iteration. Other options go to Matplotlib's `plot`."""
    ax = _counting_axes(ax, "iteration", "log-likelihood ratio per image")
    ax.plot(np.divide(result.log_likelihoods, len(np.unique(result.originals))), ".-", **line)
    return ax


def held_out_likelihood(result: Clustering, *, ax: Axes | None = None) -> Axes:
    """The mean held-out likelihood and its standard error for each number of clusters, with the choice."""
    if result.held_out is None:
        raise ValueError('nothing was held out; cluster with n_clusters="auto"')
    ax = _counting_axes(ax, "clusters", "held-out log-likelihood ratio per image")
    errors = result.held_out.std(axis=1, ddof=1) / np.sqrt(result.held_out.shape[1])
    ax.errorbar(1 + np.arange(len(errors)), result.held_out.mean(axis=1), errors, fmt=".-")
    ax.axvline(len(result.templates), color=panels.INK_COLORS[0], linewidth=0.8)
    return ax


@figure_of.register
def _(result: Clustering) -> Figure:
    titles = [f"{label}: {size} images" for label, size in enumerate(result.sizes)]
    return templates([legible(template) for template in result.templates], titles=titles)


@figure_of.register
def _(result: LocalTemplates) -> Figure:
    return templates(result.templates, titles=[f"mean score {row.mean():.0f}" for row in result.scores])
