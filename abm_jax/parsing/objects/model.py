"""What faces and text share: AdaBoost finds windows, and a generative model explains them."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import ndimage, special

from abm_jax.drawable import Drawable
from abm_jax.images import Grey, ImageLike
from abm_jax.learning.engine import checked_count
from abm_jax.parsing.candidates import NOISE_SIGMA, Candidate, gaussian_cost, parameter_cost
from abm_jax.parsing.objects import windows
from abm_jax.parsing.objects.cascade import Cascade, Window
from abm_jax.parsing.picture import Picture, prepare
from abm_jax.saving import Savable
from abm_jax.soundness import Sound

MAX_WINDOWS = 1_000_000
_LEAST_HEIGHT_PX = 8  # below it the photograph would be enlarged to many times its size


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ObjectModel(Savable, Drawable, Sound, abc.ABC):
    """A proposer: called with a photograph, it returns the candidates that `parse` chooses among.

    Attributes:
        cascade: The AdaBoost classifier.
        min_height_px: The smallest window. By default 16 pixels, or a 40th of a large picture's mean side.
        max_windows: The most windows that are explained.
    """

    MIN_LOG_ODDS: ClassVar[float] = -8.0

    cascade: Cascade
    min_height_px: float | None = None
    max_windows: int = 100

    plots_module = "abm_jax.plot.parsing_objects"

    def __post_init__(self) -> None:
        if self.min_height_px is not None and not _LEAST_HEIGHT_PX <= self.min_height_px < math.inf:
            raise ValueError(f"min_height_px must be {_LEAST_HEIGHT_PX} or more, not {self.min_height_px}")
        checked_count(self.max_windows, "max_windows", 1, MAX_WINDOWS)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.cascade.stumps)} stumps)"

    def replace(self, **changes: Any) -> Self:
        """A copy with another `min_height_px` or `max_windows`."""
        return dataclasses.replace(self, **changes)

    def detect(self, image: ImageLike | Picture) -> list[Window]:
        """What AdaBoost alone finds, best first, on the grid of `prepare(image)`."""
        photo = prepare(image).grey / 255
        height = self.min_height_px or max(16, math.sqrt(photo.size) / 40)
        return self.cascade.detect(
            photo, min_height_px=height, min_log_odds=self.MIN_LOG_ODDS, limit=self.max_windows
        )

    @abc.abstractmethod
    def explain(self, picture: Picture, found: Sequence[Window]) -> list[Candidate]:
        """Fit the generative model in these windows."""

    def __call__(self, image: ImageLike | Picture) -> list[Candidate]:
        picture = prepare(image)
        return self.explain(picture, self.detect(picture))


def pixel_box(box: Any, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    """The nearest whole box inside a picture."""
    top, left, bottom, right = np.clip(np.round(box), 0, np.tile(shape, 2)).astype(int).tolist()
    return top, left, bottom, right


def onto_pixels(values: Grey, spanning: Any, box: tuple[int, int, int, int]) -> Grey:
    """Resample values that span one box of the picture to the pixels of another."""
    start, stop = np.split(np.asarray(spanning, float), 2)
    own = (box - np.tile(start, 2)) * np.tile(values.shape / (stop - start), 2)
    return windows.cut(values, own, (box[2] - box[0], box[3] - box[1]))


def _histogram_cost(values: np.ndarray) -> float:
    levels = np.round(values - values.min() + 4 * NOISE_SIGMA).astype(int)
    counts = np.bincount(levels, minlength=levels.max() + round(4 * NOISE_SIGMA) + 1)
    entropy = special.entr(ndimage.gaussian_filter1d(counts / len(values), NOISE_SIGMA)).sum()
    n_cells = math.exp(entropy) / (4 * NOISE_SIGMA)
    return len(values) * entropy + parameter_cost(n_cells + 1, len(values) / n_cells)


def noise_cost(pixels: np.ndarray, rendering: np.ndarray, groups: np.ndarray) -> float:
    """The nats for pixels whose noise differs between groups that the model knows, such as edge and interior.

    Each group takes the cheapest of a Gaussian about the rendering, a histogram about it, and a histogram of
    its grey levels, which suits burnt-out pixels. A Gaussian alone would lose to the regions' histograms.
    """
    residuals, total = pixels - rendering, 0.0
    for group in np.unique(groups):
        own = groups == group
        gaussian = gaussian_cost(residuals[own]) + parameter_cost(1, own.sum())
        total += min(gaussian, _histogram_cost(residuals[own]), _histogram_cost(pixels[own])) + math.log(3)
    return min(total, gaussian_cost(residuals))
