"""The one way in for pictures: files, PIL images and arrays become upright, grey and float32."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from jaxtyping import Float32, Shaped
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from abm_jax.image_files import PathLike, image_paths

ImageLike: TypeAlias = PathLike | Image.Image | ArrayLike
ImagesLike: TypeAlias = ImageLike | Iterable[ImageLike]
Grey: TypeAlias = Float32[np.ndarray, "rows cols"]
Colour: TypeAlias = Float32[np.ndarray, "rows cols 3"]
Loaded = TypeVar("Loaded")

MAX_MEGAPIXELS = 175  # just under the size at which Pillow itself refuses
MAX_LOADED_MEGAPIXELS = 4_000  # 16 GB
_STRIP_ROWS = 128  # colour turns grey a strip at a time, so no float copy of a whole photograph exists
LOADING_THREADS = 4


def load_image(source: ImageLike) -> Grey:
    """Read one picture as an upright, grey float32 array of shape (rows, cols).

    `source` is a path, a PIL image, or an array of shape (rows, cols) or (rows, cols, channels) holding
    grey, grey and alpha, RGB or RGBA. Transparent parts are laid on white.

    8- and 16-bit integers map to 0..1 by their type's range, and wider ones as the narrowest such type
    that holds them. Floats keep their values, unless float32 could not carry the picture (a huge offset,
    an extreme magnitude): then it is stretched to 0..1. A grey float32 array is returned without a copy.
    """
    return read_with(source, _grey)


def load_channels(source: ImageLike) -> list[Grey]:
    """Read one picture as `load_image` does, but keep its colour: red, green and blue, or grey alone."""
    return read_with(source, _channels)


def load_colour(source: ImageLike) -> Colour:
    """`load_channels` as one array of shape (rows, cols, 3). Grey gives three equal channels."""
    channels = load_channels(source)
    return np.stack(channels * (3 // len(channels)), axis=-1)


def _channels(pixels: np.ndarray) -> list[Grey]:
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4) or pixels.size == 0:
        return [_grey(pixels)]
    if pixels.dtype.kind in "iu" and pixels.itemsize > 2:
        pixels = _narrowed(pixels)
    alpha = [3] if pixels.shape[2] == 4 else []
    return [_grey(pixels[..., [channel, *alpha]]) for channel in range(3)]


def read_with(source: ImageLike, convert: Callable[[np.ndarray], Loaded]) -> Loaded:
    """Apply `convert` to a picture's upright pixels, in their own type. An error names the file."""
    if not isinstance(source, str | os.PathLike):
        return convert(_pixels(source) if isinstance(source, Image.Image) else np.asarray(source))
    path = Path(source).expanduser()
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not an image; load_images reads a whole folder")
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file")
    try:
        return convert(_decode(path))
    except UnidentifiedImageError:
        raise ValueError(
            f"{path} is corrupt or not in a known image format; save it as PNG or JPEG"
        ) from None
    except Image.DecompressionBombError:
        raise ValueError(f"{path}: the image is over the limit of {MAX_MEGAPIXELS} megapixels") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def image_list(images: ImagesLike) -> list[Grey]:
    """Load a folder, glob, stack, list of anything, or single image, each picture at its own size.

    An array of three dimensions is one colour image if its last has at most 4 entries, else a stack.
    """
    return _at_own_sizes(list(single_images(images)))


def _at_own_sizes(sources: list[ImageLike], max_side_px: float = math.inf) -> list[Grey]:
    shapes = list(stated_shapes(sources))
    _check_side(np.median([max(shape) for shape in shapes] or 0), max_side_px)
    check_total(len(sources), sum(map(math.prod, shapes)))
    return _map_images(load_image, sources)


def load_images(
    images: ImagesLike,
    *,
    size: tuple[int, int] | None = None,
    keep_aspect: bool = True,
    max_side_px: float = math.inf,
) -> Float32[np.ndarray, "n rows cols"]:
    """Load whatever `image_list` takes into one float32 array of shape (n, rows, cols).

    Pictures are brought to `size` = (rows, cols), by default their median size. They are fitted without
    distortion (see `fit`), or stretched if `keep_aspect` is false. A size past `max_side_px` is refused
    before any file is decoded.
    """
    if hasattr(images, "ndim"):
        images = stack = np.asarray(images)
        ready = stack.ndim == 3 and _is_stack(stack) and stack.dtype == np.float32 and stack.size > 0
        if ready and (size is None or checked_size(size) == stack.shape[1:]) and np.isfinite(stack).all():
            _check_side(max(stack.shape[1:]), max_side_px)
            return stack
    images = list(single_images(images))
    if size is None:
        images = _at_own_sizes(images, max_side_px)
        rows, cols = np.median([image.shape for image in images], axis=0)
        size = round(rows), round(cols)
    shape, bring_to = checked_size(size), fit if keep_aspect else resize
    _check_side(max(shape), max_side_px)
    check_total(len(images), len(images) * math.prod(shape))
    return np.stack(_map_images(lambda image: bring_to(image, shape), images))


