"""Training the models of faces and of text, and the built-in ones that are trained on first use."""

import contextlib
import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import platformdirs
from scipy import ndimage

from abm_jax import datasets, saving
from abm_jax.detection.suppression import areas, intersections
from abm_jax.evaluation import iou
from abm_jax.images import Grey, ImagesLike, image_list
from abm_jax.parsing.objects import faces, lettering, text, windows
from abm_jax.parsing.objects.cascade import Background, Boxes, example, jittered, train_cascade
from abm_jax.parsing.objects.eigenfaces import Eigenspace, unlit
from abm_jax.parsing.objects.faces import FaceModel
from abm_jax.parsing.objects.outlines import alphabet
from abm_jax.parsing.objects.text import TextModel
from abm_jax.parsing.picture import prepare
from abm_jax.photographs import background_photographs, texture_photographs
from abm_jax.recognition.boxes import boxed_photos

EFFORTS = (0.05, 30.0)
MAX_PHOTOS = 500
LFW_FACE = (4.5, 2.5, 22.0, 20.0)  # from the eyebrows to the chin, in scikit-image's crops

_RECIPE = 1  # raise it when the features or the training change, so that cached models are replaced
_LEAST_SIDE_PX = 40
_MIN_SHARE = 0.25  # a few examples of the user's are repeated until they are this share of the others


def _random(effort: float, seed: int) -> np.random.Generator:
    if not (isinstance(effort, numbers.Real) and EFFORTS[0] <= effort <= EFFORTS[1]):
        raise ValueError(f"effort must lie from {EFFORTS[0]} to {EFFORTS[1]:g}, not {effort!r}")
    return np.random.default_rng(seed)


def _unit_range(photo: Grey) -> Grey:
    return prepare(photo, max_pixels=photo.size).grey / 255


def _boxed(
    photos: ImagesLike | None, boxes: Any, label: str | None, rng: np.random.Generator
) -> list[tuple[Grey, Boxes]]:
    if (photos is None) != (boxes is None):
        raise ValueError("give photographs together with their boxes, or neither")
    if photos is None:
        return []
    pictures, listed = boxed_photos(photos, boxes, label, MAX_PHOTOS, rng)
    return list(zip(map(_unit_range, pictures), listed, strict=True))


def _backgrounds(negatives: ImagesLike | None) -> list[Background]:
    given = [] if negatives is None else image_list(negatives)
    if small := [photo.shape for photo in given if min(photo.shape) < _LEAST_SIDE_PX]:
        raise ValueError(
            f"negatives are photographs of {_LEAST_SIDE_PX} pixels a side or more, not {small[0]}"
        )
    return [
        Background(photo)
        for photo in (*map(_unit_range, given), *background_photographs(), *texture_photographs())
    ]


def _mixed(*groups: Sequence[Grey]) -> np.ndarray:
    least = _MIN_SHARE * max(map(len, groups))
    return np.array(
        [each for group in groups if group for each in [*group] * int(np.ceil(least / len(group)))]
    )


def _face_within(photo: Grey, box: np.ndarray) -> np.ndarray:
    """The square from the eyebrows to the chin, since some people box only that and others the whole head."""
    centre, side = (box[:2] + box[2:]) / 2, np.sqrt(areas(box))
    around = np.r_[centre - 0.7 * side, centre + 0.7 * side]
    found, votes = builtin_faces().cascade.scan(windows.cut(photo, around, (140, 140)), 2.2)
    found = found * side / 100 + np.tile(around[:2], 2)
    central = (abs((found[:, :2] + found[:, 2:]) / 2 - centre) < 0.15 * side).all(axis=1)
    if not central.any():
        return windows.grown(around, 0.45)
    return np.average(found[central], axis=0, weights=np.exp((votes[central] - votes[central].max()) / 2))


