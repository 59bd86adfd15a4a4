import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

import abm_jax as abm
from abm_jax.cli import main
from abm_jax.template import ELEMENT_FIELDS, Calibration
from tests.reference import inputs

REFERENCE = Path(inputs.__file__).parent
EXPECTED = json.loads((REFERENCE / "expected.json").read_text())
CASE = EXPECTED["learn"][0]
THEIRS = {
    "selectedx": np.add(CASE["rows"], 1.0),
    "selectedy": np.add(CASE["cols"], 1.0),
    "selectedOrient": np.add(CASE["orientations"], 0.0),
    "selectedlambda": np.array(CASE["weights"]),
    "selectedLogZ": np.array(CASE["log_z"]),
    "commonTemplate": np.zeros((155, 155)),
}


def opened(tmp_path, variables, **options):
    savemat(tmp_path / "theirs.mat", variables, **options)
    return abm.load(tmp_path / "theirs.mat")


def test_their_template_finds_what_their_program_found(tmp_path):
    template, best = opened(tmp_path, THEIRS), EXPECTED["best_match"]
    (found,) = abm.detect(inputs.portrait(), template, scales=[1], threshold=-np.inf, max_detections=1)
    assert found.score == pytest.approx(best["score"], abs=0.1)
    np.testing.assert_allclose(found.box[:2], best["top_left"], atol=1)
    np.testing.assert_allclose(template.mean_responses, CASE["mean_responses"], atol=0.4)


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        (THEIRS, {"oned_as": "column"}),
        (THEIRS, {"format": "4"}),
        ({name.upper(): values for name, values in THEIRS.items()}, {"do_compression": True}),
        ({**THEIRS, "selectedx": THEIRS["selectedx"].astype(np.uint8), "I": np.array(["a", 1], object)}, {}),
    ],
)
def test_ordinary_variants(tmp_path, variables, options):
    np.testing.assert_array_equal(opened(tmp_path, variables, **options).rows, CASE["rows"])


def test_a_saved_workspace_brings_its_settings(tmp_path):
    template = opened(tmp_path, {**THEIRS, "locationShiftLimit": 4, "epsilon": 0.2})
    assert template.config == abm.Config(max_shift=4, overlap=0.2)
    assert abm.load_matlab(tmp_path / "theirs.mat", config=abm.Config()).config == abm.Config()


def test_an_export_counts_from_1_and_loses_nothing(tmp_path):
    template = abm.Template(
        **dict(zip(ELEMENT_FIELDS, [[0, 4], [2, 30], [20, 0], [4, 1], [1, 0.5], [2, 0.6]], strict=True)),
        size=(40, 50),
        config=abm.Config(n_orientations=8, floor=0.02, max_shift=5),
        calibration=Calibration(3.5, 1e6, 0.25),
    )
    template.save(tmp_path / "ours.MAT")
    variables = loadmat(tmp_path / "ours.MAT")
    assert variables["selectedx"].tolist() == [[3, 31]]
    assert variables["selectedy"].tolist() == [[21, 1]]
    assert variables["selectedOrient"].tolist() == [[0, 4]]
    drawing = np.zeros((40, 50))
    drawing[2, 12:29], drawing[22:39, 0] = 2, 1
    np.testing.assert_array_equal(variables["commonTemplate"], drawing)
    again = abm.load(tmp_path / "ours.MAT")
    assert (again.size, again.config, again.calibration) == (
        template.size,
        template.config,
        template.calibration,
    )
    for name in ELEMENT_FIELDS:
        np.testing.assert_array_equal(getattr(again, name), getattr(template, name))


def test_an_archive_under_a_matlab_name_opens(tmp_path):
    (tmp_path / "old.mat").write_bytes((REFERENCE / "template-format-1.npz").read_bytes())
    assert len(abm.load(tmp_path / "old.mat")) == len(abm.load(REFERENCE / "template-format-1.npz"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"selectedLogZ": None}, "lacks selectedLogZ"),
        ({"selectedx": np.ones((2, 15))}, "selectedx must be one row"),
        ({"selectedx": np.array([[1, 2], [3]], object)}, "selectedx must be one row"),
        ({"selectedx": np.zeros(30)}, "rows must lie"),
        ({"selectedy": np.ones(29)}, "30 elements"),
        ({"numOrient": 8}, "orientations must lie"),
    ],
)
def test_mistakes_are_named(tmp_path, change, cause):
    with pytest.raises(ValueError, match=cause):
        opened(tmp_path, {name: values for name, values in (THEIRS | change).items() if values is not None})


@pytest.mark.parametrize(
    "opening", [b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM", b"# Created by Octave 7.3.0, Mon Jan 04"]
)
def test_other_formats_come_with_the_remedy(tmp_path, capsys, opening):
    (tmp_path / "new.mat").write_bytes(opening + bytes(400))
    assert main(["detect", str(tmp_path / "new.mat"), "photo.png"]) == 2
    assert "-v7" in capsys.readouterr().err
