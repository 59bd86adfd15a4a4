"""Composite models on planted objects, and through everything that takes a flat template."""

import json

import numpy as np
import pytest
from PIL import Image

import abm_jax as abm
from abm_jax import datasets, evaluation, plot
from abm_jax.cli import main
from abm_jax.composition import Composite, Scene, choose_cut, learn_hierarchy, split

BEST = {"threshold": -np.inf, "max_detections": 1}


def pulled_apart(face, cut, gap):
    """The columns from `cut` on, moved `gap` pixels to the right, on a larger canvas."""
    return np.pad(
        np.insert(face, [cut] * gap, face[:, cut, None], axis=1), [(20, 20), (20, 40 - gap)], "edge"
    )


@pytest.mark.parametrize(("angle_deg", "zoom"), [(0, 1), (22.5, 1), (-22.5, 2)])
def test_a_part_is_found_in_its_own_pose(lollipop, draw_lollipop, angle_deg, zoom):
    photo = abm.images.resize(draw_lollipop(45, 70, angle_deg), (150 * zoom, 150 * zoom))
    (found,) = abm.detect(photo, lollipop, scales=[1, 2] if zoom > 1 else 1, **BEST)
    sweet, stick = found.parts.values()
    assert found.scale == zoom
    assert sweet.center == pytest.approx((45 * zoom, 70 * zoom), abs=4 * zoom)
    assert stick.angle_deg == pytest.approx(-90 + angle_deg, abs=6)
    assert stick.center[1] == pytest.approx(zoom * (70 + 25 * np.sin(np.radians(angle_deg))), abs=4 * zoom)
    assert found.score == pytest.approx(sweet.score + stick.score)
    assert len(found.elements.rows) == len(lollipop.composite)
    top, left, bottom, right = found.box
    assert top < found.elements.rows.min() < found.elements.rows.max() < bottom
    assert left < found.elements.cols.min() < found.elements.cols.max() < right


def test_the_whole_turns_and_mirrors_with_its_parts(lollipop, draw_lollipop):
    bent = lollipop.change("stick", end=(83, 45), angles_deg=0)
    photo = np.rot90(draw_lollipop(45, 70, 30)[:, ::-1])
    (found,) = abm.detect(photo, bent, scales=1, angles_deg=[0, 90], flip=True, **BEST)
    assert (found.angle_deg, found.flipped) == (90, True)
    assert found.parts["stick"].center == pytest.approx((70 + 12, 45 + 42), abs=4)


def test_a_joint_refuses_a_part_that_has_broken_off(lollipop, draw_lollipop):
    whole, broken = Scene(draw_lollipop(45, 60)), Scene(draw_lollipop(45, 60, apart=40))
    loose = lollipop.composite.independent(max_shift_px=24)

    def loss(model):
        return whole.best(model, scales=1).score - broken.best(model, scales=1).score

    assert loss(loose) < 3
    assert loss(lollipop) > 10


def test_halves_follow_a_face_that_is_pulled_apart(faces, face_template):
    photo = pulled_apart(faces[:30].mean(axis=0), 40, 16)
    (rigid,) = abm.detect(photo, face_template, scales=1, **BEST)
    (found,) = abm.detect(photo, split(face_template), scales=1, **BEST)
    assert found.parts["right"].center[1] - found.parts["left"].center[1] == pytest.approx(40 + 16, abs=4)
    assert found.center == pytest.approx((59.5, 67.5), abs=3)
    assert found.score > rigid.score + 5


def test_max3_finds_where_the_object_was_cut():
    outline = datasets.shapes("house", n_per_class=1, deformation=0, clutter=0).stack()[0]
    template = abm.learn([outline], n_elements=30)
    for cut in (28, 52):
        photo = pulled_apart(outline, cut, 18)
        assert choose_cut(template, [photo], positions=[16, 28, 40, 52, 64], scales=1).best == cut


def test_aligned_crops_score_at_least_as_rigid_halves_do(faces, face_template):
    flat = abm.score(faces[:6], face_template)
    np.testing.assert_allclose(abm.score(faces[:6], split(face_template, max_shift_px=0)), flat, atol=0.02)
    gains = abm.score(faces[:6], split(face_template)) - flat
    assert gains.min() > -0.02
    assert gains.max() > 1


def test_adjusted_parts_tell_faces_from_faces_upside_down(faces, face_template):
    model = split(face_template, cost=2.0)
    adjusted = abm.adjust(model, faces[:12], faces[:12, ::-1])
    upright, inverted = abm.score(faces[12:20], adjusted), abm.score(faces[12:20, ::-1], adjusted)
    assert np.median(upright) > 0 > np.median(inverted)
    assert adjusted.parts[0].freedom.cost == pytest.approx(2 * adjusted.score_range / model.score_range)


