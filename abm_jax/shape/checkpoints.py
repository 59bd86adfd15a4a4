"""One loop for long training: it shows progress, and takes up again where a killed run stopped."""

import hashlib
import os
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from abm_jax.files import atomic_write
from abm_jax.learning.engine import checked_count
from abm_jax.progress import progress_bar
from abm_jax.soundness import require

State = TypeVar("State")

SAVE_EVERY_S = 10.0


def resumable(
    step: Callable[[State, int], State],
    state: State,
    n_steps: int,
    *,
    checkpoint: str | os.PathLike | None,
    inputs: Any,
    description: str,
    unit: str = "step",
    progress: bool = True,
) -> State:
    """Apply `step(state, index)` for each index below `n_steps`.

    Args:
        step: Must depend on its arguments and on `inputs` alone; fold `index` into a key for random numbers.
            A resumed run then equals an uninterrupted one.
        state: A pytree of arrays. Their shapes may change from step to step, but not the tree.
        checkpoint: A file that takes the state after the first step, the last, and every ten seconds between.
            If it exists, the run goes on from it.
        inputs: A pytree of all the data and settings. A checkpoint that was made with others is refused.
    """
    path = None if checkpoint is None else Path(checkpoint).expanduser()
    digest, done, saved_at = _digest((inputs, n_steps, description)), 0, -np.inf
    if path and path.exists():
        state, done = _restore(path, state, digest, n_steps)
    with progress_bar(n_steps, description, unit, shown=progress) as bar:
        bar.n = bar.last_print_n = bar.initial = done
        for index in range(done, n_steps):
            state = jax.block_until_ready(step(state, index))
            if path and (time.monotonic() - saved_at >= SAVE_EVERY_S or index == n_steps - 1):
                with atomic_write(path) as file:
                    np.savez(file, *jax.tree.leaves(state), digest=digest, done=index + 1)
                saved_at = time.monotonic()
            bar.update()
    return state


def _digest(inputs: Any) -> str:
    digest = hashlib.sha256()
    for leaf in map(np.asarray, jax.tree.leaves(inputs, is_leaf=lambda node: node is None)):
        leaf = leaf.astype(str) if leaf.dtype == object else leaf  # an object's bytes are only its address
        digest.update(f"{leaf.shape}{leaf.dtype}".encode() + leaf.tobytes())
    return digest.hexdigest()


def _restore(path: Path, like: State, digest: str, n_steps: int) -> tuple[State, int]:
    leaves, tree = jax.tree.flatten(like)
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
                # We write it without compression. NumPy alone would miss damage to an array's stated shape.
                require(
                    unpacked <= path.stat().st_size and not archive.testzip(),
                    "its checksums or sizes are wrong",
                )
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
                if str(saved["digest"]) == digest:
                    done = checked_count(saved["done"].item(), "the number of steps done", 1, n_steps)
                    return jax.tree.unflatten(tree, [saved[f"arr_{k}"] for k in range(len(leaves))]), done
        except Exception as error:  # damage shows as many kinds, from zipfile and NumPy
            raise ValueError(
                f"{path} is not a checkpoint, or is damaged ({error}); name another file"
            ) from error
    raise ValueError(f"the checkpoint {path} is of other data or settings; delete it or name another file")
