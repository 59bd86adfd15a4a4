"""SUM2 over the positions and poses of one pyramid level, in one program for all templates and images.

The sums are taken in 16 bits. The best peaks, and any that rounding could carry across the threshold,
are then scored again in floating point.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Int16, UInt16

from abm_jax.core.elements import Elements, joined, paste
from abm_jax.core.poses import Pose, place
from abm_jax.core.scoring import GROUP, flat_index, shifted_sum
from abm_jax.detection.filtered import FilteredImage
from abm_jax.detection.regions import Framed, Region, copy_overlap
from abm_jax.detection.tiles import QUANTA
from abm_jax.parallel import one_core_jit, round_up, scratch, thread_map
from abm_jax.template import Template

CELL = 8  # each cell of this side yields one candidate: its best position and pose
_BLOCK = 16384  # the positions scored together; their sums stay in the fastest cache
_RUN = 8 * _BLOCK  # the positions scored in one call
_PAGE_SIDE = 2048  # a page has room for maps this large, but only the part in use costs time or memory
_POSE_BUCKET, _ELEMENT_BUCKET = 32, 32 * GROUP
_LOWEST = -(2**15)
_N_RESCORED = 64  # on each page


class Placements(NamedTuple):
    """A template's elements in several poses, as offsets from the anchor, padded to bucket sizes."""

    offsets: Elements
    weights: Float[np.ndarray, " elements"]
    n_poses: int
    n_elements: int
    reach: int
    log_z: float
    n_planes: int


class Peaks(NamedTuple):
    """The best placement in each cell: its score, its anchor pixel and the index of its pose."""

    scores: Float[np.ndarray, " peaks"]
    rows: Int[np.ndarray, " peaks"]
    cols: Int[np.ndarray, " peaks"]
    poses: Int[np.ndarray, " peaks"]


def prepare(template: Template, poses: Sequence[Pose]) -> Placements:
    """Lay out a template's elements in each pose for `scan`."""
    count, config = len(template), template.config
    stacked = Pose(*(np.array(field)[:, None] for field in zip(*poses, strict=True)))
    placed = np.array(place(template.elements, template.size, stacked, config.n_orientations))
    reach = int(abs(placed[1:]).max())
    spare_poses, spare = (
        round_up(len(poses), _POSE_BUCKET) - len(poses),
        round_up(count, _ELEMENT_BUCKET) - count,
    )
    offsets = Elements(*np.pad(placed, [(0, 0), (0, spare_poses), (0, spare)]))
    weights = np.pad(template.weights * np.float32(config.saturation / QUANTA), (0, spare))
    return Placements(
        offsets, weights, len(poses), count, reach, float(template.log_z.sum()), config.n_orientations
    )


