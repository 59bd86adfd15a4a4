import json
from pathlib import Path

import numpy as np
import pytest

import abm_jax as abm
from abm_jax.template import Calibration

TEMPLATE = abm.Template(
    orientations=[0, 7],
    rows=[1, 2],
    cols=[3, 4],
    mean_responses=[3.0, 2.5],
    weights=[1.5, 0.75],
    log_z=[2.0, 1.0],
    size=(5, 6),
    config=abm.Config(
        scale=1,
        n_orientations=8,
        saturation=3.5,
        max_shift=2,
        max_turn=0,
        overlap=0.2,
        window_radius=9,
        floor=0.1,
    ),
    calibration=Calibration(4.5, 1e5, 0.5),
)


def assert_same(loaded):
    for name, value in vars(TEMPLATE).items():
        np.testing.assert_equal(getattr(loaded, name), value)


@pytest.mark.parametrize("name", ["model.npz", "neu/größe ohne Endung"])
def test_a_template_comes_back_whole(tmp_path, name):
    TEMPLATE.save(tmp_path / name)
    assert_same(abm.load(tmp_path / name))
    with np.load(tmp_path / name, allow_pickle=False) as arrays:
        assert all(arrays[key].dtype != object for key in arrays)


def test_format_version_1_still_opens():
    assert_same(abm.load(Path(__file__).parent / "reference" / "template-format-1.npz"))


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fail(file, **_):
        file.write(b"half")
        raise OSError("disk full")

    TEMPLATE.save(tmp_path / "model.npz")
    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(OSError, match="disk full"):
        TEMPLATE.select(slice(1)).save(tmp_path / "model.npz")
    assert_same(abm.load(tmp_path / "model.npz"))
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"header": json.dumps({"version": 99})}, "newer format"),
        ({"header": json.dumps({"version": 1, "model": {"kind": "Popen"}})}, "no model of the kind"),
        ({"header": json.dumps({"version": 1, "model": 3})}, "no model"),
        ({"rows": np.array([1, 50])}, "rows must lie"),
        ({"weights": np.array([1, np.nan])}, "weights"),
        ({"weights": np.array([{}, {}])}, "pickle"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, change, cause):
    TEMPLATE.save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as arrays:
        np.savez(tmp_path / "wrong.npz", **{**arrays, **change})
    with pytest.raises(ValueError, match=f"wrong.npz.*{cause}"):
        abm.load(tmp_path / "wrong.npz")


def test_a_damaged_file_is_refused_or_read_rightly(tmp_path, rng):
    path = tmp_path / "model.npz"
    TEMPLATE.save(path)
    whole = path.read_bytes()
    for at in rng.integers(len(whole), size=200):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert_same(abm.load(path))
            except ValueError as error:
                assert "model.npz" in str(error)


def test_a_template_cannot_be_changed():
    with pytest.raises(ValueError, match="read-only"):
        TEMPLATE.rows[0] = 2
    with pytest.raises(AttributeError):
        TEMPLATE.size = (9, 9)
