"""Letters as deformable outlines: an outer boundary and up to two holes, each through 25 control points.

Points are (row, col) in a letter's frame, whose sides are 1. The control points move together, by a Gaussian
process, towards the edge of a binarised blot.
"""

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial.distance import cdist

from abm_jax.parsing.objects import lettering, windows
from abm_jax.soundness import Sound, require

N_CONTROL_POINTS = 25

_NARROWEST = 0.5  # a frame's least width over its height, or an I would be stretched to a block
_GRID, _MARGIN = 28, 3  # the pixels in which a blot's edge is traced
_SHORTLIST, _N_STEPS, _N_MODES = 3, 3, 14
_BEND, _BEND_REACH, _SLANT = 0.03, 0.25, 0.06  # the prior of the control points, in frames
_EDGE_SIGMA = 0.025  # how far the edge strays from the deformed outline
_NORMAL_WEIGHT = 0.07  # keeps the two sides of a thin stroke apart
_ASPECT_SIGMA = 0.3
_N_EDGE_POINTS = 40  # as many as count as independent

Outline = Float[np.ndarray, "boundaries 25 2"]


class Fit(NamedTuple):
    """A template deformed to a blot. The costs are in nats."""

    character: str
    font: str
    outline: Outline  # in the blot's pixels, whose corners are whole numbers
    deformation_cost: float
    edge_cost: float
    length: float  # of the blot's edge, in frames


def _signed_area(polygon: np.ndarray) -> float:
    return float(
        np.sum(polygon[:, 0] * np.roll(polygon[:, 1], -1) - polygon[:, 1] * np.roll(polygon[:, 0], -1)) / 2
    )


def _control_points(polygon: np.ndarray) -> Float[np.ndarray, "25 2"]:
    """Drop the corners that matter least, by Visvalingam's rule, or else halve the longest sides."""
    points = [complex(*point) for point in polygon]
    while len(points) != N_CONTROL_POINTS:
        sides = np.diff(points, append=points[0])
        if len(points) > N_CONTROL_POINTS:
            del points[abs((sides * sides[np.arange(len(sides)) - 1].conj()).imag).argmin()]
        else:
            longest = abs(sides).argmax()
            points.insert(longest + 1, points[longest] + sides[longest] / 2)
    return np.column_stack([np.real(points), np.imag(points)])


def _glyph(character: str, font: str) -> Outline:
    """The largest boundary and its holes, so an i has no dot. The ink lies on the same side of each."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import TextPath

    path = TextPath((0, 0), character, size=100, prop=FontProperties(fname=lettering.font_path(font)))
    polygons = [np.asarray(polygon)[:-1, ::-1] * [-1, 1] for polygon in path.to_polygons()]
    outer, *others = sorted(polygons, key=lambda polygon: -abs(_signed_area(polygon)))
    holes = [polygon for polygon in others if _signed_area(polygon) * _signed_area(outer) < 0][:2]
    return np.array(
        [_control_points(polygon[:: 1 if _signed_area(outer) > 0 else -1]) for polygon in (outer, *holes)]
    )


def _frame(sides: Any) -> np.ndarray:
    return np.array([sides[0], max(sides[1], _NARROWEST * sides[0])], float)


def fill(outline: Outline, shape: tuple[int, ...]) -> Float[np.ndarray, "rows cols"]:
    """How much of each pixel lies inside the first boundary and outside the others."""
    zoom = int(np.clip(128 // max(shape), 2, 8))
    canvas = Image.new("L", (zoom * shape[1], zoom * shape[0]))
    for index, boundary in enumerate(outline):
        ImageDraw.Draw(canvas).polygon((zoom * boundary[:, ::-1]).ravel().tolist(), 0 if index else 255)
    return np.asarray(canvas.reduce(zoom), np.float32) / 255


def _thumbnail(cover: np.ndarray) -> np.ndarray:
    """A unit vector that tells where the ink and its edges are, whatever the strokes' weight."""
    smooth = ndimage.gaussian_filter(cover, 1.0, mode="constant")
    down, across = np.gradient(smooth)
    edges = np.maximum([down, -down, across, -across], 0)
    cells = ndimage.uniform_filter(edges, (1, 6, 6), mode="constant")[:, 3::4, 3::4].ravel()
    return cells / (np.linalg.norm(cells) + 1e-9)


def _edge_points(cover: np.ndarray) -> Float[np.ndarray, "points 4"]:
    """Where a blot's edge runs in its frame, with the weighted outward normal."""
    smooth = ndimage.gaussian_filter(cover, 0.6, mode="constant")
    level = min(0.5, 0.6 * float(smooth.max()))
    rows, cols = np.nonzero(
        (smooth >= level)
        & (ndimage.minimum_filter(smooth, footprint=ndimage.generate_binary_structure(2, 1)) < level)
    )
    slopes = np.stack(np.gradient(smooth), axis=-1)[rows, cols]
    steepness = np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-6
    outward = np.minimum((smooth[rows, cols, None] - level) / steepness, 1)
    points = np.column_stack([rows, cols]) + 0.5 - outward * slopes / steepness
    return np.hstack([(points - _MARGIN) / _GRID, -_NORMAL_WEIGHT * slopes / steepness])


