"""The posterior over parses of one picture, as an energy in nats: −log p(picture | parse) − log p(parse)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage

from abm_jax.parsing import edges
from abm_jax.parsing.atoms import CUE_PIXELS, Atoms, cue_image, enlarged, find_atoms
from abm_jax.parsing.candidates import NOISE_SIGMA, Candidate, parameter_cost
from abm_jax.parsing.cues import N_GRAINS, Palette, directional_slopes, grain_counts
from abm_jax.parsing.picture import Picture
from abm_jax.parsing.regions import MODELS, N_TERMS, RegionModels

N_ATOMS = 700
_USUAL_EDGE_LOG_ODDS = -2.0  # that a border is a boundary, before the picture is seen
_LEAST_PIXELS = 64 * 64  # the prior shrinks with the picture, but not so far that noise would pay for regions


@dataclass(frozen=True, kw_only=True)
class Prior:
    """The costs in nats for a picture of 481×321. They scale with the picture, so its size changes little."""

    per_region: float = 500.0
    per_parameter: float = 10.0
    area: float = 5.0  # times each region's area to the power 0.9, which favours few and large regions
    texture: float = 0.03  # for each pixel of a textured region, so that a faint grain is not called one
    boundary: float = 70.0  # for each pixel's length of boundary
    edge: float = 40.0  # refunded on that length for each nat of the edge detector's log-likelihood ratio

    def __post_init__(self) -> None:
        for field in fields(self):
            if not abs(getattr(self, field.name)) < 1e9:
                raise ValueError(
                    f"{field.name} must be a number of nats under 1e9, not {getattr(self, field.name)}"
                )

    def coarser(self, coarseness: float) -> "Prior":
        """The prior for fewer regions, or for more if `coarseness` is below 1."""
        if not 0.01 <= coarseness <= 100:
            raise ValueError(f"coarseness must be from 0.01 to 100, not {coarseness}")
        return replace(
            self,
            per_region=self.per_region * coarseness,
            area=self.area * coarseness,
            boundary=self.boundary + self.edge * math.log(coarseness) / 2,
        )


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that is measured in a picture before the chain starts."""

    picture: Picture
    atoms: Atoms  # on the grid of the cues
    labels: Int[np.ndarray, "rows cols"]  # the atoms on the picture's grid
    models: RegionModels
    statistics: Float[np.ndarray, "atoms statistics"]
    contrasts: Float[np.ndarray, "borders features"]

    @classmethod
    def measure(cls, picture: Picture, atoms: int | Atoms = N_ATOMS) -> "Evidence":
        """Measure over about so many atoms, or over the given ones."""
        cues = cue_image(picture)
        atoms = atoms if isinstance(atoms, Atoms) else find_atoms(cues, atoms)
        labels, slopes = enlarged(atoms.labels, picture.shape), directional_slopes(cues[..., 0])
        grains = grain_counts(slopes, atoms.labels) * (labels.size / atoms.labels.size)
        models = RegionModels(Palette.cluster(picture.values))
        statistics = models.statistics(picture.values, np.arange(labels.size), labels.ravel())
        statistics[:, -1 - N_GRAINS :] = np.column_stack([grains, statistics[:, 0]])
        cells = statistics[:, (N_TERMS + models.n_channels) ** 2 : -1 - N_GRAINS]
        return cls(
            picture, atoms, labels, models, statistics, edges.contrasts(cues, atoms, cells, np.abs(slopes))
        )

    @property
    def mean_colours(self) -> Float[np.ndarray, "atoms channels"]:
        return self.statistics[:, N_TERMS : N_TERMS + self.models.n_channels] / self.statistics[:, :1]

    @cached_property
    def edge_log_odds(self) -> Float[np.ndarray, "borders"]:
        model = edges.builtin_edge_model(colour=self.models.n_channels > 1)
        return model.log_odds(self.atoms, self.contrasts)


class Footprint(NamedTuple):
    """What a candidate takes from the atoms beneath it, and what it costs in their place."""

    atoms: Int[np.ndarray, "touched"]
    statistics: Float[np.ndarray, "touched statistics"]
    energy: float
    patch_energy: float  # of a generic region with the same mask

    @property
    def beats_patch(self) -> bool:
        """Only such a candidate may live: beating a large, crude region is too easy."""
        return self.energy < self.patch_energy


