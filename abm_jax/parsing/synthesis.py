"""Drawing a picture from the models of its regions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Float32, Int

from abm_jax.parsing.atoms import cue_shape, enlarged
from abm_jax.parsing.cues import Palette, directional_slopes
from abm_jax.parsing.regions import surface_terms


def paint(
    labels: Int[np.ndarray, "rows cols"],
    models: Sequence[tuple[str, Mapping[str, Any]]],
    palette: Palette,
    rng: np.random.Generator | None,
) -> Float32[np.ndarray, "rows cols channels"]:
    """A sample of each region's model, given by name and parameters; or its mean, without `rng`."""
    shape, n_channels = (labels.shape[0], labels.shape[1]), palette.means.shape[1]
    values = np.zeros((labels.size, n_channels), np.float32)
    for label, (model, parameters) in enumerate(models):
        pixels = np.flatnonzero(labels == label)
        if model in ("uniform", "shaded"):
            flat = model == "uniform"
            values[pixels] = (
                parameters["mean"] if flat else surface_terms(pixels, shape) @ parameters["surface"]
            )
            if rng:
                values[pixels] += rng.multivariate_normal(
                    np.zeros(n_channels), parameters["covariance"], len(pixels)
                )
            continue
        shares = np.add(parameters["histogram"], 1e-9)
        shares /= shares.sum()
        if not rng:
            values[pixels] = shares @ palette.means
            continue
        colours = palette.means[rng.choice(len(shares), len(pixels), p=shares)]
        if model == "textured":  # the same colours, laid out from dark to light along noise with that grain
            pixels = pixels[np.argsort(_grainy_noise(shape, parameters["grain"], rng).ravel()[pixels])]
            colours = colours[np.argsort(colours[:, 0])]
        values[pixels] = colours
    return values.reshape(*shape, n_channels)


def _grainy_noise(
    shape: tuple[int, int], shares: Sequence[float], rng: np.random.Generator
) -> Float[np.ndarray, "rows cols"]:
    """Noise in which each filter's pattern is the stronger, the more often that filter responded most."""
    slopes = directional_slopes(rng.standard_normal(cue_shape(shape), np.float32))
    slopes /= slopes.std(axis=(1, 2), keepdims=True) + 1e-9
    return enlarged(np.tensordot(np.square(shares), slopes, 1), shape)
