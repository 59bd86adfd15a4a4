"""The SUM1 maps of aligned images, in the host's memory, and the shared sketch over them on its cores."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from abm_jax.core import butterflies, filters, pursuit
from abm_jax.core.config import Config
from abm_jax.parallel import N_THREADS, aligned_zeros, one_core_jit, round_up, thread_map
from abm_jax.progress import progress_bar
from abm_jax.template import MAX_SIDE_PX

MAX_MAP_BYTES = 16 * 2**30
_CHUNK = 4  # images pooled in one call; every bucket of images is a multiple of it

_pool_images = one_core_jit(pursuit.pool_images)
_pursue = one_core_jit(pursuit.pursue, static_argnames="capacity")


@one_core_jit
def _sum1(image: Float[Array, "rows cols"], config: Config) -> Float[Array, "orientations rows cols"]:
    """`filters.sum1` in a program that takes longer to compile and less to run, as many images repay."""
    (rows, cols), radius = image.shape, config.filter_radius
    if not butterflies.suits(rows + 2 * radius, config):
        return filters.sum1(image, config)
    shape = butterflies.fast_shape(rows + 2 * radius, cols + 2 * radius, config)
    padded = jnp.pad(filters.standardise(image), radius, mode="reflect")
    padded = jnp.pad(padded, [(0, wanted - side) for wanted, side in zip(shape, padded.shape, strict=True)])
    energy, inside = butterflies.column_energy(padded, config), np.s_[radius : radius + rows, :cols]
    return filters.saturate(filters.normalise(energy, config, inside), config.saturation)


def image_capacity(n_images: int) -> int:
    """Room for some images, in few enough sizes that programs are shared."""
    return round_up(n_images, max(2 * _CHUNK, 2 ** (n_images.bit_length() - 3)))


def check_room(n_images: int, size: tuple[int, int], config: Config) -> tuple[int, ...]:
    """The shape of the images' padded maps, unless that is past the limits."""
    shape = (image_capacity(n_images), config.n_orientations, *(side + 2 * config.max_shift for side in size))
    if max(size) > MAX_SIDE_PX or 4 * np.prod(shape) > MAX_MAP_BYTES:
        raise ValueError(
            f"{n_images} images of {size[0]}×{size[1]} are past the limit of {MAX_SIDE_PX} pixels a side "
            f"and {MAX_MAP_BYTES >> 30} GiB of maps; give a size, as about 100 pixels a side works best"
        )
    return shape


class TrainingMaps:
    """The SUM1 maps of aligned images, laid out so that any number of sketches read them in place.

    Write into `sum1`, which is (images, orientations, rows, cols).
    """

    def __init__(self, n_images: int, size: tuple[int, int], config: Config) -> None:
        shift = config.max_shift
        self.config, self.size = config, size
        self.padded = aligned_zeros(check_room(n_images, size, config))
        self.sum1 = self.padded[:n_images, :, shift : shift + size[0], shift : shift + size[1]]

    @classmethod
    def from_images(
        cls, images: Float[np.ndarray, "images rows cols"], config: Config, *, progress: bool = False
    ) -> "TrainingMaps":
        """Filter the images."""
        maps = cls(len(images), (images.shape[1], images.shape[2]), config)
        with progress_bar(len(images), "filtering", "image", shown=progress) as bar:

            def fill(index: int) -> None:
                maps.sum1[index] = _sum1(images[index], config)
                bar.update()

            thread_map(fill, range(len(images)))
        return maps

    def pursue(
        self, shares: Float[np.ndarray, " capacity"], limits: tuple, capacity: int
    ) -> tuple[pursuit.Pick, Array]:
        """`pursuit.pursue`, whose `allowed`, `n_elements` and `least_response` are the `limits`."""
        chunks = [slice(first, first + _CHUNK) for first in range(0, len(shares), _CHUNK)]
        chunks = [chunk for chunk in chunks if shares[chunk].any()]

        def pool(chunk: slice) -> np.ndarray:
            return np.asarray(_pool_images(self.padded[chunk], shares[chunk], self.config))

        pooled = np.zeros((self.config.n_orientations, *self.size), np.float32)
        for first in range(0, len(chunks), 8 * N_THREADS):
            for part in thread_map(pool, chunks[first : first + 8 * N_THREADS]):
                pooled += part
        return _pursue(self.padded, shares, pooled, *limits, self.config, capacity=capacity)
