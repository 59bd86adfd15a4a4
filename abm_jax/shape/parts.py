"""Parts segmentation: a multinomial Shape Boltzmann Machine joined with the appearance model."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt8
from scipy.ndimage import affine_transform

from abm_jax.drawable import Drawable
from abm_jax.images import load_colour
from abm_jax.parallel import one_core_jit, thread_map
from abm_jax.saving import Savable
from abm_jax.shape import gibbs, palette
from abm_jax.shape.appearance import (
    Appearance,
    Cells,
    Counts,
    LogHistograms,
    assign_looks,
    fit_appearance,
    log_evidence,
    log_likelihood,
    look_counts,
    sample_histograms,
)
from abm_jax.shape.boltzmann import train_machine
from abm_jax.shape.machine import ShapeMachine, check_room
from abm_jax.shape.masks import MAX_LABELS, Labels, picture_sources, resize_labels
from abm_jax.shape.noise import branch, key_from
from abm_jax.shape.segmentation import Segmentation, check_counts, segment_with
from abm_jax.soundness import Sound

_HIDDEN_UPDATES = 5  # in each sweep
_JITTER = 0.04  # copies of a training mask are moved and stretched by up to this share of its sides


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartsModel(Drawable, Savable, Sound):
    """A joint model of a photograph and the labels of its parts.

    Attributes:
        machine: The distribution of the labels.
        appearance: The colours of the background and of each part.
        seeds: Typical training shapes, from which chains start.
    """

    machine: ShapeMachine
    appearance: Appearance
    seeds: UInt8[np.ndarray, "seeds rows cols"]

    plots_module = "abm_jax.plot.segmentation"

    @property
    def grid(self) -> tuple[int, int]:
        """The shapes' (rows, cols)."""
        return self.machine.size

    def segment(
        self,
        images: Any,
        *,
        n_chains: int = 16,
        n_sweeps: int = 20,
        n_superpixels: int | None = None,
        seed: int = 0,
        progress: bool = True,
    ) -> list[Segmentation]:
        """Label the pixels of each photograph, framed as those of the training were.

        Chains start from the `n_chains` seeds that explain the photograph best, and the one with the
        highest mean joint probability over the second half of `n_sweeps` wins.
        With `n_superpixels`, about so many regions of even colour each take one label.
        """
        check_counts(n_chains=n_chains, n_sweeps=n_sweeps)
        key = key_from(np.random.default_rng(seed))

        def infer(cells: np.ndarray) -> tuple[Array, Array]:
            seeds = self._ranked_seeds(cells[0])[:n_chains]
            return _infer(key, self.machine.weights, self.appearance, cells[0], seeds, n_sweeps)

        return segment_with(
            infer, images, self.appearance, self.grid, batch=1, n_superpixels=n_superpixels, progress=progress
        )

    def top_seeds(self, images: Any) -> list[Labels]:
        """The baseline with no machine: for each photograph the seed that explains it best, at its size."""

        def top_seed(source: Any) -> Labels:
            photo = load_colour(source)
            bins = palette.bins_of(palette.working_copy(photo, self.grid), self.appearance.palette)
            best = self._ranked_seeds(palette.cell_histograms(bins, len(self.appearance.palette)))[0]
            return resize_labels(best, (photo.shape[0], photo.shape[1]))

        return thread_map(top_seed, picture_sources(images))

    def _ranked_seeds(self, cells: np.ndarray) -> np.ndarray:
        return self.seeds[np.argsort(-np.asarray(_likelihoods(self.appearance, cells, self.seeds)))]

    def check_relations(self) -> None:
        self.appearance.check_suits(self.grid, self.machine.n_labels)
        self.machine.checked(self.seeds)

    def __repr__(self) -> str:
        rows, cols = self.grid
        return f"PartsModel({rows}×{cols}, {self.machine.n_labels} labels, {len(self.seeds)} seeds)"


