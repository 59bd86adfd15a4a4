"""Pictures of a `Synthesis`: its template, scale by scale, and the images rebuilt from it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.patches import Circle

from abm_jax.core.elements import Elements
from abm_jax.images import ImagesLike, load_images
from abm_jax.learning.synthesis import Synthesis
from abm_jax.plot import panels
from abm_jax.plot.figures import _inches, figure_of
from abm_jax.plot.layout import Figure, grid


def scale_templates(model: Synthesis, *, n_elements: int | None = None) -> Figure:
    """The first elements, a panel for each Gabor scale and one for the DoGs, darker where stronger.

    A DoG is a ring where it changes sign: red if its centre is light on average, and blue if dark.
    """
    dictionary = model.dictionary
    planes, rows, cols = model.elements[:n_elements].T
    coefficients = model.coefficients[:n_elements]
    amplitudes = np.linalg.norm(coefficients, axis=(1, 2))
    scales, orientations = np.divmod(planes, dictionary.n_orientations)
    n_panels = len(dictionary.configs) + bool(dictionary.dog_sigmas_px)
    figure, axes = grid(n_panels, panel_inches=_inches(model.size, 1.9))

    def strengths(chosen: np.ndarray) -> np.ndarray:
        return np.sqrt(amplitudes[chosen] / amplitudes[chosen].max(initial=1e-12))

    for index, config in enumerate(dictionary.configs):
        chosen = scales == index
        panels.frame(axes[index], model.size, f"{chosen.sum()} Gabors of {2 * config.filter_radius + 1} px")
        if chosen.any():
            elements = Elements(orientations[chosen], rows[chosen], cols[chosen])
            panels.strokes(axes[index], elements, strengths(chosen), config)
    if dictionary.dog_sigmas_px:
        dogs = np.flatnonzero(planes >= dictionary.n_gabors)
        ax = panels.frame(axes[-1], model.size, f"{len(dogs)} DoGs")
        for dog, strength in zip(dogs, strengths(dogs), strict=True):
            radius = 1.92 * dictionary.dog_sigmas_px[planes[dog] - dictionary.n_gabors]
            color = panels.INK_COLORS[int(coefficients[dog, :, 0].sum() < 0)]
            ax.add_artist(Circle((cols[dog], rows[dog]), radius, fill=False, color=color, alpha=strength))
    return figure


def reconstructions(
    model: Synthesis,
    *,
    counts: Sequence[int] | None = None,
    images: ImagesLike | None = None,
    max_images: int = 6,
) -> Figure:
    """A row for each image, rebuilt from so many elements, and last the original if `images` are given."""
    counts = sorted({-(-len(model) // part) for part in (8, 4, 2, 1)}) if counts is None else counts
    columns = [model.reconstruct(count) for count in counts]
    if images is not None:
        columns.append(load_images(images, size=model.size))
    n_rows = min(len(model.means), max_images)
    figure, axes = grid(n_rows * len(columns), n_cols=len(columns), panel_inches=_inches(model.size, 1.4))
    for ax, (row, column) in zip(axes, np.ndindex(n_rows, len(columns)), strict=True):
        title = "original"
        if column < len(counts):
            title = f"n = {counts[column]}: {model.errors[counts[column], row]:.0%} left"
        panels.image(columns[column][row], ax=ax, title=title)
        ax.images[0].set_clim(columns[-1][row].min(), columns[-1][row].max())
    return figure


figure_of.register(Synthesis, reconstructions)
