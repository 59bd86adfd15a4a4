"""A parse: the scene, its regions and objects, and the picture that they make."""

import importlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy import ndimage

from abm_jax.drawable import Drawable
from abm_jax.parsing import synthesis
from abm_jax.parsing.atoms import enlarged
from abm_jax.parsing.candidates import NOISE_SIGMA, Candidate
from abm_jax.parsing.chain import Chain, State
from abm_jax.parsing.cues import Palette
from abm_jax.parsing.picture import Picture, to_rgb
from abm_jax.parsing.regions import MODELS


@dataclass(frozen=True, eq=False, kw_only=True)
class Region:
    """A connected surface. It continues beneath the objects that lie on it."""

    model: str  # one of MODELS
    area: int
    box: tuple[int, int, int, int]  # (top, left, bottom, right)
    neighbours: tuple[int, ...]  # the regions that it touches
    parameters: Mapping[str, Any] = field(repr=False)  # in luma and chroma


@dataclass(frozen=True, eq=False, kw_only=True)
class ParsedObject:
    """A candidate that won its pixels."""

    kind: str
    box: tuple[int, int, int, int]
    log_odds: float
    candidate: int  # its place among the candidates
    regions: tuple[int, ...] = field(repr=False)  # those that it lies on
    parameters: Mapping[str, Any] = field(repr=False)
    mask: Bool[np.ndarray, "box_rows box_cols"] = field(repr=False)
    rendering: UInt8[np.ndarray, "box_rows box_cols 3"] = field(repr=False)

    @property
    def window(self) -> tuple[slice, slice]:
        """Indexes the box in the picture."""
        return slice(self.box[0], self.box[2]), slice(self.box[1], self.box[3])


