"""Masks as people save them: 0/1, 0/255, blurred by JPEG, palette, RGB or transparent, and maps of parts."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from jaxtyping import Bool, Float32, UInt8
from PIL import Image, ImageOps

from abm_jax.images import (
    Colour,
    ImageLike,
    ImagesLike,
    check_total,
    checked_size,
    load_colour,
    read_with,
    single_images,
    stated_shapes,
)
from abm_jax.parallel import thread_map

Labels: TypeAlias = UInt8[np.ndarray, "rows cols"]

Result = TypeVar("Result")

MAX_LABELS = 32
_MOST_SHARP_LEVELS = 16  # a picture with more levels than this has been blurred
_ASPECT_TOLERANCE = 0.02
_MASK_WORDS = ("mask", "gt", "seg", "label", "labels")  # as in horse1_mask.png
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
_CHANNELS = ((1,), (2,), (3,), (4,))


def load_mask(source: ImageLike) -> Bool[np.ndarray, "rows cols"]:
    """Read one mask: true where it is not black, not transparent and not the palette's first entry.

    A blurred mask is cut at half of its maximum.
    """
    return _levels(source) > 0


def mask_list(masks: ImagesLike, *, parts: bool = False) -> list[Labels]:
    """Read a folder, glob, stack, list or data set of masks, each at its own size, with 0 for background.

    The object is 1, unless `parts` is true. Then small numbers and palette entries keep their values, while
    grey levels or colours are numbered in rising order over all the masks.
    """
    sources = _mask_sources(masks)
    check_total(len(sources), sum(map(math.prod, stated_shapes(sources))))
    if not parts:
        return [load_mask(source).view(np.uint8) for source in sources]
    found, ranked = np.zeros(1, np.int64), []
    for index, source in enumerate(sources):
        levels = _levels(source)
        own = np.unique(levels)
        if len(found := np.union1d(found, own)) > MAX_LABELS:
            raise ValueError(
                f"with mask {name_of(source, index)}, the masks hold {len(found)} different values, over the "
                f"limit of {MAX_LABELS} labels; save maps of parts as PNG, without smoothing"
            )
        ranked.append((own, np.searchsorted(own, levels).astype(np.uint8)))  # a byte a pixel, not eight
    keep = found[-1] < MAX_LABELS
    return [(own if keep else np.searchsorted(found, own)).astype(np.uint8)[ranks] for own, ranks in ranked]


def load_masks(
    masks: ImagesLike, *, size: tuple[int, int] | None = None, parts: bool = False
) -> UInt8[np.ndarray, "n rows cols"]:
    """`mask_list` as one array. The masks are stretched to `size` = (rows, cols), by default their median."""
    maps = mask_list(masks, parts=parts)
    if size is None:
        rows, cols = np.median([labels.shape for labels in maps], axis=0)
        size = round(rows), round(cols)
    check_total(len(maps), len(maps) * math.prod(checked_size(size)))
    return np.stack([resize_labels(labels, size) for labels in maps])


def stretched(
    planes: Iterable[np.ndarray], size: tuple[int, ...], method: Image.Resampling = Image.Resampling.BILINEAR
) -> Iterator[Float32[np.ndarray, "rows cols"]]:
    """Each plane in turn at the first two lengths of `size`."""
    for plane in planes:
        yield np.asarray(Image.fromarray(np.asarray(plane, np.float32)).resize((size[1], size[0]), method))


def strongest(planes: Iterator[Float32[np.ndarray, "rows cols"]]) -> Labels:
    """Which plane is greatest at each pixel. They are never all held at once, since photographs are large."""
    best = next(planes).copy()
    labels = np.zeros(best.shape, np.uint8)
    for label, plane in enumerate(planes, 1):
        labels[plane > best] = label
        np.maximum(best, plane, out=best)
    return labels


def _shares(labels: np.ndarray, size: tuple[int, int], n_labels: int) -> Iterator[np.ndarray]:
    shrinks = math.prod(checked_size(size)) < labels.size
    method = Image.Resampling.BOX if shrinks else Image.Resampling.BILINEAR
    return stretched((labels == label for label in range(n_labels)), size, method)


def label_shares(
    labels: np.ndarray, size: tuple[int, int], n_labels: int
) -> Float32[np.ndarray, "labels rows cols"]:
    """How much of each pixel each label covers, once the map is stretched to `size`."""
    return np.stack(list(_shares(labels, size, n_labels)))


def resize_labels(labels: np.ndarray, size: tuple[int, int]) -> Labels:
    """Stretch a mask or map of labels. Each new pixel takes the label that covers most of it."""
    if labels.shape == checked_size(size):
        return labels.astype(np.uint8)
    return strongest(_shares(labels, size, int(labels.max()) + 1))


def picture_sources(images: Any) -> list[ImageLike]:
    """The pictures, not yet read, of a folder, glob, stack, list or data set."""
    sources = list(single_images(images.colours if hasattr(images, "colours") else images))
    if not sources:
        raise ValueError("no images were given")
    return sources


def paired_sources(images: Any, masks: Any) -> list[tuple[ImageLike, ImageLike]]:
    """Each image with its mask, neither yet read.

    Files from two folders or patterns are paired by name, whatever their suffixes and with or without an
    ending such as `_mask`. Everything else is paired in order.
    """
    pictures, maps = picture_sources(images), _mask_sources(masks)
    by_name = all(
        isinstance(given, str | os.PathLike) and not Path(given).is_file() for given in (images, masks)
    )
    if by_name:
        maps = _by_name(pictures, maps, masks)
    if len(maps) != len(pictures):
        raise ValueError(f"there are {len(maps)} masks for {len(pictures)} images; give one for each")
    return list(zip(pictures, maps, strict=True))


def map_pairs(
    work: Callable[[Colour, Labels, str], Result], pairs: list[tuple[ImageLike, ImageLike]], *, parts: bool
) -> list[Result]:
    """Call `work` with each photograph of `paired_sources`, its mask, and the mask's name, on all cores."""
    maps = mask_list([mask for _, mask in pairs], parts=parts)

    def read(index: int) -> Result:
        photo = load_colour(pairs[index][0])
        check_fit(maps[index], photo, pairs[index], index)
        return work(photo, maps[index], name_of(pairs[index][1], index))

    return thread_map(read, range(len(pairs)))


