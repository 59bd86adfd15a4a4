"""Templates as MATLAB files, under the names that the authors' code gives their variables."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from abm_jax.core.background import tilt
from abm_jax.core.config import Config
from abm_jax.core.filters import orientation_angles
from abm_jax.files import atomic_write
from abm_jax.learning.background import pool_background
from abm_jax.template import MAX_ELEMENTS, Calibration, Template

# variable: (field, what MATLAB's count adds)
_ELEMENTS = {
    "selectedx": ("rows", 1),
    "selectedy": ("cols", 1),
    "selectedOrient": ("orientations", 0),
    "selectedlambda": ("weights", 0),
    "selectedLogZ": ("log_z", 0),
}
_DRAWING = "commonTemplate"
_SETTINGS = {
    "scaleFilter": "scale",
    "numOrient": "n_orientations",
    "saturation": "saturation",
    "locationShiftLimit": "max_shift",
    "orientShiftLimit": "max_turn",
    "epsilon": "overlap",
    "localHalfx": "window_radius",
    "abmFloor": "floor",
}
_MEANS, _CALIBRATION = "abmMeanResponses", "abmCalibration"  # ours, so that an export loses nothing


def _drawing(template: Template) -> Float[np.ndarray, "rows cols"]:
    """The elements as bright bars on black."""
    angles = orientation_angles(template.config.n_orientations)[template.orientations, None]
    radius = template.config.filter_radius
    along = np.linspace(-radius, radius, 4 * radius + 1)
    rows = np.rint(template.rows[:, None] - along * np.sin(angles)).astype(int)
    cols = np.rint(template.cols[:, None] + along * np.cos(angles)).astype(int)
    canvas = np.zeros(np.add(template.size, 2 * radius), np.float32)
    np.maximum.at(canvas, (rows + radius, cols + radius), np.sqrt(abs(template.mean_responses))[:, None])
    return canvas[radius:-radius, radius:-radius]


def save_matlab(template: Template, path: str | os.PathLike) -> None:
    """Write a template, with its settings, as a file that MATLAB and Octave load."""
    from scipy.io import savemat

    if not isinstance(template, Template):
        raise ValueError(
            f"a MATLAB file holds one template, not a {type(template).__name__}; save it as .npz"
        )
    numbers = {
        **{name: getattr(template, field) + first for name, (field, first) in _ELEMENTS.items()},
        **{name: getattr(template.config, field) for name, field in _SETTINGS.items()},
        "localHalfy": template.config.window_radius,
        "numElement": len(template),
        _MEANS: template.mean_responses,
        **({_CALIBRATION: template.calibration} if template.calibration else {}),
    }
    variables = {name: np.asarray(values, float) for name, values in numbers.items()}
    with atomic_write(path) as file:
        savemat(file, {**variables, _DRAWING: _drawing(template)}, do_compression=True)


def _read(path: Path) -> tuple[dict[str, np.ndarray], tuple[int, ...]]:
    """The variables that we know, whatever their letter case, and the shape of the drawing."""
    names = [*_ELEMENTS, _DRAWING, *_SETTINGS, _MEANS, _CALIBRATION]
    script = Path(__file__).with_name("matlab_reader.py")
    reader = subprocess.run(
        [sys.executable, "-P", script, path, str(MAX_ELEMENTS), *names], capture_output=True, text=True
    )
    if reader.returncode:
        raise ValueError(reader.stderr.strip().rpartition("\n")[2] or "it is damaged")
    found = json.loads(reader.stdout)
    if missing := [name for name in [*_ELEMENTS, _DRAWING] if name not in found]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    size, _ = found.pop(_DRAWING)
    if wrong := [name for name, (_, line) in found.items() if line is None]:
        raise ValueError(f"{wrong[0]} must be one row or column of 1 to {MAX_ELEMENTS} numbers")
    return {name: np.array(line, float) for name, (_, line) in found.items()}, size


def load_matlab(path: str | os.PathLike, *, config: Config | None = None) -> Template:
    """Read a template that the authors' code, or `save_matlab`, wrote.

    Without `config`, the settings are those in the file, and the defaults for any that it lacks.
    """
    path = Path(path).expanduser().resolve(strict=True)
    try:
        variables, size = _read(path)
        settings: dict[str, Any] = {
            field: variables[name].item() for name, field in _SETTINGS.items() if name in variables
        }
        config = config or Config(**settings)
        fields: dict[str, Any] = {
            field: variables[name] - first for name, (field, first) in _ELEMENTS.items()
        }
        means = variables.get(_MEANS)
        if means is None or means.shape != fields["weights"].shape:  # then those that the weights imply
            means = np.asarray(tilt(pool_background(config=config), np.clip(fields["weights"], 0, 10))[0])
        calibration = (
            Calibration.from_saved_fields(*variables[_CALIBRATION].tolist())
            if _CALIBRATION in variables
            else None
        )
        return Template(**fields, mean_responses=means, size=size, config=config, calibration=calibration)  # type: ignore[arg-type]
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot open {path} as a MATLAB template: {error}") from error
