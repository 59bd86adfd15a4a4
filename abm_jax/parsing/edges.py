"""The evidence that a border between atoms is a boundary between regions.

A logistic regression weighs local contrasts of brightness, colour and texture. A second one adds how far
apart the first leaves the two atoms in the graph as a whole, which closes gaps in long contours.
"""

import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float32, Int
from scipy import linalg, ndimage, special

from abm_jax.binning import histograms
from abm_jax.parsing.atoms import CUE_PIXELS, Atoms
from abm_jax.parsing.cues import N_DIRECTIONS, N_GRAINS

_REACHES_PX = (0, 14, 28)  # of the two sides that are compared, in a picture of CUE_PIXELS
_N_EIGENVECTORS = 16
_LEAST_GRAPH = 100  # atoms; among fewer, the eigenvectors are not the smooth ones that the weights expect


def _sides(atoms: Atoms) -> Iterator[Float32[np.ndarray, "2 borders atoms"]]:
    """For each reach, the weights that average over a soft half-disc on either side of each border."""
    places: np.ndarray = np.indices(atoms.labels.shape)
    centres, areas = atoms.means(np.moveaxis(places, 0, -1)), atoms.areas
    middles = np.stack([atoms.along_borders(plane) for plane in places], axis=1)
    first, second = atoms.borders.T
    normals = centres[second] - centres[first]
    beyond = normals @ centres.T > (normals * middles).sum(axis=1, keepdims=True)
    squares = np.sum(middles**2, axis=1)[:, None] + np.sum(centres**2, axis=1) - 2 * middles @ centres.T
    squares = (squares * (CUE_PIXELS / atoms.labels.size)).astype(np.float32)
    each = np.arange(len(first))
    for reach in _REACHES_PX:
        near = np.exp(-0.5 * np.minimum(squares / reach**2, 30)) if reach else np.zeros_like(squares)
        weights = np.stack([near * ~beyond, near * beyond])
        weights[:, each, first], weights[:, each, second] = [[1], [0]], [[0], [1]]
        yield weights / (weights @ areas.astype(np.float32))[..., None]


def _luma_and_chroma(parts: Float[np.ndarray, "*shape channels"]) -> list[Float[np.ndarray, "*shape"]]:
    chroma = [np.linalg.norm(parts[..., 1:], axis=-1)] if parts.shape[-1] > 1 else []
    return [np.abs(parts[..., 0]), *chroma]


def contrasts(
    cues: Float32[np.ndarray, "rows cols channels"],
    atoms: Atoms,
    palette_counts: Float[np.ndarray, "atoms cells"],
    strengths: Float[np.ndarray, "grains rows cols"],
) -> Float[np.ndarray, "borders features"]:
    """What is measured at each border: slopes along it, and differences between its two sides."""
    features = [np.ones(len(atoms.borders)), np.log(atoms.lengths * (CUE_PIXELS / atoms.labels.size) ** 0.5)]
    for sigma in (1, 2, 4):
        for slope in _luma_and_chroma(sigma * ndimage.gaussian_gradient_magnitude(cues, sigma, axes=(0, 1))):
            features.append(np.log(atoms.along_borders(slope) + 0.5))
            if sigma == 1:  # an edge counts for less among others
                features += list(np.log(np.sort(atoms.means(slope[..., None])[atoms.borders, 0]).T + 0.5))

    def counts(values: np.ndarray, n_bins: int) -> np.ndarray:
        return histograms(atoms.labels, values.clip(0, n_bins - 1).astype(int), (len(atoms), n_bins))

    energies = ndimage.gaussian_filter(strengths, 1.5, axes=(1, 2))
    all_counts = [
        palette_counts * (atoms.areas / np.maximum(palette_counts.sum(axis=1), 1))[:, None],
        ndimage.gaussian_filter1d(counts(cues[..., 0] / 8, 32), 1),
        counts(1.5 * np.log2(energies[:N_DIRECTIONS].mean(axis=0) + 0.25) + 3, 10),
        counts(energies.argmax(axis=0), N_GRAINS),
    ]
    colours = atoms.means(cues) * atoms.areas[:, None]
    textures = atoms.means(np.moveaxis(np.log(energies + 0.5), 0, -1)) * atoms.areas[:, None]
    for sides in _sides(atoms):
        for here, there in (sides @ table.astype(np.float32) for table in all_counts):
            features.append(np.sqrt(0.5 * np.sum((here - there) ** 2 / (here + there + 1e-9), axis=1)))
        colour_step, texture_step = (
            np.subtract(*(sides @ t.astype(np.float32))) for t in (colours, textures)
        )
        features += [np.log(step + 3) for step in _luma_and_chroma(colour_step)]
        features.append(np.sqrt(np.linalg.norm(texture_step, axis=1)))
    return np.stack(features, axis=1)


