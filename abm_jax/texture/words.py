"""Bags of words: a vocabulary by k-means, and each image as the histogram of its words."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from jaxtyping import Float, Int
from sklearn.base import TransformerMixin
from sklearn.cluster import KMeans
from sklearn.utils.validation import check_is_fitted

from abm_jax.binning import histograms, nearest_centres
from abm_jax.images import (
    ImageLike,
    ImagesLike,
    load_channels,
    load_image,
    resize,
    resize_colour,
    single_images,
)
from abm_jax.learning.engine import checked_count
from abm_jax.parallel import thread_map
from abm_jax.progress import progress_bar
from abm_jax.soundness import require
from abm_jax.texture.banks import MAX_SIDE_PX
from abm_jax.texture.descriptors import (
    DESCRIPTORS,
    MIN_SIDE_PX,
    N_FEATURES,
    Picture,
    Vectors,
    grid_points,
    interest_points,
)
from abm_jax.texture.estimators import Histograms, SavableEstimator

MAX_WORDS = 10_000
_VOCABULARY_IMAGES = 100  # of more training images, a random sample of so many feeds k-means
_SAMPLES_PER_WORD, _LEAST_SAMPLES, _KMEANS_STEPS = 40, 20_000, 10

Places = Float[np.ndarray, "points 2"]


def pyramid_histogram(
    words: Int[np.ndarray, " points"], places: Places, n_words: int, n_levels: int
) -> Float[np.ndarray, " bins"]:
    """Lazebnik's spatial pyramid: word counts in 1, 4, 16 … cells, where the finer levels weigh more.

    Places are shares of the image's height and width. The result sums to 1 unless there are no words.
    """
    levels = []
    for level in range(n_levels):
        side, weight = 2**level, 2.0 ** (max(level, 1) - n_levels)
        cells = (places * side).astype(int) @ [side, 1]
        levels.append(weight * histograms(cells, words, (side**2, n_words)).ravel())
    return np.concatenate(levels) / max(len(words), 1)


def _zoomed(picture: Picture, zoom: float) -> Picture:
    rows, cols = (max(round(side * zoom), MIN_SIDE_PX) for side in picture.shape[:2])
    return (resize if picture.ndim == 2 else resize_colour)(picture, (rows, cols))


class BagOfWords(TransformerMixin, SavableEstimator):
    """Turns images of any sizes into histograms of visual words, with a vocabulary learned by `fit`.

    Args:
        descriptors: "lm", "mr8", "winn", "gabor", "patch", "sift" or "dense-sift". Several each get a
            vocabulary, and an equal share of the histogram.
        sampling: On a "grid", or at "interest" points.
        step_px: The grid's spacing.
        scales: The image is sampled at each of these sizes, and all its words are counted together.
        n_words: The size of each vocabulary.
        n_levels: Of the spatial pyramid. 1 ignores where a word lies; 3 counts in 1, 4 and 16 cells.
        max_side_px: Larger images are shrunk to this first.
        seed: For the sample that k-means sees, and its start.
        progress: Whether long work shows a bar on the terminal.

    Attributes:
        vocabularies_: For each descriptor, an array of (words, features).
    """

    vocabularies_: tuple[Float[np.ndarray, "words _features"], ...]

    def __init__(
        self,
        descriptors: str | Sequence[str] = "dense-sift",
        *,
        sampling: Literal["grid", "interest"] = "grid",
        step_px: int = 4,
        scales: Sequence[float] = (1.0,),
        n_words: int = 200,
        n_levels: int = 1,
        max_side_px: int = 512,
        seed: int = 0,
        progress: bool = False,
    ) -> None:
        self.descriptors, self.sampling, self.step_px, self.scales = descriptors, sampling, step_px, scales
        self.n_words, self.n_levels, self.max_side_px = n_words, n_levels, max_side_px
        self.seed, self.progress = seed, progress

    @property
    def _names(self) -> list[str]:
        return np.ravel(self.descriptors).tolist()

    def _check_parameters(self) -> None:
        if not self._names or not set(self._names) <= set(DESCRIPTORS):
            raise ValueError(f"descriptors must be among {list(DESCRIPTORS)}, not {self.descriptors!r}")
        if self.sampling not in ("grid", "interest"):
            raise ValueError(f'sampling must be "grid" or "interest", not {self.sampling!r}')
        scales = np.ravel(self.scales)
        if not (1 <= len(scales) <= 16 and scales.dtype.kind in "iuf" and all((scales > 0) & (scales <= 1))):
            raise ValueError(f"scales must be 1 to 16 numbers above 0 and up to 1, not {self.scales!r}")
        checked_count(self.step_px, "step_px", 1, 256)
        checked_count(self.n_words, "n_words", 2, MAX_WORDS)
        checked_count(self.n_levels, "n_levels", 1, 4)
        checked_count(self.max_side_px, "max_side_px", MIN_SIDE_PX, MAX_SIDE_PX)

    def check_relations(self) -> None:
        self._check_parameters()
        widths = [vocabulary.shape[1] for vocabulary in self.vocabularies_]
        require(
            widths == [N_FEATURES[name] for name in self._names],
            "the vocabularies do not fit the descriptors",
        )

    @property
    def n_bins(self) -> int:
        """The length of a fitted bag's histograms."""
        return sum(map(len, self.vocabularies_)) * (4**self.n_levels - 1) // 3

    def pictures(self, images: ImagesLike) -> list[Picture]:
        """The images as this bag reads them: within `max_side_px`, and grey except for "winn"."""
        self._check_parameters()

        def read(numbered: tuple[int, ImageLike]) -> Picture:
            index, image = numbered
            channels = load_channels(image) if "winn" in self._names else [load_image(image)]
            if min(shape := channels[0].shape) < MIN_SIDE_PX:
                raise ValueError(
                    f"image {index} is {shape[0]}×{shape[1]}, and words need {MIN_SIDE_PX} pixels a side; "
                    "enlarge it. An array of images has the shape (images, rows, cols)"
                )
            picture = np.dstack(channels) if len(channels) > 1 else channels[0]
            return _zoomed(picture, min(self.max_side_px / max(shape), 1))

        if not (pictures := thread_map(read, enumerate(single_images(images)))):
            raise ValueError("no images were given")
        return pictures

    def _describe(self, picture: Picture) -> tuple[Places, list[Vectors]]:
        """The sampled places at all scales, and each descriptor's vectors there."""
        places, vectors = [np.empty((0, 2))], []
        for scale in np.ravel(self.scales):
            level = _zoomed(picture, scale)
            points = (
                grid_points(level.shape, self.step_px) if self.sampling == "grid" else interest_points(level)
            )
            if len(points.rows):
                places.append((np.column_stack(points[:2]) + 0.5) / level.shape[:2])
                vectors.append([DESCRIPTORS[name](level, points) for name in self._names])
        return np.concatenate(places), [np.concatenate(parts) for parts in zip(*vectors, strict=True)]

    def _each(self, work: Callable[[Any], Any], items: Sequence[Any], description: str) -> list[Any]:
        with progress_bar(len(items), description, "image", shown=self.progress) as bar:

            def one(item: Any) -> Any:
                bar.update()
                return work(item)

            return thread_map(one, items)

    def _vocabulary(self, samples: Vectors) -> Vectors:
        distinct = len(np.unique(samples.round(4) @ np.random.default_rng(0).normal(size=samples.shape[1])))
        if distinct < self.n_words:
            raise ValueError(
                f"the training images give {distinct} distinct descriptors for {self.n_words} words; are "
                "they blank? If not, give more images, a smaller step_px or a smaller n_words"
            )
        k_means = KMeans(
            self.n_words, init="random", n_init=1, max_iter=_KMEANS_STEPS, random_state=self.seed
        )
        return k_means.fit(samples).cluster_centers_

    def fit(self, X: ImagesLike, y: Any = None) -> "BagOfWords":
        """Learn the vocabularies from the images `X`. Labels are not used."""
        pictures = self.pictures(X)
        chosen = np.random.default_rng(self.seed).permutation(len(pictures))[:_VOCABULARY_IMAGES].tolist()
        quota = max(_SAMPLES_PER_WORD * self.n_words, _LEAST_SAMPLES) // len(chosen)

        def sample(index: int) -> list[Vectors]:
            places, vectors = self._describe(pictures[index])
            kept = np.random.default_rng([self.seed, index]).permutation(len(places))[:quota]
            return [part[kept] for part in vectors]

        samples = [parts for parts in self._each(sample, chosen, "sampling") if parts]
        if not samples:
            raise ValueError("the training images have no interest points; are they blank?")
        self.vocabularies_ = tuple(
            self._vocabulary(np.concatenate(parts)) for parts in zip(*samples, strict=True)
        )
        return self

    def _histogram(self, picture: Picture) -> Float[np.ndarray, " bins"]:
        places, vectors = self._describe(picture)
        parts = []
        for index, vocabulary in enumerate(self.vocabularies_):
            words = nearest_centres(vectors[index], vocabulary) if vectors else np.empty(0, int)
            parts.append(pyramid_histogram(words, places, len(vocabulary), self.n_levels))
        return np.concatenate(parts, dtype=np.float32) / len(parts)

    def transform(self, X: ImagesLike) -> Histograms:
        """Each image's histogram. It sums to 1, or to 0 if the image has no interest point."""
        check_is_fitted(self)
        return np.stack(self._each(self._histogram, self.pictures(X), "counting"))

    def word_map(self, image: ImageLike) -> Int[np.ndarray, "rows cols"]:
        """The texton map: the first descriptor's word at every pixel of an image, shrunk to `max_side_px`."""
        check_is_fitted(self)
        if self._names[0] == "sift":
            raise ValueError('"sift" is too slow for every pixel; use "dense-sift"')
        picture = self.pictures(image)[0]
        vectors = DESCRIPTORS[self._names[0]](picture, grid_points(picture.shape, 1))
        return nearest_centres(vectors, self.vocabularies_[0]).reshape(picture.shape[:2])
