"""What `detect` and `calibrate` ask of a model, and how flat templates answer."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float

from abm_jax.core.poses import Pose
from abm_jax.detection.layers import placements_for, pyramid_for
from abm_jax.detection.pyramid import Pyramid
from abm_jax.detection.results import Detection
from abm_jax.detection.scanning import Peaks, scan
from abm_jax.detection.search import Cascade, Match, Matcher
from abm_jax.detection.tracing import trace
from abm_jax.images import Grey
from abm_jax.multiscale import AnyTemplate
from abm_jax.template import Calibration


class Searchable(Protocol):
    """What a search needs of a model."""

    @property
    def size(self) -> tuple[int, int]:
        """The box, as (rows, cols)."""

    @property
    def calibration(self) -> Calibration | None:
        """How high its scores get on backgrounds, if that has been measured."""

    @property
    def score_range(self) -> float:
        """How far its score can rise from blank responses to saturated ones."""

    def matcher(self, photo: Grey, poses: Sequence[Pose]) -> Matcher | Cascade:
        """The model set to work on one photograph."""


@runtime_checkable
class Model(Searchable, Protocol):
    """Anything but a template that `detect`, `calibrate` and `sketch` take, such as a composite model."""

    def sketch(self, crops: Float[np.ndarray, "images rows cols"]) -> Sequence[Detection]:
        """The model deformed to fit aligned crops of its own size."""

    def replace(self, *, calibration: Calibration) -> "Model":
        """The model with a calibration."""


class TemplateMatcher:
    """A flat or multi-scale template at work on one photograph."""

    def __init__(self, template: AnyTemplate, photo: Grey, poses: Sequence[Pose]) -> None:
        self.shape, self.size = photo.shape, template.size
        self._template, self._pyramid = template, pyramid_for(photo, template)
        self._placements = placements_for(template, poses)
        self._best, self._lock = (-np.inf, 0.0), threading.Lock()

    def scan(self, scale: float, threshold: float) -> Peaks:
        level: Any = self._pyramid.level(scale)  # a stacked level reads as a plain one does
        peaks = scan(level, self._placements, threshold)
        best = float(peaks.scores.max()), scale
        with self._lock:  # the best level is the one that will be traced first
            if isinstance(self._pyramid, Pyramid) and best > self._best:
                self._best = best
                self._pyramid.keep(scale, level)
        return peaks

    def trace(self, match: Match) -> Detection:
        return trace(self._pyramid, self._template, match)


class _TemplateModel(NamedTuple):
    """Templates lie below this package, so they get the protocol from outside."""

    template: AnyTemplate
    size: tuple[int, int]
    calibration: Calibration | None
    score_range: float

    def matcher(self, photo: Grey, poses: Sequence[Pose]) -> Matcher:
        return TemplateMatcher(self.template, photo, poses)


def searchable(template: Any) -> Searchable:
    """A template or any other model as a `Searchable`, or a TypeError."""
    if isinstance(template, AnyTemplate):
        flat: Any = getattr(template, "flat", template)
        score_range = flat.config.saturation * float(abs(flat.weights).sum())
        return _TemplateModel(template, template.size, template.calibration, score_range)
    if isinstance(template, Model):
        return template
    raise TypeError(
        f"detect(photo, template) needs a template from learn or load, not {type(template).__name__}"
    )
