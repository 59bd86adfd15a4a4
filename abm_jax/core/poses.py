"""Poses: mirror left to right, then stretch and scale, then turn anticlockwise, about the box's centre."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from abm_jax.core.elements import AnyArray, Elements, namespace


class Pose(NamedTuple):
    """How an object differs from its template. The fields may be traced scalars.

    Attributes:
        scale: 2 is an object twice the size of the template.
        angle_deg: Anticlockwise on screen.
        flipped: Mirrored left to right.
        stretch: Multiplies columns by its square root and divides rows by it.
    """

    scale: Any = 1.0
    angle_deg: Any = 0.0
    flipped: Any = False
    stretch: Any = 1.0


def pose_matrix(pose: Pose) -> Float[AnyArray, "2 2 *poses"]:
    """The linear map that a pose applies to (row, column) offsets from the centre. Fields may be arrays."""
    xp = namespace(pose)
    cos, sin = xp.cos(xp.deg2rad(pose.angle_deg)), xp.sin(xp.deg2rad(pose.angle_deg))
    widen = xp.sqrt(pose.stretch)
    axes = pose.scale * xp.stack([1 / widen, xp.where(pose.flipped, -widen, widen)])
    return xp.asarray([[cos, -sin], [sin, cos]]) * axes


def anchor_to_centre(size: tuple[int, int]) -> Float[np.ndarray, " 2"]:
    """From a box's anchor pixel, size // 2, to its centre, (size − 1)/2: half a pixel back on even sides."""
    return (np.array(size) - 1) / 2 - np.array(size) // 2


def place(elements: Elements, size: tuple[int, int], pose: Pose, n_orientations: int) -> Elements:
    """Move a box's elements into a pose, to the nearest pixel and orientation, as offsets from its anchor."""
    xp = namespace(elements, pose)
    (a, b), (c, d) = pose_matrix(pose)
    rows, cols = elements.rows - (size[0] - 1) / 2, elements.cols - (size[1] - 1) / 2
    row_offset, col_offset = anchor_to_centre(size)
    # A stroke's direction moves as a point does, so a stretch changes its orientation too.
    angles = elements.orientations * (np.pi / n_orientations)
    along_row, along_col = -xp.sin(angles), xp.cos(angles)
    angles = xp.arctan2(-(a * along_row + b * along_col), c * along_row + d * along_col)

    def nearest(values: AnyArray) -> AnyArray:
        # Halves all go the same way, whatever the round-off, so that the shape stays rigid.
        return xp.floor(values + 0.5001).astype(np.int32)

    return Elements(
        nearest(angles * (n_orientations / np.pi)) % n_orientations,
        nearest(a * rows + b * cols + row_offset),
        nearest(c * rows + d * cols + col_offset),
    )


def corner_offsets(size: tuple[int, int], pose: Pose) -> Float[AnyArray, "4 2"]:
    """The box's top-left, top-right, bottom-right and bottom-left corners in a pose, from its centre."""
    corners = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) * np.array(size) / 2
    return (corners[:, None, :] * pose_matrix(pose)).sum(axis=-1)
