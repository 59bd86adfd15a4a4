"""Independent tasks on any `concurrent.futures` executor: threads, processes, or a Dask cluster."""

import collections
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_PENDING = 256  # enough to keep a large cluster busy, and few enough that memory stays flat
_IMPORTED_IN = os.getpid()


def _unless_forked(function: Callable[[Item], Result], item: Item) -> Result:
    if os.getpid() != _IMPORTED_IN:
        raise ValueError(
            "JAX would hang in a forked process; make the executor with "
            'ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))'
        )
    return function(item)


def executor_map(
    function: Callable[[Item], Result], items: Iterable[Item], executor: Executor | None
) -> Iterator[Result]:
    """A lazy `map`, in order, on the executor if there is one. Tasks that nobody waits for are cancelled."""
    if executor is None:
        yield from map(function, items)
        return
    task = functools.partial(_unless_forked, function)
    futures = (executor.submit(task, item) for item in items)
    pending = collections.deque(itertools.islice(futures, MAX_PENDING))
    try:
        while pending:
            yield pending[0].result()
            pending.popleft()
            pending.extend(itertools.islice(futures, 1))
    finally:
        for future in pending:
            future.cancel()
