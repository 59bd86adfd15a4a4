"""The manual's links lead somewhere, and its examples run on stand-ins for the files that they name.

A `py` fence, unlike a `python` one, marks an example that needs a download, a cluster or minutes.
"""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

import abm_jax as abm
from abm_jax.cli import main

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [
    *MANUAL,
    ROOT / "CHANGELOG.md",
    ROOT / "notebooks" / "README.md",
    *sorted((ROOT / "papers").glob("*.md")),
]
NOT_RUN = ("abm reproduce", "abm data fetch", "abm parse IMAGES")  # downloads, and a synopsis


def name(page):
    return str(page.relative_to(ROOT))


def examples(page):
    for indent, language, body in re.findall(r"(?ms)^( *)```(\w*)\n(.*?)^ *```$", page.read_text("utf-8")):
        body = re.sub(f"(?m)^{indent}", "", body)
        if language == "python":
            yield language, body
        elif not language:
            lines = (line for line in body.splitlines() if line.startswith("abm "))
            yield from (("shell", line) for line in lines if not line.startswith(NOT_RUN))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_every_public_name_and_page_is_listed():
    assert set(abm.__all__) <= set(re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text("utf-8")))
    assert [name(page) for page in MANUAL[1:] if name(page) not in MANUAL[0].read_text("utf-8")] == []


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder, sets = tmp_path_factory.mktemp("manual"), abm.datasets
    horses = sets.shape_scenes("horse", n_per_class=8, scale_range=(1.3, 1.5))
    photos = sets.shape_scenes("rabbit", n_per_class=6, scale_range=(1.2, 1.5))
    pictures = {
        "deer": sets.shapes("rabbit", n_per_class=12, size_px=120),
        "heads": sets.shapes(["cat", "rabbit", "duck", "mug"], n_per_class=4, size_px=100),
        "no-deer": sets.clutter(3, size=(160, 200)),
        "horses": horses,
        "cars": sets.shape_scenes("car", n_per_class=6),
        "masks": horses.masks,
        "photos": photos,
    }
    for kind, images in pictures.items():
        (folder / kind).mkdir()
        for index, image in enumerate(images):
            Image.fromarray(np.uint8(255 * np.clip(image, 0, 1))).save(folder / kind / f"{index}.png")
    for photo in ["forest.jpg", "sweets.jpg", "photo.jpg"]:
        Image.open(folder / "photos" / "0.png").save(folder / photo)
    for texture in ["texture.png", "bark.jpg"]:
        Image.fromarray(data.gravel()[:64, :64]).save(folder / texture)
    mug = Image.new("L", (120, 120), "white")
    ImageDraw.Draw(mug).rectangle((20, 20, 90, 100), outline="black", width=2)
    mug.save(folder / "mug.png")
    boxes = [
        [left, top, right - left, bottom - top]
        for top, left, bottom, right in np.concatenate(photos.boxes).tolist()
    ]
    coco = {
        "images": [{"id": index, "file_name": f"{index}.png"} for index in range(len(boxes))],
        "categories": [{"id": 1, "name": "deer"}],
        "annotations": [{"image_id": index, "bbox": box} for index, box in enumerate(boxes)],
    }
    (folder / "boxes.json").write_text(json.dumps(coco))
    abm.learn(folder / "deer").save(folder / "deer.npz")
    abm.learn(sets.shapes("horse", n_per_class=12, size_px=120)).save(folder / "horse.npz")
    return folder


@pytest.mark.manual
@pytest.mark.parametrize("page", [page for page in MANUAL if any(examples(page))], ids=name)
def test_examples(page, stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work"))
    names = {}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, name(page), "exec"), names)
        else:
            assert main(shlex.split(text, comments=True)[1:]) == 0, text