def stated_shapes(sources: list[ImageLike]) -> Iterator[tuple[int, int]]:
    """The sizes in the headers of those that are files. Damaged ones are reported when they are read."""
    for source in sources:
        if isinstance(source, Path):
            with contextlib.suppress(Exception), Image.open(source) as picture:
                yield picture.height, picture.width


def _check_side(side_px: float, max_side_px: float) -> None:
    if side_px > max_side_px:
        raise ValueError(
            f"images of {side_px:.0f} pixels a side are past the limit of {max_side_px}; "
            "give a size, as about 100 pixels a side works best"
        )


def check_total(count: int, pixels: int) -> None:
    """Refuse so many images if their pixels are too many to hold at once."""
    if pixels > MAX_LOADED_MEGAPIXELS * 1_000_000:
        raise ValueError(
            f"these {count} images are past the limit of {MAX_LOADED_MEGAPIXELS} megapixels held at once; "
            "use fewer or smaller ones"
        )


def resize(image: ImageLike, size: tuple[int, int]) -> Float32[np.ndarray, "new_rows new_cols"]:
    """Stretch a picture to `size` = (rows, cols), by anti-aliased bicubic interpolation."""
    grey, (rows, cols) = load_image(image), checked_size(size)
    if grey.shape == (rows, cols):
        return grey
    return np.array(Image.fromarray(grey).resize((cols, rows), Image.Resampling.BICUBIC))


def resize_colour(image: ImageLike, size: tuple[int, int]) -> Float32[np.ndarray, "new_rows new_cols 3"]:
    """`resize` in colour."""
    return load_colour(np.stack([resize(channel, size) for channel in load_channels(image)], axis=-1))


def fit(image: ImageLike, size: tuple[int, int]) -> Float32[np.ndarray, "new_rows new_cols"]:
    """Centre the whole picture in `size` = (rows, cols), as large as it goes without distortion.

    The margins continue the picture's border, ever more blurred, so they add neither a seam nor streaks.
    """
    grey, (rows, cols) = load_image(image), checked_size(size)
    zoom = min(rows / grey.shape[0], cols / grey.shape[1])
    inner = resize(grey, (max(1, round(grey.shape[0] * zoom)), max(1, round(grey.shape[1] * zoom))))
    return np.ascontiguousarray(_pad_rows(_pad_rows(inner, rows).T, cols).T)


def _pad_rows(image: np.ndarray, rows: int) -> np.ndarray:
    missing = rows - len(image)
    if not missing:
        return image
    above, below = _fade(image[0], missing // 2), _fade(image[-1], missing - missing // 2)
    return np.concatenate([above[::-1], image, below], dtype=np.float32)


def _fade(border: np.ndarray, depth: int) -> np.ndarray:
    """Copies of a border line, the one at distance d blurred by a Gaussian of 2 d pixels."""
    mirrored = np.concatenate([border, border[::-1]], dtype=np.float64)
    sigmas = 2.0 * np.arange(1, depth + 1)[:, None]
    blur = np.exp(-2 * (np.pi * sigmas * np.fft.rfftfreq(len(mirrored))) ** 2)
    return np.fft.irfft(np.fft.rfft(mirrored) * blur)[:, : len(border)]


def checked_size(size: tuple[int, int]) -> tuple[int, int]:
    """Return (rows, cols) as plain integers, or say what is wrong with them."""
    is_pair = len(size) == 2 if isinstance(size, tuple) else np.shape(size) == (2,)
    if not is_pair or not all(isinstance(side, int | np.integer) and side > 0 for side in size):
        raise ValueError(f"size must be two positive integers (rows, cols), not {size!r}")
    rows, cols = int(size[0]), int(size[1])
    _check_pixel_count(rows, cols)
    return rows, cols


def _check_pixel_count(rows: int, cols: int) -> None:
    if rows * cols > MAX_MEGAPIXELS * 1_000_000:
        raise ValueError(f"{rows}×{cols} pixels is over the limit of {MAX_MEGAPIXELS} megapixels")


def _is_stack(array: np.ndarray) -> bool:
    return array.ndim == 4 or (array.ndim == 3 and array.shape[2] > 4)


def single_images(images: Any) -> Iterator[ImageLike]:
    """The pictures, not yet read, that a folder, glob, stack or list stands for."""
    if isinstance(images, str | os.PathLike):
        yield from image_paths(images)
    elif hasattr(images, "ndim"):
        array = np.asarray(images)
        if array.ndim == 1 and array.dtype.kind in "OU":  # paths, or pictures of unequal size
            yield from single_images(array.tolist())
        else:
            yield from array if _is_stack(array) else [array]
    elif isinstance(images, Iterable):
        for item in images:
            yield from single_images(item)
    else:
        yield images


def _map_images(function: Callable[[ImageLike], np.ndarray], sources: list[Any]) -> list[np.ndarray]:
    if not sources:
        raise ValueError("no images were given")
    if not all(isinstance(source, Path) for source in sources):
        return [function(source) for source in sources]
    with ThreadPoolExecutor(LOADING_THREADS) as pool:
        return list(pool.map(function, sources))


def _decode(path: Path) -> np.ndarray:
    # Given a name and not an open file, Pillow maps it into memory, which scrambles a turned TIFF.
    with path.open("rb") as file, Image.open(file) as picture:
        _check_pixel_count(picture.height, picture.width)
        deep_colour = any(re.search(r"RGB[AX]?;16", str(tile.args)) for tile in picture.tile)
        pixels = _pixels(picture)
    if not deep_colour:
        return pixels
    # Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it keeps the low one.
    with path.open("rb") as file, Image.open(file) as picture:
        picture.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in picture.tile]
        return pixels.astype(np.uint16) << 8 | _pixels(picture)


