"""Does the parse have fewer false alarms than AdaBoost alone? Both rank the same windows, by one rule."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from abm_jax import parsing
from abm_jax.detection.suppression import areas, intersections, suppress
from abm_jax.drawable import Drawable
from abm_jax.evaluation import iou
from abm_jax.images import ImagesLike
from abm_jax.parsing.objects import text, windows
from abm_jax.parsing.objects.faces import FaceModel
from abm_jax.parsing.objects.model import ObjectModel
from abm_jax.progress import progress_bar
from abm_jax.recognition.boxes import boxed_photos

HEAD = (1.85, 1.62)  # the CMU set's boxes, over the face's square

_MIN_IOU = 0.4
_RANKINGS = ("AdaBoost alone", "parse", "before the chain", "generative model alone")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison(Drawable):
    """False alarms at equal recall.

    Attributes:
        false_alarms: For each ranking, how many false windows score as high as its best object, its second
            best, and so on, up to the last object that has a window. Besides "AdaBoost alone" and "parse"
            there are "before the chain", which knows no regions, and "generative model alone", which knows
            no AdaBoost score either.
        n_objects, n_images: The size of the test set.
    """

    false_alarms: dict[str, Int[np.ndarray, " found"]]
    n_objects: int
    n_images: int

    plots_module = ObjectModel.plots_module

    @property
    def recall(self) -> Float[np.ndarray, " found"]:
        """The recall at each entry of `false_alarms`."""
        return np.arange(1, len(self.false_alarms["parse"]) + 1) / self.n_objects

    def ratio(self, ranking: str = "parse") -> float:
        """A ranking's false alarms over AdaBoost's, each summed over all recalls; NaN if that has none."""
        return int(self.false_alarms[ranking].sum()) / (int(self.false_alarms[_RANKINGS[0]].sum()) or np.nan)

    def at_recall(self, recall: float) -> dict[str, int]:
        """Each ranking's false alarms when it first reaches this recall."""
        if not 0 < recall <= (most := self.recall.max(initial=0)):
            raise ValueError(f"the windows reach a recall of {most:.3f}, so there is no count at {recall}")
        return {
            name: int(counts[(self.recall >= recall).argmax()]) for name, counts in self.false_alarms.items()
        }

    def __repr__(self) -> str:
        return (
            f"Comparison({len(self.recall)} of {self.n_objects} objects in {self.n_images} images; "
            f"the parse has {self.ratio():.2f} of AdaBoost's false alarms)"
        )


def judge_faces(boxes: np.ndarray, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which window finds which head, and which windows are false."""
    finds = iou(windows.grown(boxes, HEAD)[:, None], heads) >= _MIN_IOU
    return finds, ~finds.any(axis=1)


def judge_text(boxes: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which window's line finds which word of about its height, and which lie mostly off all words."""
    lines = text.lines(boxes)[:, None]
    shared, taller = (
        intersections(lines, words),
        (lines[..., 2] - lines[..., 0]) / (words[:, 2] - words[:, 0]),
    )
    finds = (shared >= np.minimum(areas(lines), areas(words)) / 2) & (abs(np.log2(taller)) < 1)
    return finds, ~finds.any(axis=1) & (shared.sum(axis=1) < areas(lines[:, 0]) / 4)


def line_scores(boxes: np.ndarray, letters: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """For each window, −log of the probability that none of the distinct letters on its line exists."""
    scores = []
    for line in text.lines(boxes):
        tall = letters[:, 2] - letters[:, 0] > 0.45 * (line[2] - line[0])
        on_line = tall & (intersections(line, letters) > areas(letters) / 2)
        distinct = suppress(log_odds[on_line], letters[on_line], 0.3, None)
        scores.append(np.logaddexp(0, log_odds[on_line][distinct]).sum())
    return np.array(scores)


def false_alarm_counts(
    judged: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]],
) -> Int[np.ndarray, " found"]:
    """From each image's scores and judgement: the false windows that reach each found object's best score."""
    best = np.concatenate(
        [
            np.where(finds.T, scores, -np.inf).max(axis=1, initial=-np.inf)[finds.any(axis=0)]
            for scores, finds, _ in judged
        ]
    )
    false = np.sort(np.concatenate([scores[is_false] for scores, _, is_false in judged]))
    return np.sort(len(false) - np.searchsorted(false, best))


def compare(
    model: ObjectModel,
    photos: ImagesLike,
    boxes: Any,
    *,
    seed: int = 0,
    progress: bool = False,
    **options: Any,
) -> Comparison:
    """Parse photographs whose heads or words are all boxed, and count false alarms at every recall.

    Boxes are given as for `train_detector`, and `options` go to `parse`.
    """
    if not isinstance(model, ObjectModel):
        raise TypeError(f"compare takes a model from train_faces or train_text, not {type(model).__name__}")
    pictures, listed = boxed_photos(photos, boxes, None, 10**6, np.random.default_rng(seed))
    is_face, judged = isinstance(model, FaceModel), {name: [] for name in _RANKINGS}  # type: ignore[var-annotated]
    with progress_bar(len(pictures), "parsing", "photograph", shown=progress) as bar:
        for picture, true in zip(map(parsing.prepare, pictures), listed, strict=True):
            found = model.detect(picture)
            candidates = model.explain(picture, found)
            parsed = parsing.parse(picture, candidates=candidates, seed=seed, **options)
            own_odds = np.array([each.over_clutter for each in candidates])
            priors = np.array([each.parameters["adaboost_prior"] for each in candidates])
            own, places = (
                np.array([each.box for each in group], float).reshape(-1, 4) for group in (found, candidates)
            )
            scores = [np.array([window.score for window in found])]
            for log_odds in (np.asarray(parsed.log_odds), own_odds, own_odds - priors):
                scores.append(log_odds if is_face else line_scores(own, places, log_odds))
            true = true * np.tile(np.divide(picture.shape, picture.original_shape), 2)
            for name, ranking in zip(_RANKINGS, scores, strict=True):
                judged[name].append((ranking, *(judge_faces if is_face else judge_text)(own, true)))
            bar.update()
    counts = {name: false_alarm_counts(each) for name, each in judged.items()}
    return Comparison(counts, sum(map(len, listed)), len(pictures))
