"""A file of results, one line of JSON a photograph, that a later run continues."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

_OPENING = b'{"path": '


class Journal:
    """The results so far of one search, which `search` identifies."""

    def __init__(self, file: BinaryIO, search: str) -> None:
        self._file, self._search = file, search

    def records(self) -> Iterator[dict[str, Any]]:
        """Read the finished lines, and drop a last one that a kill or a full disk cut short."""
        self._file.seek(0)
        for number, line in enumerate(self._file, start=1):
            try:
                record = json.loads(line)
                search, _, _ = record["search"], record["file"], record["detections"]
            except (ValueError, KeyError, TypeError):
                if line.isspace():
                    continue
                if line.endswith(b"\n") or not _OPENING.startswith(line[: len(_OPENING)]):
                    raise ValueError(
                        f"line {number} of {self._file.name} is not a result; give another --out"
                    ) from None
                self._file.truncate(self._file.tell() - len(line))
                return
            if search != self._search:
                raise ValueError(
                    f"{self._file.name} holds the results of another model or other options; "
                    "give another --out, or delete it to start again"
                )
            yield record
            if not line.endswith(b"\n"):
                self._file.write(b"\n")

    def add(self, photo: Path, detections: list[dict[str, Any]]) -> None:
        """Append one photograph's line, and see it onto the disk."""
        record = {"path": str(photo), "file": file_key(photo), "search": self._search}
        self._file.write(json.dumps({**record, "detections": detections}).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())


def file_key(photo: Path) -> str:
    """The name by which a photograph is known again, from whichever folder a run starts."""
    return str(photo.expanduser().parent.resolve() / photo.name)


@contextmanager
def open_journal(path: Path, search: str) -> Iterator[Journal]:
    """The journal at `path`, created if need be, and closed to other runs meanwhile."""
    from filelock import FileLock, Timeout

    path = path.expanduser().resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path.with_name(f".{path.name}.lock"), blocking=False), path.open("a+b") as file:
            yield Journal(file, search)
    except Timeout:
        raise ValueError(f"another run is writing {path}") from None
