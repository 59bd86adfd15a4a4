"""What the deformation explorer computes. Only filtering is compiled, for one shape; the rest is NumPy."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage

from abm_jax.core.background import tilt
from abm_jax.core.config import Config
from abm_jax.core.elements import Elements
from abm_jax.core.filters import saturate
from abm_jax.core.pooling import perturbations, read, trace_back
from abm_jax.core.poses import Pose, pose_matrix
from abm_jax.detection.detect import detect
from abm_jax.detection.results import Strokes
from abm_jax.images import Grey, fit, resize
from abm_jax.learning.background import pool_background
from abm_jax.template import Template

Energy = Float[np.ndarray, "orientations rows cols"]

_MIRROR_MARGIN = 0.2  # a symmetric object scores about alike either way, and is left as it is
_MARGIN_PX = 100
_WAVES = 1.3  # of the smooth warp, across the view


class Subject(NamedTuple):
    """A photograph at the template's scale, where its object lies, and whether that faces the other way."""

    photo: Grey
    center: Float[np.ndarray, " 2"]
    flipped: bool


def _with_margin(photo: Grey, center: np.ndarray, flipped: bool) -> Subject:
    """The photograph with its borders faded outwards, for the view to reach into."""
    rows, cols = np.add(photo.shape, 2 * _MARGIN_PX)
    return Subject(fit(fit(photo, (len(photo), cols)), (rows, cols)), center + _MARGIN_PX, flipped)


def locate(photo: Grey, template: Template) -> Subject:
    """Find the best match, however poor. A picture no larger than the template's box is taken as a crop."""
    if np.less_equal(photo.shape, template.size).any():
        return _with_margin(fit(photo, template.size), (np.array(template.size) - 1) / 2, False)
    best = functools.partial(detect, photo, template, max_detections=1, threshold=-np.inf)
    plain, either = best()[0], best(flip=True)[0]
    found = either if either.score - plain.score > _MIRROR_MARGIN * abs(plain.score) else plain
    rows, cols = (round(side / found.scale) for side in photo.shape)
    center = np.add(found.center, 0.5) * np.divide((rows, cols), photo.shape) - 0.5
    return _with_margin(resize(photo, (rows, cols)), center, found.flipped)


def view(
    subject: Subject, shape: tuple[int, int], pose: Pose, move_px: tuple[int, int], warp_px: float
) -> Grey:
    """The object in the middle of an image of `shape`: posed, moved, and bent by up to `warp_px` each way."""
    offsets = np.indices(shape) - np.reshape((np.array(shape) - 1) / 2 + move_px, (2, 1, 1))
    offsets = offsets + warp_px * np.sin(2 * np.pi * _WAVES / max(shape) * offsets[::-1])
    points = np.tensordot(np.linalg.inv(pose_matrix(pose)), offsets, 1) + subject.center[:, None, None]
    return ndimage.map_coordinates(subject.photo, points, order=1, mode="nearest")


def with_saturation(template: Template, saturation: float) -> Template:
    """The template with the same weights, and the log Z that keeps its score a likelihood ratio."""
    own = template.config.saturation
    before = pool_background(config=template.config)
    unsaturated = own * np.arctanh(np.minimum(before.responses / own, 1 - 1e-4))
    after = before._replace(responses=saturate(unsaturated, saturation))
    change = tilt(after, template.weights)[1] - tilt(before, template.weights)[1]
    return template.replace(
        log_z=template.log_z + change, config=template.config.replace(saturation=saturation)
    )


class Fit(NamedTuple):
    """A template's elements in an image: held at home, and each moved to its best response."""

    template: Template
    rigid: Strokes
    active: Strokes

    @classmethod
    def of(cls, energy: Energy, template: Template, corner: Int[np.ndarray, " 2"]) -> "Fit":
        """Match a template whose box starts at `corner`. Saturation keeps the order of responses."""
        config = template.config
        homes = Elements(template.orientations, template.rows + corner[0], template.cols + corner[1])
        moved, best = trace_back(energy, homes, config)
        pairs = [(homes, read(energy, homes)), (moved, best)]
        rigid, active = (
            Strokes(*map(np.asarray, [*at, saturate(np.asarray(r), config.saturation)])) for at, r in pairs
        )
        return cls(template, rigid, active)

    def gains(self, strokes: Strokes) -> Float[np.ndarray, " elements"]:
        """Each element's term λh − log Z of the score."""
        return self.template.weights * strokes.responses - self.template.log_z

    def turns(self) -> Int[np.ndarray, " elements"]:
        """The orientation steps that each element has turned, anticlockwise."""
        count = self.template.config.n_orientations
        return (self.active.orientations - self.rigid.orientations + count // 2) % count - count // 2

    def morphed(self, share: float) -> Strokes:
        """The elements a `share` of the way from the template to the sketch."""
        start, end = np.array(self.rigid), np.array(self.active)
        end[0] = start[0] + self.turns()
        return Strokes(*(start + share * (end - start)))


def move_table(energy: Energy, home: Elements, config: Config) -> Strokes:
    """Every move of one element and its response, as (turns, shifts), each from its least to its greatest."""
    shifts, turns = (
        np.argsort(sorted(range(-reach, reach + 1), key=abs)) for reach in (config.max_shift, config.max_turn)
    )
    order = shifts * len(turns) + turns[:, None]
    versions = Elements(*(values[order] for values in perturbations(home, config)))
    responses = saturate(np.asarray(read(energy, versions)), config.saturation)
    return Strokes(*map(np.asarray, [*versions, responses]))
