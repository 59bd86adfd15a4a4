"""Whatever a file holds, a reader returns something usable or raises a ValueError that names the file."""

import copy
import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

import abm_jax as abm
from abm_jax import composition
from abm_jax.recognition.annotations import Annotations
from abm_jax.reproduce.claims import read_claims

ROUNDS = int(os.environ.get("ABM_FUZZ_ROUNDS", "300"))
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1.5,
    1e308,
    10**400,
    float("nan"),
    float("inf"),
    "",
    "x",
    [],
    {},
    [[1]],
    [1, 2],
]
ODD_WORDS = [b"", b"-1", b"1e999", b"nan", b"9" * 400, b"[" * 2000, b"\xff", b"\x00", b'""', b"true"]
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "height": 50, "width": 60}],
    "categories": [{"id": 3, "name": "deer"}],
    "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 2, 30, 40], "iscrowd": 0}],
}
VOC = """<?xml version="1.0" encoding="utf-8"?>
<annotation><size><height>50</height><width>60</width></size>
<object><name>deer</name><bndbox><xmin>2</xmin><ymin>3</ymin><xmax>31</xmax><ymax>42</ymax></bndbox></object>
</annotation>"""
CLAIMS = """[01_a.auc]
published = 0.9
source = "a paper"
paper = { expected = 0.92, tolerance = 0.02 }
"""


def with_odd_bytes(content, rng):
    at, kind = rng.integers(len(content)), rng.integers(4)
    if kind == 0:
        return content[:at]
    if kind == 1:
        return content[:at] + rng.bytes(1) + content[at + 1 :]
    words = list(re.finditer(rb"[\w.-]+", content))
    start, stop = words[rng.integers(len(words))].span()
    return content[:start] + ODD_WORDS[rng.integers(len(ODD_WORDS))] + content[stop:]


def with_an_odd_value(tree, rng):
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    tree = copy.deepcopy(tree)
    node, key = (every := list(places(tree)))[rng.integers(len(every))]
    node[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    if rng.random() < 0.1:
        del node[key]
    return tree


def read_boxes(path):
    known = Annotations(path)
    image = known.find(Path("a.jpg"))
    assert image is None or np.isfinite([box for _, box in image.objects]).all()
    return image and (image.shape, image.objects)


def use_model(path):
    model = abm.load(path)
    assert repr(model)
    if calibration := getattr(model, "calibration", None):
        assert not np.isnan(calibration.threshold_for(1e6))


def refusals(path, read, contents):
    count = 0
    for content in contents:
        path.write_bytes(content)
        try:
            read(path)
        except ValueError as error:
            assert path.name in str(error), content
            count += 1
    return count


TEXTS = {
    "a.json": (json.dumps(COCO, indent=1), read_boxes),
    "a.xml": (VOC, read_boxes),
    "claims.toml": (CLAIMS, read_claims),
    "script.json": (composition.egret_script().to_json(), lambda path: abm.load(path).to_json()),
}


@pytest.mark.parametrize("name", TEXTS)
def test_damaged_text(tmp_path, rng, name):
    text, read = TEXTS[name]
    contents = [with_odd_bytes(text.encode(), rng) for _ in range(ROUNDS)]
    if name.endswith(".json"):
        contents += [json.dumps(with_an_odd_value(json.loads(text), rng)).encode() for _ in range(ROUNDS)]
    assert 0 < refusals(tmp_path / name, read, contents) < len(contents)


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_from_windows_reads_as_a_clean_one(tmp_path, name):
    text, read = TEXTS[name]
    (tmp_path / name).write_text(text)
    clean = read(tmp_path / name)
    (tmp_path / name.upper()).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert clean and read(tmp_path / name.upper()) == clean


def test_voc_tags_in_other_letter_case(tmp_path):
    (tmp_path / "a.xml").write_text(re.sub(r"(?<=[</])[a-z]+(?=>)", lambda tag: tag[0].title(), VOC))
    assert read_boxes(tmp_path / "a.xml") == ((50, 60), [("deer", (2, 1, 42, 31))])


def test_a_model_with_a_damaged_header(tmp_path, rng):
    with np.load(Path(__file__).parent / "reference" / "template-format-1.npz") as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays.pop("header")))

    def damaged():
        np.savez(buffer := io.BytesIO(), header=json.dumps(with_an_odd_value(header, rng)), **arrays)
        return buffer.getvalue()

    assert 0 < refusals(tmp_path / "m.npz", use_model, (damaged() for _ in range(ROUNDS))) < ROUNDS


def test_a_damaged_matlab_file(tmp_path, rng, face_template):
    face_template.save(tmp_path / "m.mat")
    savemat(plain := io.BytesIO(), {k: v for k, v in loadmat(tmp_path / "m.mat").items() if k[0] != "_"})
    whole = plain.getvalue()
    unknown_type = whole[:192] + b"\x29" + whole[193:]  # crashes SciPy
    assert refusals(tmp_path / "m.mat", use_model, [unknown_type]) == 1
    contents = (with_odd_bytes(whole[:2000], rng) + whole[2000:] for _ in range(ROUNDS // 50))
    assert refusals(tmp_path / "m.mat", use_model, contents) > 0
