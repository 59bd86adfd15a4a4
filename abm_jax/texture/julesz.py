"""Julesz's stimuli, their first- and second-order statistics, and a model of what pops out."""

import dataclasses
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float
from scipy import fft, ndimage

from abm_jax.drawable import Drawable
from abm_jax.images import Grey, ImageLike, load_image
from abm_jax.learning.engine import checked_count
from abm_jax.saving import Savable
from abm_jax.soundness import Sound
from abm_jax.texture.banks import filter_responses

CELL_PX = 20
_HALF_PX, _JITTER_PX = 5.5, 1.5

# Line segments, each (row, col, row, col) in halves of the element's side.
ELEMENTS = {
    "bar": [(-1, 0, 1, 0)],
    "tilted": [(-0.707, 0.707, 0.707, -0.707)],
    "L": [(-1, -1, 1, -1), (1, -1, 1, 1)],
    "turned L": [(1, 1, -1, 1), (-1, 1, -1, -1)],
    "small L": [(-0.5, -0.5, 0.5, -0.5), (0.5, -0.5, 0.5, 0.5)],
    "T": [(-1, -1, -1, 1), (-1, 0, 1, 0)],
    "+": [(-1, 0, 1, 0), (0, -1, 0, 1)],
    "triangle": [(-1, -1, 1, -1), (1, -1, 1, 1), (-1, -1, 1, 1)],
    "arrow": [(-1, -1, 1, -1), (1, -1, 1, 1), (1, -1, -1, 1)],
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Stimulus(Drawable, Savable, Sound):
    """An image from 0 (ink) to 1 (paper), and the `region` in which it differs from the rest."""

    image: Grey
    region: Bool[np.ndarray, "rows cols"]
    name: str

    def __post_init__(self) -> None:
        self.image.flags.writeable = self.region.flags.writeable = False

    def __repr__(self) -> str:
        return f"Stimulus({self.name}, {self.image.shape[0]}×{self.image.shape[1]})"


def _element(name: str, angle: float, shift: np.ndarray) -> Float[np.ndarray, "side side"]:
    """One cell, with anti-aliased lines. Points are complex numbers, row + i·col."""
    ends = np.array(ELEMENTS[name], float).view(complex) * _HALF_PX * np.exp(1j * angle) + complex(*shift)
    offsets = np.arange(CELL_PX) - (CELL_PX - 1) / 2
    pixels, along = (offsets[:, None] + 1j * offsets)[..., None] - ends[:, 0], ends[:, 1] - ends[:, 0]
    distances = abs(pixels - (pixels / along).real.clip(0, 1) * along).min(axis=-1)
    return np.clip(distances - 0.25, 0, 1)


def _draw(
    figure: str,
    ground: str,
    is_figure: np.ndarray,
    is_shown: np.ndarray,
    turn: bool,
    rng: np.random.Generator,
) -> Stimulus:
    for name in (figure, ground):
        if name not in ELEMENTS:
            raise ValueError(f"an element is one of {list(ELEMENTS)}, not {name!r}")
    cells = np.ones((*is_figure.shape, CELL_PX, CELL_PX), np.float32)
    for place in map(tuple, np.argwhere(is_shown)):
        angle, shift = turn * rng.uniform(0, 2 * np.pi), rng.uniform(-_JITTER_PX, _JITTER_PX, 2)
        cells[place] = _element(figure if is_figure[place] else ground, angle, shift)
    region = is_figure.repeat(CELL_PX, 0).repeat(CELL_PX, 1)
    return Stimulus(cells.swapaxes(1, 2).reshape(region.shape), region, f"{figure} among {ground}")


def _middle(side: int) -> Bool[np.ndarray, "side side"]:
    return np.pad(np.ones((side - 2 * (side // 4),) * 2, bool), side // 4)


def texton_field(
    figure: str, ground: str, *, n_cells: int = 12, turn: bool = False, seed: int = 0
) -> Stimulus:
    """A square of one kind of element amid another, in `n_cells` a side. `turn` spins each at random.

    The elements are "bar", "tilted", "L", "turned L", "small L", "T", "+", "triangle" and "arrow".
    """
    checked_count(n_cells, "n_cells", 4, 50)
    is_figure = _middle(n_cells)
    return _draw(figure, ground, is_figure, np.ones_like(is_figure), turn, np.random.default_rng(seed))


def search_display(
    target: str, distractor: str, *, n_items: int = 30, n_cells: int = 8, turn: bool = False, seed: int = 0
) -> Stimulus:
    """One target among `n_items` − 1 distractors, scattered over the cells."""
    checked_count(n_cells, "n_cells", 2, 50)
    checked_count(n_items, "n_items", 1, n_cells**2)
    rng = np.random.default_rng(seed)
    ranks = rng.permutation(n_cells**2).reshape(n_cells, n_cells)
    return _draw(target, distractor, ranks == 0, ranks < n_items, turn, rng)


def parity_field(
    parity: Literal["even", "odd"] = "even", *, n_checks: int = 80, check_px: int = 3, seed: int = 0
) -> Stimulus:
    """The counter-example: amid coin tosses, a square where each 2×2 block's black checks have one parity.

    Any three checks are independent on both sides of the border, yet the border is plain to see.
    """
    if parity not in ("even", "odd"):
        raise ValueError(f'parity must be "even" or "odd", not {parity!r}')
    checked_count(n_checks, "n_checks", 4, 1024)
    checked_count(check_px, "check_px", 1, 4096 // n_checks)
    rng, inside = np.random.default_rng(seed), _middle(n_checks)
    row, col = np.indices(inside.shape)
    ruled = (
        rng.integers(2, size=(n_checks, 1)) + rng.integers(2, size=n_checks) + (parity == "odd") * row * col
    )
    checks = np.where(inside, ruled % 2, rng.integers(2, size=inside.shape)).astype(np.float32)
    image, region = (values.repeat(check_px, 0).repeat(check_px, 1) for values in (checks, inside))
    return Stimulus(image, region, f"{parity} among random")


def _ink(image: ImageLike, region: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    grey = load_image(image)
    inside = np.ones(grey.shape, bool) if region is None else np.asarray(region, bool)
    if inside.shape != grey.shape or not inside.any():
        raise ValueError(f"the region must be a mask of the image's shape {grey.shape}, and not empty")
    return (1.0 - grey) * inside, inside


def first_order(image: ImageLike, region: np.ndarray | None = None) -> float:
    """The chance that a point thrown on the region lands on ink, which is 0 where paper is 1."""
    ink, inside = _ink(image, region)
    return float(ink.sum() / inside.sum())


def second_order(
    image: ImageLike, region: np.ndarray | None = None, *, reach_px: int = 12
) -> Float[np.ndarray, "down across"]:
    """The chance that both ends of a needle land on ink, for each needle from −`reach_px` to `reach_px`."""
    checked_count(reach_px, "reach_px", 0, 1024)
    ink, inside = _ink(image, region)
    shape, needles = np.add(ink.shape, 2 * reach_px), np.ix_(*[range(-reach_px, reach_px + 1)] * 2)
    both, thrown = (
        fft.irfft2(abs(fft.rfft2(values.astype(float), shape)) ** 2, shape)[needles]
        for values in (ink, inside)
    )
    if thrown.min() < 0.5:
        raise ValueError(f"needles of reach_px={reach_px} do not fit into the region")
    return both / thrown


def pop_out(stimulus: Stimulus) -> float:
    """How plain a field's region is to a filter, rectify and pool model of early vision, as d′.

    Each LM filter's magnitude is pooled over about a cell. The result is the greatest difference of any
    filter between the region and the rest, in its standard deviations within them.
    """
    magnitudes = abs(filter_responses(stimulus.image, "lm"))
    n_rows, n_cols = (side // CELL_PX for side in stimulus.region.shape)

    def pooled(maps: np.ndarray) -> np.ndarray:
        whole = maps[..., : n_rows * CELL_PX, : n_cols * CELL_PX]
        return whole.reshape(*maps.shape[:-2], n_rows, CELL_PX, n_cols, CELL_PX).mean(axis=(-3, -1))

    cells, shares = pooled(magnitudes), pooled(stimulus.region)
    # In the outer cells, filters would see mirror images.
    inner = ndimage.binary_erosion(np.ones(shares.shape))
    figure, ground = cells[:, inner & (shares == 1)], cells[:, inner & (shares == 0)]
    if min(figure.shape[1], ground.shape[1]) < 4:
        raise ValueError("the region and the rest must each cover several cells; make a larger field")
    spread = np.sqrt((figure.var(axis=1) + ground.var(axis=1)) / 2)
    return float((abs(figure.mean(axis=1) - ground.mean(axis=1)) / np.maximum(spread, 1e-9)).max())