class Posterior:
    """The terms of the energy. A region's own terms include half the cost of its boundary."""

    def __init__(self, evidence: Evidence, prior: Prior, candidates: Sequence[Candidate] = ()) -> None:
        self.evidence, self.candidates = evidence, tuple(candidates)
        n_pixels, atoms = evidence.labels.size, evidence.atoms
        self.scale = max(n_pixels, _LEAST_PIXELS) / CUE_PIXELS
        lengths = atoms.lengths * (CUE_PIXELS / max(atoms.labels.size, _LEAST_PIXELS)) ** 0.5
        edge_ratios = evidence.edge_log_odds - _USUAL_EDGE_LOG_ODDS
        self.border_costs = self.scale * lengths * (prior.boundary - prior.edge * edge_ratios)
        self._model_costs = self.scale * (
            prior.per_region + prior.per_parameter * evidence.models.n_parameters
        )
        self._pixel_costs = prior.texture * np.equal(MODELS, "textured")
        self._area_cost = prior.area * self.scale**0.1
        self.footprints = [self._footprint(candidate) for candidate in self.candidates]
        self._boxes = np.array([candidate.box for candidate in self.candidates], int).reshape(-1, 4)
        self._rivals: dict[int, frozenset[int]] = {}

    def region_energies(
        self, rows: Float[np.ndarray, "*regions statistics"], outline_costs: Float[np.ndarray, "*regions"]
    ) -> Float[np.ndarray, "*regions models"]:
        """The energy of regions under each model, from their statistics and their borders' summed costs."""
        shape = self._area_cost * rows[..., -1] ** 0.9 + outline_costs / 2
        of_models = self._model_costs + self._pixel_costs * rows[..., -1:]
        return self.evidence.models.costs(rows) + of_models + shape[..., None]

    def rivals(self, index: int) -> frozenset[int]:
        """The other candidates that share a pixel with this one."""
        if index not in self._rivals:
            starts = np.maximum(self._boxes[:, :2], self._boxes[index, :2])
            stops = np.minimum(self._boxes[:, 2:], self._boxes[index, 2:])

            def part(of: int, other: int) -> np.ndarray:
                (top, left), (bottom, right) = (each[other] - self._boxes[of, :2] for each in (starts, stops))
                return self.candidates[of].mask[top:bottom, left:right]

            near = np.flatnonzero((starts < stops).all(axis=1)).tolist()
            self._rivals[index] = frozenset(
                other for other in near if other != index and (part(index, other) & part(other, other)).any()
            )
        return self._rivals[index]

    def _footprint(self, candidate: Candidate) -> Footprint:
        picture, models = self.evidence.picture, self.evidence.models
        top, left, bottom, right = candidate.box
        if min(top, left) < 0 or bottom > picture.shape[0] or right > picture.shape[1]:
            raise ValueError(
                f"the box {candidate.box} of a {candidate.kind} is not inside the picture, which is "
                f"{picture.shape[0]}×{picture.shape[1]} as `prepare` returns it"
            )
        rows, cols = np.nonzero(candidate.mask)
        pixels = (rows + top) * picture.shape[1] + cols + left
        atoms, groups = np.unique(self.evidence.labels.ravel()[pixels], return_inverse=True)
        statistics = models.statistics(picture.values, pixels, groups)
        if candidate.cost is None:
            return Footprint(atoms, 0 * statistics, candidate.prior_cost - candidate.over_clutter, 0.0)

        # Chroma is a Gaussian about a line in luma, as in a uniform region.
        colours = picture.values[candidate.window][candidate.mask]
        spread = np.atleast_2d(np.cov(colours.T, bias=True)) + NOISE_SIGMA**2 * np.eye(models.n_channels)
        chroma = np.log(np.linalg.cholesky(2 * np.pi * np.e * spread).diagonal()[1:]).sum() * len(pixels)
        per_parameter = parameter_cost(1, len(pixels))
        chroma += per_parameter * (models.n_parameters[0] - 2)

        # A patch says where it starts, which of three ways its outline turns at each step, and its model.
        outline = np.count_nonzero(candidate.mask & ~ndimage.binary_erosion(candidate.mask))
        patch = np.min(models.costs(statistics.sum(axis=0)) + per_parameter * models.n_parameters)
        patch += math.log(picture.grey.size) + outline * math.log(3)
        energy = float(candidate.cost + candidate.prior_cost + chroma)
        return Footprint(atoms, statistics, energy, min(float(patch), energy + candidate.over_clutter))
