"""Classifiers of histograms by the χ² distance: nearest neighbours, and a support vector machine."""

import numbers
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int
from sklearn.base import ClassifierMixin

from abm_jax.learning.engine import checked_count
from abm_jax.parallel import one_core_jit, thread_map
from abm_jax.recognition.kernels import widest_margin
from abm_jax.soundness import require
from abm_jax.texture.estimators import HistogramEstimator, Histograms

MAX_TRAINING_IMAGES = 12_000
_BLOCK, _BINS = 64, 256  # one shape of block serves all sizes, and stays in cache


@one_core_jit
def _block_distances(
    first: Float[Array, "bins block"], second: Float[Array, "bins block"]
) -> Float[Array, "block block"]:
    def add(total: Array, both: tuple[Array, Array]) -> tuple[Array, None]:
        one, other = both[0][:, None], both[1]
        return total + (one - other) ** 2 / (one + other + 1e-20), None

    return lax.scan(add, jnp.zeros((_BLOCK, _BLOCK), first.dtype), (first, second), unroll=4)[0] / 2


def _blocks(histograms: Histograms) -> Float[np.ndarray, "blocks parts bins block"]:
    count, bins = histograms.shape
    padded = np.pad(histograms.astype(np.float32), [(0, -count % _BLOCK), (0, -bins % _BINS)])
    return padded.reshape(len(padded) // _BLOCK, _BLOCK, -1, _BINS).transpose(0, 2, 3, 1).copy()


def chi_square(first: Histograms, second: Histograms) -> Float[np.ndarray, "first second"]:
    """½ Σ (a − b)² / (a + b) for every pair: 0 if they are equal, and 1 if they are disjoint and sum to 1."""
    first, second = np.asarray(first), np.asarray(second)
    if first.ndim != 2 or first.shape[1:] != second.shape[1:]:
        raise ValueError(f"give two arrays of (histograms, bins), not {first.shape} and {second.shape}")
    others = _blocks(second)

    def row(block: np.ndarray) -> np.ndarray:
        return np.hstack([np.sum(list(map(_block_distances, block, other)), axis=0) for other in others])

    return np.vstack(thread_map(row, _blocks(first)), dtype=float)[: len(first), : len(second)]


class HistogramClassifier(ClassifierMixin, HistogramEstimator):
    """A classifier that gives each class a score."""

    def _scores(self, histograms: Histograms) -> Float[np.ndarray, "images classes"]:
        raise NotImplementedError

    def decision_function(self, X: Any) -> Float[np.ndarray, "images *classes"]:
        """A score for each class. With two classes, the second's less the first's."""
        scores = self._scores(self._checked(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The label with the best score."""
        best = self._scores(self._checked(X)).argmax(axis=1)
        return self.classes_[best]


class ChiSquareNeighbours(HistogramClassifier):
    """The vote of the `n_neighbours` nearest training histograms. In a tie, the nearer neighbour wins."""

    histograms_: Histograms
    indices_: Int[np.ndarray, " images"]

    def __init__(self, n_neighbours: int = 1) -> None:
        self.n_neighbours = n_neighbours

    def check_relations(self) -> None:
        checked_count(self.n_neighbours, "n_neighbours", 1, len(self.indices_))
        require(set(self.indices_) == set(range(len(self.classes_))), "the histograms do not fit the classes")

    def fit(self, X: Any, y: Any) -> "ChiSquareNeighbours":
        """Keep the histograms `X` and their labels `y`."""
        histograms, indices = self._training_set(X, y)
        checked_count(self.n_neighbours, "n_neighbours", 1, len(indices))
        self.histograms_, self.indices_ = histograms.astype(np.float32), indices
        return self

    def _scores(self, histograms: Histograms) -> Float[np.ndarray, "images classes"]:
        distances = chi_square(histograms, self.histograms_)
        nearest = self.indices_[distances.argsort(axis=1, kind="stable")[:, : self.n_neighbours]]
        classes = range(len(self.classes_))
        votes = np.column_stack([(nearest == index).sum(axis=1) for index in classes])
        least = np.column_stack([distances[:, self.indices_ == index].min(axis=1) for index in classes])
        return votes - least / (1 + least)


class ChiSquareSVM(HistogramClassifier):
    """One support vector machine for each class against the rest, with the kernel exp(−χ² / width).

    Args:
        penalty: Larger values widen the margin and allow more mistakes.
        width: The kernel's width, in mean distances between training histograms.
    """

    histograms_: Histograms
    votes_: Float[np.ndarray, "images classes"]
    length_: float

    def __init__(self, *, penalty: float = 0.01, width: float = 1.0) -> None:
        self.penalty, self.width = penalty, width

    def check_relations(self) -> None:
        require(self.length_ > 0, "the kernel's width must be above 0")

    def fit(self, X: Any, y: Any) -> "ChiSquareSVM":
        """Learn from the histograms `X` and their labels `y`."""
        for name, value in self.get_params().items():
            if not (isinstance(value, numbers.Real) and 1e-4 <= float(value) < np.inf):
                raise ValueError(f"{name} must be a number of at least 0.0001, not {value!r}")
        histograms, indices = self._training_set(X, y)
        if len(indices) > MAX_TRAINING_IMAGES:
            raise ValueError(f"{len(indices)} training images are past the limit of {MAX_TRAINING_IMAGES}")
        distances = chi_square(histograms, histograms)
        self.length_ = float(self.width * distances.mean()) or 1.0
        kernel = np.exp(-distances / self.length_)
        signs = np.where(indices == np.arange(len(self.classes_))[:, None], 1, -1)
        votes = np.column_stack([widest_margin(kernel, own, self.penalty) for own in signs])
        support = votes.any(axis=1)
        self.histograms_, self.votes_ = histograms[support].astype(np.float32), votes[support]
        return self

    def _scores(self, histograms: Histograms) -> Float[np.ndarray, "images classes"]:
        return np.exp(-chi_square(histograms, self.histograms_) / self.length_) @ self.votes_ - 1
