"""Pictures of the objects of a parse: eigenfaces, outline templates, candidates and false alarms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from abm_jax.images import ImageLike
from abm_jax.parsing.candidates import Candidate
from abm_jax.parsing.objects import Comparison, FaceModel, TextModel
from abm_jax.parsing.objects.cascade import Window
from abm_jax.parsing.objects.faces import SIZE
from abm_jax.plot import panels
from abm_jax.plot.figures import figure_of
from abm_jax.plot.layout import Figure, grid
from abm_jax.plot.parsing import draw_box

_STYLES: dict[str, dict[str, Any]] = {
    "AdaBoost alone": {"color": "C1", "linewidth": 2},
    "parse": {"color": "C0", "linewidth": 2},
    "before the chain": {"color": "C0", "linewidth": 1, "linestyle": ":"},
    "generative model alone": {"color": "0.4", "linewidth": 1, "linestyle": "--"},
}


def false_alarms(comparison: Comparison, *, ax: Axes | None = None, title: str = "") -> Axes:
    """Recall against the number of false alarms, for AdaBoost alone and for the parse."""
    ax = ax or grid(panel_inches=(3.2, 4.4))[1][0]
    for name, counts in comparison.false_alarms.items():
        ax.step(np.r_[0, counts], np.r_[0, comparison.recall], where="post", label=name, **_STYLES[name])
    ax.set_xscale("symlog", linthresh=2, linscale=0.5)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="false alarms in all photographs", title=title, ylim=(0, 1.01))
    ax.set(ylabel=f"recall of {comparison.n_objects} objects", xlim=(-0.1, max(10, ax.get_xlim()[1])))
    ax.legend(loc="lower right", fontsize=8)
    return ax


def boxes(
    photo: ImageLike, found: Sequence[Window | Candidate], *, ax: Axes | None = None, title: str | None = None
) -> Axes:
    """AdaBoost's windows, or candidates, on their photograph. Letters show their outlines and characters."""
    ax = panels.image(photo, ax=ax, title=title, dim=0.3)
    for each in found:
        top, left, _, right = np.subtract(each.box, 0.5)
        parameters = getattr(each, "parameters", {})
        if "control_points" in parameters:
            for rows, cols in np.transpose(parameters["control_points"], (0, 2, 1)):
                ax.fill(cols, rows, fill=False, edgecolor="red", linewidth=0.8)
            ax.text(
                (left + right) / 2, top, parameters["character"], color="yellow", ha="center", va="bottom"
            )
        else:
            draw_box(ax, each.box, "yellow")
    return ax


@figure_of.register
def _(result: Comparison) -> Figure:
    figure, (ax,) = grid(panel_inches=(3.2, 4.4))
    false_alarms(result, ax=ax)
    return figure


@figure_of.register
def _(result: FaceModel) -> Figure:
    figure, axes = grid(16, panel_inches=(1.15, 1.0))
    for row, (name, space) in enumerate({"face": result.faces, "look-alike": result.look_alikes}.items()):
        for index, pattern in enumerate([space.mean, *space.components[:7]]):
            panels.image(
                pattern.reshape(SIZE), ax=axes[8 * row + index], title=f"PC {index}" if index else name
            )
    return figure


@figure_of.register
def _(result: TextModel) -> Figure:
    figure, (ax,) = grid(panel_inches=(4.0, 8.0))
    alphabet, shown = result.alphabet, "ABGKRSaegkm28"
    fonts = list(dict.fromkeys(alphabet.fonts))
    for index, (character, font) in enumerate(zip(alphabet.characters, alphabet.fonts, strict=True)):
        if character in shown:
            sides = [1, np.clip(alphabet.aspects[index], 0.5, 1.2)]
            place = 1.3 * np.array([fonts.index(font), shown.index(character)])
            for boundary in (alphabet.outline(index) - 0.5) * sides + place:
                ax.plot(*np.vstack([boundary, boundary[:1]]).T[::-1], ".-", color="C0", lw=0.6, ms=2, mec="k")
    ax.set_yticks(1.3 * np.arange(len(fonts)), fonts, fontsize=8)
    ax.set(xticks=[], aspect="equal", frame_on=False)
    ax.invert_yaxis()
    return figure
