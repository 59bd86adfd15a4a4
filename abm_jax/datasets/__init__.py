"""Data sets by name: research sets downloaded on first use, built-in ones, or a folder of your own."""

import os
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from abm_jax.datasets import download
from abm_jax.datasets.builtin import BUILT_IN, folder_entries
from abm_jax.datasets.dataset import Dataset, Entry, ObjectPose, Sample, Source, choose
from abm_jax.datasets.download import DownloadError, data_folder, fetch_files
from abm_jax.datasets.generated import SHAPE_CLASSES, clutter, shape_clip, shape_scenes, shapes
from abm_jax.datasets.pasting import pasted
from abm_jax.datasets.research import RESEARCH
from abm_jax.datasets.walkers import walkers
from abm_jax.images import LOADING_THREADS

__all__ = [
    "SETS",
    "SHAPE_CLASSES",
    "Dataset",
    "DownloadError",
    "ObjectPose",
    "Sample",
    "clutter",
    "data_folder",
    "fetch",
    "fetch_files",
    "file_names",
    "load",
    "pasted",
    "shape_clip",
    "shape_scenes",
    "shapes",
    "walkers",
]

SETS = BUILT_IN | RESEARCH


def load(
    name: str | os.PathLike,
    classes: str | Iterable[str] | None = None,
    *,
    split: str | None = None,
    limit: int | None = None,
    max_side_px: int | None = None,
    colour: bool = False,
) -> Dataset:
    """Load a set in `SETS` by its name, or a folder whose sub-folders are labels.

    `classes`, `split` and `limit` (the first so many images of each class) narrow it, and only the files
    then needed are downloaded. Images with a side over `max_side_px` are shrunk, with their boxes and masks.
    With `colour`, the set's `colours` hold red, green and blue; its `images` are always grey.
    """
    if max_side_px is not None and max_side_px < 1:
        raise ValueError(f"max_side_px must be at least 1, not {max_side_px}")
    source = _source(name)
    entries = choose(source.entries(), classes, split, limit)
    fetch_files(file for entry in entries for file in entry.files)

    def read(entry: Entry) -> Sample:
        sample = entry.load(colour=colour)
        return sample.shrunk(max_side_px) if max_side_px else sample

    with ThreadPoolExecutor(LOADING_THREADS) as pool:
        samples = tuple(pool.map(read, entries))
    return Dataset(Path(name).name, samples, source.credit, third_party=bool(source.prefix))


def fetch(
    name: str | os.PathLike,
    classes: str | Iterable[str] | None = None,
    *,
    split: str | None = None,
    limit: int | None = None,
) -> list[Path]:
    """Download what `load` would need, or with no selection every file of the set, and return the paths."""
    needed = []
    if (classes, split, limit) != (None, None, None):
        entries = choose(_source(name).entries(), classes, split, limit)
        needed = [file for entry in entries for file in entry.files]
    return fetch_files(needed or file_names(name))


def file_names(name: str | os.PathLike) -> list[str]:
    """A research set's files, as paths within `data_folder()`. Other sets have none."""
    prefix = (SETS[name] if isinstance(name, str) and name in SETS else _source(name)).prefix
    return [file for file in download.manifest() if file.startswith(prefix)] if prefix else []


def _source(name: str | os.PathLike) -> Source:
    folder = Path(name).expanduser()
    if isinstance(name, str) and name in SETS:
        if folder.is_dir() and folder.resolve().parent != data_folder().resolve():
            warnings.warn(f"{name!r} names a data set; for your folder, write './{name}'", stacklevel=3)
        return SETS[name]
    if not folder.is_dir():
        raise ValueError(f"{str(name)!r} is neither a folder nor a data set; the sets are {', '.join(SETS)}")
    return Source("a folder", "", lambda: folder_entries(folder))
