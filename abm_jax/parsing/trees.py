"""Bottom-up groupings of the atoms: binary trees, whose nodes the chain proposes as regions."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from abm_jax.parsing.atoms import Atoms


class Tree(NamedTuple):
    """The first nodes are the atoms. Each later one joins two earlier ones that touch."""

    groups: list[frozenset[int]]
    children: list[tuple[int, int]]  # of the later nodes

    @classmethod
    def grow(cls, atoms: Atoms, strengths: Float[np.ndarray, "borders"], *, balance: float) -> "Tree":
        """Join the two groups with the weakest mean boundary, times the smaller's size to this power."""
        groups, children = [frozenset([atom]) for atom in range(len(atoms))], []
        touching: list[dict[int, tuple[float, float]]] = [{} for _ in groups]  # length and summed strength
        queue = list(zip(strengths.tolist(), *atoms.borders.T.tolist(), strict=True))
        for (strength, a, b), length in zip(queue, atoms.lengths.tolist(), strict=True):
            touching[a][b] = touching[b][a] = length, length * strength
        heapq.heapify(queue)
        while queue:
            _, a, b = heapq.heappop(queue)
            if b not in touching[a]:  # one of them has been joined since
                continue
            new, joint = len(groups), dict[int, tuple[float, float]]()
            del touching[a][b], touching[b][a]
            for old in (a, b):
                for other, (length, total) in touching[old].items():
                    del touching[other][old]
                    earlier = joint.get(other, (0.0, 0.0))
                    joint[other] = earlier[0] + length, earlier[1] + total
                touching[old] = {}
            touching.append(joint)
            groups.append(groups[a] | groups[b])
            children.append((a, b))
            for other, (length, total) in joint.items():
                touching[other][new] = length, total
                smaller = min(len(groups[other]), len(groups[new]))
                heapq.heappush(queue, (total / length * smaller**balance, other, new))
        return cls(groups, children)

    def sums(self, rows: Float[np.ndarray, "atoms n"]) -> Float[np.ndarray, "nodes n"]:
        """Add up the atoms' rows at every node."""
        sums = list(rows)
        for a, b in self.children:
            sums.append(sums[a] + sums[b])
        return np.array(sums)

    def outlines(self, atoms: Atoms, costs: Float[np.ndarray, "borders"]) -> Float[np.ndarray, "nodes"]:
        """Add up the costs of the borders around every node."""
        inside = self.sums(np.eye(len(atoms), dtype=bool)).T.copy()
        return np.einsum("b,bn->n", costs, np.not_equal(*inside[atoms.borders.T]))

    def regrets(self, energies: Sequence[float]) -> Float[np.ndarray, "nodes"]:
        """For each node, how much worse the best partition into nodes is for having to contain it."""
        first = len(self.groups) - len(self.children)
        best = list(energies)
        for node, (a, b) in enumerate(self.children, first):
            best[node] = min(best[node], best[a] + best[b])
        of_reaching = [0.0] * len(best)
        for node, (a, b) in reversed(list(enumerate(self.children, first))):
            of_reaching[a] = of_reaching[b] = of_reaching[node] + best[a] + best[b] - best[node]
        return np.add(of_reaching, energies) - best
