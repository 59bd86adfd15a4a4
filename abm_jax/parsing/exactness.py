"""Is the chain a true sampler? On six atoms every parse can be listed, and its visits counted."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import ndimage, special

from abm_jax.parsing.atoms import Atoms
from abm_jax.parsing.candidates import Candidate
from abm_jax.parsing.chain import MOVES, Chain, State, members
from abm_jax.parsing.picture import prepare
from abm_jax.parsing.posterior import Evidence, Posterior, Prior
from abm_jax.parsing.proposals import data_driven, uninformed
from abm_jax.parsing.regions import MODELS

TEMPERATURE = 2.0  # not 1, so that a move which forgot it would show
_GRID = np.arange(6).reshape(2, 3)
_START = (0, 0, 1, 2, 0, 1)


class Visits(NamedTuple):
    """For each state that the moves can reach: its exact probability, and its share of the chain's time."""

    exact: Float[np.ndarray, "states"]
    seen: Float[np.ndarray, "states"]

    @property
    def distance(self) -> float:
        """Total variation: 0 if they agree, and 1 at most."""
        return float(np.abs(self.exact - self.seen).sum() / 2)


def toy_posterior() -> Posterior:
    """A faint picture of 6×9 pixels and four overlapping candidates, on which many parses are likely."""
    rng, labels = np.random.default_rng(0), np.kron(_GRID, np.ones((3, 3), int))
    picture = prepare(
        np.array([100, 102, 106, 101, 104, 107])[labels] + 2 * rng.standard_normal(labels.shape)
    )
    evidence = Evidence.measure(picture, Atoms.from_labels(labels))
    prior = Prior(per_region=20, per_parameter=8, area=0.1, boundary=0.1, edge=0.05)
    places = (0, 0, 18, 0.9), (1, 2, 17, 0.1), (2, 4, 20, 0.5), (3, 0, 19, 0.3)
    candidates = [
        Candidate(
            kind="blot",
            box=(top, left, top + 3, left + 3),
            mask=np.ones((3, 3), bool),
            rendering=np.zeros((3, 3)),
            cost=cost,
            prior_cost=2,
            probability=probability,
        )
        for top, left, cost, probability in places
    ]
    return Posterior(evidence, prior, candidates)


def _partitions() -> Iterator[tuple[int, ...]]:
    """Every partition of the grid into connected regions."""
    for labels in itertools.product(*(range(atom + 1) for atom in range(_GRID.size))):
        names = list(dict.fromkeys(labels))
        masks = [np.equal(labels, name) for name in names]
        if names == list(range(len(names))) and all(ndimage.label(mask[_GRID])[1] == 1 for mask in masks):
            yield tuple(sorted(int(mask @ 2 ** _GRID.ravel()) for mask in masks))


def _energies(posterior: Posterior, regions: tuple[int, ...], alive: frozenset[int]) -> np.ndarray:
    """Each region's energy under each model, from scratch; the objects' energy is shared out among them."""
    evidence, footprints = posterior.evidence, [posterior.footprints[index] for index in alive]
    statistics = evidence.statistics.copy()
    for footprint in footprints:
        statistics[footprint.atoms] -= footprint.statistics
    inside = np.array([members(bits, _GRID.size) for bits in regions])
    outlines = (inside[:, evidence.atoms.borders].sum(axis=2) == 1) @ posterior.border_costs
    objects = sum(footprint.energy for footprint in footprints)
    return posterior.region_energies(inside @ statistics, outlines) + objects / len(regions)


def _log_probabilities(posterior: Posterior, move: str, start: State) -> dict[Hashable, float]:
    """Of all that `move` can reach. Where regions change, their models are summed out."""
    indices = range(len(posterior.candidates))
    subsets = (
        frozenset(each) for n in range(len(indices) + 1) for each in itertools.combinations(indices, n)
    )
    lives = [alive for alive in subsets if not any(posterior.rivals(index) & alive for index in alive)]
    partitions = {
        "split_or_merge": list(_partitions()),
        "move_boundary": [regions for regions in _partitions() if len(regions) == len(start.regions)],
        "all": list(_partitions()),
    }.get(move, [start.regions])
    found = dict[Hashable, float]()
    for regions, alive in itertools.product(
        partitions, lives if move in ("birth_or_death", "all") else lives[:1]
    ):
        logs = -_energies(posterior, regions, alive) / TEMPERATURE
        if move in ("switch_model", "birth_or_death"):
            choices = itertools.product(range(len(MODELS)), repeat=len(regions))
            for models in choices if move == "switch_model" else [start.models]:
                found[_key(move, State(regions, models, alive, 0))] = logs[range(len(regions)), models].sum()
        else:
            found[regions, alive] = special.logsumexp(logs, axis=1).sum()
    return found


def _key(move: str, state: State) -> Hashable:
    return state.models if move == "switch_model" else (state.regions, state.alive)


def visits(move: str, *, n_moves: int = 100_000, informed: bool = True, seed: int = 0) -> Visits:
    """Run one of `MOVES` alone on the toy, or "all" together, with data-driven or blind proposals."""
    if move not in (*MOVES, "all"):
        raise ValueError(f"move must be one of {', '.join(MOVES)} or all, not {move!r}")
    posterior = toy_posterior()
    proposals = data_driven(posterior) if informed else uninformed(posterior)
    if informed:  # the toy's edges are all faint; uneven pulls put their part of the ratio to the test
        proposals = dataclasses.replace(proposals, pulls=proposals.pulls * np.array([1, 4, 2, 1, 6, 3, 1]))
    chain = Chain(posterior, proposals, seed=seed, labels=_START)
    chain.temperature = TEMPERATURE
    logs, counts = _log_probabilities(posterior, move, chain.state()), Counter[Hashable]()
    for _ in range(n_moves // 4):
        chain.run(4, dict.fromkeys(MOVES if move == "all" else [move], 1.0))
        counts[_key(move, chain.state())] += 1
    states = [*logs, *(counts.keys() - logs.keys())]  # a state that should not exist has probability 0
    exact = special.softmax([logs.get(state, -np.inf) for state in states])
    return Visits(exact, np.array([counts[state] for state in states]) / counts.total())
