"""Long batches that are killed, and disks that fill."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from abm_jax.cli import main
from abm_jax.cli.journal import open_journal
from abm_jax.template import Calibration

COMMAND = ["detect", "face.npz", "photos", "--scales", "1", "--json", "--out", "found.jsonl"]


@pytest.fixture
def photos(tmp_path, monkeypatch, faces, face_template):
    monkeypatch.chdir(tmp_path)
    face_template.replace(calibration=Calibration(0, 1e4, 1)).save("face.npz")
    Path("photos").mkdir()

    def write(count):
        for index in range(count):
            Image.fromarray(np.pad(faces[index % 100], 4)).save(f"photos/{index}.tif")
        return [f"photos/{index}.tif" for index in range(count)]

    return write


def paths(text):
    return [json.loads(line)["path"] for line in text.splitlines()]


@pytest.mark.processes
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT], ids=lambda blow: blow.name)
def test_a_stopped_run_is_continued(photos, capsys, blow):
    names = photos(150)  # more than a pipe holds, so the run cannot finish before the blow
    Path(names.pop(2)).write_text("no image")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or a background job would hand on its deafness
    with subprocess.Popen([sys.executable, "-m", "abm_jax", *COMMAND], stdout=subprocess.PIPE) as process:
        seen = [process.stdout.readline() for _ in range(5)]
        process.send_signal(blow)
        process.communicate()
    done = paths(Path("found.jsonl").read_text())
    assert len(seen) <= len(done) < len(names)
    assert main([*COMMAND, "--coco", "coco.json"]) == 1
    assert paths(capsys.readouterr().out) == names[len(done) :]
    assert paths(Path("found.jsonl").read_text()) == names
    assert {entry["file_name"] for entry in json.loads(Path("coco.json").read_text())} == set(names)


def test_a_file_cut_anywhere_is_completed(photos, rng):
    photos(3)
    main(COMMAND)
    whole = Path("found.jsonl").read_bytes()
    first = whole.index(b"\n")
    for length in [0, 3, first, first + 1, first + 4, len(whole) - 1, *rng.integers(len(whole), size=6)]:
        Path("found.jsonl").write_bytes(whole[:length])
        assert main(COMMAND) == 0
        assert Path("found.jsonl").read_bytes() == whole


def test_the_same_files_are_known_under_other_names_and_new_ones_are_added(photos, capsys):
    photos(2)
    main(COMMAND)
    Path("found.jsonl").write_bytes(
        b"\xef\xbb\xbf" + Path("found.jsonl").read_bytes().replace(b"\n", b"\r\n")
    )
    photos(3)
    capsys.readouterr()
    assert main([*COMMAND[:2], str(Path("photos").absolute()), *COMMAND[3:], "--stretches", "1"]) == 0
    assert [Path(path).name for path in paths(capsys.readouterr().out)] == ["2.tif"]


def test_other_results_and_other_files_are_left_alone(photos, capsys):
    photos(1)
    main(COMMAND)
    Path("notes.txt").write_text("my notes")
    before = {name: Path(name).read_bytes() for name in ["found.jsonl", "notes.txt", "face.npz"]}
    for extra, cause in [
        (["--flip"], "other options"),
        (["--out", "notes.txt"], "not a result"),
        (["--out", "face.npz"], "overwritten"),
    ]:
        assert main([*COMMAND, *extra]) == 2
        assert cause in capsys.readouterr().err
    with open_journal(Path("found.jsonl"), ""):
        assert main(COMMAND) == 2
    assert "another run" in capsys.readouterr().err
    assert before == {name: Path(name).read_bytes() for name in before}


def test_a_later_run_replaces_only_the_same_photograph_s_figure(photos):
    (name,) = photos(1)
    Path("0.tif").write_bytes(Path(name).read_bytes())
    for photo in [name, "0.tif", name, "0.tif"]:
        assert main(["detect", "face.npz", photo, "--scales", "1", "--figures", "figures"]) == 0
    assert sorted(path.name for path in Path("figures").iterdir()) == ["0-2.sketch.png", "0.sketch.png"]
