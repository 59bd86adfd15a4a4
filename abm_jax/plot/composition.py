"""The pictures of composite models, of their matches, and of their MAX2 and SUM3 maps."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from abm_jax.composition import Composite, Hierarchy, Part, Script, SumMaxMaps
from abm_jax.core.poses import Pose
from abm_jax.geometry import transform
from abm_jax.plot import panels
from abm_jax.plot.figures import _inches, figure_of
from abm_jax.plot.layout import Figure, grid

_MOST_NAMES = 9


def parts(
    model: Composite | Script,
    *,
    ax: Axes | None = None,
    title: str | None = None,
    names: bool = True,
    palette: Sequence[str] = panels.INK_COLORS,
) -> Axes:
    """A composite model with a colour for each part, a ring at each joint and, if few, their names."""
    model = model.composite
    ax = panels.frame(ax, model.size, title)
    flat, first = model.flat, 0
    strengths = panels.strengths(flat)
    for index, part in enumerate(model.parts):
        own, color = slice(first, first + len(part.template)), panels.part_color(index, palette)
        panels.strokes(ax, flat.select(own).elements, strengths[own], model.config, color=color)
        first = own.stop
        if part.parent is not None:
            ax.plot(*part.joint[::-1], "o", markersize=6, markerfacecolor="white", markeredgecolor="black")
        if names and len(model.parts) <= _MOST_NAMES:
            ax.plot([], [], color=color, label=part.name)
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend(fontsize=7, handlelength=1, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax


def dictionary(
    model: Composite | Script, *, names: Sequence[str] | None = None, n_versions: int = 9
) -> Figure:
    """A row for each part: an even spread of the turned, scaled and stretched versions that MAX2 tries."""
    chosen: list[Part] = [part for part in model.composite.parts if names is None or part.name in names]
    figure, axes = grid(len(chosen) * n_versions, n_cols=n_versions, panel_inches=(1.15, 1.0))
    for row, part in enumerate(chosen):
        scales, angles, _, stretches = part.freedom.versions()[0]
        spread = panels.spread(np.lexsort([stretches, scales, angles]), n_versions)
        half = 0.55 * max(part.template.size) * part.pose.scale * np.max(scales * np.sqrt(stretches)) + 6
        own = axes[row * n_versions : (row + 1) * n_versions]
        for ax in own[len(spread) :]:
            ax.set_visible(False)
        for ax, index in zip(own, spread, strict=False):
            pose = part.pose.scale * scales[index], part.pose.angle_deg + angles[index]
            options = Pose(*pose, part.pose.flipped, part.pose.stretch * stretches[index])._asdict()
            version = transform(part.template, **options)
            panels.template(version, ax=ax, color=panels.part_color(row, panels.INK_COLORS))
            middle = np.divide(version.size, 2)
            ax.set(xlim=(middle[1] - half, middle[1] + half), ylim=(middle[0] + half, middle[0] - half))
            ax.set_title(f"{angles[index]:.0f}°  ×{scales[index]:.2g}  k {stretches[index]:.2g}", fontsize=6)
        own[0].set_ylabel(part.name, fontsize=8, parse_math=False)
    return figure


def part_maps(maps: SumMaxMaps, *, show_photo: bool = True, n_cols: int = 6) -> Figure:
    """Each part's MAX2, the model's SUM3 with its peak marked, and the match at that peak."""
    shown = {f"MAX2: {name}": values for name, values in maps.max2.items()}
    height, width = _inches(maps.photo.shape, 1.9)
    figure, axes = grid(len(shown) + 2, n_cols=n_cols, panel_inches=(height, width + 0.45))
    for ax, (title, values) in zip(axes, [*shown.items(), ("SUM3", maps.sum3)], strict=False):
        panels.heat_map(values, ax=ax, title=title, limits=(float(np.percentile(values, 20)), None))
    row, col = np.unravel_index(maps.sum3.argmax(), maps.sum3.shape)
    axes[-2].plot(col, row, "o", markersize=12, markerfacecolor="none", markeredgecolor=panels.COLORS[1])
    panels.overlay(maps.photo, maps.best, ax=axes[-1], title="match", show_photo=show_photo)
    return figure


def _model_figure(result: Composite | Script) -> Figure:
    height, width = _inches(result.size, 2.4)
    figure, (ax,) = grid(panel_inches=(height, width + 1))
    parts(result, ax=ax, title=f"{len(result.composite.parts)} parts, {len(result.composite)} elements")
    return figure


figure_of.register(Composite, _model_figure)
figure_of.register(Script, _model_figure)
figure_of.register(Hierarchy, lambda result: _model_figure(result.template))
figure_of.register(SumMaxMaps, part_maps)
