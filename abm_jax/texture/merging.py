"""Winn, Criminisi and Minka's Gaussian class models, and the merging of words that suits them.

The square root of each bin is Gaussian within a class. Its mean and precision have a normal-gamma prior,
and are integrated out.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse, special, stats
from sklearn.base import TransformerMixin

from abm_jax.learning.engine import checked_count
from abm_jax.soundness import require
from abm_jax.texture.distances import HistogramClassifier
from abm_jax.texture.estimators import HistogramEstimator, Histograms

MAX_BINS = 5_000
_MEAN_COUNT = 0.01  # the prior mean, 0, counts as so many images
_VARIANCE_COUNT = 2.0  # and the prior variance as so many
_WIDENING = 10  # of the prior variance; without it, a rare word that some class lacks would count as proof


class _Groups(NamedTuple):
    """Groups of images, as rows of 0 and 1, with the prior variance of a bin's root."""

    members: Float[np.ndarray, "groups images"]
    variance: float

    @classmethod
    def of(cls, histograms: Histograms, indices: Int[np.ndarray, " images"]) -> "_Groups":
        """The classes. A root's variance hardly depends on its size, so one prior serves all bins."""
        members = np.eye(indices.max() + 1)[indices].T
        roots = np.sqrt(histograms)
        means = members @ roots / members.sum(axis=1, keepdims=True)
        within = np.mean((roots - means[indices]) ** 2)
        return cls(members, _WIDENING * float(max(within, 1e-3 * roots.var(), 1e-12)))

    @property
    def counts(self) -> Float[np.ndarray, " groups"]:
        return self.members.sum(axis=1)

    def posterior(self, words: Float[np.ndarray, "bins images"]) -> tuple[np.ndarray, np.ndarray]:
        """For each bin and group, the root's mean, and its sum of squared deviations with the prior's."""
        sums = np.sqrt(words) @ self.members.T
        means = sums / (self.counts + _MEAN_COUNT)
        return means, _VARIANCE_COUNT * self.variance + words @ self.members.T - sums * means

    def log_evidence(self, words: Float[np.ndarray, "bins images"]) -> Float[np.ndarray, "bins groups"]:
        """The log probability of each bin's roots in each group."""
        counts, prior = self.counts, _VARIANCE_COUNT / 2
        shape = prior + counts / 2
        constant = special.gammaln(shape) - special.gammaln(prior) - counts / 2 * np.log(np.pi)
        constant += prior * np.log(_VARIANCE_COUNT * self.variance) - np.log1p(counts / _MEAN_COUNT) / 2
        return constant - shape * np.log(self.posterior(words)[1])


def _merges(histograms: Histograms, indices: Int[np.ndarray, " images"]) -> tuple[np.ndarray, np.ndarray]:
    """The pairs (kept, absorbed) in the order of merging, and the log Bayes factor before and after each."""
    classes = _Groups.of(histograms, indices)
    groups = classes._replace(members=np.vstack([classes.members, np.ones(len(indices))]))
    signs = np.append(np.ones(len(classes.members)), -1)  # the classes apart, against all images as one

    def worth(words: np.ndarray) -> np.ndarray:
        return groups.log_evidence(words) @ signs

    words = histograms.T.astype(float, order="C")
    own, alive = worth(words), np.ones(len(words), bool)
    gains = np.full((len(words), len(words)), -np.inf)

    def weigh(word: int, others: np.ndarray) -> None:
        gains[word, others] = gains[others, word] = (
            worth(words[others] + words[word]) - own[others] - own[word]
        )

    for word in range(1, len(words)):
        weigh(word, np.arange(word))
    partners, pairs, trace = gains.argmax(axis=1), [], [own.sum()]
    for _ in range(len(words) - 1):
        kept = int(gains[np.arange(len(words)), partners].argmax())
        absorbed = partners[kept]
        words[kept] += words[absorbed]
        own[kept] += own[absorbed] + gains[kept, absorbed]
        alive[absorbed], gains[absorbed], gains[:, absorbed] = False, -np.inf, -np.inf
        weigh(kept, np.flatnonzero(alive & (np.arange(len(words)) != kept)))
        # A better pair with the new word is found in that word's own row, so other rows can stay.
        stale = alive & np.isin(partners, [kept, absorbed])
        partners[stale] = gains[stale].argmax(axis=1)
        pairs.append((kept, absorbed))
        trace.append(own[alive].sum())
    return np.array(pairs, int).reshape(-1, 2), np.array(trace)


