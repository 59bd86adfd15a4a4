"""`Classifier`: a scikit-learn estimator of roughly aligned images."""

import numbers
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from jaxtyping import Float
from scipy import optimize, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.images import Grey, ImageLike, ImagesLike, fit, image_list
from abm_jax.parallel import thread_map
from abm_jax.progress import progress_bar
from abm_jax.recognition.explanation import Explanation, strongest_strokes
from abm_jax.recognition.features import Features, Layout, describe, describe_once
from abm_jax.recognition.kernels import Embedding, Exemplars, likeness, ridge_with_held_out
from abm_jax.saving import Savable

MAX_TRAINING_IMAGES = 12_000
_BATCH = 256


def _sharpness(
    scores: Float[np.ndarray, "images classes"], truth: Float[np.ndarray, "images classes"]
) -> float:
    """The factor that makes the softmax of held-out scores most likely."""
    # As in Platt's scaling, a few examples that are all right do not prove certainty.
    doubt = 1 / (len(truth) + 2)
    truth = truth * (1 - doubt) + doubt / truth.shape[1]

    def loss(factor: float) -> float:
        return -(truth * special.log_softmax(factor * scores, axis=1)).sum()

    return float(optimize.minimize_scalar(loss, bounds=(1, 50), method="bounded").x)


