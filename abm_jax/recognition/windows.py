"""Windows on a photograph: cutting them out, and the steps that lead from one to another."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from PIL import Image

from abm_jax.images import Grey

_MAX_STEP = 0.5  # of a window's size, or in the logarithm of it


class Windows(NamedTuple):
    """Rectangles. Centres count from the photograph's outer corner, as the bounds of a box do.

    `priors` are the scores of the template that proposed them.
    """

    centres: Float[np.ndarray, "windows 2"]
    sizes: Float[np.ndarray, "windows 2"]
    angles_deg: Float[np.ndarray, " windows"]
    flipped: Bool[np.ndarray, " windows"]
    priors: Float[np.ndarray, " windows"]

    @classmethod
    def around(cls, boxes: Float[np.ndarray, "windows 4"]) -> "Windows":
        """Upright windows on (top, left, bottom, right) boxes."""
        starts, stops = boxes[:, :2], boxes[:, 2:]
        zeros = np.zeros(len(boxes))
        return cls((starts + stops) / 2, stops - starts, zeros, zeros.astype(bool), zeros)

    def take(self, which: np.ndarray | slice | list[int]) -> "Windows":
        return Windows(*(values[which] for values in self))

    @property
    def axes(self) -> Float[np.ndarray, "windows 2 2"]:
        """The matrices that carry a point from shares of a window's sides to the photograph's pixels."""
        cos, sin = np.cos(np.radians(self.angles_deg)), np.sin(np.radians(self.angles_deg))
        sides = self.sizes * np.column_stack([np.ones(len(cos)), np.where(self.flipped, -1, 1)])
        return np.moveaxis(np.array([[cos, -sin], [sin, cos]]), -1, 0) * sides[:, None]

    @property
    def boxes(self) -> Float[np.ndarray, "windows 4"]:
        """The upright boxes around the windows."""
        halves = abs(self.axes).sum(axis=2) / 2
        return np.hstack([self.centres - halves, self.centres + halves])

    def steps_to(self, targets: "Windows") -> Float[np.ndarray, "windows 4"]:
        """From upright windows to others: down and right in shares, and the log growth of each side."""
        return np.hstack([(targets.centres - self.centres) / self.sizes, np.log(targets.sizes / self.sizes)])

    def stepped(self, steps: Float[np.ndarray, "windows 4"]) -> "Windows":
        """The windows after such steps."""
        steps = np.clip(steps, -_MAX_STEP, _MAX_STEP)
        centres = self.centres + np.einsum("wij,wj->wi", self.axes, steps[:, :2])
        return self._replace(centres=centres, sizes=self.sizes * np.exp(steps[:, 2:]))


def _continued(photo: Grey, start: list[int], stop: list[int]) -> Grey:
    """The pixels from `start` to `stop`, with the border's own past the border."""
    (top, left), (bottom, right) = start, stop
    if min(start) >= 0 and bottom <= photo.shape[0] and right <= photo.shape[1]:
        return photo[top:bottom, left:right]
    return photo.take(np.arange(top, bottom), 0, mode="clip").take(np.arange(left, right), 1, mode="clip")


class Cutter:
    """Cuts windows of any size from one photograph, which continues past its borders as it ends there."""

    def __init__(self, photo: Grey) -> None:
        self.shape, self._halvings = photo.shape, [photo]
        while min(self._halvings[-1].shape) >= 128:
            self._halvings.append(np.asarray(Image.fromarray(self._halvings[-1]).reduce(2)))

    def cut(self, windows: Windows, index: int, size: tuple[int, int], margin: float) -> Grey:
        """One window, with `margin` of its sides added all round, upright and stretched to `size`."""
        centre, sides, angle_deg, flipped, _ = (values[index] for values in windows)
        sides = sides * (1 + 2 * margin)
        level = min(int(max(np.log2(min(sides / size) / 1.5), 0)), len(self._halvings) - 1)
        photo, centre, halves = self._halvings[level], centre / 2**level, sides / 2**level / 2
        reach = (np.hypot(*halves) if angle_deg else halves) + 2 * max(1, *(2 * halves / size))
        start, stop = np.floor(centre - reach).astype(int), np.ceil(centre + reach).astype(int)
        piece, centre = Image.fromarray(_continued(photo, start.tolist(), stop.tolist())), centre - start
        if angle_deg:
            piece = piece.rotate(-angle_deg, Image.Resampling.BICUBIC, center=tuple(centre[::-1]))
        (top, left), (bottom, right) = centre - halves, centre + halves
        crop = np.asarray(piece.resize(size[::-1], Image.Resampling.BICUBIC, (left, top, right, bottom)))
        return np.ascontiguousarray(crop[:, ::-1]) if flipped else crop

    def anywhere(self, size: tuple[int, int], rng: np.random.Generator, least: float = 0.3) -> Grey:
        """A random window of this shape, whose sides are from `least` to all of the longest that fit."""
        sides = np.multiply(size, min(np.divide(self.shape, size)) * rng.uniform(least, 1))
        start = rng.uniform(0, np.maximum(self.shape - sides, 0))
        return self.cut(Windows.around(np.r_[start, start + sides][None]), 0, size, 0)
