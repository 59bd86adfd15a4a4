"""Discrete AdaBoost of decision stumps, on any table of features.

Each feature is sorted once. A round then tries every feature, threshold and sign in one pass over the ranks.
"""

import dataclasses
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Real, UInt

from abm_jax.core.pooling import greatest
from abm_jax.parallel import aligned_zeros, one_core_jit, thread_map
from abm_jax.splits import checked_labels

MAX_ROUNDS = 100_000
_BLOCK = 4096  # features whose running sums stay in the fastest cache
_LEAST_ERROR = 1e-10  # keeps the vote of a faultless stump finite


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Stumps:
    """A weighted vote of threshold tests, in the order in which they were selected.

    Attributes:
        features: The column that each stump tests.
        thresholds: Each is halfway between two training values.
        votes: Added to the score above the threshold, and subtracted otherwise. A negative vote
            means that high values speak against the object.
        errors: Each stump's weighted training error in its round.
    """

    features: Int[np.ndarray, " stumps"]
    thresholds: Float[np.ndarray, " stumps"]
    votes: Float[np.ndarray, " stumps"]
    errors: Float[np.ndarray, " stumps"]

    def __post_init__(self) -> None:
        for values in vars(self).values():
            values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.features)

    def __repr__(self) -> str:
        return f"Stumps({len(self)} on {len(set(self.features))} features)"

    def first(self, count: int) -> "Stumps":
        """What boosting would have returned after `count` rounds."""
        return Stumps(*(values[:count] for values in vars(self).values()))

    def vote(self, selected: Real[np.ndarray, "*samples stumps"]) -> Float[np.ndarray, "*samples"]:
        """The score, given only each stump's own feature: the others need never be computed."""
        return np.where(selected > self.thresholds, self.votes, -self.votes).sum(axis=-1)

    def score(self, features: Real[np.ndarray, "*samples features"]) -> Float[np.ndarray, "*samples"]:
        """The summed vote, which is positive for the object and estimates half its log-odds."""
        return self.vote(features[..., self.features])


def _rank(features: Real[np.ndarray, "samples features"]) -> UInt[np.ndarray, "blocks ranks block"]:
    """For each rank of each feature: twice the sample's index, plus 1 if a threshold fits above it."""
    n_samples, n_features = features.shape
    shape = (-(-n_features // _BLOCK), n_samples - 1, min(_BLOCK, n_features))
    codes = aligned_zeros(shape, np.min_scalar_type(2 * n_samples))

    def fill(block: int) -> None:
        columns = np.ascontiguousarray(features[:, block * _BLOCK : (block + 1) * _BLOCK].T)
        ordered = np.sort(columns)
        if not np.isfinite(ordered[:, [0, -1]]).all():
            raise ValueError("the features hold NaN or infinite values; replace them")
        order = np.argsort(columns)[:, :-1].astype(codes.dtype)
        codes[block, :, : len(columns)] = (2 * order + (ordered[:, 1:] > ordered[:, :-1])).T

    thread_map(fill, range(len(codes)))
    return codes


@one_core_jit
def _edges(codes: UInt[Array, "blocks ranks block"], signed: Float[np.ndarray, " samples"]) -> Array:
    """For each feature, by how much its best stump's weighted error is below a half."""

    def climb(carry: tuple[Array, Array], code: Array) -> tuple[tuple[Array, Array], None]:
        edge, best = carry
        edge -= jnp.asarray(signed).at[code >> 1].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return (edge, greatest([best, jnp.where(code & 1, abs(edge), 0)])), None

    def one_block(block: Array) -> Array:
        nothing = jnp.zeros(block.shape[1], signed.dtype)
        return lax.scan(climb, (nothing + signed.sum() / 2, nothing), block)[0][1]

    return lax.map(one_block, codes)


def _starting_weights(weights: Any, labels: Bool[np.ndarray, " samples"]) -> Float[np.ndarray, " samples"]:
    if weights is None:
        return np.where(labels, 1 / labels.sum(), 1 / (~labels).sum())
    weights = np.array(weights, float)
    if weights.shape != labels.shape or not (np.isfinite(weights).all() and (weights > 0).all()):
        raise ValueError(f"weights must be one number above 0 for each of the {len(labels)} samples")
    return weights


def boost(
    features: Real[np.ndarray, "samples features"], is_positive: Any, n_rounds: int, *, weights: Any = None
) -> Stumps:
    """In each round, take the feature, threshold and sign with the least weighted error, and reweight.

    The samples' first `weights` give each class a half by default. There are fewer stumps than rounds if one
    makes no error, since the weights then stay as they are, or if none beats chance.
    """
    features, labels = np.asarray(features), checked_labels(is_positive)
    if features.ndim != 2 or len(features) != len(labels) or not features.size:
        raise ValueError(f"features must have the shape ({len(labels)}, features), not {features.shape}")
    if not (isinstance(n_rounds, numbers.Integral) and 1 <= n_rounds <= MAX_ROUNDS):
        raise ValueError(
            f"the number of rounds must be a whole number from 1 to {MAX_ROUNDS}, not {n_rounds!r}"
        )
    weights, signs = _starting_weights(weights, labels), np.where(labels, 1.0, -1.0)
    codes = _rank(features)
    on_device, chosen = jax.device_put(codes), []
    for _ in range(n_rounds):
        weights /= weights.sum()
        signed = weights * signs
        feature = int(np.asarray(_edges(on_device, signed.astype(np.float32))).argmax())
        code = codes[feature // _BLOCK, :, feature % _BLOCK]
        edges = (signed.sum() / 2 - signed[code >> 1].cumsum()) * (code & 1)
        rank = abs(edges).argmax()
        if abs(edges[rank]) < _LEAST_ERROR:
            break
        threshold = np.sort(features[:, feature].astype(float))[rank : rank + 2].mean()
        error = max(0.5 - abs(edges[rank]), _LEAST_ERROR)
        vote = np.sign(edges[rank]) * np.log((1 - error) / error) / 2
        chosen.append((feature, threshold, vote, error))
        if error == _LEAST_ERROR:
            break
        weights *= np.exp(-signs * np.where(features[:, feature] > threshold, vote, -vote))
    if not chosen:
        raise ValueError("no feature tells the positives from the negatives; are they the same, or blank?")
    return Stumps(*map(np.array, zip(*chosen, strict=True)))