def _harshly_lit(examples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Copies that are lit from one side, and burnt out or underexposed."""
    levels = examples - examples.mean(axis=(1, 2), keepdims=True)
    levels /= levels.std(axis=(1, 2), keepdims=True) + 0.01
    side, exposure = rng.normal(0, 0.5, (2, len(examples), 1, 1))
    levels += side * np.linspace(-2, 2, examples.shape[2]) + exposure
    return 0.5 + 0.4 * np.tanh(rng.uniform(0.3, 1.7, side.shape).astype(np.float32) * levels)


def _eigenspace(patches: np.ndarray, rng: np.random.Generator) -> Eigenspace:
    """Every second window is sharpened and made grainy, lest PCA tell faces by their smoothness."""
    patches = patches.copy()
    rough, amounts = patches[::2], rng.random((2, len(patches[::2]), 1, 1))
    grain = ndimage.gaussian_filter(rng.normal(size=rough.shape), (0, 0.7, 0.7))
    detail = rough - ndimage.gaussian_filter(rough, (0, 1, 1))
    rough += 2 * amounts[0] * detail + amounts[1] * rough.std(axis=(1, 2), keepdims=True) * grain
    return Eigenspace.fit(unlit(patches)[0])


def _off_faces(true: Boxes, boxes: Boxes) -> np.ndarray:
    return iou(boxes[:, None], true).max(axis=1, initial=0) < 0.25


def train_faces(
    photos: ImagesLike | None = None,
    boxes: Any = None,
    *,
    crops: ImagesLike | None = None,
    negatives: ImagesLike | None = None,
    label: str | None = None,
    effort: float = 1.0,
    seed: int = 0,
    progress: bool = False,
) -> FaceModel:
    """Train AdaBoost and the PCA face, on 100 built-in faces and whatever else is given.

    Args:
        photos, boxes, label: Photographs with every face or head boxed, as `train_detector` takes them.
        crops: Square pictures of faces from the eyebrows to the chin.
        negatives: Photographs without a face, which join ten built-in ones.
        effort: More stumps, examples and false alarms. The time grows in proportion.
    """
    rng, backgrounds = _random(effort, seed), _backgrounds(negatives)
    own = []
    for photo, heads in _boxed(photos, boxes, label, rng):
        frames = np.array([_face_within(photo, head) for head in heads]).reshape(-1, 4)
        own += [example(photo, frame, faces.SIZE) for frame in frames]
        backgrounds.append(Background(photo, functools.partial(_off_faces, frames)))
    cropped = [] if crops is None else map(_unit_range, image_list(crops))
    examples = _mixed(
        [example(crop, LFW_FACE, faces.SIZE) for crop in datasets.load("lfw", "face").images],
        [example(crop, (0, 0, *crop.shape), faces.SIZE) for crop in cropped],
        own,
    )
    examples = np.concatenate([examples, examples, _harshly_lit(examples, rng)])
    cascade, mistakes, new_mistakes = train_cascade(
        examples, backgrounds, effort=effort, mirror=True, rng=rng, progress=progress
    )
    aligned = jittered(examples, faces.SIZE, round(4000 * effort**0.5), rng, amount=0.6, mirror=True)
    mistakes = np.concatenate([mistakes[-6000:], mistakes[-6000:, :, ::-1]])
    model = FaceModel(
        cascade=cascade,
        faces=_eigenspace(aligned, rng),
        look_alikes=_eigenspace(mistakes, rng),
    )
    if len(new_mistakes) < 10:
        return model
    ratios = [model.log_ratios(faces.posed(mistake)).max() for mistake in new_mistakes]
    return model.replace(ratio_mean=float(np.mean(ratios)), ratio_spread=max(float(np.std(ratios)), 1.0))


def _along_word(photo: Grey, word: Any, count: int, rng: np.random.Generator) -> list[Grey]:
    """Examples at random places along a word, unless it is much shorter than a window."""
    top, left, bottom, right = word
    width = (bottom - top) / text.LINE[0] * text.SIZE[1] / text.SIZE[0]
    if right - left < 0.6 * width:
        return []
    middles = (left + right) / 2 + rng.uniform(-0.5, 0.5, count) * max(right - left - 0.8 * width, 0)
    boxes = [(top, middle - width / 2, bottom, middle + width / 2) for middle in middles]
    return [example(photo, box, text.SIZE) for box in windows.grown(boxes, np.reciprocal(text.LINE))]


def _off_words(true: Boxes, boxes: Boxes) -> np.ndarray:
    return intersections(boxes[:, None], true).sum(axis=1) < 0.15 * areas(boxes)


def train_text(
    photos: ImagesLike | None = None,
    boxes: Any = None,
    *,
    negatives: ImagesLike | None = None,
    label: str | None = None,
    effort: float = 1.0,
    seed: int = 0,
    progress: bool = False,
) -> TextModel:
    """Train AdaBoost on words drawn in Matplotlib's fonts, and on the photographs' boxed words if given.

    The arguments are those of `train_faces`. The letters' outlines need no training.
    """
    rng, backgrounds = _random(effort, seed), _backgrounds(negatives)
    backdrops = [background.photo for background in backgrounds]
    own = []
    for photo, words in _boxed(photos, boxes, label, rng):
        own += [each for word in words for each in _along_word(photo, word, 6, rng)]
        backgrounds.append(Background(photo, functools.partial(_off_words, words)))
    if photos is not None and not own:
        raise ValueError("no box is 1.5 times as wide as it is high; box whole words or lines, not letters")
    signs = (lettering.random_sign(backdrops, rng) for _ in range(round(500 * effort**0.5)))
    examples = _mixed([each for sign in signs for each in _along_word(*sign, 2, rng)], own)
    cascade = train_cascade(examples, backgrounds, effort=effort, mirror=True, rng=rng, progress=progress)[0]
    return TextModel(cascade=cascade, alphabet=alphabet())


def _cached(name: str, train: Callable[..., Any]) -> Any:
    path = platformdirs.user_cache_path("abm_jax") / "objects" / f"{name}-{_RECIPE}.npz"
    with contextlib.suppress(OSError, ValueError):
        return saving.load(path)
    model = train(progress=True)
    with contextlib.suppress(OSError):
        model.save(path)
    return model


@functools.cache
def builtin_faces() -> FaceModel:
    """`train_faces()`, which is trained once and then kept in the user's cache."""
    return _cached("faces", train_faces)


@functools.cache
def builtin_text() -> TextModel:
    """`train_text()`, which is trained once and then kept in the user's cache."""
    return _cached("text", train_text)
