"""Alignment and close-ups, against planted poses. All share one box and few shapes, to compile once."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import abm_jax as abm
from abm_jax import datasets, plot
from abm_jax.cli import main
from abm_jax.evaluation import iou
from abm_jax.learning import alignment
from abm_jax.learning.framing import carried, upright_crop
from abm_jax.pose_errors import common_boxes, located, located_by_constant_box, on_outline, pose_errors

SIZE = (64, 64)
FEW = {"size": SIZE, "n_elements": 30, "scales": [0.89, 1, 1.12], "n_starts": 8}
TURNS = {"angles_deg": [-22.5, -11.25, 0, 11.25, 22.5], "flip": True}


def planted(**options):
    return datasets.shape_scenes(
        "duck", n_per_class=8, size=(96, 104), frame_px=64, scale_range=(0.95, 1.05), deformation=0, **options
    )


@pytest.fixture(scope="module")
def scenes():
    return planted(max_angle_deg=12, flip=True)


@pytest.fixture(scope="module")
def upright():
    return planted()


@pytest.fixture(scope="module")
def aligned(scenes):
    return abm.align(scenes, **FEW, **TURNS)


def poses_of(scenes):
    return [poses[0] for poses in scenes.poses]


def test_planted_poses_are_recovered_without_a_box(scenes, aligned):
    assert {pose.flipped for pose in poses_of(scenes)} == {False, True}
    assert pose_errors(aligned.detections, poses_of(scenes)).within().all()
    assert not pose_errors(aligned.detections[::-1], poses_of(scenes)).within().any()


def test_the_measures_tell_right_sketches_from_wrong_ones(scenes, aligned):
    boxes, found = np.concatenate(scenes.boxes), aligned.detections
    assert located(found, boxes).all()
    assert located(found, boxes + 80 * (np.arange(8) == 2)[:, None]).tolist() == [i != 2 for i in range(8)]
    assert on_outline(found, scenes.masks).mean() > 2 * on_outline(found[::-1], scenes.masks).mean()
    hits = located_by_constant_box([(0, 0, 10, 10), (50, 50, 60, 60), (51, 50, 61, 60)])
    assert hits.tolist() == [False, True, True]


def test_duplicates_count_once_and_the_seed_fixes_the_result(scenes, aligned):
    again = abm.align([*scenes, scenes[2], scenes[2]], **FEW, **TURNS)
    np.testing.assert_array_equal(again.template.elements, aligned.template.elements)
    assert [found.center for found in again.detections] == [
        aligned.detections[index].center for index in [*range(8), 2, 2]
    ]


def test_the_history_holds_a_pose_for_every_photograph_and_ends_at_its_best(upright):
    result = abm.align([upright[3], *upright], **FEW)
    last = result.history[-1]
    assert last.templates == (result.template,)
    assert last.log_likelihood == max(result.log_likelihoods)
    assert all(step.matches.images.tolist() == list(range(9)) for step in result.history)
    np.testing.assert_allclose(last.matches.centers(SIZE), [at.center for at in result.detections], atol=4)
    np.testing.assert_allclose(last.matches.scores, [at.score for at in result.detections], rtol=0.01)


def test_other_photographs_and_more_iterations_compile_and_filter_nothing_more(
    aligned, compilations, filterings
):
    abm.align(planted(max_angle_deg=12, flip=True, seed=1), n_iterations=6, **FEW, **TURNS)
    assert len(set(filterings)) == len(filterings)
    assert sorted(scale for _, scale in filterings) == sorted(8 * FEW["scales"])
    assert not compilations


def test_maps_that_find_no_room_are_made_again_with_the_same_result(scenes, aligned, filterings, monkeypatch):
    monkeypatch.setattr(alignment, "KEPT_BYTES", 2_000_000)
    result = abm.align(scenes, **FEW, **TURNS)
    assert len(filterings) > 2 * len(set(filterings))
    assert result.log_likelihoods == aligned.log_likelihoods
    np.testing.assert_array_equal(result.history[-1].matches, aligned.history[-1].matches)


def test_the_frame_stays_within_a_lopsided_search(upright):
    angles = [0, 0, 11.25, 11.25, 22.5, 22.5, 33.75, 33.75]
    photos = [
        ndimage.rotate(photo, angle, reshape=False, mode="nearest")
        for photo, angle in zip(upright, angles, strict=True)
    ]
    result = abm.align(photos, angles_deg=[0, 11.25, 22.5, 33.75], **FEW)
    assert [found.angle_deg for found in result.detections] == angles


def test_a_first_box_fixes_the_frame_at_any_photograph_size(upright):
    zooms = [1.5, 1, 3, 0.7, 1, 2, 1, 1]
    photos = [
        abm.images.resize(photo, (round(96 * zoom), round(104 * zoom)))
        for photo, zoom in zip(upright, zooms, strict=True)
    ]
    boxes = np.concatenate(upright.boxes) * np.array(zooms)[:, None]
    result = abm.align(photos, size=SIZE, n_elements=30, first_box=boxes[0])
    overlaps = iou([found.box for found in result.detections], boxes)
    assert overlaps[0] > 0.9 and overlaps.min() > 0.75  # one step of scale alone costs a fifth


def test_one_photograph_with_its_box_is_enough(upright):
    (found,) = abm.align(upright[:1], size=SIZE, n_elements=30, first_box=upright.boxes[0][0]).detections
    assert iou(found.box, upright.boxes[0][0]) > 0.8


def test_an_outlier_scores_lowest_and_misleads_no_other(upright):
    result = abm.align([datasets.clutter(1, size=(96, 104))[0], *upright], **FEW)
    outlier, *others = result.detections
    assert outlier.score < min(found.score for found in others)
    boxes = np.concatenate(upright.boxes)
    assert iou(common_boxes(others, boxes), boxes).min() > 0.8


def test_crops_undo_the_pose(scenes, aligned):
    scores = abm.score(aligned.crops(scenes), aligned.template)
    assert (scores > 0.8 * np.array([found.score for found in aligned.detections])).all()
    with pytest.raises(ValueError, match="the 8 photographs"):
        aligned.crops(scenes[:3])


def test_a_sketch_of_a_crop_is_carried_onto_the_photographs_own_edges(scenes, aligned):
    for photo, found in zip(scenes, aligned.detections, strict=True):
        frame = np.array(found.center), found.pose, SIZE
        back = carried(*abm.sketch(upright_crop(photo, *frame), aligned.template), *frame)
        assert back.pose == found.pose
        assert (
            np.median(
                np.hypot(back.elements.rows - found.elements.rows, back.elements.cols - found.elements.cols)
            )
            < 1.5
        )
        assert np.mean(back.elements.orientations == found.elements.orientations) > 0.6


def test_close_ups_follow_their_part_of_the_object(scenes, aligned, tmp_path):
    result = abm.learn_close_ups(scenes, aligned, boxes=[(0, 0, 32, 32)], n_elements=10)
    (part,) = result.parts
    assert part.template.size == SIZE
    for whole, found in zip(aligned.detections, part.detections, strict=True):
        assert found.flipped == whole.flipped
        assert found.scale == pytest.approx(whole.scale / 2, rel=0.13)
        assert np.linalg.norm((whole.corners[0] + whole.center) / 2 - found.center) < 6
    np.testing.assert_allclose(
        part.history[-1].matches.centers(SIZE), [found.center for found in part.detections], atol=2.5
    )
    result.save(tmp_path / "parts.npz")
    assert plot.png_bytes(abm.load(tmp_path / "parts.npz").figure()) == plot.png_bytes(result.figure())
    with pytest.raises(ValueError, match="within the template's 64×64"):
        abm.learn_close_ups(scenes, aligned, boxes=[(0, 0, 70, 32)])


def test_layers_are_aligned_together(upright, tmp_path):
    result = abm.align(upright, gabor_scales=[1.0, 0.7], **FEW)
    assert [(layer.config.scale, len(layer)) for layer in result.template.layers] == [(0.7, 30), (1.0, 21)]
    # In so small a box, the elements' shifts blur a step of scale.
    assert pose_errors(result.detections, poses_of(upright)).within().sum() >= 7
    assert located(result.detections, np.concatenate(upright.boxes)).all()
    assert sum(found.score for found in result.detections) == pytest.approx(
        result.log_likelihoods[-1], rel=0.01
    )
    result.save(tmp_path / "layers.npz")
    assert (
        abm.load(tmp_path / "layers.npz").detections[3].layers[1].score
        == result.detections[3].layers[1].score
    )


def test_an_alignment_saves_and_draws(scenes, aligned, tmp_path):
    aligned.save(tmp_path / "ducks.npz")
    loaded = abm.load(tmp_path / "ducks.npz")
    assert [found.to_dict() for found in loaded.detections] == [
        found.to_dict() for found in aligned.detections
    ]
    assert loaded.log_likelihoods == aligned.log_likelihoods
    assert len(loaded.figure().axes) == 6
    assert not any(ax.images for ax in plot.located(scenes, loaded, show_photos=False).axes)


@pytest.mark.parametrize(
    ("choose", "options", "message"),
    [
        (lambda photos: [photos[0], np.ones((90, 90))], {}, "photograph 1 .* is blank"),
        (lambda photos: [photos[0]] * 3, {}, "give more, or a first_box"),
        (list, {"first_box": (10, 10, 5, 50)}, "first_box must be"),
        (list, {"first_box": (200, 200, 260, 260)}, "which is 96×104"),
        (list, {"n_starts": 0}, "n_starts"),
        (list, {"scales": 4}, "smaller than the template"),
    ],
)
def test_what_cannot_be_aligned_is_refused(upright, choose, options, message):
    with pytest.raises(ValueError, match=message):
        abm.align(choose(upright), **options)


def test_the_command_saves_a_template_and_reports_each_file(upright, tmp_path, capsys):
    for index, photo in enumerate([*upright, np.zeros((50, 50))]):
        Image.fromarray((255 * photo).astype(np.uint8)).save(tmp_path / f"{index}.png")
    model, figure = tmp_path / "out" / "duck.npz", tmp_path / "out" / "duck.png"
    command = ["align", "-o", str(model), "--size", "64", "--first-box", *map(str, upright.boxes[0][0])]
    assert main([*command, "--json", "--figure", str(figure), str(tmp_path)]) == 1
    out, err = capsys.readouterr()
    assert "8.png: it is blank" in err
    boxes = [json.loads(line)["detections"][0]["box"] for line in out.splitlines()]
    assert iou(boxes, np.concatenate(upright.boxes)).min() > 0.8
    assert isinstance(abm.load(model), abm.Template) and figure.exists()
    assert main([*command, str(tmp_path / "8.png"), str(tmp_path / "1.png")]) == 2
    assert "--first-box" in capsys.readouterr().err


def test_pasted_boxes_follow_their_photographs():
    square = np.zeros((40, 60), np.float32)
    square[10:30, 5:35] = 1
    objects = datasets.Dataset("squares", (datasets.Sample(square, np.array([[10, 5, 30, 35]])),) * 6)
    pasted = datasets.pasted(objects, [np.zeros((9, 9))], size=(100, 120))
    assert len({tuple(boxes[0]) for boxes in pasted.boxes}) == 6
    for image, (box,) in zip(pasted, pasted.boxes, strict=True):
        bright = np.argwhere(image > 0.5)
        np.testing.assert_allclose([*bright.min(axis=0), *bright.max(axis=0) + 1], box, atol=1)
