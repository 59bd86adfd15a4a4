import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from skimage import data

import abm_jax as abm
from abm_jax import images
from abm_jax.cli import cluster, main
from abm_jax.learning import alignment, clustering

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
        ("learn x.png -o new.npz --max-shift -2", "max_shift"),
        ("detect x.png x.png", "as an abm_jax model"),
        ("detect empty face.npz", "give the model first"),
        ("detect lost.npz x.png", "abm: lost.npz: no such file"),
        ("detect face.npz x.png --scales 0", "scales"),
    ],
)
def test_errors_are_messages(folder, capsys, command, cause):
    (folder / "empty").mkdir()
    PORTRAIT.resize((80, 80)).save("x.png")
    assert main(command.split()) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("learn x.png -o empty", "is a folder"),
        ("learn x.png -o new.npz --figure new.docx", "new.docx"),
        ("align x.png -o x.png/new.npz", "x.png is a file"),
        ("align x.png -o new.npz --figure empty", "is a folder"),
        ("cluster x.png -o new.mat", "MATLAB"),
        ("cluster x.png -o new.npz --templates x.png", "x.png is a file"),
        ("train x.png --boxes boxes.json -o new.mat", "MATLAB"),
        ("detect face.npz x.png --coco empty", "is a folder"),
        ("detect face.npz x.png --figures x.png", "x.png is a file"),
        ("demo --out x.png", "x.png is a file"),
    ],
)
def test_a_bad_output_is_refused_before_any_work(folder, capsys, monkeypatch, command, cause):
    for work in ["learn", "align", "cluster", "train_detector", "detect"]:
        monkeypatch.setitem(vars(abm), work, lambda *_, **__: pytest.fail("the work began"))
    (folder / "empty").mkdir()
    PORTRAIT.save("x.png")
    assert main(command.split()) == 2
    assert cause in capsys.readouterr().err


def test_a_folder_to_be_is_no_name_for_a_model(capsys):
    with pytest.raises(SystemExit):
        main(["learn", "x.png", "-o", "models/"])
    assert "models/ is a folder" in capsys.readouterr().err


def test_a_photograph_with_any_name_is_decoded_once_and_drawn(folder, face_template, capsys, monkeypatch):
    face_template.save("face.json")
    Image.new("L", (100, 100)).save("[été] 森.PNG")
    decode, decoded = images._decode, []
    monkeypatch.setattr(images, "_decode", lambda path: decoded.append(path) or decode(path))
    options = ["--threshold", "-inf", "--max-detections", "1", "--figures", "new/figures"]
    assert main(["detect", "face.json", "*.png", *options]) == 0
    assert "nothing here" not in capsys.readouterr().out
    assert len(decoded) == 1
    assert (folder / "new/figures/[été] 森.sketch.png").exists()


def test_help_imports_no_jax_and_any_name_can_be_printed(tmp_path):
    program = (
        "import sys; from abm_jax.cli import main; sys.argv[1:] = ['notebooks', 'été'];"
        "main(); assert 'jax' not in sys.modules"
    )
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    run = subprocess.run([sys.executable, "-c", program], env=ascii_only, cwd=tmp_path, capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
    assert rb"\xe9t\xe9" in run.stdout


def test_the_help_agrees_with_the_library(capsys):
    assert (cluster.METHODS, cluster.STARTS) == (clustering.METHODS, clustering.STARTS)
    with pytest.raises(SystemExit):
        main(["align", "--help"])
    assert f"random boxes ({alignment.DEFAULT_STARTS})" in capsys.readouterr().out


def test_importing_is_light_and_changes_no_setting():
    program = (
        "import sys, jax; before = dict(jax.config.values); import abm_jax;"
        "[getattr(abm_jax, name) for name in abm_jax.__all__ if name != 'Classifier'];"
        "assert all(jax.config.values[name] == value for name, value in before.items());"
        "print(*{'matplotlib', 'sklearn', 'skimage', 'scipy', 'pooch', 'papermill'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.strip() == b""
    )
