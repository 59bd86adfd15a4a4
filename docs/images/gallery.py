"""Cut the README's gallery from the figures saved in the notebooks: python docs/images/gallery.py"""

import base64
import io
from pathlib import Path

import nbformat
from PIL import Image, ImageOps

HERE = Path(__file__).parent
SIZE = (400, 190)
# experiment: (which figure, then left, top, right and bottom as shares of it)
CUTS = {
    "01": (3, 0, 0.06, 0.4, 0.5),
    "02": (0, 0, 0, 0.5, 1),
    "03": (0, 0, 0, 0.5, 1),
    "04": (0, 0.25, 0.12, 0.75, 1),
    "05": (3, 0, 0, 0.62, 0.95),
    "06": (0, 0, 0.5, 0.5, 1),
    "07": (0, 0.506, 0.052, 0.93, 0.445),
    "08": (2, 0, 0, 0.6, 1),
    "09": (0, 0, 0.04, 0.333, 0.333),
    "10": (0, 0.333, 0, 0.833, 1),
    "11": (1, 0.25, 0.375, 0.75, 0.667),
    "12": (0, 0, 0, 0.667, 1),
    "13": (2, 0, 0, 0.5, 0.5),
    "14": (4, 0, 0, 0.333, 0.333),
    "15": (1, 0, 0, 0.333, 1),
    "16": (0, 0, 0, 0.62, 0.93),
    "17": (2, 0.333, 0, 0.667, 0.25),
}

for number, (which, *shares) in CUTS.items():
    (path,) = (HERE.parents[1] / "notebooks").glob(f"{number}_*.ipynb")
    outputs = (output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", []))
    figures = [output.data["image/png"] for output in outputs if "image/png" in output.get("data", {})]
    figure = Image.open(io.BytesIO(base64.b64decode(figures[which]))).convert("RGB")
    cut = figure.crop([share * side for share, side in zip(shares, figure.size * 2, strict=True)])
    (HERE / "gallery").mkdir(exist_ok=True)
    ImageOps.pad(cut, SIZE, color="white").quantize(128).save(
        HERE / "gallery" / f"{number}.png", optimize=True
    )
