"""Writing files so that a crash never leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def check_folder(path: str | os.PathLike[str]) -> None:
    """Refuse a folder that could be neither written in nor created. Nothing is created."""
    folder = Path(path).expanduser().resolve()
    nearest = next(each for each in [folder, *folder.parents] if each.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file, so nothing can be written in it")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"there is no permission to write in {nearest}")


def check_file(path: str | os.PathLike[str]) -> Path:
    """Refuse a name under which no file could be written, and return where it leads."""
    target = Path(path).expanduser().resolve()
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise IsADirectoryError(f"{path} is a folder; give the name of a file to write")
    check_folder(target.parent)
    return target


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block succeeds.

    Missing parent folders are created, and a symbolic link is written through.
    """
    target = check_file(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):  # the draft's name would tell nothing
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as file:
        file.write(text.encode())
