"""The pictures of multi-scale templates and of their matches."""

from abm_jax.detection.layers import MultiScaleDetection
from abm_jax.multiscale import MultiScaleTemplate
from abm_jax.plot import panels
from abm_jax.plot.figures import figure_of, templates
from abm_jax.plot.layout import Figure, grid


@figure_of.register
def _(result: MultiScaleTemplate) -> Figure:
    titles = [f"{len(layer)} at scale {layer.config.scale:g}" for layer in result.layers]
    return templates(result.layers, titles=titles)


@figure_of.register
def _(result: MultiScaleDetection) -> Figure:
    figure, axes = grid(len(result.layers), panel_inches=(2.05, 1.8))
    for ax, layer in zip(axes, result.layers, strict=True):
        panels.sketch(layer, ax=ax, title=f"scale {layer.template.config.scale:g}: score {layer.score:.1f}")
    return figure
