"""From what a shape model infers on its grid to a label for every pixel of the photograph."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float32
from scipy.ndimage import gaussian_filter

from abm_jax.drawable import Drawable
from abm_jax.images import Colour, load_colour
from abm_jax.learning.engine import checked_count
from abm_jax.parallel import thread_map
from abm_jax.progress import progress_bar
from abm_jax.saving import Savable
from abm_jax.shape import palette
from abm_jax.shape.appearance import Appearance
from abm_jax.shape.masks import MAX_LABELS, Labels, picture_sources, stretched, strongest
from abm_jax.soundness import Sound, require

# Given the cells' histograms of a batch of photographs: each label's probability under the inferred shape
# (n, labels, rows, cols), and each look's histogram (n, looks, bins).
Inference = Callable[[np.ndarray], tuple[Any, Any]]

_EVIDENCE_BLUR_PX = 1.0


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Segmentation(Drawable, Savable, Sound):
    """A photograph divided into background and parts.

    Attributes:
        labels: For each pixel of the photograph, 0 on the background and else its part.
        probabilities: Of each label, at the model's working size.
        shape: The same under the inferred shape alone, on the model's grid.
        photo: The photograph at the working size.
    """

    labels: Labels
    probabilities: Float32[np.ndarray, "labels small_rows small_cols"]
    shape: Float32[np.ndarray, "labels grid_rows grid_cols"]
    photo: Float32[np.ndarray, "small_rows small_cols 3"]

    plots_module = "abm_jax.plot.segmentation"

    def __post_init__(self) -> None:
        for array in (self.labels, self.probabilities, self.shape, self.photo):
            array.flags.writeable = False

    @property
    def mask(self) -> Bool[np.ndarray, "rows cols"]:
        """True on the object."""
        return self.labels > 0

    def check_relations(self) -> None:
        require(len(self.shape) <= MAX_LABELS, f"there are over {MAX_LABELS} labels")
        require((self.labels >= 0) & (self.labels < len(self.shape)), "a pixel has an unknown label")

    def __repr__(self) -> str:
        rows, cols = self.labels.shape
        return f"Segmentation({rows}×{cols}, {len(self.shape)} labels, {self.mask.mean():.0%} object)"


def check_counts(most: int = 10_000, /, **counts: Any) -> None:
    """Refuse by name whatever is not a whole number from 1 to `most`."""
    for name, count in counts.items():
        checked_count(count, name, 1, most)


def segment_with(
    infer: Inference,
    images: Any,
    appearance: Appearance,
    grid: tuple[int, int],
    *,
    batch: int,
    n_superpixels: int | None,
    progress: bool,
) -> list[Segmentation]:
    """Read, infer and label, `batch` photographs at a time, so that one program serves any number."""
    if n_superpixels is not None:
        check_counts(n_superpixels=n_superpixels)
    sources = picture_sources(images)

    def read(source: Any) -> tuple[tuple[int, ...], Colour, np.ndarray]:
        photo = load_colour(source)
        small = palette.working_copy(photo, grid)
        return photo.shape, small, palette.bins_of(small, appearance.palette)

    def segment(start: int) -> list[Segmentation]:
        photos = [read(source) for source in sources[start : start + batch]]
        cells = np.stack([palette.cell_histograms(bins, len(appearance.palette)) for *_, bins in photos])
        shapes, histograms = map(np.array, infer(np.resize(cells, (batch, *cells.shape[1:]))))
        results = []
        for (size, small, bins), shape, own in zip(photos, shapes, histograms, strict=False):
            looks = np.asarray(appearance.looks)[:, palette.cell_numbers(bins.shape)]
            chances = _pixel_probabilities(shape, own[looks, bins], appearance.power)
            chances = chances if n_superpixels is None else pooled(chances, small, n_superpixels)
            labels = strongest(stretched(chances, size))
            results.append(Segmentation(labels=labels, probabilities=chances, shape=shape, photo=small))
        bar.update(len(results))
        return results

    with progress_bar(len(sources), "Segmenting", "image", shown=progress) as bar:
        return [one for some in thread_map(segment, range(0, len(sources), batch)) for one in some]


def _pixel_probabilities(shape: np.ndarray, likelihoods: np.ndarray, power: float) -> np.ndarray:
    """The shape, enlarged to the working size, meets the colours there."""
    evidence = gaussian_filter(np.log(likelihoods + 1e-5), _EVIDENCE_BLUR_PX, axes=(1, 2))
    prior = np.stack(list(stretched(shape, evidence.shape[1:])))
    joint = (prior + 1e-9) * np.exp(power * (evidence - evidence.max(axis=0)))
    return (joint / joint.sum(axis=0)).astype(np.float32)


def pooled(probabilities: np.ndarray, photo: Colour, n_superpixels: int) -> np.ndarray:
    """Each pixel's probabilities replaced by their mean over its SLIC superpixel."""
    from skimage.segmentation import slic

    regions = slic(photo, n_segments=n_superpixels, start_label=0)
    sizes = np.bincount(regions.ravel()).clip(1)
    means = [np.bincount(regions.ravel(), plane.ravel()) / sizes for plane in probabilities]
    return np.array(means, np.float32)[:, regions]
