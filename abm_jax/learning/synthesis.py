"""Shared matching pursuit: a template of Gabors and DoGs from which the images can be rebuilt.

Shared sketch zeroes the responses that an element overlaps. Here the element's projection is subtracted
from the image instead, and the residual is filtered again, so that later elements correct earlier ones.
"""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from abm_jax.drawable import Drawable
from abm_jax.images import ImagesLike, load_images
from abm_jax.learning.dictionary import Dictionary, atoms
from abm_jax.learning.engine import checked_count
from abm_jax.learning.matching import MatchingPursuit
from abm_jax.progress import progress_bar
from abm_jax.saving import Savable
from abm_jax.template import MAX_ELEMENTS

MAX_PIXELS = 4_000_000  # of all images together; each takes a float for every plane
DEFAULT_DICTIONARY = Dictionary()


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Synthesis(Drawable, Savable):
    """A shared template of Gabors and DoGs, and how each image is built from it.

    Attributes:
        elements: The (plane, row, col) of each, in the order of selection. `Dictionary` numbers the planes.
        deformed: The same, as each element moved in each image.
        coefficients: Of the cosine and the sine, in grey levels.
        means: Each image's mean grey, with which its reconstruction starts.
        errors: The share of each image's variance that is left by the first 0, 1, 2 … elements.
    """

    elements: Int[np.ndarray, "elements 3"]
    deformed: Int[np.ndarray, "elements images 3"]
    coefficients: Float[np.ndarray, "elements images 2"]
    means: Float[np.ndarray, " images"]
    errors: Float[np.ndarray, "counts images"]
    size: tuple[int, int]
    dictionary: Dictionary

    def __post_init__(self) -> None:
        for values in (self.elements, self.deformed, self.coefficients, self.means, self.errors):
            values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.elements)

    def __repr__(self) -> str:
        images = f"{len(self.means)} of {self.size[0]}×{self.size[1]}"
        return f"Synthesis({len(self)} elements, {images}, {self.errors[-1].mean():.1%} of the variance left)"

    def reconstruct(self, n_elements: int | None = None) -> Float[np.ndarray, "images rows cols"]:
        """The images rebuilt from their first `n_elements`, by default all."""
        if n_elements is not None and not 0 <= n_elements <= len(self):
            raise ValueError(f"n_elements must be from 0 to {len(self)}, not {n_elements}")
        filters = atoms(self.dictionary)
        side, (rows, cols) = filters.shape[-1], self.size
        canvases = np.zeros((len(self.means), rows + side, cols + side), np.float32)
        for step, image in np.ndindex(self.deformed[:n_elements].shape[:2]):
            (plane, row, col), (cosine, sine) = self.deformed[step, image], self.coefficients[step, image]
            atom = filters[plane]
            canvases[image, row : row + side, col : col + side] += cosine * atom.real + sine * atom.imag
        return canvases[:, side // 2 :, side // 2 :][:, :rows, :cols] + self.means[:, None, None]


def synthesise(
    images: ImagesLike,
    *,
    n_elements: int = 300,
    dictionary: Dictionary = DEFAULT_DICTIONARY,
    size: tuple[int, int] | None = None,
    progress: bool = False,
) -> Synthesis:
    """Represent roughly aligned images by the same elements, each image with its own moves and coefficients.

    Args:
        images: As for `learn`. With one image nothing needs to move, and this is plain matching pursuit.
        n_elements: A few hundred make a picture of 100×100 recognisable.
        dictionary: The filters and their freedom.
        size: The box into which the images are fitted; by default their median size.
        progress: Whether long work shows a bar on the terminal.
    """
    n_elements = checked_count(n_elements, "n_elements", most=MAX_ELEMENTS)
    crops = load_images(images, size=size)
    if crops.size > MAX_PIXELS:
        raise ValueError(f"the images have more than {MAX_PIXELS:,} pixels; give a size of about (100, 100)")
    if not np.ptp(crops, axis=(1, 2)).any():
        raise ValueError("the images are blank: there is nothing to rebuild")
    means = crops.mean(axis=(1, 2), dtype=float).astype(np.float32)
    residuals = crops - means[:, None, None]
    variances = (residuals**2).mean(axis=(1, 2))
    searched = dictionary if len(crops) > 1 else dataclasses.replace(dictionary, max_shift=0, max_turn=0)
    pursuit, picks = MatchingPursuit(residuals, searched), []
    with progress_bar(n_elements, "pursuing", "element", shown=progress) as bar:
        for _ in range(n_elements):
            picks.append((*pursuit.step(), (residuals**2).mean(axis=(1, 2))))
            bar.update()
    elements, deformed, coefficients, left = map(np.array, zip(*picks, strict=True))
    return Synthesis(
        elements=elements,
        deformed=deformed,
        coefficients=coefficients,
        means=means,
        errors=np.vstack([variances, left]) / np.where(variances > 0, variances, 1),
        size=(crops.shape[1], crops.shape[2]),
        dictionary=dictionary,
    )
