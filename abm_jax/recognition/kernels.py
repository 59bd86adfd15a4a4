"""A weighted vote of exemplars. Each training crop is a dense template, and so is its mirror image."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from abm_jax.recognition.features import Features, mirrored

_MAX_NEWTON_STEPS = 12


def _flat(features: Features) -> Float[np.ndarray, "crops features"]:
    return features.reshape(len(features), -1)


class Embedding(NamedTuple):
    """Turns features into unit vectors, whose inner product is the correlation of two crops."""

    mean: Features
    gain: Features

    @classmethod
    def of(cls, features: Features, focus: float = 0.375) -> "Embedding":
        """The embedding in which these crops have mean 0, and each group of features the same spread.

        Cells count less away from the centre, as a Gaussian whose deviation is `focus` of the side.
        """
        mean = features.mean(axis=0)
        mean = (mean + mirrored(mean)) / 2
        spread = np.sqrt(np.mean([((one - mean) ** 2).mean(axis=(1, 2, 3)) for one in features], axis=0))
        down, across = (((np.arange(side) + 0.5) / side - 0.5) / focus for side in mean.shape[-2:])
        window = np.exp(-0.5 * np.add.outer(down**2, across**2))
        return cls(mean, (window / np.maximum(spread, 1e-3)[:, None, None, None]).astype(np.float32))

    def __call__(self, features: Features) -> Features:
        centred = features - self.mean
        centred *= self.gain
        lengths = np.sqrt(np.einsum("nf,nf->n", _flat(centred), _flat(centred)))
        centred /= np.maximum(lengths, 1e-6)[:, None, None, None, None]
        return centred


def likeness(first: Features, second: Features, sharpness: float = 1) -> Float[np.ndarray, "2 first second"]:
    """exp(sharpness · (correlation − 1)) of unit vectors: first as they are, then with one side mirrored."""
    correlations = np.stack([_flat(first) @ _flat(second).T, _flat(mirrored(first)) @ _flat(second).T])
    return np.exp(sharpness * (correlations - 1))


@dataclasses.dataclass(frozen=True, eq=False)
class Exemplars:
    """Outputs that add up a crop's likeness to each exemplar, and to its mirror image.

    Attributes:
        vectors: The exemplars as unit vectors, in half precision.
        votes: Each exemplar's weight in each output.
        mirror_signs: For each output, what the mirror images count: 1, 0, or −1 if mirroring negates it.
        sharpness: How fast likeness falls with the correlation.
    """

    embedding: Embedding
    vectors: Features
    votes: Float[np.ndarray, "exemplars outputs"]
    mirror_signs: Float[np.ndarray, " outputs"]
    sharpness: float = 1.0

    @functools.cached_property
    def _vectors(self) -> Features:
        return self.vectors.astype(np.float32)

    def __call__(self, features: Features) -> Float[np.ndarray, "crops outputs"]:
        plain, mirror = likeness(self.embedding(features), self._vectors, self.sharpness) @ self.votes
        return plain + self.mirror_signs * mirror

    def slope(self, features: Features, mix: Float[np.ndarray, " outputs"]) -> Features:
        """The derivative of `mix` · outputs by one crop's features, times their length when embedded."""
        vector = self.embedding(features[None])
        plain, mirror = self.sharpness * likeness(vector, self._vectors, self.sharpness)[:, 0]
        pull = np.tensordot(plain * (self.votes @ mix), self._vectors, 1)
        pull += mirrored(np.tensordot(mirror * (self.votes @ (mix * self.mirror_signs)), self._vectors, 1))
        return (pull - np.vdot(pull, vector) * vector[0]) * self.embedding.gain


def _penalised(kernel: Float[np.ndarray, "crops crops"], penalty: float) -> Float[np.ndarray, "crops crops"]:
    kernel = kernel.astype(float)
    kernel[np.diag_indices_from(kernel)] += penalty
    return kernel


def ridge(
    kernel: Float[np.ndarray, "crops crops"], targets: Float[np.ndarray, "crops *outputs"], penalty: float
) -> Float[np.ndarray, "crops *outputs"]:
    """The votes with the least squared error plus penalty."""
    return np.linalg.solve(_penalised(kernel, penalty), targets)


def ridge_with_held_out(
    kernel: Float[np.ndarray, "crops crops"], targets: Float[np.ndarray, "crops outputs"], penalty: float
) -> tuple[Float[np.ndarray, "crops outputs"], Float[np.ndarray, "crops outputs"]]:
    """`ridge`, and what each crop would score had it been left out."""
    inverse = np.linalg.inv(_penalised(kernel, penalty))
    votes = inverse @ targets
    return votes, targets - votes / np.diag(inverse)[:, None]


def widest_margin(
    kernel: Float[np.ndarray, "crops crops"],
    signs: Int[np.ndarray, " crops"],
    penalty: float,
    start: Bool[np.ndarray, " crops"] | None = None,
) -> Float[np.ndarray, " crops"]:
    """The votes of a support vector machine, by Newton's method on the squared hinge.

    Signs are 1, −1, or 0 to ignore a crop. The machine's output is kernel · votes − 1, so that whatever
    is like no exemplar counts as a negative. `start` guesses which crops will have a vote.
    """
    active = (signs != 0) & (True if start is None else start)
    for _ in range(_MAX_NEWTON_STEPS):
        votes = np.zeros(len(signs), np.float32)
        votes[active] = ridge(kernel[np.ix_(active, active)], signs[active] + 1.0, penalty)
        inside = (signs != 0) & (signs * (kernel @ votes - 1) < 1)
        if (inside == active).all() or not (inside & (signs > 0)).any():
            break
        active = inside
    return votes
