"""SUM, MAX and trace-back on a tree of parts: dynamic programming, which finds the best placement exactly.

With its joint at x, a part in version v scores

    SUM2(x, v) = Σ elements λ·MAX1(x + offset) − log Z + Σ children MAX2(x + link),

and MAX2 is the maximum of that over versions and shifts. The model's box is a part with no elements, and
its sum is SUM3. So one program serves every layer.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt16

from abm_jax.composition.layout import Layout, Node
from abm_jax.core.config import Config
from abm_jax.core.elements import Elements, paste
from abm_jax.core.scoring import GROUP, flat_index, shifted_sum
from abm_jax.detection.regions import Region
from abm_jax.detection.tiles import QUANTA
from abm_jax.parallel import aligned_zeros, one_core_jit, round_up, scratch

_BLOCK = 2048  # the positions scored together
_RUN = 16 * _BLOCK  # the positions scored in one call
# Buffers and tables come in few sizes, so that all models and photographs share one compiled program.
_MAX1_LENGTH, _MAX2_LENGTH = 2**25, 2**22
_VERSION_BUCKET, _ELEMENT_BUCKET, _CHILD_BUCKET = 32, 12 * GROUP, 2 * GROUP


class _Terms(NamedTuple):
    """Weighted slices of flattened maps, for each of some versions."""

    maps: Array | np.ndarray
    starts: Int[Array | np.ndarray, "versions terms"]
    weights: Float[Array | np.ndarray, " terms"]
    n_terms: Array | np.int32

    def padded(self, versions: slice, bucket: int) -> "_Terms":
        own = self.starts[versions]
        starts = np.zeros((_VERSION_BUCKET, round_up(max(own.shape[1], 1), bucket)), np.int32)
        weights = np.zeros(starts.shape[1], np.float32)
        starts[: len(own), : own.shape[1]], weights[: own.shape[1]] = own, self.weights
        return self._replace(starts=starts, weights=weights)


@one_core_jit
def _best_version(
    sources: list[_Terms], biases: Float[Array, " versions"], counts: Int[Array, " 3"]
) -> Float[Array, " run"]:
    """The greatest sum over the versions, at a run of consecutive positions."""
    n_versions, first, n_blocks = counts

    def sum_block(block: Array, run: Array) -> Array:
        def try_version(version: Array, best: Array) -> Array:
            total = biases[version]
            for maps, starts, weights, n_terms in sources:
                total += shifted_sum(maps, starts[version] + first + block * _BLOCK, weights, _BLOCK, n_terms)  # type: ignore[arg-type]
            return jnp.where(total > best, total, best)

        best = lax.fori_loop(jnp.int32(0), n_versions, try_version, jnp.full(_BLOCK, -jnp.inf, jnp.float32))
        return paste(run, best, (block * _BLOCK,))

    return lax.fori_loop(jnp.int32(0), n_blocks, sum_block, jnp.zeros(_RUN, jnp.float32))


def _pooled(sums: np.ndarray, shift_costs: Sequence[np.ndarray]) -> np.ndarray:
    """The maximum over shifts, less their costs, wherever all of them fit. Rows and columns take turns."""
    for costs in shift_costs:
        length = len(sums) - len(costs) + 1
        best = sums[:length] - np.float32(costs[0])
        for shift, cost in enumerate(costs.tolist()[1:], start=1):
            np.maximum(best, sums[shift : shift + length] - cost, out=best)
        sums = best.T
    return sums


class Page:
    """MAX1 around a grid of anchors, with each phase of the grid as a plane of its own.

    Any element at all the anchors is then one slice, and the positions between them cost nothing.
    """

    def __init__(self, anchors: Region, layouts: Sequence[Layout], config: Config) -> None:
        """The anchors are every `step`-th pixel of a region, from its top-left corner."""
        self.config, self.step = config, layouts[0].step
        self.counts = -(-np.array(anchors.shape) // self.step)
        reach = np.concatenate([layout.reach for layout in layouts])
        self.origin = -reach.min(axis=0)
        self.shape = tuple((self.origin + self.counts + reach.max(axis=0)).tolist())
        corner = np.array(anchors[:2]) - self.step * self.origin
        self.region = Region(*corner.tolist(), *(corner + self.step * np.array(self.shape)).tolist())

    def fill(self, max1: UInt16[np.ndarray, "orientations rows cols"], covered: Region) -> "Page":
        """Take quantised MAX1 from maps that cover some region and are 0 beyond it."""
        step, planes = self.step, (len(max1), self.step, self.step, *self.shape)
        self.maps = scratch((round_up(math.prod(planes) + _BLOCK, _MAX1_LENGTH),), np.uint16)
        self.maps[: math.prod(planes) + _BLOCK] = 0
        phases, common = self.maps[: math.prod(planes)].reshape(planes), covered.clipped_to(self.region)
        wanted = max1[common.index_in(covered)]
        for down, right in itertools.product(range(step), repeat=2):
            row, row_phase = divmod(common.top + down - self.region.top, step)
            col, col_phase = divmod(common.left + right - self.region.left, step)
            piece = wanted[:, down::step, right::step]
            phases[:, row_phase, col_phase, row : row + piece.shape[1], col : col + piece.shape[2]] = piece
        return self

    def terms(self, node: Node) -> _Terms:
        """A node's elements as slices of the page."""
        rows, row_phases = np.divmod(node.offsets.rows, self.step)
        cols, col_phases = np.divmod(node.offsets.cols, self.step)
        planes = (node.offsets.orientations * self.step + row_phases) * self.step + col_phases
        weights = node.weights * (self.config.saturation / QUANTA)
        return _Terms(
            self.maps, flat_index(Elements(planes, rows, cols), *self.shape), weights, np.int32(len(weights))
        )


