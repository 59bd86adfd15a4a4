"""Gaussian and Laplacian pyramids (Burt and Adelson, 1983), with the filter, gain and borders of pyrtools."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from abm_jax.drawable import Drawable
from abm_jax.images import ImageLike, load_image
from abm_jax.learning.engine import checked_count
from abm_jax.saving import Savable
from abm_jax.soundness import Sound, require

_TAPS = tuple(2**0.5 * tap / 16 for tap in (1, 4, 6, 4, 1))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GaussianPyramid(Drawable, Savable, Sound):
    """Ever smaller and more blurred copies of an image. Each level is twice as bright as the one before."""

    levels: tuple[Float[np.ndarray, "_rows _cols"], ...]

    def check_relations(self) -> None:
        require(len(self.levels), "the pyramid has no levels")
        shapes = np.array([level.shape for level in self.levels])
        require(shapes[1:] == (shapes[:-1] + 1) // 2, "each level must be half the size of the one before")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join('×'.join(map(str, x.shape)) for x in self.levels)})"

    def reconstruct(self) -> Float[np.ndarray, "rows cols"]:
        """The image, which is the first level."""
        return self.levels[0]


class LaplacianPyramid(GaussianPyramid):
    """What each level of the Gaussian pyramid adds to the next, and last the coarsest level itself."""

    def reconstruct(self) -> Float[np.ndarray, "rows cols"]:
        """The image: expand and add, from coarse to fine."""
        return np.asarray(_collapse(self.levels))


def _blur(image: Float[Array, "rows cols"]) -> Float[Array, "rows cols"]:
    for _ in range(2):
        padded = jnp.pad(image, ((2, 2), (0, 0)), mode="reflect")
        image = jnp.transpose(sum(tap * padded[k : k + len(image)] for k, tap in enumerate(_TAPS)))
    return image


def _expand(coarse: Float[Array, "_rows _cols"], shape: tuple[int, ...]) -> Float[Array, "rows cols"]:
    return _blur(jnp.zeros(shape, coarse.dtype).at[::2, ::2].set(coarse))


@functools.partial(jax.jit, static_argnames=("n_levels", "differences"))
def _levels(image: Float[Array, "rows cols"], n_levels: int, differences: bool) -> list[Array]:
    levels = []
    for _ in range(n_levels - 1):
        coarse = _blur(image)[::2, ::2]
        levels.append(image - _expand(coarse, image.shape) if differences else image)
        image = coarse
    return [*levels, image]


@jax.jit
def _collapse(levels: tuple[Array, ...]) -> Float[Array, "rows cols"]:
    return functools.reduce(lambda coarse, detail: detail + _expand(coarse, detail.shape), levels[::-1])


def _build(image: ImageLike, n_levels: int | None, differences: bool) -> tuple[np.ndarray, ...]:
    grey = load_image(image)
    most = 1 + (min(grey.shape) // len(_TAPS)).bit_length()
    name = "for {}×{} pixels, n_levels".format(*grey.shape)
    n_levels = most if n_levels is None else checked_count(n_levels, name, 1, most)
    return tuple(map(np.asarray, _levels(grey, n_levels, differences)))


def gaussian_pyramid(image: ImageLike, *, n_levels: int | None = None) -> GaussianPyramid:
    """Blur with (1, 4, 6, 4, 1) and halve, by default for as long as the filter fits in the image."""
    return GaussianPyramid(_build(image, n_levels, differences=False))


def laplacian_pyramid(image: ImageLike, *, n_levels: int | None = None) -> LaplacianPyramid:
    """Split an image of any size into octaves of detail."""
    return LaplacianPyramid(_build(image, n_levels, differences=True))
