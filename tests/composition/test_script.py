"""Motifs, line drawings, and scripts as people write them."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

import abm_jax as abm
from abm_jax import evaluation
from abm_jax.composition import MOTIFS, Script, Shape, egret_script, learn_drawing, motif, motif_drawing

BODY = {"name": "body", "motif": "ellipse", "start": [0, 0], "end": [0, 50]}
NECK = {"name": "neck", "motif": "line", "start": [0, 50], "end": [-30, 50], "parent": "body"}


def without(part, field):
    return {name: value for name, value in part.items() if name != field}


@pytest.mark.parametrize("name", MOTIFS)
def test_a_motif_covers_its_drawing_with_strokes_that_lie_on_it(name):
    template, ink = motif(name), np.argwhere(motif_drawing(name) > 0.3)
    strokes = np.column_stack(template.elements[1:]) - 3
    distances = np.linalg.norm(strokes[:, None] - ink, axis=-1)
    assert distances.min(axis=1).max() <= 1
    assert distances.min(axis=0).max() <= 14


def test_strokes_run_along_the_lines():
    assert set(motif("parallel").orientations) == set(motif("line").orientations) == {0}
    corner = motif("corner")
    assert set(corner.orientations[corner.cols < 30]) == {4}
    assert set(corner.orientations[corner.cols > 36]) == {12}


@pytest.mark.parametrize(("width", "paper"), [(1, 255), (9, 255), (3, 0)])
def test_a_line_drawing_finds_the_solid_object(draw_lollipop, width, paper):
    drawing = Image.new("L", (500, 600), paper)
    pen = ImageDraw.Draw(drawing)
    pen.ellipse([100, 50, 300, 230], outline=255 - paper, width=width)
    pen.line([180, 230, 180, 490, 220, 490, 220, 230], fill=255 - paper, width=width)
    template = learn_drawing(drawing, side_px=59)
    (found,) = abm.detect(draw_lollipop(45, 70), template, scales=1, threshold=-np.inf, max_detections=1)
    assert evaluation.iou(found.box, (24, 47, 118, 93)) > 0.85


def test_a_blank_drawing_is_refused():
    with pytest.raises(ValueError, match="blank"):
        learn_drawing(np.ones((50, 50)))


def test_scripts_come_back_from_their_files(tmp_path):
    odd = Script(
        [Shape("Körper <b>", "arc", start=(0.5, -3), end=(9, 40), max_shift_px=(2, 8))],
        config=abm.Config(floor=0.1),
    )
    for script in (egret_script(), odd):
        script.save(tmp_path / "script.json")
        assert abm.load(tmp_path / "script.json") == script


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_editors_open(tmp_path, encoding):
    text = json.dumps({"parts": [BODY, NECK]}, indent=2).replace("\n", "\r\n")
    (tmp_path / "script.json").write_bytes(text.encode(encoding))
    assert Script.load(tmp_path / "script.json")["neck"].parent == "body"


def test_edits_keep_the_tree_whole():
    script = Script.from_json(json.dumps({"parts": [BODY, NECK]}))
    longer = script.add("beak", "angle", start=(-30, 50), end=(-30, 75), parent="neck")
    assert len(script.shapes) == 2
    assert longer.remove("neck")["beak"].parent == "body"
    assert longer.change("neck", name="throat")["beak"].parent == "throat"
    with pytest.raises(KeyError, match="tail"):
        script.change("tail", width_px=3)


def test_a_script_may_start_from_any_origin():
    here, there = (
        Script([Shape("a", "angle", start=(row, col), end=(row - 20, col + 40))])
        for row, col in [(0, 0), (-70, 300)]
    )
    np.testing.assert_array_equal(here.composite.flat.elements, there.composite.flat.elements)
    assert np.subtract(there.origin, here.origin).tolist() == [-70, 300]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ({"parts": [{**BODY, "motif": "elipse"}]}, "'body'.*no motif 'elipse'.*ellipse, angle"),
        ({"parts": [{**BODY, "parent": "neck"}, NECK]}, "cycle, 'body' → 'neck' → 'body'"),
        ({"parts": [{**BODY, "parent": "body"}]}, "cycle, 'body' → 'body'"),
        ({"parts": [BODY, without(NECK, "end")]}, "'neck' lacks the field 'end'"),
        ({"parts": [without(BODY, "name")]}, "lacks the field 'name'"),
        ({"parts": [NECK]}, "'neck' has the parent 'body'"),
        ({"parts": [BODY, BODY]}, "two parts have the name 'body'"),
        ({"parts": [{**BODY, "colour": 1}]}, "unknown field 'colour'"),
        ({"parts": [{**BODY, "start": [0, "a"]}]}, "'body': start must be 2 numbers"),
        ({"parts": [{**BODY, "end": [0, 0]}]}, "'body': the length"),
        ({"parts": [{**BODY, "width_px": float("nan")}]}, "width_px"),
        ({"parts": [{**BODY, "angles_deg": [0] * 2000}]}, "versions"),
        ({"parts": [{**BODY, "name": ["x"]}]}, "name must be some text"),
        ({"parts": [{**BODY, "name": str(index)} for index in range(65)]}, "1 to 64 parts"),
        ({"parts": []}, "1 to 64 parts"),
        ({"parts": [3]}, "must be an object"),
        ({"parts": [BODY], "config": {"zoom": 2}}, "config must be"),
        ({"parts": [BODY], "step": 2}, "unknown field 'step'"),
        ([BODY], "lacks the field 'parts'"),
    ],
)
def test_a_mistake_is_named(script, message):
    with pytest.raises(ValueError, match=message):
        Script.from_json(json.dumps(script))


def test_broken_json_is_reported_with_its_file_and_line(tmp_path):
    (tmp_path / "script.json").write_text('{"parts": [\n{,}]}')
    with pytest.raises(ValueError, match=r"script\.json.*line 2"):
        Script.load(tmp_path / "script.json")
