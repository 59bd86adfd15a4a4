"""Planted faces and rendered words, from training to the parse."""

import dataclasses
import json

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import abm_jax as abm
from abm_jax import parsing
from abm_jax.evaluation import iou
from abm_jax.images import resize
from abm_jax.parsing import objects
from abm_jax.parsing.objects import lettering, training, windows
from tests.damage import check_damaged_copies

EFFORT = 0.2
BRIEF = {"n_moves": 1500, "n_atoms": 150}


@pytest.fixture(scope="module")
def face_model():
    return objects.train_faces(effort=EFFORT)


@pytest.fixture(scope="module")
def text_model():
    return objects.train_text(effort=EFFORT)


@pytest.fixture(scope="module")
def scene():
    """A face and a backdrop that are in no training set, and a word in a font that has no template."""
    head = resize(abm.load_image(data.astronaut())[70:180, 170:280], (60, 60))
    return objects.planted(resize(data.coins(), (160, 200)), [head, "HARP"], font="STIXGeneralBol", em_px=32)


def test_the_parse_holds_the_planted_face_and_reads_the_word(face_model, text_model, scene):
    photo, (head, word) = scene
    parsed = parsing.parse(photo, proposers=[face_model, text_model], **BRIEF)
    (face,) = [each for each in parsed.objects if each.kind == "face"]
    on_sign = [each for each in parsed.objects if each.kind == "letter" and iou(each.box, word) > 0]
    letters = sorted(on_sign, key=lambda each: each.box[1])
    assert len(parsed.objects) <= 6  # the sliver of a coin beside the sign passes for an i
    assert iou(face.box, windows.grown(head, 0.72)) > 0.6
    assert "".join(each.parameters["character"] for each in letters).upper() == "HARP"
    assert abs(letters[0].box[1] - word[1]) <= 2 and abs(letters[-1].box[3] - word[3]) <= 2
    for each in (face, *letters):
        assert np.abs(each.rendering[..., 0] - 255 * photo[each.window])[each.mask].mean() < 15
        json.dumps(each.parameters)


def test_a_turned_face_is_given_its_angle(face_model):
    def angle(turn):
        head = ndimage.rotate(abm.load_image(data.astronaut())[45:205:2, 145:305:2], turn, reshape=False)
        window = objects.Window((21, 21, 59, 59), 0.0)
        return face_model.explain(parsing.prepare(head), [window])[0].parameters["angle_deg"]

    assert angle(12) - angle(-8) == pytest.approx(20, abs=5)


def test_compare_finds_the_planted_word(text_model, scene):
    photo, boxes = scene
    comparison = objects.compare(text_model, [photo], [boxes[1:]], **BRIEF)
    assert comparison.at_recall(1.0)["parse"] == 0


@pytest.mark.parametrize("name", ["face_model", "text_model"])
def test_a_saved_model_proposes_the_same_and_draws_itself(name, request, scene, tmp_path):
    model = request.getfixturevalue(name).replace(max_windows=3)
    model.save(tmp_path / "model.npz")
    before, after = model(scene[0]), abm.load(tmp_path / "model.npz")(scene[0])
    assert before and list(map(repr, before)) == list(map(repr, after))
    assert model.figure().axes


@pytest.mark.parametrize("shape", [(1, 1), (17, 300), (300, 3), (60, 90)])
def test_flat_and_tiny_pictures_hold_no_object(face_model, text_model, shape):
    photo = np.full(shape, 0.5)
    assert [each for each in (*face_model(photo), *text_model(photo)) if each.over_clutter > 0] == []


def test_objects_at_the_border_stay_inside(face_model, text_model):
    photo = np.random.default_rng(0).random((32, 60))
    for model, box in (
        (face_model, (0, 0, 16, 16)),
        (face_model, (0, 28, 32, 60)),
        (text_model, (0, 0, 32, 60)),
    ):
        for each in model.explain(parsing.prepare(photo), [objects.Window(box, 0.0)]):
            assert min(each.box) >= 0 and each.box[2] <= 32 and each.box[3] <= 60


@pytest.mark.parametrize("looseness", [1.0, 1.8])
def test_tight_and_loose_boxes_give_the_same_face(face_model, monkeypatch, looseness):
    monkeypatch.setattr(training, "builtin_faces", lambda: face_model)
    face = np.array([88, 185, 166, 263])
    found = training._face_within(abm.load_image(data.astronaut()), windows.grown(face, looseness))
    assert iou(found, face) > 0.65


