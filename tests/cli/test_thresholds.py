import jax
import pytest

from abm_jax.cli import thresholds
from abm_jax.template import Calibration


@pytest.fixture
def cache(tmp_path):
    before = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    jax.config.update("jax_compilation_cache_dir", before)


def test_a_calibration_is_derived_once_for_each_file(face_template, tmp_path, cache, monkeypatch):
    derived = iter(Calibration(number, 1e6, 3) for number in range(9))
    monkeypatch.setattr("abm_jax.detection.calibration.calibration_of", lambda model: next(derived))

    def threshold(template):
        if template is not None:
            template.save(tmp_path / "face.npz")
        return thresholds.with_calibration(face_template, tmp_path / "face.npz").calibration.threshold

    assert [threshold(face_template), threshold(None)] == [0, 0]
    assert threshold(face_template.select(slice(9))) == 1
    for file in cache.iterdir():
        file.write_text("[1,")
    assert threshold(None) == 2
