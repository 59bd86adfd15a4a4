"""Atoms: the superpixels that regions are made of, and the graph of their borders."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Float32, Int, Shaped
from skimage import filters, measure, segmentation

from abm_jax.images import resize
from abm_jax.parsing.picture import Picture

CUE_PIXELS = 481 * 321  # atoms, edges and texture are found at this size or less; the prior is stated for it
CHROMA_GAIN = 2.5  # a step in chroma looks about this much larger than the same step in luma
_MIN_ATOM_PIXELS = 64  # smaller ones differ by noise alone, and the edge detector believes them
_COMPACTNESS = 20  # the grey levels that count as much as one atom's width


@dataclass(frozen=True, eq=False)
class Atoms:
    """A partition of a grid into connected atoms. A border joins two atoms that touch."""

    labels: Int[np.ndarray, "rows cols"]
    borders: Int[np.ndarray, "borders 2"]
    steps: Int[np.ndarray, "steps 2"]  # the pairs of neighbouring pixels that straddle a border
    border_of_step: Int[np.ndarray, "steps"]

    @classmethod
    def from_labels(cls, labels: Int[np.ndarray, "rows cols"]) -> "Atoms":
        """Each connected piece of a label map becomes an atom."""
        labels = measure.label(labels, background=-1, connectivity=1).astype(np.int32) - 1
        index = np.arange(labels.size).reshape(labels.shape)
        across, down = index[:, :-1][np.diff(labels, axis=1) != 0], index[:-1][np.diff(labels, axis=0) != 0]
        steps = np.concatenate([np.c_[across, across + 1], np.c_[down, down + labels.shape[1]]])
        count = int(labels.max()) + 1
        keys, border_of_step = np.unique(np.sort(labels.ravel()[steps]) @ [count, 1], return_inverse=True)
        return cls(labels, np.stack(np.divmod(keys, count), axis=1), steps, border_of_step)

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def areas(self) -> Int[np.ndarray, "atoms"]:
        return np.bincount(self.labels.ravel())

    @property
    def lengths(self) -> Int[np.ndarray, "borders"]:
        return np.bincount(self.border_of_step)

    def means(self, maps: Float[np.ndarray, "rows cols n"]) -> Float[np.ndarray, "atoms n"]:
        """The mean of each map over each atom."""
        sums = [np.bincount(self.labels.ravel(), plane.ravel()) for plane in np.moveaxis(maps, 2, 0)]
        return np.stack(sums, axis=1) / self.areas[:, None]

    def along_borders(self, plane: Float[np.ndarray, "rows cols"]) -> Float[np.ndarray, "borders"]:
        """The mean of a map along each border."""
        return np.bincount(self.border_of_step, plane.ravel()[self.steps].mean(axis=1)) / self.lengths


def perceived(values: Float32[np.ndarray, "*shape channels"]) -> Float32[np.ndarray, "*shape channels"]:
    """Values in which distance is roughly the difference that one sees."""
    return values * np.array([1, CHROMA_GAIN, CHROMA_GAIN], np.float32)[: values.shape[-1]]


def cue_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """The grid on which the cues of a picture are found."""
    zoom = min(1.0, (CUE_PIXELS / (shape[0] * shape[1])) ** 0.5)
    return max(1, round(shape[0] * zoom)), max(1, round(shape[1] * zoom))


def cue_image(picture: Picture) -> Float32[np.ndarray, "cue_rows cue_cols channels"]:
    """The picture as the bottom-up cues see it."""
    size = cue_shape(picture.shape)
    return perceived(np.stack([resize(plane, size) for plane in np.moveaxis(picture.values, 2, 0)], axis=-1))


def find_atoms(cues: Float32[np.ndarray, "rows cols channels"], n_atoms: int) -> Atoms:
    """Cut the picture into about `n_atoms` superpixels, by SLIC."""
    count = min(n_atoms, cues[..., 0].size // _MIN_ATOM_PIXELS)
    if count < 2:
        return Atoms.from_labels(np.zeros(cues.shape[:2], int))
    for compactness in _COMPACTNESS * 2 ** np.arange(5):  # in harsh noise, only stiff superpixels stay whole
        labels = segmentation.slic(
            cues,
            count,
            compactness=compactness / max(float(np.ptp(cues)), 1),  # SLIC stretches the values to 0..1
            max_num_iter=5,
            sigma=0.5,
            convert2lab=False,
            enforce_connectivity=False,
        )
        pieces = measure.label(labels, connectivity=1)
        large = np.bincount(pieces.ravel())[pieces] >= 0.2 * labels.size / count
        if large.mean() > 0.6:
            break
    # SLIC would give each crumb to any neighbour. Flooding the slopes keeps it on its own side of an edge.
    slope = sum(filters.sobel(plane) ** 2 for plane in np.moveaxis(cues, 2, 0))
    return Atoms.from_labels(segmentation.watershed(slope, pieces * large))


def enlarged(labels: Shaped[np.ndarray, "rows cols"], shape: tuple[int, int]) -> Shaped[np.ndarray, "_ _"]:
    """A map on another grid, each pixel taken from the nearest."""
    rows, cols = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(labels.shape, shape, strict=True)
    )
    return labels[rows][:, cols]
