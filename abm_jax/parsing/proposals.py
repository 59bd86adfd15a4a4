"""The bottom-up guesses that drive the chain. They change how fast it moves, never where it settles."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import sparse, special

from abm_jax.parsing.atoms import Atoms, perceived
from abm_jax.parsing.cues import k_means
from abm_jax.parsing.posterior import Posterior
from abm_jax.parsing.trees import Tree

_BALANCES = (0.0, 0.3)
_SMALL_REGRET = 1000.0  # nats, in a picture of the size that the prior is stated for
_N_COLOURS = (2, 3, 4, 6, 9)
_LEAST_BIRTH_WEIGHT = 0.02  # even a candidate that its proposer doubts is tried now and then


@dataclass(frozen=True, eq=False)
class Proposals:
    """A move starts in a segment, and grows a cluster there along bonds that each hold with some chance."""

    segments: Sequence[frozenset[int]]  # sets of atoms; a boundary move draws among them evenly
    jump_weights: Sequence[float]  # how often a split or a merge draws each
    pulls: Float[np.ndarray, "borders"]  # how much each border draws a cluster to the region across it
    birth_weights: Sequence[float]  # for each candidate
    bonds: Sequence[float] = (0.75, 0.999)  # the chances to draw from, each below 1


def data_driven(posterior: Posterior) -> Proposals:
    """Segments from the edge detector and from colour clustering; births by the proposers' probabilities.

    A segment in a tree is proposed the more often, the better the best parse in that tree that contains it.
    """
    evidence, weights = posterior.evidence, defaultdict[frozenset[int], float](float)
    atoms, edge = evidence.atoms, special.expit(evidence.edge_log_odds)
    for balance in _BALANCES:
        tree = Tree.grow(atoms, edge, balance=balance)
        outlines = tree.outlines(atoms, posterior.border_costs)
        energies = posterior.region_energies(tree.sums(evidence.statistics), outlines).min(axis=1)
        promise = (1 + tree.regrets(energies.tolist()) / (_SMALL_REGRET * posterior.scale)) ** -2
        for group, share in zip(tree.groups, promise / promise.sum(), strict=True):
            weights[group] += share
    weights.update({piece: weights[piece] for piece in _colour_pieces(atoms, evidence.mean_colours)})
    promised = np.array(list(weights.values()))
    by_size = np.array([len(segment) for segment in weights]) ** 0.8
    return Proposals(
        segments=list(weights),
        jump_weights=(promised / promised.sum() + by_size / by_size.sum()).tolist(),
        pulls=atoms.lengths * (1.001 - edge) ** 4,
        birth_weights=[
            (candidate.probability + _LEAST_BIRTH_WEIGHT) * footprint.beats_patch
            for candidate, footprint in zip(posterior.candidates, posterior.footprints, strict=True)
        ],
    )


def uninformed(posterior: Posterior, *, seed: int = 0) -> Proposals:
    """The same moves, blind to the picture: segments of every size, from trees grown on random edges."""
    atoms, rng = posterior.evidence.atoms, np.random.default_rng(seed)
    trees = [Tree.grow(atoms, noise, balance=1) for noise in rng.random((8, len(atoms.borders)))]
    segments = list(dict.fromkeys(group for tree in trees for group in tree.groups))
    return Proposals(
        segments=segments,
        jump_weights=[len(segment) ** 0.5 for segment in segments],
        pulls=atoms.lengths.astype(float),
        birth_weights=[1.0] * len(posterior.candidates),
    )


def _colour_pieces(atoms: Atoms, colours: Float[np.ndarray, "atoms channels"]) -> Iterator[frozenset[int]]:
    """Cluster the atoms' colours by k-means, for several k, and yield each connected piece of a cluster."""
    rng, (first, second) = np.random.default_rng(0), atoms.borders.T
    for count in _N_COLOURS:
        clusters = k_means(colours, perceived(rng.choice(colours, count)))
        same = clusters[first] == clusters[second]
        graph = sparse.coo_array((same[same], (first[same], second[same])), shape=(len(atoms),) * 2)
        pieces = sparse.csgraph.connected_components(graph, directed=False)[1].tolist()
        in_order = sorted(range(len(atoms)), key=pieces.__getitem__)
        yield from (frozenset(piece) for _, piece in itertools.groupby(in_order, pieces.__getitem__))