def train_parts(
    images: Any,
    masks: Any,
    *,
    grid: tuple[int, int] = (48, 24),
    shared_looks: Sequence[Sequence[int]] = (),
    mirror: bool = True,
    n_copies: int = 8,
    n_seeds: int = 100,
    n_hidden: int = 400,
    n_top: int = 50,
    n_updates: tuple[int, int, int] = (600, 200, 400),
    n_classes: int = 10,
    n_colours: int = 64,
    n_bands: int = 4,
    power: float = 0.8,
    concentration: float | None = 50.0,
    seed: int = 0,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> PartsModel:
    """Learn the shapes and the colours of an object's parts (Eslami and Williams 2012).

    Args:
        images, masks: Photographs and their maps of parts. Two folders are paired by file name.
        grid: The (rows, cols) of the shapes. Every photograph is stretched over it.
        shared_looks: Groups of parts that have the same colours in any one photograph.
        mirror: Whether the object may face either way.
        n_copies: Of each mask for the machine to learn from; all but one are slightly moved and stretched.
        n_seeds: How many medoids of the masks are kept to start chains from.
        n_hidden, n_top, n_updates, checkpoint: As for `train_machine`.
        n_classes, n_colours, n_bands, power, concentration: As for `train_factored`.
    """
    check_counts(n_copies=n_copies, n_seeds=n_seeds, n_classes=n_classes, n_colours=n_colours)
    check_counts(MAX_LABELS, n_bands=n_bands)
    if masks is None:
        raise ValueError("parts are learned from masks; train_factored learns without")
    photos, maps = palette.training_set(images, masks, grid, parts=True, n_colours=n_colours)
    assert maps is not None
    looks = assign_looks(grid, int(maps.max()) + 1, n_bands, shared_looks)
    n_masks = len(maps) * (1 + bool(mirror))
    check_room(masks=n_masks, copies=n_copies, cells=looks.shape[1], labels=len(looks))
    check_room(masks=n_masks, distances=n_masks)
    colours = palette.learn_palette(photos, n_colours, seed)
    counts = palette.labelled_counts(
        maps, thread_map(lambda one: palette.bins_of(one, colours), photos), looks, len(colours)
    )
    appearance = fit_appearance(
        colours, looks, counts, n_classes=n_classes, power=power, concentration=concentration, seed=seed
    )
    maps = np.concatenate([maps, maps[:, :, ::-1]]) if mirror else maps
    jitters = np.random.default_rng(seed).uniform(-_JITTER, _JITTER, (n_copies - 1, len(maps), 2, 2))
    copies = thread_map(lambda own: [resize_labels(one, grid) for one in map(_jittered, maps, own)], jitters)
    shapes = np.concatenate([[resize_labels(one, grid) for one in maps], *copies])
    machine = train_machine(
        shapes,
        n_labels=len(looks),
        n_hidden=n_hidden,
        n_top=n_top,
        overlap_px=min(4, *grid),
        n_updates=n_updates,
        seed=seed,
        checkpoint=checkpoint,
        progress=progress,
    )
    return PartsModel(
        machine=machine, appearance=appearance, seeds=shapes[medoids(shapes[: len(maps)], n_seeds)]
    )


def _jittered(labels: Labels, jitter: Float[np.ndarray, "2 2"]) -> Labels:
    zoom, shift = jitter
    return affine_transform(labels, np.diag(1 + zoom), (shift - zoom / 2) * labels.shape, order=0)


def medoids(shapes: Int[np.ndarray, "n rows cols"], count: int) -> Int[np.ndarray, " count"]:
    """K-medoids by the number of cells that differ: chosen greedily, then moved to the clusters' middles."""
    flat = shapes.reshape(len(shapes), -1)
    indicators = ((flat == label).astype(np.float32) for label in np.unique(flat))
    distances = flat.shape[1] - functools.reduce(np.add, (plane @ plane.T for plane in indicators))
    chosen: list[int] = []
    nearest = np.full(len(flat), np.inf)
    while len(chosen) < count and nearest.any():
        chosen.append(np.minimum(distances, nearest).sum(axis=1).argmin())
        nearest = np.minimum(nearest, distances[chosen[-1]])
    centres = np.array(chosen)
    for _ in range(10):
        members = distances[centres].argmin(axis=0) == np.arange(len(centres))[:, None]
        centres = np.where(members, members @ distances, np.inf).argmin(axis=1)
    return centres


def _counts(appearance: Appearance, cells: Cells, labels: Int[Array, "chains rows cols"]) -> Counts:
    shares = jax.nn.one_hot(labels.reshape(len(labels), -1), len(appearance.looks), axis=1)
    return look_counts(appearance, cells, shares)


@one_core_jit
def _likelihoods(appearance: Appearance, cells: Cells, seeds: Int[Array, "seeds rows cols"]) -> Array:
    return log_likelihood(appearance, _counts(appearance, cells, seeds))


def joint_sweep(
    key: PRNGKeyArray, weights: gibbs.Weights, appearance: Appearance, cells: Cells, state: gibbs.State
) -> tuple[gibbs.State, LogHistograms]:
    """Block Gibbs for one photograph: the appearance, the hidden units, then the labels."""
    drawn = sample_histograms(branch(key, 0), appearance, _counts(appearance, cells, state.labels))
    evidence = log_evidence(appearance, cells, drawn).mT.reshape(*state.labels.shape, -1)
    return gibbs.gibbs_step(branch(key, 1), weights, state, evidence, n_hidden_updates=_HIDDEN_UPDATES), drawn


@one_core_jit
def _infer(
    key: PRNGKeyArray,
    weights: gibbs.Weights,
    appearance: Appearance,
    cells: Cells,
    seeds: Int[Array, "chains rows cols"],
    n_sweeps: int,
) -> tuple[Float[Array, "1 labels rows cols"], Float[Array, "1 looks bins"]]:
    burn_in = n_sweeps // 2

    def step(index: Array, now: tuple) -> tuple:
        state, drawn = joint_sweep(branch(key, index), weights, appearance, cells, now[0])
        weight = (index >= burn_in) / (n_sweeps - burn_in)
        score = gibbs.log_joint(weights, state) + log_likelihood(
            appearance, _counts(appearance, cells, state.labels)
        )
        shape = jax.nn.softmax(gibbs.label_logits(weights, state.hidden))
        return state, now[1] + weight * shape, now[2] + weight * jnp.exp(drawn), now[3] + weight * score

    sizes = (*seeds.shape[1:], len(appearance.looks)), appearance.histograms[:, 0].shape, ()
    start = gibbs.start_at(weights, seeds), *(jnp.zeros((len(seeds), *size)) for size in sizes)
    _, shapes, histograms, scores = jax.lax.fori_loop(0, n_sweeps, step, start)
    best = scores.argmax(keepdims=True)
    return jnp.moveaxis(shapes[best], 3, 1), histograms[best]
