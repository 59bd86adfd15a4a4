"""The Markov chain. Each move leaves exp(−energy / temperature) invariant.

A region is a connected set of atoms, held as the bits of an integer. Splits, merges and boundary moves are
Swendsen-Wang cuts (Barbu and Zhu): a cluster grows along random bonds inside one region, and changes hands.
"""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from abm_jax.parsing.posterior import Posterior
from abm_jax.parsing.proposals import Proposals
from abm_jax.parsing.regions import MODELS

MOVES = ("split_or_merge", "move_boundary", "switch_model", "birth_or_death")
_MAX_REMEMBERED = 100_000


class State(NamedTuple):
    """A parse: its regions in order of their bits, the model of each, and the living candidates."""

    regions: tuple[int, ...]
    models: tuple[int, ...]
    alive: frozenset[int]
    energy: float

    def labels(self, n_atoms: int) -> Int[np.ndarray, "atoms"]:
        """Each atom's place among the regions."""
        return np.argmax([members(bits, n_atoms) for bits in self.regions], axis=0)


class _Cluster(NamedTuple):
    atoms: set[int]
    bits: int
    home: int
    pulls: dict[int, float]  # for each region that it touches
    cuts: dict[int, float]  # −log of the chance that all its bonds to that region fail


def members(bits: int, n_atoms: int) -> Bool[np.ndarray, "atoms"]:
    """A region's atoms as a mask."""
    packed = np.frombuffer(bits.to_bytes(-(-n_atoms // 8), "little"), np.uint8)
    return np.unpackbits(packed, count=n_atoms, bitorder="little").view(bool)


class Chain:
    """One walker. It starts from `labels`, a number for each atom, or else from a single region."""

    def __init__(
        self,
        posterior: Posterior,
        proposals: Proposals,
        *,
        seed: int = 0,
        labels: Sequence[int] | None = None,
    ) -> None:
        self.posterior, self.proposals, self.temperature = posterior, proposals, 1.0
        self._random = random.Random(int(seed))
        atoms = posterior.evidence.atoms
        self._n_atoms, (self._first, self._second) = len(atoms), atoms.borders.T.copy()
        self._ties: list[dict[int, float]] = [{} for _ in range(self._n_atoms)]
        for (a, b), pull in zip(atoms.borders.tolist(), proposals.pulls.tolist(), strict=True):
            self._ties[a][b] = self._ties[b][a] = pull
        self._bit = [1 << atom for atom in range(self._n_atoms)]
        self._around = [sum(self._bit[other] for other in ties) for ties in self._ties]
        self._seeds = [sorted(segment) for segment in proposals.segments]
        self._jump_weights = list(itertools.accumulate(proposals.jump_weights))
        self._birth_weights = list(itertools.accumulate(proposals.birth_weights))
        self._statistics = posterior.evidence.statistics.copy()  # less what living objects hide
        self._remembered: dict[int, list[float]] = {}
        self._names = itertools.count(self._n_atoms)

        self._labels = [0] * self._n_atoms if labels is None else list(labels)
        self._bits: dict[int, int] = defaultdict(int)
        for atom, name in enumerate(self._labels):
            self._bits[name] |= self._bit[atom]
        self._models = dict.fromkeys(self._bits, 0)
        self.alive: set[int] = set()
        self.energy = sum(self._energies(bits)[0] for bits in self._bits.values())

    def state(self) -> State:
        regions, models = zip(*sorted((bits, self._models[n]) for n, bits in self._bits.items()), strict=True)
        return State(regions, models, frozenset(self.alive), self.energy)

    def restore(self, state: State) -> None:
        """Go to a state that a chain on the same posterior has visited."""
        self._bits, self._models = {}, {}
        for bits, model in zip(state.regions, state.models, strict=True):
            name = next(self._names)
            self._bits[name], self._models[name] = bits, model
            for atom in np.flatnonzero(members(bits, self._n_atoms)).tolist():
                self._labels[atom] = name
        self._hide(self._statistics, state.alive - self.alive, self.alive - state.alive)
        self.alive, self.energy, self._remembered = set(state.alive), state.energy, {}

    def run(self, n_moves: int, shares: Mapping[str, float]) -> None:
        """Try so many moves, drawing their kinds from `MOVES` in these shares."""
        moves = [getattr(self, name) for name in shares]
        for move in self._random.choices(moves, list(shares.values()), k=n_moves):
            move()

    def split_or_merge(self) -> None:
        """Make the cluster a region of its own; if it is one already, join it to a neighbour."""
        cluster = self._grow(self._jump_weights)
        if cluster.bits != self._bits[cluster.home]:
            back = cluster.pulls[cluster.home] / sum(cluster.pulls.values())
            self._hand_over(cluster, next(self._names), math.log(back))
        elif cluster.pulls:
            target = self._draw(cluster.pulls)
            self._hand_over(cluster, target, math.log(sum(cluster.pulls.values()) / cluster.pulls[target]))

    def move_boundary(self) -> None:
        """Hand a part of a region to a neighbour: region competition, by clusters of atoms."""
        cluster = self._grow(None)
        others = {name: pull for name, pull in cluster.pulls.items() if name != cluster.home}
        if others and cluster.home in cluster.pulls:
            target = self._draw(others)
            forth = others[target] / sum(others.values())
            back = cluster.pulls[cluster.home] / sum(p for name, p in cluster.pulls.items() if name != target)
            self._hand_over(cluster, target, math.log(back / forth))

    def switch_model(self) -> None:
        """Draw one region's model anew, from its conditional distribution."""
        name = self._random.choice(self._labels)
        self._set(name, self._bits[name])

    def birth_or_death(self) -> None:
        """Kill a living candidate, or bring one to life, if need be in place of one rival."""
        if not any(self._birth_weights[-1:]):
            return
        weights = self.proposals.birth_weights
        (index,) = self._random.choices(range(len(weights)), cum_weights=self._birth_weights)
        born, dead = self._turnover(index)
        if len(dead) <= 1:
            log_ratio = math.log(weights[dead[0]] / weights[index]) if born and dead else 0.0
            self._replace(born, dead, self._tolerance(log_ratio))

    def settle_objects(self) -> None:
        """Make every birth and death that lowers the energy. This is descent, not sampling."""
        contenders = [index for index, each in enumerate(self.posterior.footprints) if each.beats_patch]
        while sum(self._replace(*self._turnover(index), -1e-3) for index in contenders):
            pass

    def gain(self, index: int) -> float:
        """The log-odds of a candidate against the regions beneath it, its living rivals set aside."""
        dead = [*(self.posterior.rivals(index) & self.alive), *({index} & self.alive)]
        return self._change([], dead)[0] - self._change([index], dead)[0]

    def row(self, bits: int) -> Float[np.ndarray, "statistics"]:
        """The statistics of a region's visible pixels."""
        return members(bits, self._n_atoms) @ self._statistics

    def _energies(self, bits: int) -> list[float]:
        if bits not in self._remembered:
            if len(self._remembered) > _MAX_REMEMBERED:
                self._remembered.clear()
            self._remembered[bits] = self._measure(bits)
        return self._remembered[bits]

    def _measure(self, bits: int) -> list[float]:
        inside = members(bits, self._n_atoms)
        boundary = (inside.take(self._first) != inside.take(self._second)) @ self.posterior.border_costs
        return self.posterior.region_energies(self._statistics.compress(inside, 0).sum(0), boundary).tolist()

    def _free_energy(self, bits: int) -> float:
        """The energy with the model summed out, as befits a model that is drawn from its conditional."""
        if not bits:
            return 0.0
        energies = self._energies(bits)
        least = min(energies)
        return least - self.temperature * math.log(
            sum(math.exp((least - e) / self.temperature) for e in energies)
        )

    def _tolerance(self, log_proposal_ratio: float) -> float:
        """The largest rise in energy that the Metropolis-Hastings test accepts this time."""
        return self.temperature * (log_proposal_ratio + self._random.expovariate(1))

    def _draw(self, weights: dict[int, float]) -> int:
        return self._random.choices(list(weights), list(weights.values()))[0]

    def _grow(self, cumulative_weights: list[float] | None) -> _Cluster:
        rng, labels, ties = self._random, self._labels, self._ties
        (chosen,) = rng.choices(range(len(self._seeds)), cum_weights=cumulative_weights)
        segment, bond = self.proposals.segments[chosen], rng.choice(self.proposals.bonds)
        grown = [rng.choice(self._seeds[chosen])]
        atoms, home, outside = set(grown), labels[grown[0]], []
        for atom in grown:
            for other in ties[atom]:
                if other in atoms:
                    continue
                if labels[other] == home and other in segment and rng.random() < bond:
                    atoms.add(other)
                    grown.append(other)
                else:
                    outside.append((atom, other))
        pulls, cuts, cut = defaultdict[int, float](float), defaultdict[int, float](float), -math.log1p(-bond)
        for atom, other in outside:
            if other not in atoms:
                pulls[labels[other]] += ties[atom][other]
                cuts[labels[other]] += cut * (other in segment)
        return _Cluster(atoms, sum(map(self._bit.__getitem__, grown)), home, pulls, cuts)

    def _hand_over(self, cluster: _Cluster, target: int, log_choice_ratio: float) -> None:
        home, theirs = self._bits[cluster.home], self._bits.get(target, 0)
        rest, joined, free = home ^ cluster.bits, theirs | cluster.bits, self._free_energy
        tolerance = self._tolerance(log_choice_ratio + cluster.cuts[cluster.home] - cluster.cuts[target])
        if free(rest) + free(joined) - free(home) - free(theirs) < tolerance and self._is_connected(rest):
            for atom in cluster.atoms:
                self._labels[atom] = target
            self._set(cluster.home, rest)
            self._set(target, joined)

    def _is_connected(self, bits: int) -> bool:
        front = bits & -bits
        bits ^= front
        while front and bits:
            atom = front.bit_length() - 1
            reached = self._around[atom] & bits
            bits ^= reached
            front ^= reached | self._bit[atom]
        return not bits

    def _set(self, name: int, bits: int) -> None:
        if name in self._bits:
            self.energy -= self._energies(self._bits.pop(name))[self._models.pop(name)]
        if bits:
            energies = self._energies(bits)
            odds = [math.exp((min(energies) - energy) / self.temperature) for energy in energies]
            (model,) = self._random.choices(range(len(MODELS)), odds)
            self._bits[name], self._models[name] = bits, model
            self.energy += energies[model]

    def _turnover(self, index: int) -> tuple[list[int], list[int]]:
        """Who is born and who dies if this candidate changes its state."""
        if index in self.alive:
            return [], [index]
        return [index], sorted(self.posterior.rivals(index) & self.alive)

    def _hide(self, statistics: np.ndarray, born: Iterable[int], dead: Iterable[int]) -> None:
        for sign, indices in ((1, dead), (-1, born)):
            for footprint in map(self.posterior.footprints.__getitem__, indices):
                statistics[footprint.atoms] += sign * footprint.statistics

    def _change(self, born: list[int], dead: list[int]) -> tuple[float, dict[int, list[float]]]:
        """The rise in energy from these births and deaths, and the new energies of the regions beneath."""
        footprints = self.posterior.footprints
        touched = [atom for index in born + dead for atom in footprints[index].atoms.tolist()]
        before = {name: self._energies(self._bits[name]) for name in {self._labels[a] for a in touched}}
        saved = self._statistics[touched]
        self._hide(self._statistics, born, dead)
        after = {name: self._measure(self._bits[name]) for name in before}
        self._statistics[touched] = saved
        rise = sum(after[name][self._models[name]] - before[name][self._models[name]] for name in before)
        rise += sum(footprints[i].energy for i in born) - sum(footprints[i].energy for i in dead)
        return rise, {self._bits[name]: energies for name, energies in after.items()}

    def _replace(self, born: list[int], dead: list[int], tolerance: float) -> bool:
        if not all(self.posterior.footprints[index].beats_patch for index in born):
            return False
        rise, energies = self._change(born, dead)
        if rise >= tolerance:
            return False
        self._hide(self._statistics, born, dead)
        self._remembered = {
            b: self._remembered[b] for b in self._bits.values() if b in self._remembered
        } | energies
        self.alive = self.alive.difference(dead).union(born)
        self.energy += rise
        return True
