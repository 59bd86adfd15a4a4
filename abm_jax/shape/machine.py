"""A trained Shape Boltzmann Machine: it draws shapes, completes them and encodes them."""

import dataclasses

import numpy as np
from jaxtyping import Int

from abm_jax.drawable import Drawable
from abm_jax.saving import Savable
from abm_jax.shape.gibbs import Weights


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShapeMachine(Drawable, Savable):
    """A distribution over shapes on a fixed grid, with two labels or more.

    Attributes:
        weights: What the functions of `abm_jax.shape.gibbs` take.
        starts: The chains as training left them. New chains start from these.
    """

    weights: Weights
    starts: Int[np.ndarray, "chains rows cols"]

    @property
    def size(self) -> tuple[int, int]:
        """The grid's (rows, cols)."""
        return self.starts.shape[1], self.starts.shape[2]

    @property
    def n_labels(self) -> int:
        """How many labels a pixel can take, the background included."""
        return len(self.weights.pixel_bias) + 1

    def __repr__(self) -> str:
        (rows, cols), (n_hidden, n_top) = self.size, self.weights.coupling.shape
        return f"ShapeMachine({rows}×{cols}, {self.n_labels} labels, {n_hidden} + {n_top} hidden units)"
