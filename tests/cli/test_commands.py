import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from skimage import data

import abm_jax as abm
from abm_jax.cli import main

PORTRAIT = Image.fromarray(data.astronaut()[20:230, 120:330])


@pytest.fixture
def folder(tmp_path, monkeypatch, face_template):
    monkeypatch.chdir(tmp_path)
    face_template.save("face.npz")
    return tmp_path


def test_demo(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    assert "Detection(score=" in capsys.readouterr().out
    with Image.open(tmp_path / "demo.png") as picture:
        red, _, blue = np.moveaxis(np.array(picture.convert("RGB"), int), -1, 0)
    assert (red - blue > 100).sum() > 500  # the yellow sketch


def test_learn_passes_over_strays_and_reports_a_bad_file(folder, faces, capsys):
    (folder / "köpfe").mkdir()
    for index, face in enumerate(faces[:6]):
        Image.fromarray(face).save(f"köpfe/{index}.TIF")
    for name in [".DS_Store", "._0.jpg", "Thumbs.db", "notes.txt", "broken.jpg"]:
        (folder / "köpfe" / name).write_text("no image")
    assert main(["learn", "köpfe", "-o", "new.npz", "--elements", "12", "--figure", "new.png"]) == 1
    (complaint,) = capsys.readouterr().err.splitlines()
    assert "broken.jpg" in complaint
    np.testing.assert_array_equal(abm.load("new.npz").elements, abm.learn(faces[:6], n_elements=12).elements)
    assert (folder / "new.png").stat().st_size > 10_000


def test_detect_loses_no_result_to_a_bad_file(folder, face_template, capsys):
    (folder / "a").mkdir()
    PORTRAIT.save("x.png")
    Image.new("L", (100, 100)).save("a/x.png")
    Image.new("L", (10, 10)).save("tiny.png")
    Image.new("L", (100, 100)).save("x.sketch.png")
    before = (folder / "x.sketch.png").read_bytes()
    names = ["tiny.png", "x.png", "missing.png", "a", "x.sketch.png"]
    assert main(["detect", "face.npz", *names, "--json", "--figures", "."]) == 1
    out, err = capsys.readouterr()
    first, second, _ = map(json.loads, out.splitlines())
    assert first == {"path": "x.png", "detections": [abm.detect(PORTRAIT, face_template)[0].to_dict()]}
    assert second["detections"] == []
    assert "missing.png" in err
    assert "tiny.png: the photograph (10×10) is smaller" in err
    assert (folder / "x.sketch.png").read_bytes() == before
    assert len(list(folder.glob("*.sketch.png"))) == 4


def test_the_table(folder, capsys):
    PORTRAIT.save("x.png")
    Image.new("L", (100, 100)).save("blank.png")
    assert main(["detect", "face.npz", "x.png", "blank.png"]) == 0
    _, found, nothing = (line.split() for line in capsys.readouterr().out.splitlines())
    np.testing.assert_allclose([float(found[1]), float(found[2])], (100, 106), atol=8)
    assert nothing == ["nothing", "here", "blank.png"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("learn empty -o new.npz", "holds no images"),
        ("learn x.png -o x.png", "image name"),
        ("learn x.png -o new.npz --figure x.png", "overwritten"),
        ("learn x.png -o new.npz --figure new.docx", "docx"),
        ("learn x.png -o new.npz --max-shift -2", "max_shift"),
        ("detect x.png x.png", "as an abm_jax model"),
        ("detect face.npz x.png --scales 0", "scales"),
    ],
)
def test_errors_are_messages(folder, capsys, command, cause):
    (folder / "empty").mkdir()
    PORTRAIT.resize((80, 80)).save("x.png")
    assert main(command.split()) == 2
    assert cause in capsys.readouterr().err


def test_importing_is_light_and_changes_no_setting():
    program = (
        "import sys, jax; before = dict(jax.config.values); import abm_jax;"
        "assert all(jax.config.values[name] == value for name, value in before.items());"
        "print(*{'matplotlib', 'sklearn', 'skimage', 'scipy', 'pooch', 'papermill'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.strip() == b""
    )