class Choice(NamedTuple):
    """Where a part ended up: its version; in pixels, its joint from the anchor and its shift; the cost."""

    version: int
    joint: Int[np.ndarray, " 2"]
    shift: Int[np.ndarray, " 2"]
    cost: float


class Passes:
    """The bottom-up pass over a page, which is made at once, and the top-down pass from any anchor."""

    def __init__(self, page: Page, layout: Layout) -> None:
        self.page, self.layout = page, layout
        planes = (len(layout.nodes), *page.shape)
        self._line = aligned_zeros((round_up(math.prod(planes) + _BLOCK, _MAX2_LENGTH),))
        self._planes = self._line[: math.prod(planes)].reshape(planes)
        for index in layout.order[::-1]:
            node, (least, greatest) = layout.nodes[index], layout.spans[index]
            corner = page.origin + least
            pooled = _pooled(self._sums(node, corner, page.counts + greatest - least), node.shift_costs)
            top, left = corner + node.radii
            self._planes[index, top : top + len(pooled), left : left + pooled.shape[1]] = pooled

    def _sources(self, node: Node) -> list[_Terms]:
        links = Elements(np.array(node.children, int), node.links[..., 0], node.links[..., 1])
        count = len(node.children)
        return [
            self.page.terms(node),
            _Terms(self._line, flat_index(links, *self.page.shape), np.ones(count), np.int32(count)),
        ]

    def _sums(self, node: Node, corner: np.ndarray, shape: np.ndarray) -> Float[np.ndarray, "rows cols"]:
        """The node's best version at each joint in a rectangle of the grid."""
        (rows, cols), stride = shape.tolist(), self.page.shape[1]
        first, length = int(corner @ (stride, 1)), (rows - 1) * stride + cols
        best, (elements, children) = np.full(rows * stride, -np.inf, np.float32), self._sources(node)
        for version in range(0, len(node.biases), _VERSION_BUCKET):
            versions = slice(version, version + _VERSION_BUCKET)
            sources = [elements.padded(versions, _ELEMENT_BUCKET), children.padded(versions, _CHILD_BUCKET)]
            biases = np.resize(node.biases[versions], _VERSION_BUCKET).astype(np.float32)
            for start in range(0, length, _RUN):
                run = best[start : min(start + _RUN, length)]
                counts = np.array(
                    [len(node.biases[versions]), first + start, -(-len(run) // _BLOCK)], np.int32
                )
                np.maximum(run, np.asarray(_best_version(sources, biases, counts))[: len(run)], out=run)
        return best.reshape(rows, stride)[:, :cols]

    def _at_anchors(self, index: int, offset: np.ndarray) -> Float[np.ndarray, "rows cols"]:
        (top, left), (rows, cols) = self.page.origin + offset, self.page.counts
        return self._planes[index, top : top + rows, left : left + cols].copy()

    @property
    def sum3(self) -> Float[np.ndarray, "rows cols"]:
        """The model's score at each anchor."""
        return self._at_anchors(-1, np.zeros(2, int))

    def max2(self) -> list[Float[np.ndarray, "rows cols"]]:
        """Each part's MAX2, with all that hangs from it, at its joint when the box is at each anchor."""
        joints = {len(self.layout.nodes) - 1: np.zeros(2, int)}
        for index in self.layout.order:
            node = self.layout.nodes[index]
            joints.update(zip(node.children, joints[index] + node.links[0], strict=True))
        return [self._at_anchors(index, joints[index]) for index in range(len(joints) - 1)]

    def trace_back(self, anchor: tuple[int, int]) -> list[Choice]:
        """The parts' best placement, with the box at an anchor of the grid. Of equals, the plainest wins."""
        layout, stride = self.layout, self.page.shape[1]
        joints, choices = {layout.order[0]: np.zeros(2, int)}, {}
        for index in layout.order:
            node = layout.nodes[index]
            shifts = np.indices(2 * node.radii + 1).reshape(2, -1).T - node.radii
            shifts = shifts[np.argsort((shifts**2).sum(axis=1), kind="stable")]
            costs = np.add(*map(np.take, node.shift_costs, (shifts + node.radii).T))
            places = (self.page.origin + anchor + joints[index] + shifts) @ (stride, 1)
            sums = node.biases - costs[:, None]
            for maps, starts, weights, _ in self._sources(node):
                # A few shifts at a time, which bounds the memory.
                pieces = np.array_split(places, 1 + len(places) * starts.size // 2**20)
                sums += np.concatenate([maps[piece[:, None, None] + starts] @ weights for piece in pieces])
            shift, version = np.unravel_index(sums.argmax(), sums.shape)
            joint = joints[index] + shifts[shift]
            joints.update(zip(node.children, joint + node.links[version], strict=True))
            cost = float(costs[shift] + node.costs[version])
            choices[index] = Choice(int(version), layout.step * joint, layout.step * shifts[shift], cost)
        return [choices[index] for index in range(len(choices) - 1)]
