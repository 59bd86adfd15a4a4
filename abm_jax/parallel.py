"""Threads and host buffers. XLA gives a small program one core, so we run several programs at once."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

Item = TypeVar("Item")
Result = TypeVar("Result")

_ALIGNMENT = 64
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
N_THREADS = min(_CORES, 8)  # beyond that they queue for the interpreter

_worker = threading.local()
_pool = ThreadPoolExecutor(N_THREADS, "abm_jax", initializer=lambda: setattr(_worker, "inside", True))


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` on all cores. Within another `thread_map`, which has them already, it is a plain loop."""
    items = list(items)
    if len(items) < 2 or hasattr(_worker, "inside"):
        return [function(item) for item in items]
    return list(_pool.map(function, items))


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that JAX on a CPU reads in place. An array aligned otherwise is copied at every call."""
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + _ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % _ALIGNMENT :][:n_bytes].view(dtype).reshape(shape)


def round_up(count: int, step: int) -> int:
    """The first multiple of `step` from `count` on. Sizes rounded so share their compiled programs."""
    return -(-count // step) * step
