"""A folder of figures, one for each photograph, in which none takes the place of another's."""

import hashlib
import itertools
import os
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

import abm_jax as abm
from abm_jax.cli.options import identity

_MARK = "abm_jax photograph"


def _mark_of(figure: Path) -> str | None:
    try:
        with Image.open(figure) as picture:
            return picture.info.get(_MARK)
    except OSError:
        return None


def save_figure_of(
    photo: Path, figure: Any, folder: Path, endings: Sequence[str], inputs: Container[str]
) -> list[Path]:
    """Write a PNG named after the photograph, and return that name with each of the endings, the PNG's first.

    The name is numbered if it belongs to any other file. The PNG carries a hash of the photograph's path, so
    a later run replaces that photograph's files only.
    """
    mark = hashlib.sha256(os.fsencode(photo.expanduser().resolve())).hexdigest()
    for number in itertools.count(1):
        stem = photo.stem if number == 1 else f"{photo.stem}-{number}"
        paths = [folder.expanduser() / f"{stem}{ending}" for ending in endings]
        is_ours = _mark_of(paths[0]) == mark or not any(path.exists() for path in paths)
        if is_ours and not any(identity(path) in inputs for path in paths):
            break
    abm.plot.save(figure, paths[0], metadata={_MARK: mark})
    return paths
