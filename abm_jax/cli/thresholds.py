"""Default calibrations kept between runs. Deriving one takes as long as searching a photograph."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

import abm_jax
from abm_jax.files import write_text


def with_calibration(model: Any, model_file: Path) -> Any:
    """The model with its default calibration, which is kept beside the compiled programs."""
    import jax

    from abm_jax.detection.calibration import calibration_of
    from abm_jax.template import Calibration

    cache = jax.config.values["jax_compilation_cache_dir"]
    if not cache or not isinstance(model, abm_jax.Template) or model.calibration:
        return model
    digest = hashlib.sha256(model_file.expanduser().read_bytes()).hexdigest()
    path = Path(cache) / f"calibration-{abm_jax.__version__}-{digest}.json"
    try:
        calibration = Calibration(*map(float, json.loads(path.read_bytes())))
    except (OSError, ValueError, TypeError):
        calibration = calibration_of(model)
        with contextlib.suppress(OSError):
            write_text(path, json.dumps(calibration))
    return model.replace(calibration=calibration)
