"""The image files that folders and patterns stand for, and writing one."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from abm_jax.files import atomic_write

PathLike: TypeAlias = str | os.PathLike

# Pillow needs a plug-in for HEIC. It is listed so that such photographs are reported, not passed over.
IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".heic"),
}


def image_paths(sources: PathLike | Iterable[PathLike]) -> list[Path]:
    """List the image files that folders, glob patterns and paths stand for.

    Sources keep their order. Within a folder or pattern the order is natural (2 before 10), and hidden
    files and files that are not images are passed over.
    """
    if not isinstance(sources, str | os.PathLike):
        return [path for source in sources for path in image_paths(source)]
    path = Path(sources).expanduser()
    if path.is_dir():
        found = images_among(path.iterdir())
        if not found:
            folders = [entry.name for entry in subfolders(path)]
            hint = (
                f"; it has sub-folders, so try {path / folders[0]} or '{path / '*' / '*'}'" if folders else ""
            )
            raise ValueError(f"the folder {path} holds no images{hint}")
        return found
    if path.exists():
        return [path]
    if not glob.has_magic(str(path)):
        raise FileNotFoundError(f"{path}: no such file or folder")
    # The part of the pattern that exists is literal, even with brackets in it; *.jpg also finds .JPG.
    root = next(parent for parent in path.parents if parent.is_dir())
    pattern = str(path.relative_to(root))
    if path.suffix.lower() in IMAGE_SUFFIXES:
        any_case = "".join(f"[{letter.lower()}{letter.upper()}]" for letter in path.suffix)
        pattern = pattern.removesuffix(path.suffix) + any_case
    found = images_among(root / name for name in glob.iglob(pattern, root_dir=root, recursive=True))  # noqa: PTH207
    if not found:
        raise ValueError(f"no image matches {path}")
    return found


def images_among(paths: Iterable[Path]) -> list[Path]:
    """Keep the visible image files, in natural order."""
    images = (path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir())
    return sorted((path for path in images if not path.name.startswith(".")), key=natural_order)


def subfolders(folder: Path) -> list[Path]:
    """List the visible folders in a folder, in natural order."""
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted((path for path in visible if path.is_dir()), key=natural_order)


def natural_order(path: PathLike) -> tuple[list[Any], str]:
    """A sort key that ignores case and puts image2 before image10."""
    pieces = re.split(r"(\d+)", os.fspath(path).casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], os.fspath(path)


def image_format(path: PathLike) -> str:
    """Pillow's name for the format that a file's suffix stands for."""
    name = Image.registered_extensions().get(Path(path).suffix.lower())
    if name not in Image.SAVE:
        raise ValueError(f"cannot tell in which format to write {path}; give a name ending in .png")
    return name


def write_image(pixels: np.ndarray, path: PathLike) -> None:
    """Write 8- or 16-bit pixels atomically, in the format of the name's suffix."""
    name = image_format(path)
    with atomic_write(path) as file:
        Image.fromarray(pixels).save(file, name, quality=95)
