"""Words drawn in the fonts that come with Matplotlib: training examples, and signs with known boxes."""

import functools
import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from abm_jax.images import Grey, resize

FONTS = (
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSans-BoldOblique",
    "DejaVuSansMono-Bold",
    "DejaVuSerif-Bold",
    "STIXGeneral",
    "cmss10",
)
CHARACTERS = string.ascii_uppercase + string.ascii_lowercase + string.digits

_LIKE_ENGLISH = list(string.ascii_lowercase + "eeeeeetttttaaaaooooiiinnnsssrrrhhlldcu")
_EM_PX = 40


def font_path(name: str) -> Path:
    """The file of one of Matplotlib's fonts."""
    import matplotlib

    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    if name not in {path.stem for path in folder.glob("*.ttf")}:
        raise ValueError(f"Matplotlib comes with no font {name!r}; try one of {', '.join(FONTS)}")
    return folder / f"{name}.ttf"


@functools.lru_cache(maxsize=32)
def _font(name: str, em_px: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_path(name), em_px, layout_engine=ImageFont.Layout.BASIC)


def ink(word: str, font: str = FONTS[1], em_px: int = _EM_PX) -> Float[np.ndarray, "rows cols"]:
    """How much of each pixel a word covers, from 0 to 1, in the tight box around it."""
    canvas = Image.new("L", (em_px * (len(word) + 2) * 6 // 5, 2 * em_px))
    ImageDraw.Draw(canvas).text((em_px // 2, em_px // 4), word, 255, _font(font, em_px))
    return np.asarray(canvas.crop(canvas.getbbox()), np.float32) / 255


def _random_word(rng: np.random.Generator) -> str:
    length, style = rng.integers(3, 8), rng.random()
    word = "".join(rng.choice(list(string.digits) if style < 0.06 else _LIKE_ENGLISH, length))
    return word.upper() if style < 0.6 else word.title() if style < 0.8 else word


def random_sign(
    backdrops: Sequence[Grey], rng: np.random.Generator
) -> tuple[Grey, tuple[int, int, int, int]]:
    """A word on a worn sign, perhaps with more lines or a view beyond the sign's edge, and the word's box."""
    font, squeeze = FONTS[rng.integers(len(FONTS))], rng.uniform(0.55, 1.15)
    word = ink(_random_word(rng), font)
    word = resize(word, (len(word), max(round(word.shape[1] * squeeze), 2 * len(word))))
    rows, cols = word.shape
    cover = np.pad(word, rows)
    backdrop = backdrops[int(rng.integers(len(backdrops)))]
    top, left = rng.integers(np.maximum(np.subtract(backdrop.shape, cover.shape), 1))
    view = resize(backdrop[top : top + cover.shape[0], left : left + cover.shape[1]], cover.shape)
    paper = rng.uniform(0.45, 0.95)
    colour, on_sign = rng.uniform(0, paper - 0.25), np.ones(cover.shape, bool)
    for flip in (slice(None), slice(None, None, -1)):
        room, beyond = round(rows * rng.uniform(0.3, 0.9)), rng.random()
        if beyond < 0.35:
            cover[flip][:room, rows:-rows] = np.roll(word[flip][-room:], rng.integers(cols), axis=1)
        elif beyond < 0.6:
            on_sign[flip][:room] = False
    sign = paper + (colour - paper) * cover + rng.uniform(0, 0.3) * (view - view.mean())
    sign = np.where(on_sign, sign if rng.random() < 0.5 else 1 - sign, view)
    return ndimage.gaussian_filter(sign, rng.uniform(0.3, 1.3)).astype(np.float32), (
        rows,
        rows,
        2 * rows,
        rows + cols,
    )