def _separations(atoms: Atoms, log_odds: Float[np.ndarray, "borders"]) -> Float[np.ndarray, "borders"]:
    """The log distance across each border in the graph's smoothest eigenvectors, as in normalised cuts."""
    first, second = atoms.borders.T
    lengths = atoms.lengths * (CUE_PIXELS / atoms.labels.size) ** 0.5
    ties = np.zeros((len(atoms), len(atoms)))
    ties[first, second] = ties[second, first] = lengths * (np.exp(-special.expit(log_odds) / 0.07) + 1e-4)
    scales = (atoms.areas * (CUE_PIXELS / atoms.labels.size)) ** -0.5
    laplacian = (np.diag(ties.sum(axis=1)) - ties) * scales * scales[:, None]
    values, vectors = linalg.eigh(laplacian, subset_by_index=(1, _N_EIGENVECTORS))
    places = vectors * scales[:, None] / np.sqrt(values)
    return np.log(np.linalg.norm(places[first] - places[second], axis=1) + 1e-3)


class EdgeModel(NamedTuple):
    """The weights of the two regressions, for grey pictures or for colour ones."""

    local: Sequence[float]
    whole: Sequence[float]

    def log_odds(
        self, atoms: Atoms, features: Float[np.ndarray, "borders features"]
    ) -> Float[np.ndarray, "borders"]:
        """For each border, the log-odds that a person would draw it."""
        local = features @ self.local
        if len(atoms) < _LEAST_GRAPH:
            return local
        return np.column_stack([features, _separations(atoms, local)]) @ self.whole

    @classmethod
    def fit(
        cls,
        atoms: Sequence[Atoms],
        features: Sequence[Float[np.ndarray, "borders features"]],
        truths: Sequence[Int[np.ndarray, "people rows cols"]],
    ) -> "EdgeModel":
        """Learn from people's segmentations, on the atoms' grid."""
        from sklearn.linear_model import LogisticRegression

        drawn = np.concatenate([_share_drawn(*pair) for pair in zip(atoms, truths, strict=True)])
        lengths = np.concatenate([each.lengths for each in atoms])
        weights = np.concatenate([1 - drawn, drawn]) * np.tile(lengths / lengths.mean(), 2)

        def regress(tables: Sequence[np.ndarray]) -> list[float]:
            table = np.concatenate(tables)[:, 1:]
            mean, spread = table.mean(axis=0), table.std(axis=0) + 1e-9
            twice, answers = np.tile((table - mean) / spread, (2, 1)), np.repeat([0, 1], len(table))
            fit = LogisticRegression(C=0.01, solver="newton-cholesky").fit(twice, answers, weights)
            slopes = fit.coef_[0] / spread
            return np.r_[fit.intercept_ - slopes @ mean, slopes].round(4).tolist()

        local = regress(features)
        pairs = zip(atoms, features, strict=True)
        return cls(local, regress([np.column_stack([x, _separations(each, x @ local)]) for each, x in pairs]))


def _share_drawn(atoms: Atoms, people: Int[np.ndarray, "people rows cols"]) -> Float[np.ndarray, "borders"]:
    owners = [
        histograms(atoms.labels, one, (len(atoms), int(one.max()) + 1)).argmax(axis=1) for one in people
    ]
    return np.mean([np.not_equal(*owner[atoms.borders.T]) for owner in owners], axis=0)


@functools.cache
def builtin_edge_model(*, colour: bool) -> EdgeModel:
    """The weights that `benchmark.fit_edge_model` gives on the 30 training photographs of `bsds`."""
    weights = json.loads(Path(__file__).with_name("edge_weights.json").read_text(encoding="utf-8"))
    return EdgeModel(**weights["colour" if colour else "grey"])