class WordMerger(TransformerMixin, HistogramEstimator):
    """Shrinks a vocabulary by merging, again and again, the two words whose sum best tells the classes apart.

    Args:
        n_words: How many remain. "auto" stops where the evidence for separate classes is greatest.

    Attributes:
        groups_: The new word of each old word.
        n_words_: How many remain.
        evidence_: The log Bayes factor for separate classes, with 1, 2, 3 … words left.
    """

    groups_: Int[np.ndarray, " bins"]
    n_words_: int
    evidence_: Float[np.ndarray, " bins"]

    def __init__(self, n_words: int | Literal["auto"] = "auto") -> None:
        self.n_words = n_words

    def check_relations(self) -> None:
        checked_count(self.n_words_, "n_words_", 1, len(self.groups_))
        require(set(self.groups_) == set(range(self.n_words_)), "the groups do not fit the number of words")

    def fit(self, X: Any, y: Any) -> "WordMerger":
        """Choose the merges from the histograms `X` and their labels `y`."""
        histograms, indices = self._training_set(X, y)
        n_bins = histograms.shape[1]
        if n_bins > MAX_BINS:
            raise ValueError(f"histograms of {n_bins} bins are past the limit of {MAX_BINS} for merging")
        if self.n_words != "auto":
            checked_count(self.n_words, 'n_words, unless it is "auto",', 1, n_bins)
        pairs, trace = _merges(histograms, indices)
        self.evidence_ = trace[::-1]
        self.n_words_ = int(self.evidence_.argmax() + 1 if self.n_words == "auto" else self.n_words)
        owners = np.arange(n_bins)
        for kept, absorbed in pairs[: n_bins - self.n_words_]:
            owners[owners == absorbed] = kept
        self.groups_ = np.unique(owners, return_inverse=True)[1]
        return self

    def transform(self, X: Any) -> Histograms:
        """The histograms over the merged words."""
        histograms = self._checked(X)
        return histograms @ sparse.eye_array(self.n_words_, format="csr")[self.groups_]


class GaussianClasses(HistogramClassifier):
    """A Gaussian with diagonal covariance over the square roots of each class's histograms.

    It keeps two numbers for each class and word, and no training image. Classes count as equally likely.
    """

    degrees_: Float[np.ndarray, " classes"]
    means_: Float[np.ndarray, "classes bins"]
    spreads_: Float[np.ndarray, "classes bins"]

    def fit(self, X: Any, y: Any) -> "GaussianClasses":
        """Learn from the histograms `X` and their labels `y`."""
        histograms, indices = self._training_set(X, y)
        classes = _Groups.of(histograms, indices)
        means, squares = classes.posterior(histograms.T)
        self.degrees_ = _VARIANCE_COUNT + classes.counts
        self.means_ = means.T
        self.spreads_ = np.sqrt(squares / self.degrees_ * (1 + 1 / (classes.counts + _MEAN_COUNT))).T
        return self

    def _scores(self, histograms: Histograms) -> Float[np.ndarray, "images classes"]:
        # A Gaussian whose mean and variance are uncertain predicts as Student's t.
        models = zip(self.degrees_, self.means_, self.spreads_, strict=True)
        return np.column_stack([stats.t.logpdf(np.sqrt(histograms), *model).sum(axis=1) for model in models])
