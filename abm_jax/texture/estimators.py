"""What the texture estimators share: saving, and the checks on their input."""

from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int, Shaped
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from abm_jax.saving import Savable
from abm_jax.soundness import check_fields, hints_of

Histograms = Float[np.ndarray, "images bins"]


class SavableEstimator(Savable, BaseEstimator):
    """An estimator whose parameters and fitted attributes `abm.load` restores."""

    def saved_fields(self) -> dict[str, Any]:
        """What `save` writes."""
        fields = dict(vars(self))
        for name, value in fields.items():
            if isinstance(value, BaseEstimator) and not isinstance(value, SavableEstimator):
                raise ValueError(f"only this package's estimators can be saved, and {name} is {value!r}")
            if isinstance(value, np.ndarray) and value.dtype == object:  # labels from a data frame
                fields[name] = np.array(value.tolist())
        return fields

    @classmethod
    def from_saved_fields(cls, **fields: Any) -> Self:
        """The estimator whose `saved_fields` these are."""
        estimator = cls()
        estimator.__dict__.update(fields)
        if any(name.endswith("_") for name in fields):
            fitted = [(name, getattr(estimator, name)) for name in hints_of(cls) if name.endswith("_")]
            check_fields(cls, fitted, {"bins": fields.get("n_features_in_", 0)})
            estimator.check_relations()
        return estimator

    def check_relations(self) -> None:
        """`require` of a fitted estimator from a file what the annotations of its attributes cannot say."""


class HistogramEstimator(SavableEstimator):
    """An estimator that learns from labelled histograms."""

    n_features_in_: int
    classes_: Shaped[np.ndarray, " classes"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.target_tags.required = True
        return tags

    def _training_set(self, X: Any, y: Any) -> tuple[Histograms, Int[np.ndarray, " images"]]:
        """The checked histograms, and each one's index into `classes_`, which this sets."""
        histograms, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_non_negative(histograms, type(self).__name__)
        check_classification_targets(labels)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"the labels hold one class, {self.classes_.tolist()[0]!r}; give at least two")
        return histograms, indices

    def _checked(self, X: Any) -> Histograms:
        check_is_fitted(self)
        histograms = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        check_non_negative(histograms, type(self).__name__)
        return histograms
