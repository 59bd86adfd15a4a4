"""A trained detector: an active basis template proposes windows, and exemplars judge and correct them."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from abm_jax.core.elements import joined
from abm_jax.core.poses import Pose, corner_offsets
from abm_jax.detection.models import TemplateMatcher
from abm_jax.detection.results import Detection, Strokes
from abm_jax.detection.search import scan_levels
from abm_jax.detection.space import SearchSpace
from abm_jax.detection.suppression import distinct, suppress
from abm_jax.drawable import Drawable
from abm_jax.images import Grey
from abm_jax.maps import sketch
from abm_jax.parallel import thread_map
from abm_jax.recognition.features import Features, Layout, describe
from abm_jax.recognition.kernels import Exemplars
from abm_jax.recognition.windows import Cutter, Windows
from abm_jax.saving import Savable
from abm_jax.template import Calibration, Template

POINTS = 50  # the exemplars' vote runs from about 0 on background to twice this on a clear object
PRIOR_POINTS = 12  # a score adds to that this many times the template's log-odds
SCORE_RANGE = 4 * POINTS

_ADAPTATION = 0.5
_SCALE_STEP = 2 ** (1 / 4)
_LIKELIEST_SCALE = 2.0  # beyond it, objects become rarer as windows do
_PROPOSAL_OVERLAP = 0.7
_BATCH = 32  # proposals judged at once; another batch follows while the last held an object
_MAX_BATCHES = 300
_N_CORRECTED = 8  # of each batch, besides all that are plausible


@dataclasses.dataclass(frozen=True, kw_only=True)
class Proposer:
    """The first stage: a template whose box is the object's with `margin` of its sides added all round.

    Attributes:
        size: The object's box at scale 1, in a photograph's pixels.
        stretches, mirror: The poses that are always tried.
        size_power: The odds that a window holds an object grow with this power of its scale.
    """

    template: Template
    size: tuple[int, int]
    margin: float
    stretches: tuple[float, ...]
    mirror: bool
    size_power: float = 0.0

    def log_odds(self, windows: Windows) -> Float[np.ndarray, " windows"]:
        """The template's scores, and what the windows' sizes add: small ones are many, so most are false."""
        scales = np.sqrt(windows.sizes.prod(axis=1) / np.prod(self.size))
        return windows.priors + self.size_power * np.log(np.minimum(scales, _LIKELIEST_SCALE))

    def windows(self, photo: Grey, space: SearchSpace, progress: bool = False) -> Iterator[Windows]:
        """Distinct windows one by one, the template's best matches first."""
        scales = space.scales_for(photo.shape, self.size)
        if space.scales is None:  # the second stage corrects the size, so coarser steps will do
            count = np.log(scales[-1] / scales[0]) / np.log(_SCALE_STEP) + 1.5
            scales = list(scales[0] * _SCALE_STEP ** np.arange(count))
        inner = np.divide(self.template.size, 1 + 2 * self.margin)
        zoom = np.sqrt(np.prod(self.size) / inner.prod())
        flips = [False, True] if self.mirror else [False]
        poses = list(
            dict.fromkeys(
                pose._replace(flipped=pose.flipped != flip, stretch=pose.stretch * stretch)
                for pose, flip, stretch in itertools.product(space.poses, flips, self.stretches)
            )
        )
        levels = [min(scale * zoom, *photo.shape) for scale in scales]
        matcher = TemplateMatcher(self.template, photo, poses)
        peaks, peak_scales, centres = scan_levels(matcher, levels, -np.inf, progress)
        _, angles_deg, flipped, stretches = (
            np.array(values)[peaks.poses] for values in zip(*poses, strict=True)
        )
        sizes = np.sqrt(inner.prod() / np.prod(self.size)) * np.multiply(self.size, peak_scales)
        sizes *= stretches[:, None] ** np.array([-0.5, 0.5])
        found = Windows(centres + 0.5, sizes, angles_deg, flipped & (not self.mirror), peaks.scores)
        for index in distinct(self.log_odds(found), found.boxes, _PROPOSAL_OVERLAP, of=np.maximum):
            yield found.take([index])


