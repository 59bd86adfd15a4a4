"""A first partition for clustering, from the similarity of every pair of images.

A template fits the images that it was learned from, so EM hardly leaves its first partition. Here no image
votes for itself: the graph of nearest neighbours is cut along its weakest links, and then each image goes
where the others predict it.
"""

import numpy as np
from jaxtyping import Float, Int

from abm_jax.learning.similarity import unit_rows

Pairs = Float[np.ndarray, "images images"]

_FADE = (3.0, 6.0)  # the range, over starts, of the rank at which a link has faded to 1/e
_RIDGE = 2.0  # in units of the kernel's mean eigenvalue
_NEIGHBOURS_SAY = 0.3  # the rest is the regression's
_ROUNDS = 10


def _centred(similarity: Pairs) -> Pairs:
    """Without each image's mean, since one that resembles all others would tie the clusters together."""
    itself = np.eye(len(similarity), dtype=bool)
    usual = similarity.mean(axis=0, where=~itself, dtype=float)
    return np.where(itself, usual, similarity) - usual - usual[:, None] + usual.mean()


def _links(similarity: Pairs, fade: float) -> Pairs:
    itself = np.eye(len(similarity), dtype=bool)
    ranks = np.argsort(np.argsort(np.where(itself, np.inf, -similarity), kind="stable"))
    return np.where(itself, 0, np.exp(-ranks / fade) + np.exp(-ranks.T / fade))


def _cut(links: Pairs, n_clusters: int, seed: int) -> Int[np.ndarray, " images"]:
    """Spectral clustering, with an eigenvector to spare for a split within a cluster."""
    from sklearn.cluster import KMeans

    degrees = np.sqrt(links.sum(axis=1))
    values, vectors = (
        part[..., -n_clusters - 1 :] for part in np.linalg.eigh(links / np.outer(degrees, degrees))
    )
    # An eigenvalue near 0 must not merge the points that k-means needs.
    embedding = unit_rows(vectors * np.maximum(values, 0.1) ** 2)
    return KMeans(n_clusters, n_init=4, random_state=seed).fit_predict(embedding)


def _leave_one_out(similarity: Pairs) -> Pairs:
    """The matrix that predicts each image's value from those of the others, by kernel ridge regression."""
    values, vectors = np.linalg.eigh(similarity)
    values = np.maximum(values - np.quantile(values, 0.1), 0)  # a best match is no inner product
    hat = (vectors * (values / (values + _RIDGE * values.mean() + 1e-9))) @ vectors.T
    own = np.diag(hat)
    return (hat - np.diag(own)) / (1 - own[:, None])


def partition(
    similarity: Pairs, n_clusters: int, generator: np.random.Generator
) -> Int[np.ndarray, " images"]:
    """Labels, numbered in the order of their first images. No cluster is empty."""
    count = len(similarity)
    if n_clusters in (1, count):
        return np.arange(count) % n_clusters
    similarity = _centred(similarity)
    # In a small cluster, the far neighbours are strangers.
    links = _links(similarity, fade=min(generator.uniform(*_FADE), count / n_clusters / 3))
    labels = _cut(links, n_clusters, int(generator.integers(2**31)))
    neighbours, regression = links / links.sum(axis=1, keepdims=True), _leave_one_out(similarity)
    for _ in range(_ROUNDS):
        members = np.eye(n_clusters)[labels]
        predicted = regression @ (members - members.mean(axis=0))
        voted = (_NEIGHBOURS_SAY * neighbours @ members + (1 - _NEIGHBOURS_SAY) * predicted).argmax(axis=1)
        labels = voted if len(np.unique(voted)) == n_clusters else labels
    return np.argsort(np.argsort(np.unique(labels, return_index=True)[1]))[labels]
