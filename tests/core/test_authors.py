"""Parity with numbers that the authors' own program printed."""

import json
from pathlib import Path

import numpy as np
import pytest

import abm_jax as abm
from abm_jax.core.background import tilt
from tests.reference import inputs

EXPECTED = json.loads((Path(inputs.__file__).parent / "expected.json").read_text())


def test_sum1_and_max1():
    at = tuple(np.transpose(EXPECTED["maps"]["at"]))
    sum1 = abm.sum1(inputs.portrait())
    np.testing.assert_allclose(np.asarray(sum1)[at], EXPECTED["maps"]["sum1"], atol=0.01)
    np.testing.assert_allclose(np.asarray(abm.max1(sum1))[at], EXPECTED["maps"]["max1"], atol=0.01)


@pytest.mark.parametrize("case", EXPECTED["learn"], ids=lambda case: f"shift {case['max_shift']}")
def test_learned_elements(case):
    config = abm.Config(max_shift=case["max_shift"], max_turn=case["max_turn"])
    template = abm.learn(inputs.faces(), n_elements=len(case["rows"]), config=config)
    theirs = set(zip(case["orientations"], case["rows"], case["cols"], strict=True))
    assert len(theirs & set(zip(*template.elements, strict=True))) >= 0.85 * len(theirs)
    np.testing.assert_allclose(template.mean_responses[:5], case["mean_responses"][:5], atol=0.01)


def test_best_match():
    case, best = EXPECTED["learn"][0], EXPECTED["best_match"]
    fields = ["orientations", "rows", "cols", "mean_responses", "weights", "log_z"]
    template = abm.Template(**{name: case[name] for name in fields}, size=inputs.faces().shape[1:])
    sum2 = np.asarray(abm.sum2(abm.max1(abm.sum1(inputs.portrait())), template))
    anchor = np.unravel_index(sum2.argmax(), sum2.shape)
    assert list(anchor - np.array(template.size) // 2) == best["top_left"]
    assert sum2.max() == pytest.approx(best["score"], abs=0.1)

    (found,) = abm.detect(inputs.portrait(), template, scales=[1], threshold=-np.inf, max_detections=1)
    assert found.score == pytest.approx(best["score"], abs=0.1)
    np.testing.assert_allclose(found.box[:2], best["top_left"], atol=1)


def test_background_is_near_their_table():
    """Their photographs are not ours, and their bins read 0.1 low."""
    table = EXPECTED["background"]
    means, log_z = tilt(abm.pool_background(), np.array(table["weights"]))
    np.testing.assert_allclose(means, np.add(table["mean_responses"], 0.1), atol=0.3)
    np.testing.assert_allclose(log_z[:21], table["log_z"][:21], atol=0.3)


@pytest.mark.real_data
def test_background_of_their_photographs():
    means, _ = tilt(abm.pool_background(abm.datasets.load("background")), np.linspace(0, 2, 5))
    np.testing.assert_allclose(means, [0.734, 2.133, 4.468, 5.419, 5.668], atol=0.04)
