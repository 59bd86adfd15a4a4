"""Shared fixtures. Shapes in the core's annotations are checked here, and nowhere else."""

import importlib
import sys

import jax
import matplotlib
import numpy as np
import pytest
from jaxtyping import install_import_hook

import abm_jax as abm

matplotlib.use("Agg")

_CHECKED = ["background", "filters", "inhibition", "pooling", "poses", "pursuit", "scoring"]
assert "abm_jax.core" not in sys.modules, "the core was imported before its shapes could be checked"
with install_import_hook([f"abm_jax.core.{name}" for name in _CHECKED], "beartype.beartype"):
    for name in _CHECKED:
        importlib.import_module(f"abm_jax.core.{name}")


@pytest.fixture
def compilations():
    """A list that grows by one for each program that JAX builds, whether or not its cache has it."""
    events = []

    def listen(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="session")
def faces():
    from skimage import data

    return abm.load_images(data.lfw_subset()[:100], size=(80, 80))


@pytest.fixture(scope="session")
def face_template(faces):
    return abm.learn(faces, n_elements=30)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