def test_the_users_boxes_teach_a_script_that_the_fonts_lack(text_model):
    def written(seed):
        rng = np.random.default_rng(seed)
        cells = rng.random((3, 14)) < 0.6
        dots = np.kron(cells, np.pad(np.ones((4, 4)), 1))
        return objects.planted(
            resize(data.coins(), (80, 130)), [np.pad(0.9 - 0.7 * dots, 8, mode="maximum")], seed=seed
        )

    photos, signs = zip(*map(written, range(12)), strict=True)
    boxes = np.add(signs, [8, 8, -8, -8])
    taught = objects.train_text(photos[:8], boxes[:8], effort=0.1)

    def n_found(model):
        judged = [
            objects.comparison.judge_text(
                np.reshape([w.box for w in model.detect(photo) if w.score > 0], (-1, 4)), true
            )
            for photo, true in zip(photos[8:], boxes[8:], strict=True)
        ]
        return sum(finds.any() for finds, _ in judged)

    assert n_found(taught) == 4 > n_found(text_model)


def test_the_builtin_model_is_trained_once_and_a_damaged_copy_is_replaced(text_model, monkeypatch, tmp_path):
    monkeypatch.setattr(training.platformdirs, "user_cache_path", lambda name: tmp_path)
    calls = []

    def load():
        return training._cached("text", lambda progress: calls.append(1) or text_model)

    assert len(load().alphabet) == len(load().alphabet) and len(calls) == 1
    (path,) = tmp_path.glob("objects/*.npz")
    path.write_bytes(b"damaged")
    assert load() is text_model and len(calls) == 2


def test_a_template_proposes_its_object():
    template = abm.learn(abm.datasets.shapes("cat", n_per_class=12), n_elements=30)
    scenes = abm.datasets.shape_scenes("cat", n_per_class=1, scale_range=(1, 1), seed=1)
    candidates = objects.from_template(template, "cat", scales=[1], threshold=40)(scenes[0])
    (cat,) = parsing.parse(scenes[0], candidates=candidates, **BRIEF).objects
    covered = np.zeros(scenes[0].shape, bool)
    covered[cat.window] = cat.mask
    assert cat.kind == "cat" and covered[scenes.masks[0]].mean() > 0.8
    assert np.corrcoef(cat.rendering[cat.mask, 0], scenes[0][covered])[0, 1] > 0.9


def test_a_look_alike_loses_to_clutter(text_model, scene):
    doubtful = [dataclasses.replace(each, over_clutter=-1.0) for each in text_model(scene[0])]
    assert doubtful and not parsing.parse(scene[0], candidates=doubtful, **BRIEF).objects


BLANK = np.zeros((60, 60))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: objects.train_faces(effort=0), "effort must"),
        (lambda: objects.train_text(effort=float("nan")), "effort must"),
        (lambda: objects.train_faces([BLANK]), "together with their boxes"),
        (lambda: objects.train_text([BLANK], [[(0, 0, 20, 20)]]), "whole words"),
        (lambda: objects.train_text(negatives=[BLANK[:9]]), "40 pixels a side"),
        (lambda: objects.planted(BLANK, [np.pad(lettering.ink("WIDE"), 9)]), "its band"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_bad_options_are_named(text_model):
    for name, value in (("min_height_px", 1), ("max_windows", 0)):
        with pytest.raises(ValueError, match=name):
            text_model.replace(**{name: value})


@pytest.mark.real_data
def test_the_parse_rejects_false_text_in_real_photographs(text_model):
    photos = abm.datasets.load("text", max_side_px=480)[1:13:2]
    comparison = objects.compare(text_model, photos, photos.boxes)
    assert comparison.recall[-1] > 0.6 and comparison.ratio() <= 0.5


def test_damaged_files(face_model, text_model, scene, tmp_path, rng):
    photo, boxes = scene
    for model, (top, left, bottom, right) in zip((face_model, text_model), boxes.astype(int), strict=True):
        part = photo[top:bottom, left:right]
        check_damaged_copies(model, lambda own, part=part: own.replace(max_windows=1)(part), tmp_path, rng)