def _other_byte_order(args: Any) -> Any:
    if isinstance(args, tuple):
        return _other_byte_order(args[0]), *args[1:]
    return args[:-1] + ("L" if args.endswith("B") else "B")


def _pixels(picture: Image.Image) -> np.ndarray:
    sixteen_bit_pgm = picture.mode == "I" and picture.format == "PPM"
    picture.load()  # a TIFF turns itself upright here
    if picture.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):
        return np.asarray(picture, dtype=np.uint16 if sixteen_bit_pgm else None)
    mode = "RGBA" if picture.has_transparency_data else "L" if picture.mode in ("1", "L") else "RGB"
    return np.asarray(picture if picture.mode == mode else picture.convert(mode))


def _grey(pixels: Shaped[np.ndarray, "..."]) -> Grey:
    if not np.can_cast(pixels.dtype, np.longdouble):
        raise ValueError(f"an image holds real numbers, not {pixels.dtype}")
    if pixels.ndim not in (2, 3) or _is_stack(pixels) or pixels.size == 0:
        raise ValueError(
            f"an image has shape (rows, cols) or (rows, cols, 1 to 4 channels), not {pixels.shape}"
        )
    _check_pixel_count(*pixels.shape[:2])
    if pixels.dtype.kind in "iu" and pixels.itemsize > 2:
        pixels = _narrowed(pixels)
    if pixels.dtype.kind not in "biu" and not np.isfinite(pixels).all():
        raise ValueError("the image holds NaN or infinite values; replace them, as numpy.nan_to_num does")
    if pixels.ndim == 2 and pixels.dtype == np.float32:
        return pixels

    pixels = np.atleast_3d(pixels)
    has_alpha = pixels.shape[2] in (2, 4)
    is_float = pixels.dtype.kind not in "biu"
    white = 255 if is_float and has_alpha and pixels[..., -1].max() > 1.5 else 1
    grey = np.empty(pixels.shape[:2], pixels.dtype if pixels.itemsize > 4 else np.float32)
    for top in range(0, len(grey), _STRIP_ROWS):
        strip = np.moveaxis(pixels[top : top + _STRIP_ROWS], 2, 0).astype(grey.dtype, order="C")
        if pixels.dtype.kind in "iu":
            limits = np.iinfo(pixels.dtype)
            strip -= limits.min
            strip /= limits.max - limits.min
        luma = strip[0]
        if len(strip) > 2:  # Rec. 601, arranged so that equal channels give exactly their value
            luma = strip[1] + 0.299 * (strip[0] - strip[1]) + 0.114 * (strip[2] - strip[1])
        grey[top : top + _STRIP_ROWS] = luma + (white - luma) * (1 - strip[-1] / white) if has_alpha else luma
    return grey if grey.dtype == np.float32 else _single_precision(grey)


def _narrowed(integers: np.ndarray) -> np.ndarray:
    """Wide integers nearly always hold an 8- or 16-bit picture, which their own range would blacken."""
    low, high = int(integers.min()), int(integers.max())
    for dtype in (np.uint8, np.uint16, np.int16):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return integers.astype(dtype)
    return (integers - float(low)) / max(high - low, 1)


def _single_precision(grey: np.ndarray) -> np.ndarray:
    low, high = grey.min(), grey.max()
    spread, peak = high - low, max(-low, high)
    if spread <= 1e-14 * peak:  # blank, but for rounding
        return np.full(grey.shape, low if peak < 1e9 else 0, np.float32)
    if spread < 1e-4 * peak or not 1e-6 < spread < 1e9:
        grey = (grey - low) / spread
    return grey.astype(np.float32)
