"""Shared matching pursuit: a template of Gabors and DoGs from which the images can be rebuilt.

Shared sketch zeroes the responses that an element overlaps. Here the element's projection is subtracted
from the image instead, and the residual is filtered again, so that later elements correct earlier ones.
"""

import dataclasses
import numbers
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float, Int

from abm_jax.core import pooling
from abm_jax.core.elements import Elements, paste, window
from abm_jax.core.filters import fast_fft_length
from abm_jax.drawable import Drawable
from abm_jax.images import ImagesLike, load_images
from abm_jax.learning.dictionary import Dictionary, atoms, moves, stacked
from abm_jax.parallel import one_core_jit
from abm_jax.progress import progress_bar
from abm_jax.saving import Savable
from abm_jax.template import MAX_ELEMENTS

MAX_PIXELS = 4_000_000  # of all images together; each takes a float for every plane
DEFAULT_DICTIONARY = Dictionary()
_UNMOVED_SHARE = 1e-4  # breaks ties towards the element that needs the least movement
_RIDGE = 1e-6  # a DoG has no sine, and the border may cut a pair down to almost one function


class _Tables(NamedTuple):
    spectra: list[Complex[Array, "_ _ _"]]
    atoms: Complex[Array, "planes side side"]
    moves: Int[Array, "planes moves 3"]


def _tables(dictionary: Dictionary, size: tuple[int, ...]) -> _Tables:
    spectra = []
    for filters in map(stacked, dictionary.groups()):  # apart, so that a wide DoG slows no Gabor
        radius = filters.shape[-1] // 2
        shape = [fast_fft_length(max(side, radius + 1) + radius) for side in size]
        padded = np.pad(filters, [(0, 0), *((0, side - filters.shape[-1]) for side in shape)])
        spectra.append(np.fft.fft2(np.roll(padded, (-radius, -radius), axis=(1, 2)), norm="forward"))
    return jax.device_put(_Tables(spectra, atoms(dictionary), moves(dictionary)))  # type: ignore[arg-type]


def _energies(residual: Float[Array, "rows cols"], tables: _Tables) -> Float[Array, "planes rows cols"]:
    """The raw energy of every filter, with 0 outside the image."""
    rows, cols = residual.shape

    def of_group(spectra: Array) -> Array:
        spectrum = jnp.fft.fft2(residual, spectra.shape[1:]).conj()

        def of_plane(own: Array) -> Array:
            response = jnp.fft.fft2(lax.optimization_barrier(spectrum * own))[:rows, :cols]
            return response.real**2 + response.imag**2

        return lax.map(of_plane, spectra)

    return jnp.concatenate([of_group(spectra) for spectra in tables.spectra])


def _pooled(energies: Float[Array, "planes rows cols"], dictionary: Dictionary) -> Array:
    """Each element's greatest energy over its moves."""
    if not (dictionary.max_shift or dictionary.max_turn):
        return energies
    count, side = dictionary.n_orientations, 2 * dictionary.max_shift + 1
    parts = [
        pooling.max1(energies[index * count : (index + 1) * count], config)
        for index, config in enumerate(dictionary.configs)
    ]
    dogs = energies[dictionary.n_gabors :]
    for span in [(1, side, 1), (1, 1, side)]:
        dogs = lax.reduce_window(dogs, -jnp.inf, lax.max, span, (1, 1, 1), "SAME")
    return jnp.concatenate([*parts, dogs]) + _UNMOVED_SHARE * energies


def _subtract(residual: Array, atom: Array, row: Array, col: Array) -> tuple[Array, Array]:
    """The residual less its projection on the part of the pair inside the image, and the two coefficients."""
    radius = len(atom) // 2
    canvas = jnp.zeros((2, *(side + 2 * radius for side in residual.shape)), residual.dtype)
    canvas = paste(canvas, jnp.stack([atom.real, atom.imag]), (row, col))
    pair = window(canvas, (radius, radius), residual.shape).reshape(2, -1)
    with jax.default_matmul_precision("highest"):
        coefficients = jnp.linalg.solve(
            pair @ pair.T + _RIDGE * jnp.eye(2, dtype=pair.dtype), pair @ residual.ravel()
        )
        return residual - (coefficients @ pair).reshape(residual.shape), coefficients


@one_core_jit
def _step(residuals: Array, tables: _Tables, dictionary: Dictionary) -> tuple[Array, tuple[Array, ...]]:
    """Select one element, move it in each image, and subtract it there."""

    def add_image(total: Array, residual: Array) -> tuple[Array, Array]:
        energies = _energies(residual, tables)
        return total + _pooled(energies, dictionary), energies

    nothing = jnp.zeros((len(tables.atoms), *residuals.shape[1:]), residuals.dtype)
    total, energies = lax.scan(add_image, nothing, residuals)
    plane = total.max(axis=(1, 2)).argmax()
    row, col = jnp.divmod(total[plane].argmax(), total.shape[2])
    versions = tables.moves[plane] + jnp.array([0, row, col])
    deformed = versions[pooling.read(energies, Elements(*versions.T)).argmax(axis=1)]
    planes, rows, cols = deformed.T
    residuals, coefficients = jax.vmap(_subtract)(residuals, tables.atoms[planes], rows, cols)
    return residuals, (jnp.array([plane, row, col]), deformed, coefficients, (residuals**2).mean(axis=(1, 2)))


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
    if not (isinstance(n_elements, numbers.Integral) and 1 <= n_elements <= MAX_ELEMENTS):
        raise ValueError(f"n_elements must be a whole number from 1 to {MAX_ELEMENTS}, not {n_elements!r}")
    crops = load_images(images, size=size)
    if crops.size > MAX_PIXELS:
        raise ValueError(f"the images have more than {MAX_PIXELS:,} pixels; give a size of about (100, 100)")
    if not np.ptp(crops, axis=(1, 2)).any():
        raise ValueError("the images are blank: there is nothing to rebuild")
    means = crops.mean(axis=(1, 2), dtype=float).astype(np.float32)
    residuals = crops - means[:, None, None]
    variances = (residuals**2).mean(axis=(1, 2))
    searched = dictionary if len(crops) > 1 else dataclasses.replace(dictionary, max_shift=0, max_turn=0)
    tables, picks = _tables(searched, crops.shape[1:]), []
    with progress_bar(n_elements, "pursuing", "element", shown=progress) as bar:
        for _ in range(n_elements):
            residuals, pick = _step(residuals, tables, searched)
            picks.append(jax.device_get(pick))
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
