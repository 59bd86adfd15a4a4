"""Random splits of labelled crops into training and test images, the protocol of experiments 3, 12 and 16."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Split(NamedTuple):
    """Indices of the training positives, the training negatives and all the rest, with the rest's labels."""

    positives: Int[np.ndarray, " positives"]
    negatives: Int[np.ndarray, " negatives"]
    test: Int[np.ndarray, " test"]
    test_labels: Bool[np.ndarray, " test"]

    @property
    def train(self) -> Int[np.ndarray, " train"]:
        """The training positives, then the training negatives."""
        return np.concatenate([self.positives, self.negatives])

    def test_scores(self, scores: Float[np.ndarray, " images"]) -> tuple[np.ndarray, np.ndarray]:
        """Of the scores of all images, those of the test positives and those of the test negatives."""
        count = len(self.train) + len(self.test)
        if np.shape(scores) != (count,):
            raise ValueError(f"give one score for each of all {count} images, not shape {np.shape(scores)}")
        tested = np.asarray(scores, float)[self.test]
        return tested[self.test_labels], tested[~self.test_labels]

    def auc(self, scores: Float[np.ndarray, " images"]) -> float:
        """The area under the ROC curve of the test images, given the scores of all images."""
        return float(np.sign(np.subtract.outer(*self.test_scores(scores))).mean() + 1) / 2


def checked_labels(is_positive: Any) -> Bool[np.ndarray, " samples"]:
    """Labels given as booleans, 0 and 1, or −1 and 1, as booleans. Both kinds must occur."""
    labels = np.asarray(is_positive)
    if labels.ndim != 1 or set(labels.tolist()) not in ({0, 1}, {-1, 1}):
        raise ValueError("the labels must be true for positives and false for negatives, with some of each")
    return labels > 0


def draw_splits(
    is_positive: Any, *, n_positives: int, n_negatives: int, seeds: Iterable[int] = range(10)
) -> list[Split]:
    """One split for each seed. With the same seed, a smaller training set is part of a larger one."""
    labels = checked_labels(is_positive)
    groups = np.flatnonzero(labels), np.flatnonzero(~labels)
    for name, count, group in zip(
        ("n_positives", "n_negatives"), (n_positives, n_negatives), groups, strict=True
    ):
        if not 0 <= count < len(group):
            raise ValueError(f"{name} must be from 0 to {len(group) - 1} to leave some to test, not {count}")

    def draw(seed: int) -> Split:
        positives, negatives = map(np.random.default_rng(seed).permutation, groups)
        test = np.concatenate([positives[n_positives:], negatives[n_negatives:]])
        return Split(positives[:n_positives], negatives[:n_negatives], test, labels[test])

    return [draw(seed) for seed in seeds]
