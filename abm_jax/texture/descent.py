"""Limited-memory BFGS with backtracking, on the host in single precision.

It costs one evaluation a step and compiles nothing. SciPy's works in double precision, at several times the
cost for an image, and Optax's line search would compile the objective a second time.
"""

import collections
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

Details = TypeVar("Details")

_HISTORY = 50
_BACKTRACKS = 12


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(first, second))


def _direction(gradient: np.ndarray, history: collections.deque, scale: float) -> np.ndarray:
    """The two-loop recursion: minus the estimated inverse Hessian, times the gradient."""
    step, shares = -gradient, []
    for moved, turned, curvature in reversed(history):
        shares.append(_dot(moved, step) / curvature)
        step -= shares[-1] * turned
    step *= scale
    for (moved, turned, curvature), share in zip(history, reversed(shares), strict=True):
        step += (share - _dot(turned, step) / curvature) * moved
    return step


def descend(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray, Details]], point: np.ndarray
) -> Iterator[Details]:
    """Yield the objective's details at ever lower points, until no step gains anything.

    `objective` returns a value that is at least 0, its gradient, and whatever the caller wants to see.
    """
    history: collections.deque = collections.deque(maxlen=_HISTORY)
    value, gradient, details = objective(point)
    yield details
    while slope := _dot(gradient, gradient):
        if not history:
            scale = 0.2 * value / slope  # promises to remove a fifth of the value
        step = _direction(gradient, history, scale)
        for _ in range(_BACKTRACKS):
            new_value, new_gradient, details = objective(point + step)
            if new_value < value + 1e-4 * min(_dot(gradient, step), 0):
                break
            step *= 0.3
        else:
            if not history:
                return
            history.clear()
            continue
        turned = new_gradient - gradient
        if (curvature := _dot(turned, step)) > 0:
            history.append((step, turned, curvature))
            scale = curvature / _dot(turned, turned)
        point, value, gradient = point + step, new_value, new_gradient
        yield details
