import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from abm_jax import plot
from abm_jax.splits import draw_splits

LABELS = np.arange(50) % 3 == 0


def test_splits_are_disjoint_complete_seeded_and_nested():
    large = draw_splits(LABELS, n_positives=8, n_negatives=10)
    small = draw_splits(LABELS, n_positives=3, n_negatives=10)
    assert len({tuple(split.positives) for split in large}) == 10
    for split, smaller in zip(large, small, strict=True):
        assert sorted([*split.train, *split.test]) == list(range(50))
        assert LABELS[split.positives].sum() == 8 and (~LABELS[split.negatives]).sum() == 10
        assert set(smaller.train) < set(split.train)


def test_auc_counts_ties_as_half_and_ignores_training_images():
    (split,) = draw_splits(LABELS, n_positives=5, n_negatives=5, seeds=[1])
    scores = np.random.default_rng(0).integers(4, size=50) + LABELS * 1.0
    scores[split.train] = np.nan
    assert split.auc(scores) == pytest.approx(roc_auc_score(LABELS[split.test], scores[split.test]))
    with pytest.raises(ValueError, match="all 50 images"):
        split.auc(scores[split.test])


def test_the_area_under_the_drawn_roc_is_the_auc():
    splits = draw_splits(LABELS, n_positives=5, n_negatives=5, seeds=range(3))
    scores = np.random.default_rng(0).normal(size=(3, 50)) + LABELS
    rates, hits = plot.roc_curves(splits, {"noisy": scores}).lines[0].get_data()
    aucs = [split.auc(run) for split, run in zip(splits, scores, strict=True)]
    assert np.trapezoid(hits, rates) == pytest.approx(np.mean(aucs), abs=0.005)


@pytest.mark.parametrize(
    ("labels", "count", "message"),
    [(LABELS, 17, "leave some to test"), (["cat", "dog"], 0, "labels must"), ([1, 1], 0, "some of each")],
)
def test_impossible_splits_are_refused(labels, count, message):
    with pytest.raises(ValueError, match=message):
        draw_splits(labels, n_positives=count, n_negatives=0)
