"""Scenes for objects that fill their pictures.

A window that is a little off such a picture would show only its smeared border. A detector would learn to
find the smear, and never meet the gap between two neighbours.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from abm_jax.core.filters import standardise
from abm_jax.images import Grey, resize
from abm_jax.recognition.windows import Cutter, Windows

_TILES = 4  # a side of a wall, each as large as an object
_ROWS = (0.5, 2.5)  # where the objects stand, in tiles
_GAPS = (-0.15, 0.6)  # between neighbours, in tiles
_FADE = 0.1  # of an object's shorter side
_DETAIL, _ZOOMS = (0.6, 1.2), (0.8, 1.25)
_LEAST_EMPTY_WALLS = 4


def fill_their_pictures(photos: Sequence[Grey], boxes: Sequence[Float[np.ndarray, "objects 4"]]) -> bool:
    """Whether most objects show no surroundings."""
    shares = [
        Windows.around(own).sizes.prod(axis=1) / photo.size for photo, own in zip(photos, boxes, strict=True)
    ]
    return bool(np.median(np.concatenate(shares)) > 0.85)


def _wall(tiles: Iterator[Grey]) -> Grey:
    return np.block([[standardise(next(tiles)) for _ in range(_TILES)] for _ in range(_TILES)])


def _paste(wall: Grey, crop: Grey, corner: np.ndarray) -> None:
    """Lay a crop on the wall, with a rim that fades, since a seam would give its place away."""
    rim = max(round(_FADE * min(crop.shape)), 1)
    cover = np.pad(np.ones_like(crop), rim, mode="linear_ramp")
    (top, left), (rows, cols) = corner - rim, cover.shape
    place = wall[top : top + rows, left : left + cols]
    place += cover * (np.pad(standardise(crop), rim, mode="reflect") - place)


def _retaken(wall: Grey, boxes: np.ndarray, rng: np.random.Generator) -> tuple[Grey, np.ndarray]:
    """The wall at another size and sharpness, or the blur in a window would tell how large it is."""
    rows, cols = wall.shape
    for span in (_DETAIL, _ZOOMS):
        zoom = rng.uniform(*span)
        wall = resize(wall, (round(rows * zoom), round(cols * zoom)))
    return wall, boxes * np.tile(np.divide(wall.shape, (rows, cols)), 2)


def mounted(
    photos: Sequence[Grey],
    boxes: Sequence[Float[np.ndarray, "objects 4"]],
    backgrounds: Sequence[Grey],
    size: tuple[int, int],
    rng: np.random.Generator,
) -> list[tuple[Grey, Float[np.ndarray, "objects 4"]]]:
    """Walls of background with the objects side by side on them, and bare walls; each with its boxes."""
    crops = [
        Cutter(photo).cut(Windows.around(own), index, size, 0)
        for photo, own in zip(photos, boxes, strict=True)
        for index in range(len(own))
    ]
    waiting = [crops[index] for index in rng.permutation(len(crops))]
    cutters = itertools.cycle(Cutter(backgrounds[index]) for index in rng.permutation(len(backgrounds)))
    tiles = (cutter.anywhere(size, rng, least=1 if cutter.shape == size else 0.3) for cutter in cutters)
    scenes = []
    while waiting:
        wall, corners = _wall(tiles), []
        for row in _ROWS:
            col = rng.uniform(0.15, 0.5)
            while waiting and col < _TILES - 1.15:
                corners.append(np.rint(np.multiply([row + rng.uniform(-0.2, 0.2), col], size)).astype(int))
                _paste(wall, waiting.pop(), corners[-1])
                col += 1 + rng.uniform(*_GAPS)
        scenes.append((wall, np.hstack([corners, np.add(corners, size)]).astype(float)))
    scenes += [(_wall(tiles), np.zeros((0, 4))) for _ in range(max(len(scenes) // 2, _LEAST_EMPTY_WALLS))]
    return [_retaken(*scene, rng) for scene in scenes]
