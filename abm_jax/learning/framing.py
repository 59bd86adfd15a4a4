"""Boxes within boxes: moving all matches together, and cutting a photograph at a detection and back."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from abm_jax.core.elements import Elements, joined
from abm_jax.core.poses import Pose, place, pose_matrix
from abm_jax.detection.results import Detection
from abm_jax.images import Grey, resize
from abm_jax.learning.matches import Matches
from abm_jax.learning.store import MapStore
from abm_jax.template import Template


def composed(outer: Pose, inner: Pose) -> Pose:
    """`inner`, then `outer`, which must have no stretch."""
    angle = outer.angle_deg + np.where(outer.flipped, -1, 1) * inner.angle_deg
    return Pose(outer.scale * inner.scale, angle + 0.0, outer.flipped != inner.flipped, inner.stretch)


def poses_of(matches: Matches) -> list[Pose]:
    """Each match's pose."""
    return [matches.match(index).pose for index in range(len(matches.images))]


def placed(store: MapStore, matches: Matches, centers: np.ndarray, poses: Sequence[Pose]) -> Matches:
    """The matches with other centres and poses, and their other fields as they are."""
    scales, angles, flipped, _ = map(np.array, zip(*poses, strict=True))
    anchors = joined([store.at(0, *each) for each in zip(centers, scales, strict=True)])
    return matches._replace(
        rows=anchors.rows, cols=anchors.cols, scales=scales, angles_deg=angles, flipped=flipped
    )


def nearest_scales(store: MapStore, image: int, scale: float) -> list[float]:
    """The scales of an image's levels, the nearest to `scale` first."""
    return sorted(store.levels[image], key=lambda own: abs(np.log(own / scale)))


def on_levels(store: MapStore, matches: Matches) -> Matches:
    """The matches at the nearest scales that the store holds, so that cutting them filters nothing."""
    poses = [
        pose._replace(scale=nearest_scales(store, image, pose.scale)[0])
        for image, pose in zip(matches.images, poses_of(matches), strict=True)
    ]
    return placed(store, matches, matches.centers(store.size), poses)


def moved(store: MapStore, matches: Matches, offset: np.ndarray, change: Pose) -> Matches:
    """The matches of a box that lies at `offset` from the centre of theirs, in the pose `change`."""
    poses = poses_of(matches)
    centers = matches.centers(store.size) + np.array([pose_matrix(pose) @ offset for pose in poses])
    return placed(store, matches, centers, [composed(pose, change) for pose in poses])


def stroke_offset(template: Template) -> Float[np.ndarray, " 2"]:
    """From the centre of a template's box to that of its strong strokes."""
    middle = np.average([template.rows, template.cols], axis=1, weights=template.weights**4 + 1e-9)
    return middle - (np.array(template.size) - 1) / 2


def held(store: MapStore, matches: Matches, reference: Matches) -> Matches:
    """The matches, one for each image, all moved alike to agree best with those of `reference`.

    Left alone, a box creeps: edges are cleaner at a finer scale, so each search prefers one.
    """
    own = matches.select(reference.images)
    offsets = reference.centers(store.size) - own.centers(store.size)
    offsets = np.linalg.solve([pose_matrix(pose) for pose in poses_of(own)], offsets[..., None])[..., 0]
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


def carried_matches(
    store: MapStore, matches: Matches, centers: Sequence[np.ndarray], poses: Sequence[Pose]
) -> Matches:
    """`carried`, for one match in each crop of a store."""
    frames = zip(matches.centers(store.size), centers, poses, strict=True)
    points = np.array([_to_photo(*frame, store.size) for frame in frames])
    return placed(store, matches, points, list(map(composed, poses, poses_of(matches))))
