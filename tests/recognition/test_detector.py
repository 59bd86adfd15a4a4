import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import ndimage

import abm_jax as abm
from abm_jax.cli import main
from abm_jax.evaluation import detection_curve, iou
from abm_jax.images import resize
from abm_jax.recognition import peers, training
from abm_jax.recognition.features import Layout, describe, mirrored
from abm_jax.recognition.mounting import fill_their_pictures, mounted
from abm_jax.recognition.windows import Cutter, Windows


def ducks(count, seed, **options):
    return abm.datasets.shape_scenes("duck", n_per_class=count, flip=True, seed=seed, **options)


def write(scenes, folder):
    """The scenes as PNG files, with a COCO file whose numbers are not the obvious ones."""
    folder.mkdir()
    images, annotations = [], []
    for index, (image, boxes) in enumerate(zip(scenes, scenes.boxes, strict=True)):
        Image.fromarray((255 * image.clip(0, 1)).astype(np.uint8)).save(folder / f"{index}.png")
        images.append({"id": 100 - index, "file_name": f"{index}.png"})
        for top, left, bottom, right in boxes.tolist():
            box = [left, top, right - left, bottom - top]
            numbers = {"id": len(annotations) + 1, "image_id": 100 - index, "category_id": 16}
            annotations.append({**numbers, "bbox": box, "area": box[2] * box[3], "iscrowd": 0})
    content = {
        "info": {},
        "images": images,
        "annotations": annotations,
        "categories": [{"id": 16, "name": "duck"}],
    }
    (folder / "boxes.json").write_text(json.dumps(content))
    return str(folder), str(folder / "boxes.json")


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    photos, boxes = write(ducks(10, 0), folder / "train")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "_N_PROPOSALS", 500)
        patch.setattr(training, "_N_SHAKEN", 150)
        command = [
            "train",
            photos,
            "--boxes",
            boxes,
            "-o",
            f"{folder}/duck.npz",
            "--figure",
            f"{folder}/duck.png",
        ]
        assert main(command) == 0
    return str(folder / "duck.npz")


@pytest.fixture(scope="module")
def detector(model_file):
    return abm.load(model_file)


@pytest.mark.parametrize(
    ("angle_deg", "flipped", "side"), [(0, False, 30), (35, True, 40), (-100, False, 200)]
)
def test_a_cut_shows_what_its_axes_say(angle_deg, flipped, side):
    photo = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(500, 520)), side / 8).astype("f")
    window = Windows(*(np.array([v]) for v in [(250.3, 261.0), (side, 1.4 * side), angle_deg, flipped, 0]))
    shares = 1.2 * ((np.indices((32, 32)).reshape(2, -1) + 0.5) / 32 - 0.5)
    expected = ndimage.map_coordinates(photo, window.centres.T - 0.5 + window.axes[0] @ shares)
    cut = Cutter(photo).cut(window, 0, (32, 32), 0.1)
    np.testing.assert_allclose(cut.ravel(), expected, atol=0.08 * photo.std())


def test_gradients_tell_light_from_dark_and_follow_a_mirror():
    layout = Layout(1.0, (48, 80), 9, gradients=True)
    ramp = np.tile(np.linspace(0, 1, 80, dtype="f"), (80, 1))
    directions = [describe(crop, layout)[-1].mean(axis=(1, 2)).argmax() for crop in (ramp.T, ramp, -ramp)]
    assert directions == [0, 4, 12]
    crop = abm.datasets.shapes("duck", n_per_class=1)[0]
    np.testing.assert_allclose(mirrored(describe(crop, layout)), describe(crop[:, ::-1], layout), atol=5e-3)


def test_each_mounted_object_lies_in_one_box(rng):
    crops = [ndimage.gaussian_filter(rng.normal(size=(30, 60)), 2).astype("f") for _ in range(11)]
    boxes = [np.array([[0.0, 0, 30, 60]])] * len(crops)
    assert fill_their_pictures(crops, boxes) and not fill_their_pictures(crops, [box / 2 for box in boxes])
    scenes = mounted(crops, boxes, [rng.normal(size=(50, 70)).astype("f")], (20, 40), rng)
    cuts = [
        Cutter(wall).cut(Windows.around(own), index, (20, 40), 0).ravel()
        for wall, own in scenes
        for index in range(len(own))
    ]
    likeness = np.corrcoef(cuts, [resize(crop, (20, 40)).ravel() for crop in crops])[:11, 11:]
    assert sorted(likeness.argmax(axis=1)) == list(range(11)) and likeness.max(axis=1).min() > 0.7
    assert any(not len(own) for _, own in scenes)


