"""Threads and host buffers. XLA gives a small program one core, so we run several programs at once."""

import collections
import math
import os
import threading
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from numpy.typing import DTypeLike

Item = TypeVar("Item")
Result = TypeVar("Result")

_ALIGNMENT = 64
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# One more than the cores fills the gaps while XLA's threads wake. Beyond 8 they queue for the interpreter.
N_THREADS = min(_CORES + 1, 8)

_LARGE_PHOTO_PX = 1_000_000
_SCRATCH_BYTES = 130 * 2**20  # only the pages that get used take up memory
_spare_scratch: collections.deque[np.ndarray] = collections.deque(maxlen=4)

# Once glibc has freed a block this large it keeps smaller ones, where it would fault their pages in anew.
np.empty(16 * 2**20, np.uint8)

_worker = threading.local()
_pool = ThreadPoolExecutor(N_THREADS, "abm_jax", initializer=lambda: setattr(_worker, "inside", True))


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` on all cores. It can be nested: threads that run out of outer items help with inner ones."""
    items = list(items)
    if len(items) < 2:
        return [function(item) for item in items]
    if not hasattr(_worker, "inside"):
        return list(_pool.map(function, items))

    waiting = collections.deque((index, function, item) for index, item in enumerate(items))
    results: dict[int, Result] = {}
    helpers = [_pool.submit(_work_through, waiting) for _ in range(min(N_THREADS, len(items)) - 1)]
    try:
        results |= _work_through(waiting)
    finally:
        waiting.clear()
        started = [helper for helper in helpers if not helper.cancel()]
    for helper in started:
        results |= helper.result()
    return [results[index] for index in range(len(items))]


def thread_map_if_small(
    function: Callable[[Item], Result], items: Iterable[Item], largest_px: int
) -> list[Result]:
    """`thread_map` over photographs, unless they are so large that several at once would crowd the memory."""
    return thread_map(function, items) if largest_px < _LARGE_PHOTO_PX else list(map(function, items))


def _work_through(waiting: collections.deque) -> dict[int, Any]:
    results: dict[int, Any] = {}
    while True:
        try:
            index, function, item = waiting.popleft()
        except IndexError:
            return results
        results[index] = function(item)


def one_core_jit(function: Callable, **options: Any) -> Callable:
    """`jax.jit` for a program of many small steps. It cannot be called inside another `jit`.

    XLA would hand each step to its own threads, which costs more than it gains, and fights with ours.
    """
    return jax.jit(
        function, compiler_options={"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}, **options
    )


def _aligned_view(raw: np.ndarray, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    return raw[-raw.ctypes.data % _ALIGNMENT :][: _n_bytes(shape, dtype)].view(dtype).reshape(shape)


def _n_bytes(shape: tuple[int, ...], dtype: DTypeLike) -> int:
    return math.prod(shape) * np.dtype(dtype).itemsize


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that JAX on a CPU reads in place. An array aligned otherwise is copied at every call."""
    return _aligned_view(np.zeros(_n_bytes(shape, dtype) + _ALIGNMENT, np.uint8), shape, dtype)


def scratch(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """An aligned array of leftovers, for short use. Its memory is lent again once nothing refers to it.

    Fresh memory costs a page fault for every page, which would be a tenth of a search.
    """
    if _n_bytes(shape, dtype) + _ALIGNMENT > _SCRATCH_BYTES:
        return aligned_zeros(shape, dtype)
    try:
        raw = _spare_scratch.pop()
    except IndexError:
        raw = np.empty(_SCRATCH_BYTES, np.uint8)
    loan = np.frombuffer(raw.data, np.uint8)
    weakref.finalize(loan, _spare_scratch.append, raw)
    return _aligned_view(loan, shape, dtype)


def is_out_of_memory(error: Exception) -> bool:
    """Whether NumPy or XLA failed for want of memory."""
    return isinstance(error, MemoryError) or any(
        words in str(error) for words in ("RESOURCE_EXHAUSTED", "Out of memory")
    )


def round_up(count: int, step: int) -> int:
    """The first multiple of `step` from `count` on. Sizes rounded so share their compiled programs."""
    return -(-count // step) * step
