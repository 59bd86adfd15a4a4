"""Training a Shape Boltzmann Machine: one layer, the next, then both together."""

import os
from typing import Any

import jax
import numpy as np

from abm_jax.shape import contrastive
from abm_jax.shape.checkpoints import resumable
from abm_jax.shape.contrastive import Learner
from abm_jax.shape.gibbs import Weights
from abm_jax.shape.machine import ShapeMachine

_ROUND = 50  # updates between two looks at the clock


def train_machine(
    shapes: Any,
    *,
    n_labels: int | None = None,
    n_hidden: int = 2000,
    n_top: int = 100,
    overlap_px: int | None = 4,
    n_updates: tuple[int, int, int] = (3000, 1000, 3000),
    learning_rate: float = 0.003,
    weight_decay: float = 0.001,
    seed: int = 0,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> ShapeMachine:
    """Learn the distribution of `shapes`, an array (n, rows, cols) of labels from 0, the background."""
    labels = np.asarray(shapes).astype(np.int32)
    n_labels = n_labels or max(int(labels.max()) + 1, 2)
    data = (labels[:, None] == np.arange(1, n_labels)[:, None, None]).astype(np.float32)
    n_patches = 1 if overlap_px is None else 4
    rows, cols = (side if overlap_px is None else -(-(side + overlap_px) // 2) for side in labels.shape[1:])
    n_rounds = [-(-count // _ROUND) for count in n_updates]
    rounds = [(stage, index) for stage in range(3 if n_top else 1) for index in range(n_rounds[stage])]
    first_key, second_key, chain_key, update_key = jax.random.split(jax.random.key(seed), 4)

    def step(state: tuple[Learner, Weights], number: int) -> tuple[Learner, Weights]:
        (learner, lower), (stage, index) = state, rounds[number]
        means = contrastive.hidden_means(lower, data) if stage == 1 or (stage, index) == (2, 0) else data
        if (stage, index) == (1, 0):
            upper = contrastive.fresh_weights(second_key, means, (1, n_hidden), 1, n_top)
            learner = contrastive.start(chain_key, upper, means)
        elif (stage, index) == (2, 0):
            learner = contrastive.start(chain_key, contrastive.stacked(lower, learner.weights, means), data)
        left = 1 - (index + np.arange(_ROUND, dtype=np.float32) / _ROUND) / n_rounds[stage]
        key = jax.random.fold_in(update_key, number)
        seen = means if stage == 1 else data
        learner = contrastive.updates(key, learner, seen, learning_rate * left, weight_decay, 3)
        return learner, learner.weights if stage == 0 else lower

    lower = contrastive.fresh_weights(first_key, data, (rows, cols), n_patches, n_hidden // n_patches)
    learner, _ = resumable(
        step,
        (contrastive.start(chain_key, lower, data), lower),
        len(rounds),
        checkpoint=checkpoint,
        inputs=(data, n_hidden, n_top, rows, cols, n_rounds, learning_rate, weight_decay, seed),
        description="Training the shape machine",
        unit="round",
        progress=progress,
    )
    return ShapeMachine(weights=jax.device_get(learner.weights), starts=np.asarray(learner.chains.labels))
