"""The pixels that a parse explains: luma and chroma from 0 to 255, at a size that the chain can afford."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float32, UInt8

from abm_jax.images import ImageLike, load_channels, resize

MAX_PIXELS = 2_000_000  # larger photographs are reduced to this
# JPEG's YCbCr, without its offsets. Luma is the grey of `load_image`.
_FROM_RGB = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_FAINTEST_CHROMA = 1.0  # a picture with none above this is grey


@dataclass(frozen=True, eq=False)
class Picture:
    """A photograph ready for parsing. Its channels are luma, and two of chroma unless it is grey."""

    values: Float32[np.ndarray, "rows cols channels"] = field(repr=False)
    original_shape: tuple[int, int]

    @property
    def grey(self) -> Float32[np.ndarray, "rows cols"]:
        return self.values[..., 0]

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]


def prepare(image: ImageLike | Picture, *, max_pixels: int = MAX_PIXELS) -> Picture:
    """Load a picture for parsing, reduced if it has more than `max_pixels`. A `Picture` passes through.

    Floats are read as 0..1, or else as 0..255; any other range is stretched to fit.
    """
    if isinstance(image, Picture):
        return image
    if max_pixels < 1:
        raise ValueError(f"max_pixels must be positive, not {max_pixels}")
    channels = load_channels(image)
    rows, cols = channels[0].shape
    low, high = min(float(c.min()) for c in channels), max(float(c.max()) for c in channels)
    zoom = min(1.0, (max_pixels / (rows * cols)) ** 0.5)
    size = max(1, int(rows * zoom)), max(1, int(cols * zoom))
    values = np.stack([resize(channel, size) for channel in channels], axis=-1)
    if low >= -0.25 and high <= 1.25:  # resampled or noisy pictures overshoot a little
        values = values * 255
    elif low < -64 or high > 320:
        values = (values - low) * (255 / ((high - low) or 1))
    values = values.clip(0, 255)
    if len(channels) == 3:
        values = values @ _FROM_RGB.T.astype(np.float32)
        if np.abs(values[..., 1:]).max() < _FAINTEST_CHROMA:
            values = values[..., :1]
    return Picture(np.ascontiguousarray(values), (rows, cols))


def to_rgb(values: Float32[np.ndarray, "*shape channels"]) -> UInt8[np.ndarray, "*shape 3"]:
    """Turn luma, with or without chroma, into 8-bit colour."""
    rgb = values @ np.linalg.inv(_FROM_RGB).T[: values.shape[-1]].astype(np.float32)
    return rgb.clip(0, 255).round().astype(np.uint8)
