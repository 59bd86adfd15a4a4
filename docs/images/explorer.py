"""Write explorer.gif beside this script: python docs/images/explorer.py

The photograph is NASA's portrait of Eileen Collins, in the public domain, from scikit-image.
"""

from pathlib import Path

import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

import abm_jax as abm
from abm_jax import datasets

MAX_BYTES = 700_000
# A caption, the control that moves, and its positions.
SCENES = [
    ("Each stroke may shift and turn to find an edge", "morph", [0, 0.2, 0.4, 0.6, 0.8, 1]),
    ("Turn the photograph, and the active strokes follow", "angle_deg", [-4, -8, -12, -6, 0, 5]),
    ("Warp it", "warp_px", [1, 2, 3, 4]),
    ("Take the strokes' freedom away, and give it back", "max_shift", [2, 1, 0, 1, 2, 3, 4]),
    ("Pick a stroke to see its moves", "element", [2, 5, 9]),
]
_STRIP_PX, _N_COLORS, _N_GREYS = 40, 64, 22
_FONT = ImageFont.truetype(findfont("DejaVu Sans"), 15)


def captioned(explorer, caption, name):
    """The explorer's picture under a caption and the slider that is moving."""
    picture, control = explorer.snapshot(), explorer.controls[name]
    frame = Image.new("RGB", (picture.width, picture.height + _STRIP_PX), "#22262b")
    frame.paste(picture, (0, _STRIP_PX))
    pen, middle, (left, right) = ImageDraw.Draw(frame), _STRIP_PX / 2, np.subtract(frame.width, (200, 56))
    pen.text((10, middle), caption, "white", _FONT, "lm")
    pen.text((left - 14, middle), control.description, "white", _FONT, "rm")
    pen.line([left, middle, right, middle], "#999999", 3)
    pen.circle((np.interp(control.value, (control.min, control.max), (left, right)), middle), 7, "white")
    pen.text((frame.width - 10, middle), f"{control.value:g}", "white", _FONT, "rm")
    return frame


def palette_of(frames):
    """Few greys, which is what makes the photograph small, and the commonest colours."""
    pixels = np.concatenate([np.reshape(frame, (-1, 3)) for frame in frames])
    coloured = Image.fromarray(pixels[None, np.ptp(pixels, axis=1) > 24])
    colors = coloured.quantize(_N_COLORS - _N_GREYS, Image.Quantize.MAXCOVERAGE, kmeans=3).getpalette()
    palette = Image.new("P", (1, 1))
    palette.putpalette([*np.linspace(0, 255, _N_GREYS).astype(int).repeat(3).tolist(), *colors])
    return palette


def main():
    face = abm.learn(datasets.load("lfw", "face"), size=(100, 100), n_elements=30)
    explorer = abm.widgets.DeformationExplorer(face, datasets.load("photographs", "astronaut"))
    frames, durations_ms = [], []
    for caption, name, positions in SCENES:
        for position in positions:
            explorer.set(**{name: position})
            frames.append(captioned(explorer, caption, name))
            durations_ms.append(
                1300 if position in (min(positions), max(positions)) or name == "element" else 300
            )
    palette, path = palette_of(frames), Path(__file__).with_suffix(".gif")
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, save_all=True, append_images=rest, duration=durations_ms, loop=0, optimize=True)
    print(f"Wrote {path}: {len(frames)} frames, {path.stat().st_size // 1000} kB")
    if path.stat().st_size >= MAX_BYTES:
        raise SystemExit(f"that is over {MAX_BYTES // 1000} kB")


if __name__ == "__main__":
    main()
