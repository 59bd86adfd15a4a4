"""What a bottom-up proposer hands to the chain: one way to explain some pixels as an object.

Objects and regions compete fairly only if they are costed alike:

- **Pixels** are those of `prepare(image).grey`: luma from 0 to 255, on that array's grid. In a colour
  picture the chain itself adds the cost of an object's two chroma channels.
- **A cost** is −log of a probability density per grey level, in nats, summed over every pixel of the mask,
  each counted once. A model fitted at another size is costed after its rendering is brought to this grid.
- **No model is sharper than the camera:** every variance is raised by `NOISE_SIGMA`², as in `gaussian_cost`.

A living object takes its pixels away from the regions beneath, and two that share a pixel exclude each
other. Its rivals are those regions, and a *patch*: a generic region with the object's own mask, which pays
for its outline step by step. `Parse.log_odds` weighs each candidate against both.

A model that is a likelihood ratio, as an active basis is, has no cost of its own: give `cost=None`. The
regions then keep its pixels, and the object multiplies their density by exp(`over_clutter`).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Bool, Float

from abm_jax.parsing.picture import Picture

NOISE_SIGMA = 2.0  # grey levels


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """An object that may be in the picture, with its generative model already fitted."""

    kind: str  # "face", "letter", or a name of the user's
    box: tuple[int, int, int, int]  # (top, left, bottom, right): the slice [top:bottom, left:right]
    mask: Bool[np.ndarray, "box_rows box_cols"] = field(repr=False)  # the pixels that it explains
    rendering: Float[np.ndarray, "box_rows box_cols"] = field(repr=False)  # their expected grey levels
    cost: float | None  # −log p(pixels of the mask | parameters)
    prior_cost: float  # −log p(an object of this kind, here, with these parameters)
    probability: float  # the proposer's belief: it sets how often a birth is tried, not the posterior
    parameters: Mapping[str, Any] = field(default_factory=dict, repr=False)  # whatever JSON can hold
    # The log-odds against the proposer's own model of look-alikes, if it has one. A patch may use that model.
    over_clutter: float = np.inf

    def __post_init__(self) -> None:
        top, left, bottom, right = box = tuple(int(side) for side in self.box)
        object.__setattr__(self, "box", box)
        object.__setattr__(self, "mask", np.asarray(self.mask, bool))
        object.__setattr__(self, "rendering", np.asarray(self.rendering, np.float32))
        if not self.mask.shape == self.rendering.shape == (bottom - top, right - left):
            raise ValueError(
                f"a candidate's mask {self.mask.shape} and rendering {self.rendering.shape} "
                f"must have the shape of its box {box}"
            )
        if not self.mask.any():
            raise ValueError("a candidate's mask holds no pixel")
        own = self.over_clutter if self.cost is None else self.cost
        if not (np.isfinite([own, self.prior_cost]).all() and np.isfinite(self.rendering).all()):
            raise ValueError("a candidate's costs and rendering must be finite")
        if not self.over_clutter > -np.inf:
            raise ValueError(f"a candidate's odds over clutter cannot be {self.over_clutter}")
        if not 0 <= self.probability <= 1:
            raise ValueError(f"a candidate's probability is between 0 and 1, not {self.probability}")

    @property
    def window(self) -> tuple[slice, slice]:
        """Indexes the box in the picture."""
        top, left, bottom, right = self.box
        return slice(top, bottom), slice(left, right)


Proposer: TypeAlias = Callable[[Picture], Sequence[Candidate]]


def gaussian_cost(residuals: Float[np.ndarray, "..."]) -> float:
    """The cost in nats of grey-level residuals, as independent Gaussian noise of their own variance."""
    variance = float(np.mean(np.square(residuals))) + NOISE_SIGMA**2
    return 0.5 * residuals.size * float(np.log(2 * np.pi * np.e * variance))


def parameter_cost(count: float, n_pixels: float) -> float:
    """The nats for so many numbers, each as precise as the pixels can tell."""
    return count * math.log(n_pixels + 1) / 2
