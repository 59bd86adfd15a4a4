"""`detect_many`: any number of photographs, in flat memory, here or on an executor."""

import functools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple

from abm_jax.detection.calibration import calibration_of
from abm_jax.detection.detect import check_options, detect
from abm_jax.detection.models import Model
from abm_jax.detection.results import Detection
from abm_jax.executors import executor_map
from abm_jax.images import ImageLike, ImagesLike, single_images
from abm_jax.multiscale import AnyTemplate


class Searched(NamedTuple):
    """What came of one photograph.

    Attributes:
        path: Its file, or None if it was given as pixels.
        detections: Best first.
        error: Why it could not be searched; empty if it was.
    """

    path: Path | None
    detections: tuple[Detection, ...]
    error: str = ""


def _search(model: Any, options: dict[str, Any], task: tuple[Path | None, ImageLike]) -> Searched:
    path, photo = task
    try:
        return Searched(path, detect(photo, model, **options).found)
    except (ValueError, OSError, MemoryError) as error:
        return Searched(path, (), str(error) or "there is not enough memory to search it")


def _sources(photos: Any) -> Iterator[ImageLike]:
    """In a list, a path that leads nowhere is one more bad photograph, and does not end the batch."""
    if isinstance(photos, str | os.PathLike) or hasattr(photos, "ndim") or not isinstance(photos, Iterable):
        yield from single_images(photos)
        return
    for source in photos:
        try:
            yield from single_images(source)
        except (ValueError, OSError):
            yield source


def _task(photo: ImageLike, *, elsewhere: bool) -> tuple[Path | None, ImageLike]:
    if not isinstance(photo, str | os.PathLike):
        return None, photo
    return Path(photo), Path(photo).expanduser().absolute() if elsewhere else photo


def detect_many(
    photos: ImagesLike, template: AnyTemplate | Model, *, executor: Executor | None = None, **options: Any
) -> Iterator[Searched]:
    """Search photographs one after another, and yield each result, in order, as soon as it is there.

    A photograph that cannot be read or searched yields its `error`, and the rest go on.

    Args:
        photos: A folder, glob, or any iterable of paths or images. It is read as the search advances.
        template, options: As for `detect`.
        executor: Runs the searches. Its workers must be able to open the files.
    """
    check_options(template, **options)
    if options.get("threshold") is None:  # derived once, and not by every worker
        template = template.replace(calibration=calibration_of(template))
    tasks = (_task(photo, elsewhere=executor is not None) for photo in _sources(photos))
    return executor_map(functools.partial(_search, template, options), tasks, executor)
