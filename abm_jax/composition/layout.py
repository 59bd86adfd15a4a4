"""A model in one pose, as the offsets that the SUM and MAX passes read.

Joints lie on a grid of `step` pixels. What rounding takes from a joint is given back to the part's
elements, so a part that does not move lies exactly where the model has it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from abm_jax.composition.parts import Part, parents_first
from abm_jax.core.elements import Elements
from abm_jax.core.poses import Pose, anchor_to_centre, place, pose_matrix

MAX_REACH_PX = 4_096
MAX_MOVES = 2**22


class Node(NamedTuple):
    """A part in all its versions, or the model's box, which has one version and no elements.

    Attributes:
        poses: Each version's pose, as arrays.
        centers: From the joint to the centre of the part's box, in pixels.
        offsets: From the joint to each element, in pixels.
        weights: The elements' λ.
        log_z: The sum of their log Z.
        costs: What each version loses for differing from the layout.
        children: The indices of the parts that hang from it.
        links: From the joint to each child's joint, in steps.
        shift_costs: The cost of moving the joint by each number of steps: along rows, and along columns.
    """

    poses: Pose
    centers: Float[np.ndarray, "versions 2"]
    offsets: Elements
    weights: Float[np.ndarray, " elements"]
    log_z: float
    costs: Float[np.ndarray, " versions"]
    children: list[int]
    links: Int[np.ndarray, "versions children 2"]
    shift_costs: tuple[np.ndarray, ...]

    @property
    def biases(self) -> Float[np.ndarray, " versions"]:
        """What each version adds to its sum."""
        return -self.log_z - self.costs

    @property
    def radii(self) -> Int[np.ndarray, " 2"]:
        """The steps that the joint may move along rows and columns."""
        return np.array([len(costs) // 2 for costs in self.shift_costs])


class Layout(NamedTuple):
    """The nodes of a model: its parts in their order, then its box.

    Attributes:
        order: The nodes' indices, each after its parent; so the box comes first.
        spans: The least and greatest (row, col) of each node's joint, in steps from the anchor.
        reach: The least and greatest (row, col) that any node reads, likewise.
    """

    nodes: list[Node]
    order: list[int]
    step: int
    spans: Int[np.ndarray, "nodes 2 2"]
    reach: Int[np.ndarray, "2 2"]


def composed(outer: Pose, inner: Pose) -> Pose:
    """One pose after another. A stretch of a turned part would shear it, and that shear is left out."""
    (a, b), (c, d) = np.tensordot(pose_matrix(outer), pose_matrix(inner), 1)
    area = a * d - b * c
    side = np.sign(area)
    angle_deg = np.rad2deg(np.arctan2(-side * b, side * d))
    scale, stretch = np.sqrt(abs(area)), (b**2 + d**2) / abs(area)
    return Pose(scale.round(9), angle_deg.round(9) + 0.0, area < 0, stretch.round(9))


def nearest(values: np.ndarray) -> np.ndarray:
    """Whole numbers, with all halves going the same way, as `place` has them."""
    return np.floor(values + 0.5001).astype(np.int32)


def _in_own_box(part: Part, points: np.ndarray) -> np.ndarray:
    """Points of the model's box, from the part's joint and along the part's own axes."""
    return np.linalg.solve(pose_matrix(part.pose), (points - part.joint).T)


def _shift_costs(part: Part, pose: Pose, step: int) -> tuple[np.ndarray, ...]:
    on_its_side = abs((pose.angle_deg + 90) % 180 - 90) > 45
    radii = [int(shift // step) for shift in part.freedom.max_shift_px[:: -1 if on_its_side else 1]]
    return tuple(part.freedom.cost * np.linspace(-1, 1, 2 * r + 1) ** 2 * bool(r) for r in radii)


def lay_out(parts: Sequence[Part], size: tuple[int, int], step: int, pose: Pose) -> Layout:
    """The parts of a box of `size`, when that box is in a pose."""
    names, box = [part.name for part in parts], len(parts)
    order = [box, *parents_first(names, [part.parent for part in parts])]
    joints = np.array([part.joint for part in parts])
    nodes, residuals, spans = {}, {box: anchor_to_centre(size)}, np.zeros((box + 1, 2, 2), int)

    def link(index: int, children: list[int], arms: np.ndarray, at_home: np.ndarray) -> np.ndarray:
        """The steps to the children's joints, given the pixels to them in each version and unmoved."""
        home = residuals[index] + at_home
        left_over = home - step * nearest(home / step)
        residuals.update(zip(children, left_over, strict=True))
        return nearest((residuals[index] + arms - left_over) / step)

    for index in order:
        children = [child for child, part in enumerate(parts) if part.parent == [*names, None][index]]
        if index == box:
            arms = (joints[children] - (np.array(size) - 1) / 2) @ pose_matrix(pose).T
            links, nothing = link(box, children, arms[None], arms), np.zeros((1, 0), np.int32)
            no_elements, still = Elements(nothing, nothing, nothing), (np.zeros(1), np.zeros(1))
            node = Node(
                pose, np.zeros((1, 2)), no_elements, np.zeros(0), 0, np.zeros(1), children, links, still
            )
        else:
            part, template = parts[index], parts[index].template
            changes, costs = part.freedom.versions()
            own = Pose(
                part.pose.scale * changes.scale,
                part.pose.angle_deg + changes.angle_deg,
                changes.flipped | part.pose.flipped,
                part.pose.stretch * changes.stretch,
            )
            poses = composed(pose, own)
            points = _in_own_box(part, np.vstack([part.center, joints[children]]))
            arms = np.einsum("ijv,jp->vpi", pose_matrix(poses), points)
            at_home = np.transpose(pose_matrix(composed(pose, part.pose)) @ points)
            links = link(index, children, arms[:, 1:], at_home[1:])
            anchors = nearest(residuals[index] + arms[:, 0] - anchor_to_centre(template.size))
            columns = Pose(*(values[:, None] for values in poses))
            turned, rows, cols = place(
                template.elements, template.size, columns, template.config.n_orientations
            )
            node = Node(
                poses,
                anchors + anchor_to_centre(template.size),
                Elements(turned, rows + anchors[:, :1], cols + anchors[:, 1:]),
                template.weights,
                float(template.log_z.sum()),
                costs,
                children,
                links,
                _shift_costs(part, pose, step),
            )
            spans[index] += [-node.radii, node.radii]
            if np.prod(2 * node.radii + 1) * len(costs) > MAX_MOVES:
                raise ValueError(
                    f"part {part.name!r} has over {MAX_MOVES:,} combinations of shift and version; "
                    "allow fewer, or raise step_px"
                )
        nodes[index] = node
        spans[children] = spans[index] + np.stack([links.min(axis=0), links.max(axis=0)], axis=1)

    read = [
        spans[index]
        + [[values.min() // step for values in pixels], [values.max() // step for values in pixels]]
        for index in range(box)
        for pixels in [nodes[index].offsets[1:]]
    ]
    corners = np.concatenate([*read, *spans])
    reach = np.array([corners.min(axis=0), corners.max(axis=0)])
    if step * np.ptp(reach, axis=0).max() > MAX_REACH_PX:
        raise ValueError(f"the parts can spread over more than {MAX_REACH_PX} pixels; let them move less")
    return Layout([nodes[index] for index in range(box + 1)], order, step, spans, reach)