def window_features(cutter: Cutter, windows: Windows, layout: Layout, margin: float) -> Features:
    """The features of each window of one photograph."""

    def one(index: int) -> Features:
        return describe(cutter.cut(windows, index, layout.crop_size, margin), layout)

    features = np.stack(thread_map(one, range(len(windows.centres))))
    # An adaptive background: an orientation that is everywhere in the window, as on water, says less.
    return features - _ADAPTATION * features.mean(axis=(-2, -1), keepdims=True)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WindowDetection(Detection):
    """A detector's find. Its pose is relative to `size`, and its sketch is the first stage's template.

    `prior` is the part of the score that the template and the size gave; the rest is the exemplars' vote.
    """

    size: tuple[int, int]
    zoom: float
    prior: float

    @property
    def corners(self) -> Float[np.ndarray, "4 2"]:
        return np.add(self.center, corner_offsets(self.size, self.pose))

    @property
    def stroke_scale(self) -> float:
        return self.zoom


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detector(Drawable, Savable):
    """What `train_detector` returns, and `detect` takes.

    The outputs of `exemplars` are the score, and the step from a window to the object's box. The search
    goes on down the proposals for as long as they reach the `plausible` score.
    """

    proposer: Proposer
    layout: Layout
    exemplars: Exemplars
    plausible: float
    calibration: Calibration | None = None

    score_range = SCORE_RANGE

    @property
    def size(self) -> tuple[int, int]:
        """The object's box at scale 1: that of the smaller training objects."""
        return self.proposer.size

    def matcher(self, photo: Grey, poses: Sequence[Pose]) -> "_Cascade":
        """The detector set to work on one photograph."""
        return _Cascade(self, photo)

    def sketch(self, crops: Float[np.ndarray, "images rows cols"]) -> list[Detection]:
        """The score and sketch of crops that the object's box fills."""
        template = self.proposer.template

        def one(crop: Grey) -> Detection:
            cascade, whole = _Cascade(self, crop), Windows.around(np.array([[0.0, 0.0, *crop.shape]]))
            cut = Cutter(crop).cut(whole, 0, template.size, self.proposer.margin)
            fits = sketch([cut, cut[:, ::-1]][: 1 + self.proposer.mirror], template)
            whole = whole._replace(priors=np.array([max(fit.score for fit in fits)]))
            return cascade.trace(_Verdict(float(cascade.judge(whole)[0][0]), whole))

        return thread_map(one, crops)

    def replace(self, **changes: Any) -> "Detector":
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def __repr__(self) -> str:
        return (
            f"Detector({self.size[0]}×{self.size[1]}, {len(self.proposer.template)} elements, "
            f"{len(self.exemplars.votes)} exemplars)"
        )


class _Verdict(NamedTuple):
    score: float
    window: Windows


class _Cascade:
    def __init__(self, detector: Detector, photo: Grey) -> None:
        self._detector, self._photo, self._cutter = detector, photo, Cutter(photo)

    def judge(self, windows: Windows) -> tuple[Float[np.ndarray, " windows"], Windows]:
        """The windows' scores, and the windows moved to where the object seems to be."""
        detector = self._detector
        features = window_features(self._cutter, windows, detector.layout, detector.proposer.margin)
        outputs = detector.exemplars(features)
        return outputs[:, 0] + PRIOR_POINTS * detector.proposer.log_odds(windows), windows.stepped(
            outputs[:, 1:]
        )

    def search(
        self, space: SearchSpace, threshold: float, limit: int | None, max_overlap: float, progress: bool
    ) -> list[_Verdict]:
        proposals = self._detector.proposer.windows(self._photo, space, progress)
        verdicts: list[tuple[np.ndarray, Windows]] = []
        plausible = self._detector.plausible
        while len(verdicts) < _MAX_BATCHES and (batch := list(itertools.islice(proposals, _BATCH))):
            scores, moved = self.judge(joined(batch))
            best = np.argsort(-scores)[: max(_N_CORRECTED, np.count_nonzero(scores >= plausible))]
            verdicts.append(self.judge(moved.take(best)))
            scores, windows = (
                np.concatenate([part[0] for part in verdicts]),
                joined([part[1] for part in verdicts]),
            )
            kept = suppress(scores, windows.boxes, max_overlap, None)
            news = [index for index in kept if index >= len(scores) - len(best)]
            if not news or scores[news[0]] < plausible:
                break
        return [
            _Verdict(float(scores[index]), windows.take([index]))
            for index in kept
            if scores[index] >= threshold
        ][:limit]

    def trace(self, match: _Verdict) -> Detection:
        proposer, window = self._detector.proposer, match.window
        template = proposer.template
        sides = [window, window._replace(flipped=~window.flipped)][: 1 + proposer.mirror]
        fits = sketch([self._cutter.cut(side, 0, template.size, proposer.margin) for side in sides], template)
        fit, window = max(zip(fits, sides, strict=True), key=lambda pair: pair[0].score)

        # From the crop's pixels, about its centre, to the photograph's.
        to_photo = window.axes[0] * (1 + 2 * proposer.margin) / template.size
        centre, count = window.centres[0] - 0.5, template.config.n_orientations
        rows, cols = (centre + (np.column_stack(fit.elements[1:3]) - fit.center) @ to_photo.T).T
        angles = fit.elements.orientations * np.pi / count
        down, right = to_photo @ np.array([-np.sin(angles), np.cos(angles)])
        orientations = np.rint(np.arctan2(-down, right) * count / np.pi).astype(int) % count
        growth = window.sizes[0] / proposer.size
        return WindowDetection(
            score=match.score,
            center=(float(centre[0]), float(centre[1])),
            scale=float(np.sqrt(growth.prod())),
            angle_deg=float(window.angles_deg[0]),
            flipped=bool(window.flipped[0]),
            stretch=float(growth[1] / growth[0]),
            elements=Strokes(orientations, rows, cols, fit.elements.responses),
            template=template,
            size=proposer.size,
            prior=PRIOR_POINTS * float(proposer.log_odds(window)[0]),
            zoom=float(np.sqrt(abs(np.linalg.det(to_photo)))),
        )