class History(NamedTuple):
    """The states along a trace, for the animation."""

    picture: Picture
    atoms: Int[np.ndarray, "rows cols"]
    states: tuple[State, ...]
    candidates: tuple[Candidate, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Parse(Drawable):
    """One explanation of a picture. Maps and boxes are on the grid of `prepare(image)`.

    Attributes:
        region_labels: Each pixel's place in `regions`, which are in order of falling area.
        energy: −log posterior in nats, up to a constant of the picture.
        log_odds_against_regions: For every candidate, living or not: against the regions beneath it.
        log_odds_against_patch: The same against a generic region with the candidate's own mask.
        alternatives: Other good parses, each unlike the rest, best first.
        trace: The moves tried and the energy, along the best chain.
        history: The picture and the states of that chain. It is not saved.
    """

    regions: tuple[Region, ...]
    objects: tuple[ParsedObject, ...]
    region_labels: Int[np.ndarray, "rows cols"]
    original_shape: tuple[int, int]
    palette: Palette
    energy: float
    log_odds_against_regions: Float[np.ndarray, "candidates"]
    log_odds_against_patch: Float[np.ndarray, "candidates"]
    alternatives: tuple["Parse", ...] = ()
    trace: Float[np.ndarray, "stages 2"] = field(default_factory=lambda: np.zeros((0, 2)))
    history: History | None = None

    plots_module = "abm_jax.plot.parsing"

    def __post_init__(self) -> None:
        for array in (
            self.region_labels,
            self.log_odds_against_regions,
            self.log_odds_against_patch,
            self.trace,
        ):
            array.setflags(write=False)

    @property
    def log_odds(self) -> Float[np.ndarray, "candidates"]:
        """For every candidate, the posterior log-odds against both other explanations of its pixels."""
        return -np.logaddexp(-self.log_odds_against_regions, -self.log_odds_against_patch)

    @property
    def labels(self) -> Int[np.ndarray, "original_rows original_cols"]:
        """The label map at the size of the original image: the regions from 0, and then the objects."""
        return enlarged(self.grid_labels, self.original_shape)

    @property
    def grid_labels(self) -> Int[np.ndarray, "rows cols"]:
        """The same on the parse's own grid, which differs only if the image was reduced."""
        labels = self.region_labels.copy()
        for label, each in enumerate(self.objects, len(self.regions)):
            labels[each.window][each.mask] = label
        return labels

    def original_box(self, part: Region | ParsedObject) -> tuple[int, int, int, int]:
        """The box of a region or an object in the pixels of the original image."""
        zoom = np.tile(np.divide(self.original_shape, self.region_labels.shape), 2)
        top, left, bottom, right = np.round(part.box * zoom).astype(int).tolist()
        return top, left, bottom, right

    def synthesise(self, *, noise: bool = True, seed: int = 0) -> UInt8[np.ndarray, "rows cols 3"]:
        """A picture drawn from the parse alone, in RGB. Without `noise`, each region shows its mean."""
        models = [(region.model, region.parameters) for region in self.regions]
        rng = np.random.default_rng(seed) if noise else None
        picture = to_rgb(synthesis.paint(self.region_labels, models, self.palette, rng))
        for each in self.objects:
            picture[each.window][each.mask] = each.rendering[each.mask]
        return picture

    def save(self, path: str | os.PathLike) -> None:
        """Write the parse graph as JSON, which `abm.load` opens."""
        importlib.import_module("abm_jax.parsing.graph").save(self, path)

    def animate(self, path: str | os.PathLike) -> None:
        """Write the chain's progress as a GIF."""
        importlib.import_module(self.plots_module).animate(self, path)

    def __repr__(self) -> str:
        return f"Parse(regions={len(self.regions)}, objects={len(self.objects)}, energy={self.energy:.0f})"


def describe(chain: Chain) -> Parse:
    """The chain's present state as a parse."""
    posterior, evidence, state = chain.posterior, chain.posterior.evidence, chain.state()
    of_atom = state.labels(len(evidence.atoms))
    areas = np.bincount(of_atom, evidence.statistics[:, -1])
    order = np.argsort(-areas, kind="stable")
    of_atom = np.argsort(order).astype(np.int32)[of_atom]
    labels, pairs = of_atom[evidence.labels], of_atom[evidence.atoms.borders]
    regions = [
        Region(
            model=(model := MODELS[state.models[place]]),
            area=round(areas[place]),
            box=(rows.start, cols.start, rows.stop, cols.stop),
            neighbours=tuple(sorted(set(pairs[(pairs == label).any(axis=1)].ravel().tolist()) - {label})),
            parameters=evidence.models.parameters(chain.row(state.regions[place]), model),
        )
        for label, (place, (rows, cols)) in enumerate(
            zip(order, ndimage.find_objects(labels + 1), strict=True)
        )
    ]
    against_regions = np.array([chain.gain(index) for index in range(len(posterior.candidates))], float)
    against_patch = np.array([each.patch_energy - each.energy for each in posterior.footprints], float)
    objects = [
        ParsedObject(
            kind=(candidate := posterior.candidates[index]).kind,
            box=candidate.box,
            log_odds=float(-np.logaddexp(-against_regions[index], -against_patch[index])),
            candidate=index,
            regions=tuple(np.unique(of_atom[posterior.footprints[index].atoms]).tolist()),
            parameters=candidate.parameters,
            mask=candidate.mask,
            rendering=_coloured(candidate, evidence.picture),
        )
        for index in state.alive
    ]
    return Parse(
        regions=tuple(regions),
        objects=tuple(sorted(objects, key=lambda each: -each.log_odds)),
        region_labels=labels,
        original_shape=evidence.picture.original_shape,
        palette=evidence.models.palette,
        energy=float(state.energy),
        log_odds_against_regions=against_regions,
        log_odds_against_patch=against_patch,
    )


def _coloured(candidate: Candidate, picture: Picture) -> UInt8[np.ndarray, "box_rows box_cols 3"]:
    """A candidate's rendering, with the chroma that its pixels have at each luma."""
    colours = picture.values[candidate.window][candidate.mask]
    mean = colours.mean(axis=0)
    with_luma = (colours[:, 0] - mean[0]) @ (colours - mean) / len(colours)
    slopes = np.r_[1, with_luma[1:] / (with_luma[0] + NOISE_SIGMA**2)]
    return to_rgb(mean + (candidate.rendering[..., None] - mean[0]) * slopes)
