"""The pictures of a classifier's explanation and of a trained detector."""

import numpy as np
from matplotlib.axes import Axes

from abm_jax.detection.results import Strokes
from abm_jax.plot import panels
from abm_jax.plot.figures import figure_of
from abm_jax.plot.layout import Figure, grid
from abm_jax.recognition.detector import Detector
from abm_jax.recognition.explanation import Explanation


def explanation(why: Explanation, *, ax: Axes | None = None, show_photo: bool = True) -> Axes:
    """The strokes behind a decision, stronger where they count for more; over the image or on white."""
    title = f"{why.label}, {why.probability:.0%}"
    if show_photo:
        ax = panels.image(why.crop, ax=ax, title=title, dim=0.35)
    else:
        ax = panels.frame(ax, why.crop.shape, title)
    for scale in np.unique(why.scales)[::-1]:
        own = why.scales == scale
        elements = Strokes(*(values[own] for values in why.elements))
        color = panels.COLORS[0] if show_photo else "black"
        # Coarse strokes are drawn fainter, or their area would hide the fine ones.
        panels.strokes(ax, elements, why.evidence[own] / scale**0.5, why.config, scale=scale, color=color)
    return ax


@figure_of.register
def _(result: Explanation) -> Figure:
    figure, axes = grid(2, panel_inches=(2.6, 2.4))
    for ax, show_photo in zip(axes, [True, False], strict=True):
        explanation(result, ax=ax, show_photo=show_photo)
    return figure


@figure_of.register
def _(result: Detector) -> Figure:
    template = result.proposer.template
    figure, (ax,) = grid(panel_inches=(2.6, 2.4))
    panels.frame(ax, template.size, "the strokes that propose")
    panels.strokes(ax, template.elements, template.weights / abs(template.weights).max(), template.config)
    return figure
