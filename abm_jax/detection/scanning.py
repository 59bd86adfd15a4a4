"""SUM2 over the positions and poses of one pyramid level, in one program for all templates and images."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt16

from abm_jax.core.elements import Elements, paste
from abm_jax.core.poses import Pose, place
from abm_jax.core.scoring import GROUP, shifted_sum
from abm_jax.detection.tiles import QUANTA, FilteredImage, Region, copy_overlap, tile_side
from abm_jax.parallel import aligned_zeros, round_up, thread_map
from abm_jax.template import Template

CELL = 8  # each cell of this side yields one candidate: its best position and pose
_BLOCK = (64, 64)  # the positions scored together; their sums stay in the fastest cache
_PAGE = 704  # the side of the maps that the program sees at once
_BAND_PX = 7_000_000  # the most MAX1 pixels held at once
_POSE_BUCKET, _ELEMENT_BUCKET = 32, 32 * GROUP


class Placements(NamedTuple):
    """A template's elements in several poses, padded to bucket sizes."""

    starts: Int[np.ndarray, "3 poses elements"]
    weights: Float[np.ndarray, " elements"]
    n_poses: int
    n_elements: int
    reach: int
    log_z: float


class Peaks(NamedTuple):
    """The best placement in each cell: its score, its anchor pixel and the index of its pose."""

    scores: Float[np.ndarray, " peaks"]
    rows: Int[np.ndarray, " peaks"]
    cols: Int[np.ndarray, " peaks"]
    poses: Int[np.ndarray, " peaks"]


def prepare(template: Template, poses: Sequence[Pose]) -> Placements:
    """Lay out a template's elements in each pose for `scan`."""
    count, config = len(template), template.config
    placed = np.stack(
        [place(template.elements, template.size, pose, config.n_orientations) for pose in poses], 1
    )
    reach = int(abs(placed[1:]).max())
    placed[1:] += reach
    spare_poses, spare = (
        round_up(len(poses), _POSE_BUCKET) - len(poses),
        round_up(count, _ELEMENT_BUCKET) - count,
    )
    starts = np.pad(placed, [(0, 0), (0, spare_poses), (0, spare)])
    weights = np.pad(template.weights * np.float32(config.saturation / QUANTA), (0, spare))
    return Placements(starts, weights, len(poses), count, reach, float(template.log_z.sum()))


def _cell_maxima(values: Array) -> Array:
    rows = values.reshape(-1, CELL, values.shape[1]).max(axis=1)
    return rows.reshape(len(rows), -1, CELL).max(axis=2)


@jax.jit
def _scan_page(
    page: UInt16[Array, "orientations side side"],
    starts: Int[Array, "3 poses elements"],
    weights: Float[Array, " elements"],
    counts: Int[Array, " 4"],
) -> tuple[Float[Array, "cells cells"], Int[Array, "cells cells"]]:
    """Each cell's best sum, and pose × CELL² + its pixel in the cell. Only the used part costs time."""
    n_poses, n_elements, n_rows, n_cols = counts
    across = (n_cols + _BLOCK[1] - 1) // _BLOCK[1]
    down = (n_rows + _BLOCK[0] - 1) // _BLOCK[0]
    rows, cols = (index.astype(np.int32) for index in np.indices(_BLOCK))

    def scan_block(block: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        top, left = block // across * _BLOCK[0], block % across * _BLOCK[1]

        def try_pose(pose: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
            corners = Elements(starts[0, pose], starts[1, pose] + top, starts[2, pose] + left)
            sums = shifted_sum(page, corners, weights, _BLOCK, n_elements)
            better = sums > so_far[0]
            return jnp.where(better, sums, so_far[0]), jnp.where(better, pose, so_far[1])

        nothing = jnp.full(_BLOCK, -jnp.inf, jnp.float32), jnp.zeros(_BLOCK, jnp.int32)
        sums, poses = lax.fori_loop(jnp.int32(0), n_poses, try_pose, nothing)
        sums = jnp.where((rows < n_rows - top) & (cols < n_cols - left), sums, -jnp.inf)
        best = _cell_maxima(sums)
        is_best = sums == jnp.repeat(jnp.repeat(best, CELL, axis=0), CELL, axis=1)
        codes = poses * CELL**2 + rows % CELL * CELL + cols % CELL
        code = _cell_maxima(jnp.where(is_best, codes, 0))
        cell = (top // CELL, left // CELL)
        return paste(found[0], best, cell), paste(found[1], code, cell)

    cells = (page.shape[1] // CELL, page.shape[2] // CELL)
    nothing = jnp.full(cells, -jnp.inf, jnp.float32), jnp.zeros(cells, jnp.int32)
    return lax.fori_loop(jnp.int32(0), down * across, scan_block, nothing)


def scan_maps(
    max1: UInt16[np.ndarray, "orientations rows cols"],
    covered: Region,
    anchors: Region,
    placements: Placements,
) -> Peaks:
    """The peaks of SUM2 at `anchors`, from quantised MAX1 maps that cover `covered` and are 0 beyond."""
    reach = placements.reach
    side = max(_PAGE, round_up(3 * reach + _BLOCK[0], 256))
    step = (side - 2 * reach) // _BLOCK[0] * _BLOCK[0]

    def scan_piece(piece: Region) -> Peaks:
        piece = piece.clipped_to(anchors)
        page = aligned_zeros((len(max1), side, side), np.uint16)
        copy_overlap(max1, covered, page, piece.grown(reach))
        counts = np.array([placements.n_poses, placements.n_elements, *piece.shape], np.int32)
        sums, codes = map(np.asarray, _scan_page(page, placements.starts, placements.weights, counts))
        cell_rows, cell_cols = used = np.nonzero(sums > -np.inf)
        poses, rows, cols = np.unravel_index(codes[used], (placements.n_poses, CELL, CELL))
        rows, cols = piece.top + cell_rows * CELL + rows, piece.left + cell_cols * CELL + cols
        return Peaks(sums[used] - placements.log_z, rows, cols, poses)

    return joined(thread_map(scan_piece, anchors.split(step, step)))


def joined(pieces: Sequence[Peaks]) -> Peaks:
    """Several sets of peaks as one."""
    return Peaks(*map(np.concatenate, zip(*pieces, strict=True)))


def scan(level: FilteredImage, placements: Placements) -> Peaks:
    """The peaks of SUM2 over a whole level, taken in bands so that the memory stays bounded."""
    width = level.region.right
    height = round_up(_BAND_PX // width + 1, tile_side(level.config))
    pieces = []
    for band in level.region.split(height, width):
        covered = band.grown(placements.reach).clipped_to(level.region)
        pieces.append(
            scan_maps(level.quantised_max1(covered), covered, band.clipped_to(level.region), placements)
        )
    return joined(pieces)
