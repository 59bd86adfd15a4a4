"""`train_detector`: from photographs and boxes to a calibrated detector."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from abm_jax.core.elements import joined
from abm_jax.detection.calibration import DEFAULT_FALSE_ALARMS, calibration_from_scores
from abm_jax.detection.space import SearchSpace
from abm_jax.detection.suppression import MAX_OVERLAP, suppress
from abm_jax.evaluation import iou
from abm_jax.images import Grey, ImagesLike, image_list
from abm_jax.parallel import thread_map_if_small
from abm_jax.photographs import background_photographs
from abm_jax.progress import progress_bar
from abm_jax.recognition.boxes import boxed_photos
from abm_jax.recognition.detector import (
    POINTS,
    PRIOR_POINTS,
    SCORE_RANGE,
    Detector,
    Proposer,
    window_features,
)
from abm_jax.recognition.features import Features, Layout
from abm_jax.recognition.kernels import Embedding, Exemplars, likeness, ridge, widest_margin
from abm_jax.recognition.mounting import fill_their_pictures, mounted
from abm_jax.recognition.proposals import train_proposer
from abm_jax.recognition.windows import Cutter, Windows
from abm_jax.template import Calibration

MAX_PHOTOS = 1_000  # with objects, and as many without; of more, a random sample is used

_SIDES_PX, _N_CELLS = (48, 80), 9
_N_PROPOSALS, _MOST_IN_A_PHOTO = 2_400, 64
_N_SHAKEN = 480
_POSITIVE_IOU, _NEAR_IOU, _NEGATIVE_IOU = 0.7, 0.45, 0.35
_PENALTY, _STEP_PENALTY, _FOCUS = 0.3, 0.1, 0.8
_SHARPNESS = 2.0
_N_FOLDS = 3
_CROP_AREAS = 2  # a background up to this many objects in area is a crop
_LEAST_THRESHOLD = 0.6  # of the median held-out vote of the objects
_SEARCH = SearchSpace.of()


class _Pool(NamedTuple):
    """Windows with their photograph, their features, and how they lie to the nearest object."""

    owners: Int[np.ndarray, " windows"]
    features: Features
    overlaps: Float[np.ndarray, " windows"]
    steps: Float[np.ndarray, "windows 4"]
    boxes: Float[np.ndarray, "windows 4"]
    priors: Float[np.ndarray, " windows"]  # NaN for those that the first stage did not propose

    def take(self, which: np.ndarray) -> "_Pool":
        return _Pool(*(values[which] for values in self))

    @property
    def windows(self) -> Windows:
        return Windows.around(self.boxes)._replace(priors=self.priors)

    @property
    def signs(self) -> Int[np.ndarray, " windows"]:
        return (self.overlaps >= _POSITIVE_IOU).astype(int) - (self.overlaps < _NEGATIVE_IOU)


def _shaken(boxes: np.ndarray, copies: int, stretchy: bool, rng: np.random.Generator) -> Windows:
    """The boxes, and copies that are off by about as much as proposals are."""
    steps = rng.normal(0, [0.07, 0.07, 0.12, 0.08 if stretchy else 0.02], (copies * len(boxes), 4))
    steps[:, 2:] = steps[:, 2:] @ [[1, 1], [-1, 1]]
    moved = Windows.around(np.tile(boxes, (copies, 1))).stepped(steps)
    return joined([Windows.around(boxes), moved])._replace(priors=np.full(len(boxes) + len(steps), np.nan))


class _Trainer:
    def __init__(
        self, photos: list[Grey], boxes: list[np.ndarray], proposer: Proposer, progress: bool
    ) -> None:
        self.photos, self.boxes, self.proposer, self.progress = photos, boxes, proposer, progress
        self.layout = Layout(proposer.size[1] / proposer.size[0], _SIDES_PX, _N_CELLS, gradients=True)

    def _each_photo(self, work: Any, owners: Sequence[int], description: str) -> _Pool:
        """The pool of the windows that `work` gives for each photograph."""
        with progress_bar(len(owners), description, "image", shown=self.progress) as bar:

            def one(owner: int) -> _Pool:
                windows, truth = work(owner), self.boxes[owner]
                count = len(windows.centres)
                overlaps, steps = np.zeros(count), np.zeros((count, 4))
                if len(truth):
                    table = iou(windows.boxes[:, None], truth)
                    overlaps, steps = (
                        table.max(axis=1),
                        windows.steps_to(Windows.around(truth[table.argmax(axis=1)])),
                    )
                features = window_features(
                    Cutter(self.photos[owner]), windows, self.layout, self.proposer.margin
                )
                bar.update()
                return _Pool(np.full(count, owner), features, overlaps, steps, windows.boxes, windows.priors)

            return joined(thread_map_if_small(one, owners, max(self.photos[owner].size for owner in owners)))

    def first_pool(self, seed: int) -> _Pool:
        """The objects, shaken copies of them, and the first stage's best proposals."""
        roots = np.sqrt([photo.size for photo in self.photos])
        quotas = np.clip(_N_PROPOSALS * roots / roots.sum(), 2, _MOST_IN_A_PHOTO).astype(int)
        copies = int(np.clip(_N_SHAKEN / sum(map(len, self.boxes)), 1, 24))

        def windows(owner: int) -> Windows:
            rng, photo = np.random.default_rng([seed, owner]), self.photos[owner]
            own = _shaken(self.boxes[owner], copies, len(self.proposer.stretches) > 1, rng)
            if not _SEARCH.fits(photo.shape, self.proposer.size):
                return own
            return joined([own, *itertools.islice(self.proposer.windows(photo, _SEARCH), quotas[owner])])

        return self._each_photo(windows, range(len(self.photos)), "proposing")

    def corrected(self, pool: _Pool, exemplars: Exemplars) -> _Pool:
        """Windows as the detector would move them, which makes false ones look more like the object."""
        moved = pool.windows.stepped(exemplars(pool.features)[:, 1:])
        owners = np.unique(pool.owners).tolist()
        return self._each_photo(lambda owner: moved.take(pool.owners == owner), owners, "correcting")

    def fit(self, pool: _Pool, embedding: Embedding) -> tuple[Exemplars, np.ndarray, np.ndarray]:
        """The exemplars, with the windows' kernel and their votes on the score."""
        vectors, mirror = embedding(pool.features), float(self.proposer.mirror)
        plain, other = likeness(vectors, vectors, _SHARPNESS)
        kernel, near = plain + mirror * other, np.flatnonzero(pool.overlaps >= _NEAR_IOU)
        start = (pool.signs > 0) | (np.arange(len(kernel)) % 4 == 0)
        votes = np.zeros((len(kernel), 5), np.float32)
        votes[:, 0] = widest_margin(kernel, pool.signs, _PENALTY, start)
        # A step to the right is a step to the left in the mirror.
        signs, pairs = mirror * np.array([1, 1, -1, 1, 1], np.float32), np.ix_(near, near)
        for output, steps in enumerate(pool.steps[near].T, start=1):
            votes[near, output] = ridge(plain[pairs] + signs[output] * other[pairs], steps, _STEP_PENALTY)
        used, units = votes.any(axis=1), np.array([POINTS, 1, 1, 1, 1], np.float32)
        return (
            Exemplars(embedding, vectors[used].astype(np.float16), votes[used] * units, signs, _SHARPNESS),
            kernel,
            votes[:, 0],
        )

    def calibration(self, pool: _Pool, kernel: np.ndarray, votes: np.ndarray) -> Calibration:
        """The threshold, from the scores that each photograph's windows get when it is left out."""
        scores, folds = np.zeros(len(kernel)), pool.owners % _N_FOLDS
        for fold in range(_N_FOLDS):
            held_out = folds == fold
            signs = pool.signs * ~held_out
            rest = (
                widest_margin(kernel, signs, _PENALTY, (votes != 0) | (signs > 0))
                if (signs > 0).any()
                else votes
            )
            scores[held_out] = POINTS * kernel[held_out] @ rest
        false, totals = [], scores + PRIOR_POINTS * self.proposer.log_odds(pool.windows)
        for owner in np.unique(pool.owners):
            own = np.flatnonzero((pool.owners == owner) & ~np.isnan(totals))
            kept = own[suppress(totals[own], pool.boxes[own], MAX_OVERLAP, None)]
            false += totals[kept[pool.signs[kept] < 0]].tolist()
        searched = [photo.shape for photo in self.photos if _SEARCH.fits(photo.shape, self.proposer.size)]
        placements = np.mean([_SEARCH.placements(shape, self.proposer.size) for shape in searched])
        found = calibration_from_scores(
            np.sort(false or [0])[::-1], DEFAULT_FALSE_ALARMS * len(searched), float(placements), SCORE_RANGE
        )
        # Backgrounds that are all easy say little about how high a hard one gets.
        least = _LEAST_THRESHOLD * float(np.median(scores[pool.signs > 0]))
        return found._replace(threshold=max(found.threshold, least))


