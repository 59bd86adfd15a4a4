import io

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from abm_jax import datasets
from abm_jax.datasets import download
from abm_jax.datasets.research import RESEARCH

COUNTS = {
    **{"animal-faces": 2400, "head-shoulder": 297, "background": 2, "uiuc-cars": 1328, "ethz-shapes": 255},
    **{"ethz-drawings": 5, "horses": 328, "caltech": 295, "bicycles": 112, "egrets": 100, "buildings": 3},
    **{"muybridge": 13, "bsds": 80, "scenes": 750, "kth-tips": 360, "textures": 6, "pedestrians": 113},
    **{"faces": 834, "text": 44},
}
PACKED_COUNTS = {"horses-binary32": 342, "caltech-silhouettes": 8671, "running": 42}
BOX_COUNTS = {"ethz-shapes": 289, "uiuc-cars": 200 + 139, "faces": 65, "horses": 328, "caltech": 295}


@pytest.mark.parametrize("name, count", COUNTS.items())
def test_the_manifest_holds_every_image_and_annotation(name, count):
    entries = RESEARCH[name].entries()
    assert len(entries) == count
    assert {file for entry in entries for file in entry.files} <= set(datasets.file_names(name))


def test_every_file_belongs_to_a_set():
    assert {file for name in RESEARCH for file in datasets.file_names(name)} == set(download.manifest())


def test_no_animal_face_is_in_both_splits():
    entries = RESEARCH["animal-faces"].entries()
    train, test = (
        {download.manifest()[e.id].sha256 for e in entries if e.split == split} for split in ("train", "test")
    )
    assert train and test and not train & test


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


BLOCK = np.zeros((40, 60), bool)
BLOCK[10:30, 5:45] = True
PICTURE = saved(lambda file: Image.fromarray(BLOCK).save(file, "PNG"))
CALTECH = {"box_coord": np.uint8([11, 30, 6, 45]), "obj_contour": [[0, 39, 39, 0], [0, 0, 19, 19]]}
ANNOTATED = {
    "ethz-shapes": {"Mugs/a.jpg": PICTURE, "Mugs/a_mugs.groundtruth": b"6 11 45 30 \n"},
    "caltech": {
        "butterfly/image_01.jpg": PICTURE,
        "butterfly/annotation_01.mat": saved(lambda file: savemat(file, CALTECH)),
    },
    "horses": {
        "rgb/a.jpg": PICTURE,
        "figure_ground/a.jpg": saved(lambda file: Image.fromarray(BLOCK[::5, ::5]).save(file, "PNG")),
    },
    "faces": {
        "scenes/test_jpg/a.jpg": PICTURE,
        "scenes/ground_truth_bboxes.txt": b"b.jpg 1 1 2 2\na.jpg 6 11 45 30\n",
    },
}


@pytest.mark.parametrize("name", ANNOTATED)
def test_boxes_are_slice_bounds(publish, name):
    publish({f"{name}/{file}": content for file, content in ANNOTATED[name].items()})
    data = datasets.load(name)
    assert data.boxes[0].tolist() == [[10, 5, 30, 45]]
    np.testing.assert_array_equal(data.crops()[0], np.ones((20, 40)))
    if name in ("caltech", "horses"):
        assert (data.masks[0] == BLOCK).mean() > 0.99


def test_uiuc_windows(publish):
    files = {"TestImages/test-1.pgm": PICTURE, "trueLocations.txt": b"0: (1,1)\n1: (6,-2) (3,140)\n"}
    files |= {"TestImages_Scale/test-0.pgm": PICTURE, "trueLocations_Scale.txt": b"0: (7,-1,150)\n"}
    publish({f"uiuc-cars/{name}": content for name, content in files.items()})
    single, multiple = datasets.load("uiuc-cars").boxes
    assert single.tolist() == [[6, -2, 46, 98], [3, 140, 43, 240]]
    assert multiple.tolist() == [[7, -1, 67, 149]]


@pytest.mark.real_data
@pytest.mark.parametrize("name", RESEARCH)
def test_the_real_sets_load_whole(name):
    data = datasets.load(name, max_side_px=100)
    assert len(data) == (COUNTS | PACKED_COUNTS)[name]
    if name in BOX_COUNTS:
        assert sum(map(len, data.boxes)) == BOX_COUNTS[name]
    for sample in data.samples:
        assert (sample.boxes[:, 2:] >= sample.boxes[:, :2]).all()
        assert sample.mask is None or sample.mask.shape[-2:] == sample.image.shape
