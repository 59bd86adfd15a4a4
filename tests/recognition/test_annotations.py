import json

import numpy as np
import pytest
from PIL import Image

from abm_jax.recognition.boxes import boxed_photos

BOX = [[5, 10, 25, 40]]


def read(photos, boxes, label=None):
    return [own.tolist() for own in boxed_photos(photos, boxes, label, 100, np.random.default_rng(0))[1]]


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ["a.png", "bé.PNG", "unmentioned.png"]:
        Image.new("L", (60, 40)).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def coco(path, encoding="utf-8", **changes):
    content = {
        "images": [
            {"id": 7, "file_name": "train\\A.png", "width": 60, "height": 40},
            {"id": 9, "file_name": "bé.png"},
        ],
        "annotations": [{"image_id": 7, "category_id": 3, "bbox": [10, 5, 30, 20]}],
        "categories": [{"id": 3, "name": "Deer"}, {"id": 4, "name": "wolf"}],
    }
    path.write_text(json.dumps(content | changes, ensure_ascii=False), encoding=encoding)
    return path


def voc(path, objects, encoding="utf-8"):
    box = "<bndbox><xmin>11</xmin><ymin>6.0</ymin><xmax>40</xmax><ymax> 25 </ymax></bndbox>"
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    body = "".join(f"<object><name>{name}</name>{part}{box}</object>\r\n" for name in objects)
    path.write_text(f"<annotation><filename>stale.jpg</filename>{body}</annotation>", encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_and_voc_give_the_same_boxes(photos, tmp_path, encoding):
    voc(tmp_path / "a.xml", ["deer"], encoding)
    voc(tmp_path / "bé.XML", [], encoding)
    assert read(photos, coco(tmp_path / "boxes.json", encoding)) == read(photos, tmp_path) == [BOX, []]


def test_several_categories_need_a_label(photos, tmp_path):
    voc(tmp_path / "a.xml", ["deer", "wolf", "wolf"])
    assert read(photos, [tmp_path / "a.xml"], "Wolf") == [BOX * 2]
    with pytest.raises(ValueError, match=r"deer.*wolf"):
        read(photos, tmp_path)


def test_a_crowd_is_no_background(photos, tmp_path):
    entry = {"category_id": 3, "bbox": [10, 5, 30, 20]}
    annotations = [{"image_id": 7, **entry}, {"image_id": 9, "iscrowd": 1, **entry}]
    assert read(photos, coco(tmp_path / "boxes.json", annotations=annotations)) == [BOX]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"images": [{"id": 7}]}, "'file_name' is missing"),
        ({"images": [{"id": 8, "file_name": "a.png"}]}, "unknown image 7"),
        ({"images": [{"id": 7, "file_name": "z.png"}]}, "mention none"),
        ({"images": [{"id": 7, "file_name": "a.png", "width": 40, "height": 60}]}, "resized or turned"),
        ({"images": [{"id": 7, "file_name": "x/a.png"}, {"id": 8, "file_name": "y/a.png"}]}, "more than one"),
        ({"annotations": [{"image_id": 7, "bbox": [0.1, 0.1, 0.5, 0.5]}]}, "in pixels"),
        ({"annotations": [{"image_id": 7, "bbox": [1, 2]}]}, "cannot read"),
    ],
)
def test_a_bad_file_is_named(photos, tmp_path, changes, cause):
    with pytest.raises(ValueError, match=cause):
        read(photos, coco(tmp_path / "boxes.json", **changes))


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([BOX], "2 photographs but 1"),
        ([[], None], "has a box"),
        ([BOX, [1, 2, 3]], "photograph 1 must be rows of four"),
        ([BOX, [30, 10, 5, 40]], "top, left, bottom, right"),
        ([BOX, [35, 0, 95, 30]], "outside"),
    ],
)
def test_bad_arrays_are_named(boxes, cause):
    with pytest.raises(ValueError, match=cause):
        read(np.zeros((2, 40, 60)), boxes)


@pytest.mark.parametrize("boxes", [None, {"images": []}])
def test_boxes_of_another_kind_are_refused(boxes):
    with pytest.raises(TypeError, match="COCO"):
        read(np.zeros((2, 40, 60)), boxes)
