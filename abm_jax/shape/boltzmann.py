"""Training a Shape Boltzmann Machine: one layer, the next, then both together."""

import numbers
import os
from typing import Any

import jax
import numpy as np

from abm_jax.learning.engine import checked_count
from abm_jax.shape import contrastive
from abm_jax.shape.checkpoints import resumable
from abm_jax.shape.contrastive import BATCH, Learner
from abm_jax.shape.gibbs import Weights
from abm_jax.shape.machine import Labels, ShapeMachine, check_room, checked_labels
from abm_jax.shape.masks import MAX_LABELS, load_masks
from abm_jax.shape.noise import key_from

MAX_WEIGHTS = 50_000_000
_GRID = (32, 32)
_N_SWEEPS = 3  # of the persistent chains, for each update
# Left alone, the top layer learns a few hundred shapes by heart. So the joint stage is gentle.
_JOINT_RATE, _JOINT_DECAY = 1 / 6, 10


def train_machine(
    shapes: Any,
    *,
    size: tuple[int, int] | None = None,
    n_labels: int | None = None,
    n_hidden: int = 2000,
    n_top: int = 100,
    overlap_px: int | None = 4,
    n_updates: tuple[int, int, int] = (1600, 500, 700),
    learning_rate: float = 0.003,
    weight_decay: float = 0.005,
    seed: int = 0,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> ShapeMachine:
    """Learn a distribution over shapes (Eslami, Heess and Winn 2012; Eslami and Williams 2012).

    Args:
        shapes: An array (n, rows, cols) of labels from 0, the background; or whatever `load_masks` reads.
        size: The grid. By default, the array's own, or 32×32 for masks that are read.
        n_labels: By default, as many as the array uses. Masks are read as maps of parts if it is over 2.
        n_hidden: Units of the first layer, a quarter for each patch.
        n_top: Units of the second. With 0 the machine is an RBM, and only the first stage runs.
        overlap_px: Of neighbouring patches; one more if the grid needs it. `None` gives one patch over all.
        n_updates: Of the first layer, the second, and both together. Each takes a batch of 32 shapes.
        learning_rate: Adam's, which falls to zero within each stage. Joint training takes a sixth of it.
        weight_decay: The penalty on the squared weights. In joint training the top layer pays tenfold.
        checkpoint: A file that keeps the progress. The same call after a kill goes on from it.
    """
    labels = _training_labels(shapes, size, n_labels)
    n_labels = n_labels or max(int(labels.max()) + 1, 2)
    patch, n_patches = _patches(labels.shape[1:], overlap_px)
    _check_units(n_hidden, n_top, n_patches, (n_labels - 1) * patch[0] * patch[1])
    check_room(shapes=len(labels), pixels=labels[0].size, labels=n_labels)
    check_room(shapes=len(labels), units=n_hidden)
    if np.shape(n_updates) != (3,):
        raise ValueError(f"n_updates takes three numbers, one for each stage, not {n_updates!r}")
    counts = [checked_count(count, "n_updates", 1, 10**7) for count in n_updates][: 3 if n_top else 1]
    for name, value in [("learning_rate", learning_rate), ("weight_decay", weight_decay)]:
        if not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
            raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    data = (labels[:, None] == np.arange(1, n_labels)[:, None, None]).astype(np.float32)
    firsts = np.cumsum([0, *counts])
    means: list[np.ndarray] = []  # the first layer's, worked out once it is trained

    def step(state: tuple[Learner, Weights], number: int) -> tuple[Learner, Weights]:
        (learner, lower), rng = state, np.random.default_rng([seed, 1, number])
        stage = int(np.searchsorted(firsts, number, side="right")) - 1
        if stage and not means:
            means.append(np.asarray(contrastive.hidden_means(lower, data)))
        seen, index = means[0] if stage == 1 else data, number - int(firsts[stage])
        if (stage, index) == (1, 0):
            learner = contrastive.start(
                rng, contrastive.fresh_weights(rng, seen, (1, n_hidden), 1, n_top), seen
            )
        elif (stage, index) == (2, 0):
            learner = contrastive.start(rng, contrastive.stacked(lower, learner.weights, means[0]), seen)
        pace, toll = (_JOINT_RATE, _JOINT_DECAY) if stage == 2 else (1, 1)
        rate = float(learning_rate) * pace * (1 - index / counts[stage])
        decays = float(weight_decay), float(weight_decay) * toll
        batch = rng.choice(seen, BATCH)
        learner = contrastive.update(key_from(rng), learner, batch, rate, decays, _N_SWEEPS)
        return learner, learner.weights if stage == 0 else lower

    rng = np.random.default_rng([seed, 0])
    lower = contrastive.fresh_weights(rng, data, patch, n_patches, n_hidden // n_patches)
    learner, _ = resumable(
        step,
        (contrastive.start(rng, lower, data), lower),
        sum(counts),
        checkpoint=checkpoint,
        inputs=(data, n_hidden, n_top, patch, counts, float(learning_rate), float(weight_decay), seed),
        description="Training the shape machine",
        unit="update",
        progress=progress,
    )
    return ShapeMachine(weights=jax.device_get(learner.weights), starts=np.asarray(learner.chains.labels))


def _training_labels(shapes: Any, size: tuple[int, int] | None, n_labels: int | None) -> Labels:
    if n_labels is not None:
        checked_count(n_labels, "n_labels", 2, MAX_LABELS)
    listed = shapes if isinstance(shapes, list | tuple) else [shapes]
    if size is not None or not all(hasattr(each, "shape") or isinstance(each, list) for each in listed):
        shapes = load_masks(shapes, size=size or _GRID, parts=(n_labels or 2) > 2)
    labels = checked_labels(shapes, n_labels=n_labels)
    if not labels.any():
        raise ValueError("the shapes are all background")
    return labels


def _patches(size: tuple[int, ...], overlap_px: int | None) -> tuple[tuple[int, int], int]:
    """The size of a patch, and their number."""
    if overlap_px is None:
        return (size[0], size[1]), 1
    overlap_px = checked_count(overlap_px, "overlap_px", 0, min(size))
    return ((size[0] + overlap_px + 1) // 2, (size[1] + overlap_px + 1) // 2), 4


def _check_units(n_hidden: int, n_top: int, n_patches: int, n_inputs: int) -> None:
    checked_count(n_top, "n_top", 0, 100_000)
    if checked_count(n_hidden, "n_hidden", 1, 100_000) % n_patches:
        raise ValueError(
            f"n_hidden is shared among four patches, so it must be a multiple of 4, not {n_hidden}"
        )
    n_weights = n_hidden * (n_inputs // n_patches + n_top)
    if n_weights > MAX_WEIGHTS:
        raise ValueError(
            f"this machine would have {n_weights:,} weights, and the limit is {MAX_WEIGHTS:,};"
            " shrink the shapes, to 32×32 for instance, or take fewer units"
        )
