import pytest

from abm_jax.detection.pyramid import Pyramid


@pytest.fixture
def filterings(monkeypatch):
    """The pyramid and the scale of every level that is filtered whole."""
    calls, level = [], Pyramid.level
    monkeypatch.setattr(Pyramid, "level", lambda *call: calls.append(call) or level(*call))
    return calls
