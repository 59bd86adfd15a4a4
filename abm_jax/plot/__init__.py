"""Figures. Functions that draw one panel take `ax` and return it; those that draw several return a Figure.

No figure is registered with pyplot, so none piles up. A returned Figure shows itself in a notebook.
"""

from typing import TYPE_CHECKING, Any

from abm_jax.plot import (
    scales,  # noqa: F401 (registers its pictures)
    textons,  # noqa: F401
)
from abm_jax.plot.alignment import coded, located
from abm_jax.plot.classification import auc_curves, roc_curves, weights
from abm_jax.plot.clustering import held_out_likelihood, iterations, likelihood_trace, members
from abm_jax.plot.composition import dictionary, part_maps, parts
from abm_jax.plot.evaluation import detection_rates, precision_recall
from abm_jax.plot.figures import detections, figure_of, maps, pairs, sum_max, templates
from abm_jax.plot.layout import figure_format, grid, png_bytes, save
from abm_jax.plot.panels import heat_map, image, overlay, sketch, strokes, template
from abm_jax.plot.recognition import explanation
from abm_jax.plot.synthesis import reconstructions, scale_templates
from abm_jax.plot.texture import synthesis_errors, texture_samples

if TYPE_CHECKING:
    from abm_jax.plot.boltzmann import beside_nearest, shape_rows, top_codes

__all__ = [
    "auc_curves",
    "beside_nearest",
    "coded",
    "detection_rates",
    "detections",
    "dictionary",
    "explanation",
    "figure_format",
    "figure_of",
    "grid",
    "heat_map",
    "held_out_likelihood",
    "image",
    "iterations",
    "likelihood_trace",
    "located",
    "maps",
    "members",
    "overlay",
    "pairs",
    "part_maps",
    "parts",
    "png_bytes",
    "precision_recall",
    "reconstructions",
    "roc_curves",
    "save",
    "scale_templates",
    "shape_rows",
    "sketch",
    "strokes",
    "sum_max",
    "synthesis_errors",
    "template",
    "templates",
    "texture_samples",
    "top_codes",
    "weights",
]


def __getattr__(name: str) -> Any:
    """The figures of shapes come on first use, which spares all others the import of Optax."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from abm_jax.plot import boltzmann

    return getattr(boltzmann, name)
