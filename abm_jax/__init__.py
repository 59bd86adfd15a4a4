"""The Active Basis Model in JAX: learn a deformable template, find the object, sketch it."""

import importlib
from typing import Any

from abm_jax.core.config import Config
from abm_jax.core.poses import Pose
from abm_jax.detection.batch import detect_many
from abm_jax.detection.calibration import calibrate
from abm_jax.detection.detect import detect
from abm_jax.detection.results import Detection, Detections
from abm_jax.geometry import transform
from abm_jax.images import load_image, load_images
from abm_jax.learning.adaptive import adaptive_score
from abm_jax.learning.alignment import Alignment, align
from abm_jax.learning.background import pool_background
from abm_jax.learning.boosted_template import boost_template
from abm_jax.learning.close_ups import learn_close_ups
from abm_jax.learning.clustering import Clustering, cluster
from abm_jax.learning.codebook import learn_codebook
from abm_jax.learning.discriminative import adjust
from abm_jax.learning.local import learn_locally
from abm_jax.learning.motion import learn_motion
from abm_jax.learning.scales import learn_multiscale
from abm_jax.learning.shifts import learn_with_shifts
from abm_jax.learning.supervised import learn
from abm_jax.learning.synthesis import synthesise
from abm_jax.learning.tuning import tune
from abm_jax.maps import max1, responses, score, sketch, sum1, sum2
from abm_jax.matlab import load_matlab, save_matlab
from abm_jax.multiscale import MultiScaleTemplate
from abm_jax.saving import load
from abm_jax.template import Template
from abm_jax.video import video_frames

__version__ = "0.2.0"

__all__ = [
    "Alignment",
    "Classifier",
    "Clustering",
    "Config",
    "Detection",
    "Detections",
    "Detector",
    "MultiScaleTemplate",
    "Pose",
    "Template",
    "adaptive_score",
    "adjust",
    "align",
    "boost_template",
    "calibrate",
    "cluster",
    "detect",
    "detect_many",
    "learn",
    "learn_close_ups",
    "learn_codebook",
    "learn_locally",
    "learn_motion",
    "learn_multiscale",
    "learn_with_shifts",
    "load",
    "load_image",
    "load_images",
    "load_matlab",
    "max1",
    "pool_background",
    "responses",
    "save_matlab",
    "score",
    "sketch",
    "sum1",
    "sum2",
    "synthesise",
    "train_detector",
    "transform",
    "tune",
    "video_frames",
]

_SIDE_PACKAGES = {
    "composition",
    "datasets",
    "evaluation",
    "parsing",
    "plot",
    "reproduce",
    "shape",
    "texture",
    "widgets",
}
_RECOGNITION = {"Classifier": "classifier", "Detector": "detector", "train_detector": "training"}


def __getattr__(name: str) -> Any:
    """Import the side packages on first use, which keeps `import abm_jax` quick."""
    if name in _SIDE_PACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _RECOGNITION:
        return getattr(importlib.import_module(f"{__name__}.recognition.{_RECOGNITION[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
