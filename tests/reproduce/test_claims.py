import jax.numpy as jnp
import numpy as np
import pytest

from abm_jax.reproduce import record
from abm_jax.reproduce.claims import judge, read_claims
from abm_jax.reproduce.metrics import METRICS_VARIABLE, read_metrics


@pytest.fixture
def claims(tmp_path):
    def parse(body):
        (tmp_path / "claims.toml").write_text(f"[01_a.auc]\n{body}")
        return read_claims(tmp_path / "claims.toml")

    return parse


@pytest.mark.parametrize(
    "values, holds",
    [
        *[([0.9], True), ([1.0], True), ([0.85], True), ([0.7, 1.1], True)],
        *[([1.01], False), ([0.84], False), ([None], False), ([0.9, None], False)],
    ],
)
def test_tolerance_and_bound(claims, values, holds):
    parsed = claims("paper = { expected = 0.9, tolerance = 0.1, at_least = 0.85 }\nquick = { at_most = 0 }")
    results = {"01_a": [{} if value is None else {"auc": value} for value in values]}
    assert [verdict.holds for verdict in judge(parsed, "paper", results)] == [holds]
    assert [verdict.holds for verdict in judge(parsed, "quick", results)] == [False]


@pytest.mark.parametrize(
    "body, cause",
    [
        ("what = 'x'", "needs a profile"),
        ("paper = {}", "needs expected"),
        ("paper = { expected = 1 }", "needs expected"),
        ("paper = { expected = 1, tolerance = inf }", "finite number"),
        ("paper = { at_lest = 1 }", "unknown key 'at_lest'"),
        ("paper = 0.9", "must be a table"),
        ("published = 1\npaper = { at_least = 1 }", "needs a source"),
        ("paper = {", "claims.toml"),
    ],
)
def test_faulty_claims_are_refused(claims, body, cause):
    with pytest.raises(ValueError, match=cause):
        claims(body)


def test_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record(auc=0.5)
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv(METRICS_VARIABLE, "metrics")
    record(auc={5: jnp.float32(0.5), 40: np.int64(1)}, falls=np.True_)
    record(broken=np.nan)
    assert read_metrics(tmp_path / "metrics") == {"auc_5": 0.5, "auc_40": 1, "falls": 1, "broken": None}
    with pytest.raises(ValueError, match="curve must be a number"):
        record(curve=[1, 2])