def test_calibration_silences_clutter_and_survives_saving(lollipop, draw_lollipop, tmp_path):
    clutter = datasets.clutter(4, size=(150, 150))
    abm.calibrate(lollipop, clutter, scales=1).save(tmp_path / "model.npz")
    model, photo = abm.load(tmp_path / "model.npz"), draw_lollipop(45, 70)
    assert isinstance(model, Composite)
    assert not any(abm.detect(each, model, scales=1) for each in clutter)
    (found,) = abm.detect(photo, model, scales=1)
    assert found.to_dict() == abm.detect(photo, lollipop, scales=1, **BEST)[0].to_dict()
    assert evaluation.iou(found.box, (23, 46, 119, 94)) > 0.7


def test_the_command_reports_and_draws_the_parts(lollipop, draw_lollipop, tmp_path, capsys):
    lollipop.save(tmp_path / "lollipop.json")
    lollipop.save(tmp_path / "lollipop.npz")
    Image.fromarray((200 * draw_lollipop(45, 70) + 25).astype(np.uint8)).save(tmp_path / "photo.png")
    rest = [str(tmp_path / "photo.png"), "--scales", "1", "--max-detections", "1"]
    assert main(["detect", str(tmp_path / "lollipop.json"), *rest, "--json"]) == 0
    (found,) = json.loads(capsys.readouterr().out)["detections"]
    assert found["parts"]["sweet"]["center"] == pytest.approx([45, 70], abs=4)
    assert len(found["parts"]["stick"]["elements"]["rows"]) == len(lollipop.composite.parts[1].template)
    rest += ["--threshold=0", "--figures", str(tmp_path)]
    assert main(["detect", str(tmp_path / "lollipop.npz"), *rest]) == 0
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()[2:]] == ["sweet", "stick"]
    assert (tmp_path / "photo.sketch.png").stat().st_size > 5000


def test_an_edit_neither_filters_nor_compiles(lollipop, draw_lollipop, compilations, monkeypatch):
    scene = Scene(draw_lollipop(45, 70))
    before = scene.maps(lollipop)
    compilations.clear()
    monkeypatch.setattr("abm_jax.detection.pyramid.FilteredImage", None)
    after = scene.maps(lollipop.change("stick", end=(60, 75), width_px=12))
    assert after.best.score < before.best.score
    assert not compilations


def test_em_sharpens_a_template_whose_halves_move(faces, face_template, tmp_path):
    photos = [pulled_apart(face, 40, gap) for face, gap in zip(faces[:8], [0, 14] * 4, strict=True)]
    options = {"part_shift_px": 8, "part_angles_deg": 0, "part_scales": 1, "scales": 1, "n_iterations": 1}
    learned = learn_hierarchy(photos, face_template, cells=(1, 2), **options)
    assert learned.log_likelihoods[1] > 1.1 * learned.log_likelihoods[0]
    assert len(learned.template) == len(face_template)
    gaps = np.array([np.diff([fit.center[1] for fit in found.fits])[0] for found in learned.detections])
    assert np.median(gaps[1::2]) - np.median(gaps[::2]) == pytest.approx(14, abs=5)
    learned.save(tmp_path / "hierarchy.npz")
    assert abm.load(tmp_path / "hierarchy.npz").detections[3].to_dict() == learned.detections[3].to_dict()


def test_stitching_undoes_the_pose_of_each_part(faces, face_template):
    from abm_jax.composition.hierarchy import _stitch

    scene = Scene(np.rot90(pulled_apart(faces[:30].mean(axis=0), 40, 12)[:, ::-1]))
    found = scene.best(split(face_template), scales=1, angles_deg=90, flip=True)
    maps = np.zeros((16, 80, 80), np.float32)
    _stitch(scene, found, maps)
    assert abm.maps.deform_on(maps, face_template).score == pytest.approx(found.score, rel=0.03)


def test_pictures_give_each_part_its_own_colour(lollipop, draw_lollipop):
    maps = Scene(draw_lollipop(45, 70)).maps(lollipop)
    for ax in (plot.parts(lollipop), plot.overlay(maps.photo, maps.best), plot.sketch(maps.best)):
        assert [len(bars.get_paths()) for bars in ax.collections] == [
            len(p.template) for p in lollipop.composite.parts
        ]
        assert len({tuple(bars.get_facecolor()[0, :3]) for bars in ax.collections}) == 2
    assert len(plot.template(lollipop).collections[0].get_paths()) == len(lollipop.composite)
    assert [ax.get_title() for ax in maps.figure().axes] == ["MAX2: sweet", "MAX2: stick", "SUM3", "match"]
    assert sum(ax.get_visible() for ax in plot.dictionary(lollipop).axes) == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: split(t, cols=80), "cols must be .* from 1 to 79"),
        (lambda t: split(t, max_shift_px=-1), "max_shift_px"),
        (lambda t: split(t, step_px=0), "step_px"),
        (
            lambda t: abm.score([np.eye(80)], split(t, max_shift_px=256, step_px=1, angles_deg=range(20))),
            "'left' has over",
        ),
        (lambda t: choose_cut(t, [], along="x"), "along"),
        (lambda t: learn_hierarchy([], t, cells=3), "cells"),
        (lambda t: Scene(np.eye(90), abm.Config(max_shift=2)).best(split(t)), "max_shift=2"),
    ],
)
def test_bad_options_are_named(face_template, call, message):
    with pytest.raises(ValueError, match=message):
        call(face_template)
