"""Box features of small windows, after Viola and Jones, on grey levels and on oriented gradients.

A feature is the mean of one box less the mean of another, over the window's standard deviation.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from PIL import Image

from abm_jax.images import Grey

Size = tuple[int, int]
Features = Int[np.ndarray, "features 2 5"]  # two boxes: channel, top, left, bottom, right
Tables = Int[np.ndarray, "channels *windows rows cols"]
Reader = Callable[[Any, Any, Any], np.ndarray]  # the tables at (channel, row, col) of each window

_GREY, _SQUARE, _MAGNITUDE, _N_CHANNELS = 0, 1, 2, 7  # four orientations follow the magnitude
_LEVELS = 1023
_LEAST_CONTRAST = 0.015 * _LEVELS  # keeps the noise of a flat window small
_LEVELS_PER_OCTAVE = 4


def integral_tables(images: Float[np.ndarray, "*windows rows cols"]) -> Tables:
    """Running sums of each channel, less the outermost pixels. They wrap around, so box sums stay exact."""
    levels = np.asarray(images, np.float32) * _LEVELS
    down = levels[..., 2:, 1:-1] - levels[..., :-2, 1:-1]
    across = levels[..., 1:-1, 2:] - levels[..., 1:-1, :-2]
    magnitude = np.sqrt(down * down + across * across)
    straight = (across * across - down * down) / (magnitude + 1e-3)  # magnitude × cos 2θ
    diagonal = 2 * across * down / (magnitude + 1e-3)
    tables = np.zeros((_N_CHANNELS, *levels.shape[:-2], levels.shape[-2] - 1, levels.shape[-1] - 1), np.int32)
    inner = tables[..., 1:, 1:]
    inner[_GREY], inner[_MAGNITUDE] = levels[..., 1:-1, 1:-1], magnitude
    inner[_SQUARE] = inner[_GREY] ** 2
    for channel, signed in enumerate((straight, -straight, diagonal, -diagonal), _MAGNITUDE + 1):
        inner[channel] = np.maximum(signed, 0)
    np.cumsum(tables, axis=-1, out=tables)
    for row in range(1, tables.shape[-2]):  # several times as fast as cumsum along this axis
        tables[..., row, :] += tables[..., row - 1, :]
    return tables


def _mean(read: Reader, box: Any) -> np.ndarray:
    channel, top, left, bottom, right = box
    total = read(channel, bottom, right) - read(channel, top, right)
    total -= read(channel, bottom, left)
    total += read(channel, top, left)
    area = np.maximum((bottom - top) * (right - left), 1).astype(np.float32)
    return total.astype(np.float32) / area[..., None]


def contrast(read: Reader, size: Size) -> np.ndarray:
    """What each window's features are divided by."""
    mean, square = (
        _mean(read, np.array([kind, 0, 0, size[0] - 2, size[1] - 2])) for kind in (_GREY, _SQUARE)
    )
    return np.sqrt(np.maximum(square - mean * mean, 0)) + np.float32(_LEAST_CONTRAST)


def differences(read: Reader, features: Int[np.ndarray, "*features 2 5"]) -> np.ndarray:
    """The features of each window, before the division."""
    return _mean(read, features[..., 0, :].T) - _mean(read, features[..., 1, :].T)


def patch_features(patches: Float[np.ndarray, "n rows cols"]) -> Callable[[Features], np.ndarray]:
    """A function from features to their values in these windows, as (n, features)."""
    tables = np.ascontiguousarray(np.moveaxis(integral_tables(patches), 1, -1))

    def read(channel: Any, row: Any, col: Any) -> np.ndarray:
        return tables[channel, row, col]

    divisor = contrast(read, patches.shape[1:])

    def values(features: Features) -> np.ndarray:
        batches = np.array_split(features, len(features) // 32 + 1)  # that stay in the cache
        return np.concatenate([differences(read, batch) / divisor for batch in batches]).T

    return values


def random_features(size: Size, count: int, rng: np.random.Generator) -> Features:
    """Boxes alone, and against a neighbour, their surround, their mirror image or another channel."""
    limit = np.subtract(size, 2)
    sides = np.ceil(limit * rng.uniform(0.15, 1, (count, 2)) ** 2).astype(int)
    start = rng.integers(limit - sides + 1)
    first = np.hstack([start, start + sides])
    step = sides * np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])[rng.integers(4, size=count)]
    mirrored = np.column_stack([first[:, 0], limit[1] - first[:, 3], first[:, 2], limit[1] - first[:, 1]])
    rivals = [
        first + np.tile(step, 2),
        first + np.hstack([-abs(step), abs(step)]),
        mirrored,
        first,
        0 * first,
    ]
    is_grey = rng.random(count) < 0.4
    kind = np.where(is_grey, rng.choice(3, count, p=[0.5, 0.45, 0.05]), rng.integers(5, size=count))
    second = np.clip(np.array(rivals)[kind, np.arange(count)], 0, np.tile(limit, 2))
    empty = (second[:, 2:] <= second[:, :2]).any(axis=1)
    second[empty & is_grey] = 0, 0, *limit  # a grey level alone would depend on the lighting
    channel, other = rng.integers(_MAGNITUDE, _N_CHANNELS, (2, count))
    channel[is_grey] = _GREY
    channels = np.column_stack([channel, np.where(kind == 3, other, channel)])
    return np.concatenate([channels[..., None], np.stack([first, second], axis=1)], axis=-1)


def fit_window(features: Features, size: Size) -> bool:
    """Whether all the features can be read in a window of this size."""
    rows, cols = size[0] - 2, size[1] - 2
    return bool(((features >= 0) & (features <= [_N_CHANNELS - 1, rows, cols, rows, cols])).all())


def pyramid(image: Grey, size: Size, first_scale: float) -> Iterator[tuple[float, Grey]]:
    """Each scale at which a window fits, with the image shrunk by it."""
    picture, scale = Image.fromarray(np.asarray(image, np.float32)), first_scale
    while (shape := (np.array(image.shape) / scale).astype(int))[0] >= size[0] and shape[1] >= size[1]:
        rows, cols = np.minimum(shape * scale, image.shape)
        yield (
            scale,
            np.asarray(picture.resize(shape[::-1].tolist(), Image.Resampling.BICUBIC, (0, 0, cols, rows))),
        )
        scale *= 2 ** (1 / _LEVELS_PER_OCTAVE)


def cut(image: Grey, box: Any, size: Size) -> Grey:
    """The box of an image, resampled to `size`. Beyond the image its border continues."""
    box = np.asarray(box, float)
    start, stop = np.floor(box[:2]).astype(int) - 2, np.ceil(box[2:]).astype(int) + 2
    rows, cols = (np.clip(np.arange(start[k], stop[k]), 0, image.shape[k] - 1) for k in (0, 1))
    top, left, bottom, right = box - np.tile(start, 2)
    picture = Image.fromarray(np.asarray(image[rows][:, cols], np.float32))
    return np.asarray(picture.resize(size[::-1], Image.Resampling.BICUBIC, (left, top, right, bottom)))


def grown(boxes: Any, factor: Any) -> Float[np.ndarray, "*boxes 4"]:
    """Boxes scaled about their centres, by one factor or by one for rows and one for columns."""
    start, stop = np.split(np.asarray(boxes, float), 2, axis=-1)
    margin = (stop - start) * (np.asarray(factor) - 1) / 2
    return np.concatenate([start - margin, stop + margin], axis=-1)
