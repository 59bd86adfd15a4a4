"""The shape-script editor."""

import numpy as np
import pytest

import abm_jax as abm
from abm_jax.composition import Script


def click(editor, label):
    rows = [row for column in editor.children[1].children for row in column.children]
    (button,) = [b for row in rows for b in getattr(row, "children", ()) if b.description == label]
    button.click()


def test_the_match_is_that_of_detect_and_lies_on_the_duck(editor, duck, pond):
    options = {"scales": editor["scale"], "max_detections": 1, "threshold": -np.inf}
    assert editor.numbers["score"] == pytest.approx(abm.detect(pond[0], duck, **options)[0].score, abs=0.05)
    assert np.hypot(*np.subtract(editor.match.center, pond.poses[0][0].center)) < 10


def test_choosing_a_part_changes_nothing(editor, duck):
    for name in ("head", "neck", "body"):
        editor.controls["part"].value = name
        assert (editor["row"], editor["col"]) == duck[name].start
    assert editor.script == duck


def test_children_stay_attached_as_a_part_turns_stretches_and_moves(editor, duck):
    editor.set(part="neck", angle_deg=0, length_px=40, row=10)
    neck, head = editor.script["neck"], editor.script["head"]
    assert (neck.start, neck.end) == ((10, -14), (10, 26))
    # The head's joint was 29 pixels along the neck and 10 to its right. The first has doubled.
    assert (head.start, head.end) == ((20, 44), (20, 20))
    assert editor.script["body"] == duck["body"]


def test_a_part_can_hang_from_nothing(editor):
    assert editor.controls["parent"].label == "nothing"
    editor.set(part="head")
    editor.controls["parent"].label = "nothing"
    assert editor.script["head"].parent is None


def test_parts_are_added_renamed_and_removed(editor):
    editor.set(part="head", new_motif="angle")
    click(editor, "Add motif")
    assert (editor["part"], editor.script["angle 1"].parent) == ("angle 1", "head")
    editor.controls["name"].value = "<b>$beak$"
    assert list(editor.numbers["part_scores"]) == ["body", "neck", "head", "<b>$beak$"]
    assert "<b>" not in editor._readout.value
    for _ in range(4):
        click(editor, "Remove")
    assert [shape.name for shape in editor.script.shapes] == ["body"]
    assert "one part at least" in editor.message


@pytest.mark.parametrize(
    ("control", "value", "words"),
    [("parent", "head", "cycle"), ("name", "neck", "two parts"), ("name", "", "name")],
)
def test_an_impossible_edit_is_explained_and_undone(editor, duck, control, value, words):
    before = editor[control]
    editor.controls[control].value = value
    assert words in editor.message
    assert (editor.script, editor[control]) == (duck, before)


def test_saving_replaces_only_the_editors_own_file(editor, pond, tmp_path):
    mine, other = tmp_path / "duck.json", tmp_path / "notes.txt"
    other.write_text("keep me")
    editor.set(file=str(other))
    click(editor, "Save script")
    assert "exists already" in editor.message
    assert other.read_text() == "keep me"
    for width_px in (20, 30):
        editor.set(file=str(mine), width_px=width_px)
        click(editor, "Save script")
        assert Script.load(mine) == editor.script

    reopened = abm.widgets.ScriptEditor(mine, pond)
    reopened.set(width_px=40)
    reopened.save()
    assert Script.load(mine)["body"].width_px == 40


def test_it_starts_from_an_ellipse(pond):
    assert [shape.motif for shape in abm.widgets.ScriptEditor(None, pond).script.shapes] == ["ellipse"]
