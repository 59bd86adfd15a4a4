"""Boxes within boxes: moving all matches together, and cutting a photograph at a detection and back."""

import dataclasses

import numpy as np
from jaxtyping import Float

from abm_jax.core.elements import Elements
from abm_jax.core.poses import Pose, place, pose_matrix
from abm_jax.detection.results import Detection
from abm_jax.images import Grey, resize
from abm_jax.learning.matches import Matches
from abm_jax.learning.store import MapStore


def composed(outer: Pose, inner: Pose) -> Pose:
    """`inner`, then `outer`, which must have no stretch."""
    angle = outer.angle_deg + np.where(outer.flipped, -1, 1) * inner.angle_deg
    return Pose(outer.scale * inner.scale, angle + 0.0, outer.flipped != inner.flipped, inner.stretch)


def moved(store: MapStore, matches: Matches, offset: np.ndarray, change: Pose) -> Matches:
    """The matches of a box that lies at `offset` from the centre of theirs, in the pose `change`."""

    def one(index: int, center: np.ndarray) -> Matches:
        image, pose = matches.images[index], matches.match(index).pose
        scale, angle, flipped, _ = composed(pose, change)
        scale = next((known for known in store.levels[image] if np.isclose(known, scale)), scale)
        upright = store.at(image, center + pose_matrix(pose) @ offset, scale)
        return upright._replace(angles_deg=np.array([angle]), flipped=np.array([flipped]))

    return Matches.joined([one(*match) for match in enumerate(matches.centers(store.size))])


def held(store: MapStore, matches: Matches, reference: Matches) -> Matches:
    """The matches, one for each image, all moved alike to agree best with those of `reference`.

    Left alone, a box creeps: edges are cleaner at a finer scale, so each search prefers one.
    """
    own = matches.select(reference.images)
    offsets = reference.centers(store.size) - own.centers(store.size)
    offsets = [
        np.linalg.solve(pose_matrix(own.match(index).pose), offset) for index, offset in enumerate(offsets)
    ]
    turns = np.where(own.flipped, -1, 1) * (reference.angles_deg - own.angles_deg)
    changes = np.array([reference.scales / own.scales, turns, reference.flipped != own.flipped])
    zoom, turn, flipped = np.quantile(changes, 0.5, axis=1, method="nearest")
    return moved(store, matches, np.median(offsets, axis=0), Pose(zoom, turn, bool(flipped)))


def _to_photo(points: np.ndarray, center: np.ndarray, pose: Pose, size: tuple[int, int]) -> np.ndarray:
    return center + (points - (np.array(size) - 1) / 2) @ pose_matrix(pose).T


def upright_crop(photo: Grey, center: Float[np.ndarray, " 2"], pose: Pose, size: tuple[int, int]) -> Grey:
    """The box of `size` that lies at `center` in a pose, with the pose undone. Borders are continued."""
    from scipy import ndimage

    # Shrinking first keeps the sampling from aliasing.
    rows, cols = np.maximum(np.divide(photo.shape, max(pose.scale, 1)).round().astype(int), 1)
    small = resize(photo, (rows, cols))
    points = _to_photo(np.moveaxis(np.indices(size), 0, -1), center, pose, size)
    points = (points + 0.5) * np.divide(small.shape, photo.shape) - 0.5
    return ndimage.map_coordinates(small, np.moveaxis(points, -1, 0), order=3, mode="nearest")


def carried(
    found: Detection, center: Float[np.ndarray, " 2"], pose: Pose, size: tuple[int, int]
) -> Detection:
    """A detection in an `upright_crop` with the same arguments, in the photograph's own pixels."""
    strokes, whole = found.elements, composed(pose, found.pose)
    rows, cols = _to_photo(np.column_stack([strokes.rows, strokes.cols]), center, pose, size).T
    nowhere = np.zeros_like(strokes.orientations)
    turned = place(
        Elements(strokes.orientations, nowhere, nowhere), size, pose, found.template.config.n_orientations
    )
    row, col = _to_photo(np.array(found.center), center, pose, size).tolist()
    return dataclasses.replace(
        found,
        center=(row, col),
        scale=float(whole.scale),
        angle_deg=float(whole.angle_deg),
        flipped=bool(whole.flipped),
        elements=strokes._replace(orientations=np.asarray(turned.orientations), rows=rows, cols=cols),
    )