def load_pairs(images: Any, masks: Any, *, parts: bool = False) -> tuple[list[Colour], list[Labels]]:
    """Read colour images and their masks, as `paired_sources` pairs them, each mask at its image's size.

    A mask may be a smaller or larger copy. One of other proportions is refused by name.
    """
    pairs = paired_sources(images, masks)
    check_total(len(pairs), 3 * sum(map(math.prod, stated_shapes([photo for photo, _ in pairs]))))
    loaded = map_pairs(
        lambda photo, labels, _: (photo, resize_labels(labels, photo.shape[:2])), pairs, parts=parts
    )
    return [photo for photo, _ in loaded], [labels for _, labels in loaded]


def name_of(source: Any, index: int) -> str:
    """What a message calls a picture: its path, or else its place in the list."""
    return str(source if isinstance(source, str | os.PathLike) else index)


def check_fit(labels: Labels, image: np.ndarray, sources: tuple[Any, Any], index: int) -> None:
    """Refuse a mask whose proportions are not its image's. The two are named by path or by `index`."""
    (rows, cols), (mask_rows, mask_cols) = image.shape[:2], labels.shape
    rounding = 1 / min(rows, cols, mask_rows, mask_cols)
    if abs(np.log(rows * mask_cols / (cols * mask_rows))) > _ASPECT_TOLERANCE + rounding:
        picture, mask = (name_of(source, index) for source in sources)
        raise ValueError(
            f"mask {mask} is {mask_rows}×{mask_cols}, which does not fit image {picture} of {rows}×{cols}"
        )


def _mask_sources(masks: Any) -> list[ImageLike]:
    if hasattr(masks, "samples"):
        if any(mask is None for mask in masks.masks):
            raise ValueError(f"the images of {masks.name} have no masks")
        masks = masks.masks
    if getattr(masks, "ndim", 0) == 3 and (masks.shape[2] not in (3, 4) or masks.dtype == bool):
        masks = list(masks)  # a stack of narrow masks, not one picture with channels
    sources = [] if masks is None else list(single_images(masks))
    if not sources:
        raise ValueError("no masks were given")
    return sources


def _by_name(pictures: list[Any], maps: list[Any], where: Any) -> list[ImageLike]:
    named: dict[str, list[Path]] = {}
    for path in maps:
        stem = path.stem.casefold()
        bare = {stem.removesuffix(joint + word) for joint in "_-." for word in _MASK_WORDS}
        for name in bare:
            named.setdefault(name, []).append(path)
    chosen: list[ImageLike] = []
    for path in pictures:
        found = named.get(path.stem.casefold()) or named.get(path.name.casefold(), [])
        found = [mask for mask in found if mask != path] or found
        if len(found) > 1:  # a/1.jpg goes with a/1.png, not b/1.png
            found = [mask for mask in found if mask.parent.name == path.parent.name] or found
        if len(found) != 1:
            problem = (
                f"several masks: {', '.join(map(str, found))}" if found else f"no mask of its name in {where}"
            )
            raise ValueError(f"image {path} has {problem}")
        chosen.append(found[0])
    return chosen