@functools.lru_cache(maxsize=1024)
def _sampling(packed: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Even samples along an outline, their normals, and the modes of the samples and control points."""
    outline = np.frombuffer(packed).reshape(-1, N_CONTROL_POINTS, 2)
    points, sides = outline.reshape(-1, 2), (np.roll(outline, -1, axis=1) - outline).reshape(-1, 2)
    lengths = np.linalg.norm(sides, axis=1) + 1e-9
    reached = np.arange(0.5 / _GRID, lengths.sum(), 1 / _GRID)
    side = np.searchsorted(lengths.cumsum(), reached)
    along = (1 - (lengths.cumsum()[side] - reached) / lengths[side])[:, None]
    following = side - side % N_CONTROL_POINTS + (side + 1) % N_CONTROL_POINTS
    covariance = _BEND**2 * np.exp(-cdist(points, points, "sqeuclidean") / (2 * _BEND_REACH**2))
    variances, directions = np.linalg.eigh(covariance + _SLANT**2 * (points - 0.5) @ (points - 0.5).T)
    modes = directions[:, -_N_MODES:] * np.sqrt(variances[-_N_MODES:].clip(0))
    normals = _NORMAL_WEIGHT * sides[side, ::-1] * [1, -1] / lengths[side, None]
    return (
        points[side] + along * sides[side],
        normals,
        (1 - along) * modes[side] + along * modes[following],
        modes,
    )


def deform(outline: Outline, edge: Float[np.ndarray, "points 4"]) -> tuple[Outline, float, float]:
    """Pair each point of either curve with the other's nearest, solve for the likeliest bend, and repeat."""
    samples, normals, basis, modes = _sampling(outline.tobytes())
    weight = _N_EDGE_POINTS / (len(samples) + len(edge)) / _EDGE_SIGMA**2
    bend = np.zeros((_N_MODES, 2))
    for step in itertools.count():
        distances = cdist(np.hstack([samples + basis @ bend, normals]), edge, "sqeuclidean")
        own = np.r_[np.arange(len(samples)), distances.argmin(axis=0)]
        other = np.r_[distances.argmin(axis=1), np.arange(len(edge))]
        if step == _N_STEPS:
            break
        design = basis[own]
        bend = np.linalg.solve(
            weight * design.T @ design + np.eye(_N_MODES),
            weight * design.T @ (edge[other, :2] - samples[own]),
        )
    return (
        outline + (modes @ bend).reshape(outline.shape),
        float(np.sum(bend**2) / 2),
        float(weight * distances[own, other].sum() / 2),
    )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Alphabet(Sound):
    """The outline templates.

    Attributes:
        characters, fonts: What each template shows.
        boundaries: The control points of all templates, one boundary after another.
        starts: Where each template's boundaries start, and where the last one's end.
        aspects: Each template's width over its height.
    """

    characters: str
    fonts: tuple[str, ...]
    boundaries: Float[np.ndarray, "boundaries 25 2"]
    starts: Int[np.ndarray, " templates_and_one"]
    aspects: Float[np.ndarray, " templates"]

    def __len__(self) -> int:
        return len(self.characters)

    def check_relations(self) -> None:
        counts = {len(self), len(self.fonts), len(self.aspects), len(self.starts) - 1}
        require(len(counts) == 1, "each template needs a character, a font, an aspect and a start")
        in_order = np.diff(self.starts.astype(int), prepend=-1, append=len(self.boundaries) + 1) > 0
        require(in_order, "each template needs boundaries of its own")
        require(abs(self.boundaries - 0.5) < 1, "a control point lies far outside its frame")
        require(self.aspects > 0, "the aspects must be above 0")

    def __repr__(self) -> str:
        return f"Alphabet({len(set(self.characters))} characters in {len(set(self.fonts))} fonts)"

    def outline(self, index: int) -> Outline:
        """One template's control points."""
        return self.boundaries[self.starts[index] : self.starts[index + 1]]

    @functools.cached_property
    def _thumbnails(self) -> np.ndarray:
        shape = (_GRID + 2 * _MARGIN,) * 2
        return np.array(
            [_thumbnail(fill(self.outline(k) * _GRID + _MARGIN, shape)) for k in range(len(self))]
        )

    def fit(self, blot: Bool[np.ndarray, "rows cols"]) -> Fit:
        """The template that describes a blot, given in its tight box, most briefly."""
        frame = _frame(blot.shape)
        corner = (blot.shape - frame) / 2
        padded = np.pad(blot, 1).astype(np.float32)
        cover = np.pad(windows.cut(padded, np.r_[corner, corner + frame] + 1, (_GRID, _GRID)), _MARGIN)
        edge = _edge_points(cover)
        stretch_costs = np.log(blot.shape[1] / blot.shape[0] / self.aspects / 0.9) ** 2 / (
            2 * _ASPECT_SIGMA**2
        )
        fits = []
        for index in np.argsort(0.01 * stretch_costs - self._thumbnails @ _thumbnail(cover))[:_SHORTLIST]:
            outline, bend_cost, edge_cost = deform(self.outline(index), edge)
            costs = bend_cost + float(stretch_costs[index]), edge_cost
            fits.append(
                Fit(
                    self.characters[index],
                    self.fonts[index],
                    outline * frame + corner,
                    *costs,
                    len(edge) / _GRID,
                )
            )
        return min(fits, key=lambda fit: fit.deformation_cost + fit.edge_cost)


@functools.cache
def alphabet() -> Alphabet:
    """The 62 letters and digits in each of seven fonts."""
    fonts, characters = zip(*itertools.product(lettering.FONTS, lettering.CHARACTERS), strict=True)
    outlines, aspects = [], []
    for outline in map(_glyph, characters, fonts):
        low, high = outline[0].min(axis=0), outline[0].max(axis=0)
        outlines.append((outline - (low + high) / 2) / _frame(high - low) + 0.5)
        aspects.append((high - low)[1] / (high - low)[0])
    starts = np.cumsum([0, *map(len, outlines)])
    return Alphabet("".join(characters), fonts, np.concatenate(outlines), starts, np.array(aspects))
