"""Pictures of the classifiers of aligned crops, and of how well they do over random splits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from abm_jax.core.config import Config
from abm_jax.core.elements import Elements
from abm_jax.learning.boosted_template import BoostedTemplate
from abm_jax.learning.transforms import Variant
from abm_jax.plot import panels
from abm_jax.plot.figures import _inches, figure_of, templates
from abm_jax.plot.layout import Figure, grid
from abm_jax.splits import Split
from abm_jax.template import Template

_INCHES = (3.2, 4.4)


def _signed_strokes(ax: Axes, elements: Elements, weights: np.ndarray, config: Config) -> None:
    for color, chosen in [("black", weights > 0), (panels.INK_COLORS[0], weights < 0)]:
        if chosen.any():
            some = Elements(*(values[chosen] for values in elements))
            panels.strokes(ax, some, abs(weights[chosen]) / abs(weights).max(), config, color=color)


def weights(model: Template | BoostedTemplate, *, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Elements as opaque as they are heavy: black if an edge counts for the object, and red if against."""
    ax = panels.frame(ax, model.size, title)
    signed = model.weights if isinstance(model, Template) else model.stumps.votes
    _signed_strokes(ax, model.elements, signed, model.config)
    return ax


def auc_curves(
    settings: Sequence[float], aucs: Mapping[str, Any], *, xlabel: str, ax: Axes | None = None
) -> Axes:
    """Mean AUC against a setting on a log axis, with standard errors. Each entry is (settings, splits)."""
    ax = ax or grid(panel_inches=_INCHES)[1][0]
    for name, values in aucs.items():
        error = np.std(values, axis=1, ddof=1) / np.sqrt(np.shape(values)[1])
        ax.errorbar(settings, np.mean(values, axis=1), error, marker="o", markersize=4, capsize=2, label=name)
    ax.set(xscale="log", xlabel=xlabel, ylabel="AUC on the test images")
    ax.set_xticks(settings, [f"{setting:g}" for setting in settings])
    ax.minorticks_off()
    ax.grid(color="0.92")
    ax.legend(fontsize=8)
    return ax


def roc_curves(splits: Sequence[Split], scores: Mapping[str, Any], *, ax: Axes | None = None) -> Axes:
    """ROC curves, averaged over the splits at each false positive rate. Each entry is (splits, images)."""
    ax = ax or grid(panel_inches=_INCHES)[1][0]
    rates = np.linspace(0, 1, 501)

    def hits(split: Split, score: np.ndarray) -> np.ndarray:
        positive, negative = split.test_scores(score)
        return (positive[:, None] > np.quantile(negative, 1 - rates, method="inverted_cdf")).mean(axis=0)

    for name, runs in scores.items():
        auc = np.mean(list(map(Split.auc, splits, runs)))
        ax.plot(rates, np.mean(list(map(hits, splits, runs)), axis=0), label=f"{name}: {auc:.3f}")
    ax.set(xlabel="false positive rate", ylabel="true positive rate", xlim=(-0.005, 1), ylim=(0, 1.005))
    ax.legend(title="AUC", loc="lower right", fontsize=8, title_fontsize=8)
    return ax


@figure_of.register
def _(result: Variant) -> Figure:
    return templates([result.template], titles=[result.recipe])


@figure_of.register
def _(result: BoostedTemplate) -> Figure:
    figure, (ax,) = grid(panel_inches=_inches(result.size, 1.8))
    weights(result, ax=ax, title=f"{len(result)} tests of {result.layer.upper()}")
    return figure