def train_detector(
    photos: ImagesLike,
    boxes: Any,
    negatives: ImagesLike | None = None,
    *,
    label: str | None = None,
    mirror: bool = True,
    seed: int = 0,
    progress: bool = False,
) -> Detector:
    """Train a detector for `detect`. It chooses its box, resolution, elements, poses and threshold itself.

    Args:
        photos: A folder, glob, list or array. Every instance of the object in them must be boxed.
        boxes: For each photograph, an array of (top, left, bottom, right), which may be empty. Or the path of
            a COCO JSON file, or of Pascal VOC XML files or their folder, which are matched by file name.
        negatives: Photographs without the object. The bundled ones are used besides.
        label: Which category of an annotation file to take, if it has several.
        mirror: Whether the object may face either way.
        seed: The same seed gives the same detector.
        progress: Whether long work shows a bar on the terminal.
    """
    rng = np.random.default_rng(seed)
    pictures, truth = boxed_photos(photos, boxes, label, MAX_PHOTOS, rng)
    empty = [picture for picture, own in zip(pictures, truth, strict=True) if not len(own)]
    given = [] if negatives is None else image_list(negatives)
    backgrounds = [
        *(given[index] for index in np.sort(rng.permutation(len(given))[:MAX_PHOTOS])),
        *background_photographs(),
    ]
    backgrounds = empty + backgrounds
    proposer = train_proposer(pictures, truth, backgrounds, mirror, rng)
    if fill_their_pictures(pictures, truth):
        cases = mounted(pictures, truth, backgrounds, proposer.size, rng)
        # Backgrounds that are mere crops too have been seen whole on the walls.
        backgrounds = [
            picture for picture in backgrounds if picture.size > _CROP_AREAS * np.prod(proposer.size)
        ]
    else:
        cases = [(picture, own) for picture, own in zip(pictures, truth, strict=True) if len(own)]
    cases += [
        (picture, np.zeros((0, 4))) for picture in backgrounds if _SEARCH.fits(picture.shape, proposer.size)
    ]
    trainer = _Trainer([case[0] for case in cases], [case[1] for case in cases], proposer, progress)

    pool = trainer.first_pool(seed)
    embedding = Embedding.of(pool.features, _FOCUS)
    exemplars, _, votes = trainer.fit(pool, embedding)
    hard = (votes != 0) & (pool.signs < 0)
    again = np.flatnonzero(hard | (pool.signs == 0))
    moved = [trainer.corrected(pool.take(again), exemplars)] if len(again) else []
    pool = joined([pool.take(hard | (pool.overlaps >= _NEAR_IOU)), *moved])
    exemplars, kernel, votes = trainer.fit(pool, embedding)
    calibration = trainer.calibration(pool, kernel, votes)
    return Detector(
        proposer=proposer,
        layout=trainer.layout,
        exemplars=exemplars,
        plausible=calibration.threshold,
        calibration=calibration,
    )
