"""A folder of figures, one for each photograph, in which none takes the place of another's."""

import hashlib
import itertools
import os
from collections.abc import Container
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


def save_figure_of(photo: Path, figure: Any, folder: Path, ending: str, inputs: Container[str]) -> Path:
    """Write a PNG named after the photograph, numbered if the name belongs to any other file.

    The PNG carries a hash of the photograph's path, so a later run replaces that photograph's figure only.
    """
    mark = hashlib.sha256(os.fsencode(photo.expanduser().resolve())).hexdigest()
    names = (f"{photo.stem}{f'-{number}' if number > 1 else ''}{ending}" for number in itertools.count(1))
    paths = (folder.expanduser() / name for name in names)
    path = next(
        path
        for path in paths
        if identity(path) not in inputs and (not path.exists() or _mark_of(path) == mark)
    )
    abm.plot.save(figure, path, metadata={_MARK: mark})
    return path