def _levels(source: ImageLike) -> np.ndarray:
    """One integer for each pixel: 0 on the background, and another for each part."""
    if isinstance(source, Image.Image):
        entries = _palette_entries(source)
        return read_with(source, _pixel_levels) if entries is None else entries
    if not isinstance(source, str | os.PathLike):
        return _pixel_levels(np.asarray(source))
    lossy = Path(source).suffix.lower() in _LOSSY_SUFFIXES
    levels = read_with(source, lambda pixels: _pixel_levels(pixels, blurred=lossy))
    with Image.open(Path(source).expanduser()) as picture:
        entries = _palette_entries(picture)
    return levels if entries is None else entries


def _palette_entries(picture: Image.Image) -> np.ndarray | None:
    """A palette picture's indices, unless the palette is only a way to store its colours."""
    if picture.mode != "P":
        return None
    entries = np.asarray(ImageOps.exif_transpose(picture))
    used = np.unique(entries)
    shown = picture.convert("RGBA")
    unlit = (np.asarray(shown)[..., :3].max(axis=2) == 0) | (np.asarray(shown)[..., 3] == 0)
    has_colours = not unlit.all()
    if len(used) > MAX_LABELS or (has_colours and np.asarray(picture)[unlit].any()):
        return None
    grey_ramp = len(used) > _MOST_SHARP_LEVELS and used[-1] >= MAX_LABELS
    return None if grey_ramp else entries


def _pixel_levels(pixels: np.ndarray, *, blurred: bool = False) -> np.ndarray:
    if (
        pixels.dtype.kind not in "biuf"
        or pixels.size == 0
        or np.atleast_3d(pixels).shape[2:] not in _CHANNELS
    ):
        raise ValueError(
            f"a mask holds numbers in rows, columns and up to 4 channels, not {pixels.dtype} {pixels.shape}"
        )
    if pixels.ndim < 2 or not np.isfinite(pixels).all():
        raise ValueError("a mask needs rows and columns, and no NaN or infinite values")
    channels = np.atleast_3d(pixels).clip(0, None) if pixels.dtype != bool else np.atleast_3d(pixels)
    if channels.shape[2] in (2, 4):
        channels, alpha = channels[..., :-1], channels[..., -1]
        if alpha.min() <= alpha.max() / 2:
            return _cut_out(channels, alpha > alpha.max() / 2)
    brightness, levels = channels.max(axis=2), _packed(channels)
    if pixels.dtype.kind == "f" and (channels % 1).any():
        return (brightness > max(brightness.max(), 1) / 2).astype(np.uint8)
    if blurred or (brightness.max() >= MAX_LABELS and _has_fringes(levels)):
        return (brightness > brightness.max() / 2).astype(np.uint8)
    return levels


def _has_fringes(levels: np.ndarray) -> bool:
    """Whether there are many levels, or some that occur only along outlines, as smoothing leaves them."""
    n_levels = len(np.unique(levels))
    if n_levels <= 2 or n_levels > _MOST_SHARP_LEVELS:
        return n_levels > 2
    corner = levels[:-1, :-1]
    solid = (corner == levels[1:, :-1]) & (corner == levels[:-1, 1:]) & (corner == levels[1:, 1:])
    return len(np.unique(corner[solid])) == 2


def _cut_out(channels: np.ndarray, opaque: np.ndarray) -> np.ndarray:
    """Parts painted on a transparent ground, or an object cut out of its photograph."""
    levels = (_packed(channels) + MAX_LABELS) * opaque
    return levels if len(np.unique(levels)) <= _MOST_SHARP_LEVELS else opaque.astype(np.uint8)


def _packed(channels: np.ndarray) -> np.ndarray:
    """A number for each colour. Grey keeps its level."""
    whole = channels.astype(np.int64)
    if whole.shape[2] == 1:
        return whole[..., 0]
    is_grey = (whole == whole[..., :1]).all(axis=2)
    return np.where(is_grey, whole[..., 0], whole @ [2**48, 2**32, 2**16])
