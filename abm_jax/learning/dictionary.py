"""A dictionary of Gabor pairs of several sizes and differences of Gaussians (DoGs), for synthesis."""

import dataclasses
import functools
import itertools

import numpy as np
from jaxtyping import Complex, Float, Int

from abm_jax.core import pooling
from abm_jax.core.config import Config
from abm_jax.core.filters import gabor_bank

MAX_DOG_SIGMA_PX = 32.0
_SURROUND = 2.0  # the width of a DoG's surround, over that of its centre


def dog_filter(sigma_px: float) -> Float[np.ndarray, "side side"]:
    """A Gaussian less one twice as wide, with sum 0 and unit norm."""
    radius = round(2.5 * _SURROUND * sigma_px)
    row, col = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    centre, surround = (np.exp(-(row**2 + col**2) / (2 * (k * sigma_px) ** 2)) for k in (1, _SURROUND))
    difference = centre / centre.sum() - surround / surround.sum()
    return difference / np.linalg.norm(difference)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dictionary:
    """The filters that compete, and how far they may move.

    The filters are numbered as *planes*: each scale's orientations in turn, then the DoGs.

    Attributes:
        gabor_scales: As `Config.scale`. The defaults give filters of 17, 25, 33 and 39 pixels a side.
        dog_sigmas_px: The widths of the DoGs' centres. They carry the shading, to which Gabors are blind.
        n_orientations: Of the Gabors, over half a circle.
        max_shift: Pixels that a Gabor of scale 0.7 may shift along its normal, larger ones in proportion.
            A DoG may shift so far along the rows and along the columns.
        max_turn: Orientation steps that a Gabor may turn either way.
    """

    gabor_scales: tuple[float, ...] = (0.7, 1.0, 1.35, 1.6)
    dog_sigmas_px: tuple[float, ...] = (1.0, 2.0, 4.0, 8.0)
    n_orientations: int = 16
    max_shift: int = 3
    max_turn: int = 1

    def __post_init__(self) -> None:
        for name in ("gabor_scales", "dog_sigmas_px"):
            object.__setattr__(self, name, tuple(map(float, np.atleast_1d(getattr(self, name)))))
        if not all(0.5 <= sigma <= MAX_DOG_SIGMA_PX for sigma in self.dog_sigmas_px):
            raise ValueError(
                f"dog_sigmas_px must be from 0.5 to {MAX_DOG_SIGMA_PX}, not {self.dog_sigmas_px}"
            )
        if not (self.configs or self.dog_sigmas_px):
            raise ValueError("the dictionary is empty; give gabor_scales or dog_sigmas_px")

    @property
    def configs(self) -> list[Config]:
        """The settings of each Gabor scale."""
        base = Config(n_orientations=self.n_orientations, max_shift=self.max_shift, max_turn=self.max_turn)
        return [
            base.replace(scale=scale, max_shift=round(base.max_shift * scale / base.scale))
            for scale in self.gabor_scales
        ]

    @property
    def n_gabors(self) -> int:
        """The number of Gabor planes, which is the first DoG's plane."""
        return len(self.gabor_scales) * self.n_orientations

    def filters(self) -> list[Complex[np.ndarray, "_ _"]]:
        """Every plane's filter, as cosine + i·sine. A DoG has no sine."""
        gabors = [pair for config in self.configs for pair in gabor_bank(config)]
        return gabors + [dog_filter(sigma) + 0j for sigma in self.dog_sigmas_px]


@functools.lru_cache(maxsize=4)
def atoms(dictionary: Dictionary) -> Complex[np.ndarray, "planes side side"]:
    """The filters, centred in squares of the largest."""
    filters = dictionary.filters()
    side = max(map(len, filters))
    return np.array([np.pad(one, (side - len(one)) // 2) for one in filters], np.complex64)


def moves(dictionary: Dictionary) -> Int[np.ndarray, "planes moves 3"]:
    """Each plane's allowed (new plane, row step, column step), the smallest first; short lists repeat."""
    tables = [
        own + np.array([index * dictionary.n_orientations, 0, 0])
        for index, config in enumerate(dictionary.configs)
        for own in pooling.moves(config)
    ]
    steps = range(-dictionary.max_shift, dictionary.max_shift + 1)
    square = sorted(itertools.product(steps, steps), key=lambda step: np.hypot(*step))
    for index in range(len(dictionary.dog_sigmas_px)):
        tables.append(np.array([(dictionary.n_gabors + index, *step) for step in square]))
    longest = max(map(len, tables))
    return np.array([np.resize(table, (longest, 3)) for table in tables], np.int32)
