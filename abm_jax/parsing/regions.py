"""The four generative models of a region, costed from statistics that add over pixels.

uniform    one Gaussian colour
cluttered  a histogram over the picture's palette
textured   that histogram, tilted from all directions alike towards those of the region's own grain
shaded     a quadratic surface in each channel, with Gaussian noise
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Float32, Int
from scipy.special import entr

from abm_jax.binning import histograms
from abm_jax.parsing.candidates import NOISE_SIGMA
from abm_jax.parsing.cues import GRAIN_SIGMAS_PX, N_DIRECTIONS, N_GRAINS, Palette

MODELS = ("uniform", "cluttered", "textured", "shaded")
N_TERMS = 6
_2_PI_E = 2 * np.pi * np.e
# Rows: the constant Gaussian, the shaded one, the histogram, the tilt at each scale. Columns: the models.
_TERMS_OF_MODELS = np.array(
    [[1.0, 0, 0, 0], [0, 0, 0, 1], [0, 1, 1, 0], *[[0, 0, 1, 0]] * len(GRAIN_SIGMAS_PX)]
)


def surface_terms(
    pixels: Int[np.ndarray, "pixels"], shape: tuple[int, int]
) -> Float[np.ndarray, "pixels terms"]:
    """1, y, x, y², yx and x² at flat indices, with y and x from −1 to 1 across the picture."""
    y, x = (
        (2 * index + 1) / side - 1 for index, side in zip(np.divmod(pixels, shape[1]), shape, strict=True)
    )
    return np.stack([np.ones(len(pixels)), y, x, y * y, y * x, x * x], axis=1)


@dataclass(frozen=True, eq=False)
class RegionModels:
    """The models of one picture. A row of statistics holds, in order:

    the Gram matrix of the surface terms and the channels, the counts in the palette, the counts of the
    grains, and the area. An object hides the first two from the region beneath it, and leaves the rest.
    """

    palette: Palette

    def statistics(
        self,
        values: Float32[np.ndarray, "rows cols channels"],
        pixels: Int[np.ndarray, "pixels"],
        groups: Int[np.ndarray, "pixels"],
    ) -> Float[np.ndarray, "groups statistics"]:
        """A row for each group of the pixels at these flat indices, with no grain and no area yet."""
        count, colours = int(groups.max()) + 1, values.reshape(-1, values.shape[2])[pixels]
        cells = histograms(groups, self.palette.cells(colours), (count, len(self.palette)))
        members = np.split(np.argsort(groups, kind="stable"), cells.sum(axis=1).cumsum().astype(int)[:-1])
        shape = values.shape[0], values.shape[1]
        tables = (np.hstack([surface_terms(pixels[each], shape), colours[each]]) for each in members)
        grams = np.stack([(table.T @ table).ravel() for table in tables])
        return np.hstack([grams, cells, np.zeros((count, N_GRAINS + 1))])

    @cached_property
    def n_channels(self) -> int:
        return self.palette.means.shape[1]

    @cached_property
    def n_parameters(self) -> Float[np.ndarray, "models"]:
        channels, cells = self.n_channels, len(self.palette)
        spread = channels * (channels + 1) / 2
        # A histogram also pays for the shape of a cell, lest it undercut the Gaussian on a flat picture.
        return channels + spread + np.array([0, cells, cells + N_GRAINS, (N_TERMS - 1) * channels])

    @cached_property
    def _ridges(self) -> Float[np.ndarray, "2 size size"]:
        """Added to the Gram matrix for each pixel: noise, and a brake on slopes that is total if uniform."""
        noise = [NOISE_SIGMA**2] * self.n_channels
        return np.stack([np.diag([1e-9, *[brake] * (N_TERMS - 1), *noise]) for brake in (1e12, 1e-8)])

    @cached_property
    def _bin_costs(self) -> Float[np.ndarray, "bins"]:
        return np.concatenate([self.palette.costs, np.full(N_GRAINS, -np.log(N_DIRECTIONS))])

    @cached_property
    def _bin_kinds(self) -> Float[np.ndarray, "bins histograms"]:
        sizes = [len(self.palette), *[N_DIRECTIONS] * len(GRAIN_SIGMAS_PX)]
        return np.repeat(np.eye(len(sizes)), sizes, axis=0)

    def _unpack(self, rows: Float[np.ndarray, "*regions statistics"]) -> tuple[np.ndarray, ...]:
        """The Gram matrices for the two Gaussian models, the counts, and the number of pixels, at least 1."""
        size, n = N_TERMS + self.n_channels, np.maximum(rows[..., :1], 1)
        grams = rows[..., : size * size].reshape(*rows.shape[:-1], 1, size, size)
        return grams + n[..., None, None] * self._ridges, rows[..., size * size : -1], n

    def costs(self, rows: Float[np.ndarray, "*regions statistics"]) -> Float[np.ndarray, "*regions models"]:
        """−log likelihood under each of `MODELS` at its best parameters, in nats."""
        grams, counts, n = self._unpack(rows)
        # The last diagonal entries of the Cholesky factor are what is left of each channel after the fit.
        left = np.linalg.cholesky(grams).diagonal(0, -2, -1)[..., N_TERMS:].prod(axis=-1)
        gaussian = rows[..., :1] * np.log(left * (_2_PI_E / n) ** (self.n_channels / 2))
        binned = (entr(counts) + counts * self._bin_costs) @ self._bin_kinds - entr(counts @ self._bin_kinds)
        return np.concatenate([gaussian, binned], axis=-1) @ _TERMS_OF_MODELS

    def parameters(self, row: Float[np.ndarray, "statistics"], model: str) -> dict[str, Any]:
        """The best parameters of one model, as JSON holds them."""
        grams, counts, n = self._unpack(row)
        if model in ("cluttered", "textured"):
            cells, grains = (part / max(part.sum(), 1) for part in np.split(counts, [-N_GRAINS]))
            grain = {"grain": grains.round(4).tolist()} if model == "textured" else {}
            return {"histogram": cells.round(5).tolist(), **grain}
        gram = grams[int(model == "shaded")]
        surface = np.linalg.solve(gram[:N_TERMS, :N_TERMS], gram[:N_TERMS, N_TERMS:])
        covariance = (gram[N_TERMS:, N_TERMS:] - gram[N_TERMS:, :N_TERMS] @ surface) / n
        name, mean = ("surface", surface) if model == "shaded" else ("mean", surface[0])
        return {name: mean.round(3).tolist(), "covariance": covariance.round(3).tolist()}