class Classifier(ClassifierMixin, Savable, BaseEstimator):
    """Names the object in a crop, by a weighted vote of the training images as dense deformable templates.

    Images may be an array, a list of pictures or paths of any sizes, or a folder. Labels may be strings.

    Args:
        sides_px: The resolutions at which a crop is filtered, each as the side of a square of its area.
        n_cells: Responses are pooled in about so many cells a side.
        histograms: Whether orientation histograms stand beside MAX1.
        mirror: Whether an image and its mirror image have the same label. "auto" goes by held-out error.
        penalty: Larger values smooth the vote, which suits labels with mistakes.
        config: The filters, and the strokes' freedom.
        progress: Whether long work shows a bar on the terminal.

    Attributes:
        classes_: The labels, sorted.
        mirror_: Whether mirror images vote.
        held_out_accuracy_: The share of training images that are named right when left out.
    """

    def __init__(
        self,
        *,
        sides_px: Sequence[int] = (48, 72, 96, 144),
        n_cells: int = 12,
        histograms: bool = True,
        mirror: bool | Literal["auto"] = "auto",
        penalty: float = 0.03,
        config: Config = DEFAULT_CONFIG,
        progress: bool = False,
    ) -> None:
        self.sides_px, self.n_cells, self.histograms = sides_px, n_cells, histograms
        self.mirror, self.penalty, self.config, self.progress = mirror, penalty, config, progress

    def _checked_layout(self, pictures: list[Grey]) -> Layout:
        sides = np.ravel(self.sides_px)
        if not (1 <= len(sides) <= 16 and sides.dtype.kind in "iu" and 16 <= min(sides) <= max(sides) <= 512):
            raise ValueError(f"sides_px must be 1 to 16 whole numbers from 16 to 512, not {self.sides_px!r}")
        if not (isinstance(self.n_cells, numbers.Integral) and 1 <= self.n_cells <= min(min(sides) // 2, 32)):
            raise ValueError(f"n_cells must be from 1 to {min(min(sides) // 2, 32)}, not {self.n_cells!r}")
        if self.mirror not in (True, False, "auto"):
            raise ValueError(f'mirror must be True, False or "auto", not {self.mirror!r}')
        if not 1e-4 <= self.penalty < np.inf:
            raise ValueError(f"penalty must be at least 0.0001, not {self.penalty!r}")
        aspect = float(np.median([picture.shape[1] / picture.shape[0] for picture in pictures]))
        return Layout(aspect, tuple(sides.tolist()), int(self.n_cells), bool(self.histograms), self.config)

    def _describe(self, pictures: list[Grey], layout: Layout) -> Features:
        with progress_bar(len(pictures), "filtering", "image", shown=self.progress) as bar:

            def one(picture: Grey) -> Features:
                bar.update()
                return describe_once(picture, layout)

            return np.stack(thread_map(one, pictures))

    def fit(self, X: ImagesLike, y: Any) -> "Classifier":
        """Learn from images `X` and their labels `y`."""
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        if len(labels) > MAX_TRAINING_IMAGES:
            raise ValueError(f"{len(labels)} training images are past the limit of {MAX_TRAINING_IMAGES}")
        pictures = image_list(X)
        if len(pictures) != len(labels):
            raise ValueError(
                f"there are {len(pictures)} images for {len(labels)} labels; an array of images has the "
                "shape (images, rows, cols)"
            )
        classes, indices = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"every image has the label {classes.tolist()[0]!r}; give at least two classes")
        layout = self._checked_layout(pictures)
        features = self._describe(pictures, layout)
        if not features.any():
            raise ValueError("the training images are blank: they have no edges")

        embedding, truth = Embedding.of(features), np.eye(len(classes))[indices]
        vectors = embedding(features)
        plain, mirror = likeness(vectors, vectors)
        targets = truth - 1 / len(classes)
        fits = {
            mirrors: ridge_with_held_out(plain + mirrors * mirror, targets, self.penalty)
            for mirrors in ([True, False] if self.mirror == "auto" else [bool(self.mirror)])
        }
        self.mirror_ = min(fits, key=lambda mirrors: ((fits[mirrors][1] - targets) ** 2).sum())
        votes, held_out = fits[self.mirror_]
        votes = (votes * _sharpness(held_out, truth)).astype(np.float32)
        signs = np.full(len(classes), self.mirror_, np.float32)
        self.exemplars_ = Exemplars(embedding, vectors.astype(np.float16), votes, signs)
        self.classes_, self.layout_ = classes, layout
        self.held_out_accuracy_ = float(np.mean(held_out.argmax(axis=1) == indices))
        return self

    def _scores(self, images: ImagesLike) -> Float[np.ndarray, "images classes"]:
        check_is_fitted(self)
        pictures = image_list(images)
        batches = (pictures[first : first + _BATCH] for first in range(0, len(pictures), _BATCH))
        return np.vstack(
            [self.exemplars_(self._describe(batch, self.layout_)) for batch in batches], dtype=float
        )

    def decision_function(self, X: ImagesLike) -> Float[np.ndarray, "images *classes"]:
        """Log-odds, with a column for each class. With two classes, just those of the second."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: ImagesLike) -> Float[np.ndarray, "images classes"]:
        """The probability of each class, calibrated on training images that were left out."""
        return special.softmax(self._scores(X), axis=1)

    def predict(self, X: ImagesLike) -> np.ndarray:
        """The most probable label of each image."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def explain(self, image: ImageLike, *, label: Any = None, n_elements: int = 80) -> Explanation:
        """The strokes that speak most for a label, by default the predicted one. The result draws itself."""
        check_is_fitted(self)
        labels = self.classes_.tolist()
        if label is not None and label not in labels:
            raise ValueError(f"{label!r} is not among the classes {labels}")
        if n_elements < 1:
            raise ValueError(f"n_elements must be at least 1, not {n_elements}")
        crop = fit(image, self.layout_.crop_size)
        features = describe(crop, self.layout_)
        probabilities = special.softmax(self.exemplars_(features[None])[0])
        index = int(probabilities.argmax()) if label is None else labels.index(label)
        lead = (np.arange(len(labels)) == index) - 1 / len(labels)
        # Only an edge that is there can be drawn; one that is missing may speak for the label too.
        present = np.maximum(features - self.exemplars_.embedding.mean, 0)
        evidence = self.exemplars_.slope(features, lead.astype(np.float32)) * present
        elements, scales, shares = strongest_strokes(crop, evidence, self.layout_, n_elements)
        return Explanation(
            crop=crop,
            label=labels[index],
            probability=float(probabilities[index]),
            elements=elements,
            scales=scales,
            evidence=shares,
            config=self.layout_.config,
        )

    def saved_fields(self) -> dict[str, Any]:
        """What `save` writes: the parameters and all that `fit` found."""
        check_is_fitted(self)
        return {**vars(self), "classes_": self.classes_.tolist()}

    @classmethod
    def from_saved_fields(cls, **fields: Any) -> "Classifier":
        """The classifier whose `saved_fields` these are."""
        classifier = cls()
        classifier.__dict__.update(fields, classes_=np.array(fields["classes_"]))
        return classifier
