"""Histogram matching. It sorts on the host, where NumPy is ten times as fast as XLA."""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike


def quantiles(values: ArrayLike, count: int) -> Float[np.ndarray, " count"]:
    """`count` increasing values with the histogram of `values`: those values, if there are as many."""
    ordered = np.sort(np.asarray(values, np.float32), axis=None)
    if ordered.size == count:
        return ordered
    ranks = (np.arange(count) + 0.5) * ordered.size / count - 0.5
    return np.interp(ranks, np.arange(ordered.size), ordered).astype(np.float32)


def impose(values: ArrayLike, ordered: Float[np.ndarray, " count"]) -> Float[np.ndarray, "..."]:
    """Give the k-th smallest of `values` the k-th of the increasing values `ordered`."""
    matched = np.empty_like(ordered)
    matched[np.argsort(np.asarray(values), axis=None)] = ordered
    return matched.reshape(np.shape(values))


def match_histogram(values: ArrayLike, reference: ArrayLike) -> Float[np.ndarray, "..."]:
    """The array nearest to `values` that has the histogram of `reference`. Their sizes may differ."""
    return impose(values, quantiles(reference, np.size(values)))