def test_a_window_of_twice_the_side_has_four_times_the_odds(detector):
    boxes = np.outer([0.5, 1, 2, 8], [0, 0, *detector.size])
    np.testing.assert_allclose(np.exp(detector.proposer.log_odds(Windows.around(boxes))), [0.25, 1, 4, 4])


def test_it_finds_the_objects_and_little_else(detector):
    scenes = ducks(6, 1)
    found = [abm.detect(scene, detector) for scene in scenes]
    curve = detection_curve(found, scenes.boxes, min_iou=0.7)
    assert curve.n_correct[-1] == 6
    others = [abm.detect(scene, detector) for scene in abm.datasets.clutter(4, size=(160, 200), seed=5)]
    assert curve.n_false[-1] + sum(map(len, others)) <= 1


def test_the_sketch_lies_on_the_outline_of_a_turned_object(detector):
    (sample,) = ducks(1, 2, size=(200, 200)).samples
    photo, mask = np.rot90(sample.image), np.rot90(sample.mask)
    found = abm.detect(photo, detector, angles_deg=[0, 90], max_detections=1)
    distance = ndimage.distance_transform_edt(mask) + ndimage.distance_transform_edt(~mask)
    strong = np.argsort(-found[0].template.weights)[:25]
    assert found[0].angle_deg == 90
    assert np.median(ndimage.map_coordinates(distance, found[0].elements[1:3], order=0)[strong]) <= 2
    assert found._repr_png_().startswith(b"\x89PNG")


def test_it_finds_more_objects_than_one_batch_holds(detector):
    tiles = abm.datasets.shapes("duck", n_per_class=56, seed=3).stack((80, 80))
    wall = np.block([[np.pad(tile, 10, mode="edge") for tile in row] for row in tiles.reshape(7, 8, 80, 80)])
    boxes = np.array([one.box for one in abm.detect(wall, detector, scales=[1.1])])
    truth = 100 * np.tile(np.indices((7, 8)).reshape(2, -1).T, 2) + [10, 10, 90, 90]
    assert (iou(boxes[:, None], truth).max(axis=0) > 0.6).sum() >= 54


def test_it_scores_crops_and_calibrates(detector):
    crops = abm.datasets.shapes(["duck", "house"], n_per_class=3, seed=4)
    scores = abm.score(crops, detector)
    assert scores[crops.labels == "duck"].min() > scores[crops.labels == "house"].max()
    # The count is exact once there are over eight distinct windows, and each photograph yields only a few.
    negatives = list(abm.datasets.clutter(6, size=(160, 200)))
    lenient = abm.calibrate(detector, negatives, false_alarms_per_image=1)
    assert sum(len(abm.detect(photo, lenient)) for photo in negatives) == 6


def test_pycocotools_reads_the_results(model_file, tmp_path):
    photos, boxes = write(ducks(4, 5), tmp_path / "test")
    assert (
        main(["detect", model_file, photos, "--coco", f"{tmp_path}/found.json", "--annotations", boxes]) == 0
    )
    truth = COCO(boxes)
    evaluation = COCOeval(truth, truth.loadRes(f"{tmp_path}/found.json"), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[1] > 0.99
    assert main(["detect", model_file, photos, "--coco", boxes, "--annotations", boxes]) == 2


def test_a_file_of_the_first_release_finds_what_it_found():
    old = abm.load(Path(__file__).parents[1] / "reference" / "detector-format-1.npz")
    found = [[one.score, *one.box] for scene in ducks(2, 1) for one in abm.detect(scene, old)]
    expected = [[143.69, 24.10, 81.00, 114.52, 171.57], [125.99, 25.15, 58.30, 118.78, 153.09]]
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_the_peer_finds_them_too():
    train, test = ducks(10, 0), ducks(5, 1)
    negatives = [peers.hog_pyramid(photo) for photo in abm.datasets.clutter(3, size=(160, 200))]
    peer = peers.HogDetector(train, train.boxes, negatives)
    found = [peer.detect(peers.hog_pyramid(photo), 1) for photo in test]
    assert detection_curve(found, test.boxes, min_iou=0.6).n_correct[-1] >= 4