@one_core_jit
def _scan_run(
    page: UInt16[Array, " pixels"],
    starts: Int[Array, "poses elements"],
    weights: Int16[Array, " elements"],
    counts: Int[Array, " 4"],
) -> tuple[Int16[Array, " run"], Int16[Array, " run"]]:
    """The best sum over the poses, and that pose, at a run of consecutive pixels of a page."""
    n_poses, n_elements, first, n_blocks = counts

    def nothing(length: int) -> tuple[Array, Array]:
        return jnp.full(length, _LOWEST, jnp.int16), jnp.zeros(length, jnp.int16)

    def scan_block(block: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        def try_pose(pose: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
            sums = shifted_sum(page, starts[pose] + first + block * _BLOCK, weights, _BLOCK, n_elements)
            better = sums > so_far[0]
            return jnp.where(better, sums, so_far[0]), jnp.where(better, pose.astype(jnp.int16), so_far[1])

        sums, poses = lax.fori_loop(jnp.int32(0), n_poses, try_pose, nothing(_BLOCK))
        return paste(found[0], sums, (block * _BLOCK,)), paste(found[1], poses, (block * _BLOCK,))

    return lax.fori_loop(jnp.int32(0), n_blocks, scan_block, nothing(_RUN))


def _cell_peaks(sums: Int16[np.ndarray, "rows cols"]) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each cell's maximum, in a map of whole cells."""
    strips = sums.reshape(-1, CELL, sums.shape[1])
    cols = strips.max(axis=1).reshape(len(strips), -1, CELL).argmax(axis=2) + np.arange(
        0, sums.shape[1], CELL
    )
    strip = np.arange(len(strips))[:, None]
    return (strips[strip, :, cols].argmax(axis=2) + strip * CELL).ravel(), cols.ravel()


def _scan_page(
    write: Callable[[np.ndarray, Region], None],
    covered: Region,
    anchors: Region,
    placements: Placements,
    side: int,
    threshold: float,
) -> Peaks:
    seen = anchors.grown(placements.reach)
    # Rows lie end to end, so the zeros to the left of one row serve as those to the right of the one before.
    shared = np.clip(min(covered.left - seen.left, seen.right - covered.right), 0, placements.reach)
    stored = seen._replace(right=seen.right - int(shared))
    (rows, cols), stride = anchors.shape, stored.shape[1]
    page = scratch((placements.n_planes * side**2 + _RUN,), np.uint16)
    maps = page[: placements.n_planes * math.prod(stored.shape) + stride]
    planes, maps[-stride:] = Framed(maps[:-stride].reshape(-1, *stored.shape), stored), 0
    planes.fill_outside(covered, 0)
    write(*planes)
    on_device = jax.device_put(page, may_alias=True)
    starts = flat_index(placements.offsets, *stored.shape) + placements.reach * (stride + 1)
    n_pixels = (rows - 1) * stride + cols

    # The weights' magnitudes share out the 16 bits, with room for rounding.
    count, weights = placements.n_elements, placements.weights
    unit = max(
        float(abs(weights).sum()) / (2 * QUANTA - 3 * count), float(abs(weights).max()) / QUANTA, 1e-30
    )
    shares = np.rint(weights / unit).astype(np.int16)

    def scan_run(first: int) -> list[np.ndarray]:
        n_blocks = -(-min(n_pixels - first, _RUN) // _BLOCK)
        counts = np.array([placements.n_poses, placements.n_elements, first, n_blocks], np.int32)
        return [np.asarray(line) for line in _scan_run(on_device, starts, shares, counts)]

    sums, poses = map(np.concatenate, zip(*thread_map(scan_run, range(0, rows * stride, _RUN)), strict=True))
    cells = np.full((round_up(rows, CELL), round_up(cols, CELL)), _LOWEST, np.int16)
    cells[:rows, :cols] = sums[: rows * stride].reshape(rows, stride)[:, :cols]
    row, col = _cell_peaks(cells)
    pixel = row * stride + col
    pose = poses[pixel].astype(int)

    # Each term lost half a step on average, and is off by at most one.
    step = unit * 2**16
    scores = (cells[row, col] + count / 2) * step - placements.log_z
    again = abs(scores - threshold) <= count * step
    again[np.argpartition(-scores, min(_N_RESCORED, len(scores) - 1))[:_N_RESCORED]] = True
    responses = page[starts[pose[again], :count] + pixel[again, None]]
    scores[again] = np.einsum("pe,e", responses, weights[:count]) - placements.log_z
    return Peaks(scores.astype(np.float32), anchors.top + row, anchors.left + col, pose)


def _scan(
    write: Callable[[np.ndarray, Region], None],
    covered: Region,
    anchors: Region,
    placements: Placements,
    threshold: float = -np.inf,
) -> Peaks:
    side = round_up(3 * placements.reach + CELL, _PAGE_SIDE)
    step = (side - 2 * placements.reach) // CELL * CELL
    pieces = [piece.clipped_to(anchors) for piece in anchors.split(step, step)]
    return joined([_scan_page(write, covered, piece, placements, side, threshold) for piece in pieces])


def scan_maps(
    max1: UInt16[np.ndarray, "orientations rows cols"],
    covered: Region,
    anchors: Region,
    placements: Placements,
) -> Peaks:
    """The peaks of SUM2 at `anchors`, from quantised MAX1 maps that cover `covered` and are 0 beyond."""
    return _scan(functools.partial(copy_overlap, max1, covered), covered, anchors, placements)


def scan(level: FilteredImage, placements: Placements, threshold: float = -np.inf) -> Peaks:
    """The peaks of SUM2 over a whole level, a page at a time so that the memory stays bounded.

    Each peak lies on the right side of `threshold`.
    """
    return _scan(level.write_max1, level.region, level.region, placements, threshold)
