"""`TextureClassifier`: from images to labels through a bag of words, in one estimator that can be saved."""

from typing import Any

import numpy as np
from jaxtyping import Float, Shaped
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted, column_or_1d

from abm_jax.images import ImagesLike
from abm_jax.soundness import require
from abm_jax.texture.distances import ChiSquareSVM, HistogramClassifier
from abm_jax.texture.estimators import Histograms, SavableEstimator
from abm_jax.texture.merging import WordMerger
from abm_jax.texture.words import BagOfWords


class TextureClassifier(ClassifierMixin, SavableEstimator):
    """Names a material or a scene from its histogram of visual words. The images need no alignment.

    Args:
        words: A `BagOfWords`; by default one with its defaults.
        classifier: Any classifier of histograms; by default a `ChiSquareSVM`.
        merger: A `WordMerger` to go between them.

    Attributes:
        words_, merger_, classifier_: Their fitted copies.
        classes_: The labels, sorted.
    """

    words_: BagOfWords
    merger_: WordMerger | None
    classifier_: HistogramClassifier  # in a file; in memory, any classifier
    classes_: Shaped[np.ndarray, " classes"]

    def __init__(
        self, words: BagOfWords | None = None, classifier: Any = None, *, merger: Any = None
    ) -> None:
        self.words, self.classifier, self.merger = words, classifier, merger

    def check_relations(self) -> None:
        gives, takes = [self.words_.n_bins], [self.classifier_.n_features_in_]
        if self.merger_:
            gives, takes = [*gives, self.merger_.n_words_], [self.merger_.n_features_in_, *takes]
        require(gives == takes, "the lengths of the parts' histograms differ")

    def set_params(self, **params: Any) -> "TextureClassifier":
        """As in scikit-learn. A name such as `words__n_words` reaches into a default part too."""
        for part, default in [("words", BagOfWords), ("classifier", ChiSquareSVM)]:
            if getattr(self, part) is None and any(name.startswith(f"{part}__") for name in params):
                setattr(self, part, default())
        return super().set_params(**params)

    def fit(self, X: ImagesLike, y: Any) -> "TextureClassifier":
        """Learn the vocabulary and the classes from the images `X` and their labels `y`."""
        labels = column_or_1d(y, warn=True)
        words = BagOfWords() if self.words is None else clone(self.words)
        pictures = words.pictures(X)
        if len(pictures) != len(labels):
            raise ValueError(f"there are {len(pictures)} images for {len(labels)} labels")
        histograms = words.fit_transform(pictures)
        merger = None if self.merger is None else clone(self.merger).fit(histograms, labels)
        classifier = ChiSquareSVM() if self.classifier is None else clone(self.classifier)
        self.classifier_ = classifier.fit(merger.transform(histograms) if merger else histograms, labels)
        self.words_, self.merger_, self.classes_ = words, merger, classifier.classes_
        return self

    def _histograms(self, images: ImagesLike) -> Histograms:
        check_is_fitted(self)
        histograms = self.words_.transform(images)
        return self.merger_.transform(histograms) if self.merger_ else histograms

    def decision_function(self, X: ImagesLike) -> Float[np.ndarray, "images *classes"]:
        """The classifier's score for each class. With two classes, one score that favours the second."""
        histograms = self._histograms(X)
        return self.classifier_.decision_function(histograms)

    def predict(self, X: ImagesLike) -> np.ndarray:
        """The label of each image."""
        histograms = self._histograms(X)
        return self.classifier_.predict(histograms)
