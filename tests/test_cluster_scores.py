import pytest

from abm_jax import datasets
from abm_jax.cluster_scores import conditional_entropy, hog_kmeans, purity


@pytest.mark.parametrize(
    ("labels", "share", "bits"),
    [([7, 7, 3, 3], 1, 0), ([0, 1, 0, 1], 0.5, 1), ([0, 0, 0, 1], 0.75, 0.75 * 0.918296)],
)
def test_scores_of_known_tables(labels, share, bits):
    assert purity(list("aabb"), labels) == share
    assert conditional_entropy(list("aabb"), labels) == pytest.approx(bits)


def test_labels_must_match_the_classes():
    with pytest.raises(ValueError, match="one class and one label"):
        purity(["a", "b"], [0])


def test_the_peer_parts_plain_figures():
    data = datasets.shapes(["cat", "fish"], n_per_class=6, size_px=48, clutter=0)
    assert purity(data.labels, hog_kmeans(data, n_clusters=2)) == 1
