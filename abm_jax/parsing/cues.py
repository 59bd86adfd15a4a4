"""What is measured at each pixel before any parsing: its cell in a palette, and the grain around it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Float32, Int
from scipy import ndimage
from scipy.cluster.vq import vq

from abm_jax.binning import histograms
from abm_jax.parsing.atoms import perceived
from abm_jax.parsing.candidates import NOISE_SIGMA

GRAIN_SIGMAS_PX = (0.7, 1.5)
N_DIRECTIONS = 4
N_GRAINS = len(GRAIN_SIGMAS_PX) * N_DIRECTIONS
_FAINTEST_GRAIN = 2.0  # grey levels across one sigma; a pixel below it has no grain
_GRAIN_WINDOW_PX = 11
_PALETTE_SAMPLES = 8000
_LLOYD_STEPS = 5


def k_means(
    colours: Float[np.ndarray, "n channels"], centres: Float[np.ndarray, "k channels"]
) -> Int[np.ndarray, " n"]:
    """Each colour's cluster, after a few of Lloyd's steps from `perceived` centres. Some may be empty."""
    points = perceived(colours)
    for _ in range(_LLOYD_STEPS):
        cells = vq(points, centres)[0]
        centres = perceived(np.stack([colours[cells == cell].mean(axis=0) for cell in np.unique(cells)]))
    return vq(points, centres)[0]


@dataclass(frozen=True, eq=False)
class Palette:
    """The picture's colours in clusters, which serve as the bins of a histogram."""

    means: Float32[np.ndarray, "cells channels"]
    covariances: Float[np.ndarray, "cells channels channels"]

    @classmethod
    def cluster(cls, values: Float32[np.ndarray, "rows cols channels"]) -> "Palette":
        """Cluster by k-means. The result depends on the picture alone, as the posterior must."""
        rng, pixels = np.random.default_rng(0), values.reshape(-1, values.shape[-1])
        pixels = pixels[rng.integers(len(pixels), size=_PALETTE_SAMPLES)]
        points, n_cells = perceived(pixels), 16 if values.shape[-1] == 1 else 32
        centres, gaps = points[:1], np.square(points - points[0]).sum(axis=1, dtype=float)
        while len(centres) < n_cells and gaps.max() > NOISE_SIGMA**2:  # k-means++
            centres = np.vstack([centres, rng.choice(points, p=gaps / gaps.sum())])
            gaps = np.minimum(gaps, np.square(points - centres[-1]).sum(axis=1))
        cells = k_means(pixels, centres)
        members = [pixels[cells == cell] for cell in np.unique(cells)]
        return cls(
            np.stack([group.mean(axis=0) for group in members]),
            np.stack([np.atleast_2d(np.cov(group.T, bias=True)) for group in members]),
        )

    def __len__(self) -> int:
        return len(self.means)

    def cells(self, values: Float32[np.ndarray, "*shape channels"]) -> Int[np.ndarray, "*shape"]:
        """The nearest cell to each pixel."""
        points = perceived(values).reshape(-1, values.shape[-1])
        return vq(points, perceived(self.means), check_finite=False)[0].reshape(values.shape[:-1])

    @property
    def costs(self) -> Float[np.ndarray, "cells"]:
        """The nats that place a pixel within each cell: the entropy of the cell's Gaussian."""
        noise = NOISE_SIGMA**2 * np.eye(self.means.shape[1])
        return 0.5 * np.linalg.slogdet(2 * np.pi * np.e * (self.covariances + noise))[1]


def directional_slopes(grey: Float[np.ndarray, "rows cols"]) -> Float[np.ndarray, "grains rows cols"]:
    """Gaussian derivatives at each scale and direction, in grey levels per sigma."""
    slopes = []
    for sigma in GRAIN_SIGMAS_PX:
        down, across = (sigma * ndimage.gaussian_filter(grey, sigma, order) for order in ((1, 0), (0, 1)))
        angles = np.arange(N_DIRECTIONS, dtype=np.float32) * np.pi / N_DIRECTIONS
        slopes += [np.cos(angle) * across + np.sin(angle) * down for angle in angles]
    return np.stack(slopes)


def grain_counts(
    slopes: Float[np.ndarray, "grains rows cols"], labels: Int[np.ndarray, "rows cols"]
) -> Float[np.ndarray, "atoms grains"]:
    """For each atom and filter, the pixels at which that filter responds most, and with both signs nearby.

    A lone edge or a ramp gives one sign only, and would make the plainest region textured by its own outline.
    """
    strongest = np.abs(slopes).argmax(axis=0)

    def at_strongest(planes: np.ndarray) -> np.ndarray:
        return np.abs(np.take_along_axis(planes, strongest[None], axis=0)[0])

    net, gross = (
        ndimage.uniform_filter(each, _GRAIN_WINDOW_PX, axes=(1, 2)) for each in (slopes, np.abs(slopes))
    )
    grainy = (at_strongest(slopes) > _FAINTEST_GRAIN) & (at_strongest(net) < at_strongest(gross) / 2)
    return histograms(labels[grainy], strongest[grainy], (int(labels.max()) + 1, N_GRAINS))
