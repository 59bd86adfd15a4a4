"""What the two methods of synthesis share: checking the example, its colours, and the result."""

import dataclasses
import os
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from abm_jax.drawable import Drawable
from abm_jax.image_files import write_image
from abm_jax.images import ImageLike, checked_size, load_channels
from abm_jax.learning.engine import checked_count
from abm_jax.parallel import round_up
from abm_jax.saving import Savable
from abm_jax.soundness import Sound, require

MIN_SIDE_PX = 16
MAX_PIXELS = 2048**2
_NO_VARIANCE = 1e-8  # of a colour component, as a share of the first one's


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TextureSample(Drawable, Savable, Sound):
    """A new image, the example that it imitates, and its method's error after each iteration.

    Both images are (rows, cols), or (rows, cols, 3) in colour, and have one range of values.
    """

    image: Float[np.ndarray, "rows cols ..."]
    example: Float[np.ndarray, "_rows _cols ..."]
    errors: Float[np.ndarray, " iterations"]
    method: str

    may_be_empty = ("iterations",)

    def check_relations(self) -> None:
        channels = {self.image.shape[2:], self.example.shape[2:]}
        require(
            channels in ({()}, {(3,)}), "the image and its example must both be grey, or both have 3 channels"
        )

    def __repr__(self) -> str:
        shape = "×".join(map(str, self.image.shape))
        error = f", error {self.errors[-1]:.2g}" if len(self.errors) else ""
        return f"TextureSample({self.method}, {shape}, {len(self.errors)} iterations{error})"

    def save_image(self, path: str | os.PathLike) -> None:
        """Write 8 bits a channel, in the format of the name's suffix. A range beyond 0..1 is scaled."""
        low, high = min(self.example.min(), 0), max(self.example.max(), 1)
        write_image(np.rint(255 * (self.image - low) / (high - low)).astype(np.uint8), path)


class Request(NamedTuple):
    """An example, and the size of the sample that is wanted."""

    example: Float[np.ndarray, "rows cols channels"]
    size: tuple[int, int]

    @classmethod
    def of(cls, example: ImageLike, size: tuple[int, int] | None) -> "Request":
        """Load and check. An example whose channels are equal counts as grey."""
        channels = load_channels(example)
        rows, cols = channels[0].shape
        size = (rows, cols) if size is None else checked_size(size)
        if min(rows, cols) < MIN_SIDE_PX:
            raise ValueError(
                f"an example of {rows}×{cols} pixels is too small: each side needs {MIN_SIDE_PX}"
            )
        for what, shape in (("an example", (rows, cols)), ("a sample", size)):
            if shape[0] * shape[1] > MAX_PIXELS:
                raise ValueError(
                    f"{what} of {shape[0]}×{shape[1]} pixels is over the limit of 2048×2048; make it smaller"
                )
        is_grey = all(np.array_equal(channels[0], channel) for channel in channels[1:])
        return cls(np.stack(channels[:1] if is_grey else channels, axis=-1), size)

    def canvas(self, least_px: int, step_px: int = 2) -> tuple[int, int]:
        """The size to work at: that of the sample, enlarged to suit a pyramid."""
        rows, cols = (round_up(max(side, least_px), step_px) for side in self.size)
        if rows * cols > 2 * MAX_PIXELS:
            raise ValueError(
                "a sample of {}×{} pixels is too narrow for its length: ".format(*self.size)
                + f"it would be made at {rows}×{cols}, far over the limit of 2048×2048"
            )
        return rows, cols

    def components(self) -> tuple[Float[np.ndarray, "n rows cols"], Float[np.ndarray, "n channels"]]:
        """The principal components of the colours, largest first, and their axes. A flat image has none."""
        centred = self.example - self._mean()
        pixels = centred.reshape(-1, centred.shape[-1])
        variances, axes = np.linalg.eigh(pixels.T @ pixels)
        is_flat = not np.ptp(self.example, axis=(0, 1)).any()
        axes = axes.T[(variances > _NO_VARIANCE * variances[-1]) & (not is_flat)][::-1]
        axes = axes * np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        return np.einsum("nk,rck->nrc", axes, centred).astype(np.float32), axes

    def _mean(self) -> Float[np.ndarray, " channels"]:
        return self.example.mean(axis=(0, 1), dtype=np.float64)

    def sample(
        self, planes: list[np.ndarray], axes: np.ndarray, errors: list[float], method: str
    ) -> TextureSample:
        """The result, from a new image of each component."""
        image = np.broadcast_to(self._mean(), (*self.size, self.example.shape[-1]))
        for plane, axis in zip(planes, axes, strict=True):
            image = image + plane[: self.size[0], : self.size[1], None] * axis
        image = image.clip(self.example.min(axis=(0, 1)), self.example.max(axis=(0, 1))).astype(np.float32)
        kept = 0 if image.shape[-1] == 1 else slice(None)
        return TextureSample(image[..., kept], self.example[..., kept], np.array(errors, np.float32), method)


def generator(seed: int) -> np.random.Generator:
    """The random numbers of one synthesis."""
    return np.random.default_rng(checked_count(seed, "seed", 0, 2**64 - 1))
