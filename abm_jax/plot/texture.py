"""Pictures of pyramids and of synthesised textures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from abm_jax.plot import panels
from abm_jax.plot.figures import figure_of
from abm_jax.plot.layout import Figure, grid
from abm_jax.texture.pyramids import GaussianPyramid
from abm_jax.texture.samples import TextureSample
from abm_jax.texture.steerable import SteerablePyramid


def texture_samples(samples: Mapping[str, Sequence[TextureSample]], *, show_examples: bool = True) -> Figure:
    """A row for each name: its example, then samples of it, all on the example's scale of values."""
    n_cols = max(map(len, samples.values())) + show_examples
    figure, axes = grid(len(samples) * n_cols, n_cols=n_cols, panel_inches=(2.6, 2.4))
    for row, (name, found) in enumerate(samples.items()):
        example = found[0].example
        shown = [("example", example)] * show_examples + [(sample.method, sample.image) for sample in found]
        low, span = example.min(), np.ptp(example) or 1
        for ax, (title, image) in zip(axes[row * n_cols :], shown, strict=False):
            panels.frame(ax, image.shape, f"{name}: {title}" if name else title)
            ax.imshow(((image - low) / span).clip(0, 1), cmap="gray", vmin=0, vmax=1)
        for ax in axes[row * n_cols + len(shown) : (row + 1) * n_cols]:
            ax.set_axis_off()
    return figure


def synthesis_errors(samples: Mapping[str, TextureSample], *, ax: Axes | None = None) -> Axes:
    """Each sample's error against the iteration."""
    ax = ax or grid(panel_inches=(3.0, 4.6))[1][0]
    for name, sample in samples.items():
        ax.semilogy(np.arange(len(sample.errors)) + 1, sample.errors, label=name)
    ax.set(xlabel="iteration", ylabel="error")
    ax.legend(fontsize=8, frameon=False)
    return ax


@figure_of.register
def _(result: TextureSample) -> Figure:
    return texture_samples({"": [result]})


@figure_of.register
def _(result: GaussianPyramid) -> Figure:
    figure, axes = grid(len(result.levels), n_cols=5, panel_inches=(2.0, 1.8))
    for index, (ax, level) in enumerate(zip(axes, result.levels, strict=True)):
        panels.image(level, ax=ax, title="level {}: {}×{}".format(index, *level.shape))
    return figure


@figure_of.register
def _(result: SteerablePyramid) -> Figure:
    count = result.n_orientations
    shown = [
        (f"scale {scale}, {180 * index / count:.3g}°", np.abs(band) if result.is_complex else band)
        for scale, bands in enumerate(result.bands)
        for index, band in enumerate(bands)
    ] + [("high-pass", result.highpass), ("low-pass", result.lowpass)]
    figure, axes = grid(len(shown), n_cols=max(count, 2), panel_inches=(1.9, 1.7))
    for ax, (title, band) in zip(axes, shown, strict=True):
        panels.image(band, ax=ax, title=title)
    return figure
