"""The default threshold on real data: held-out animal heads pasted into photographs of scenes."""

import numpy as np
import pytest

import abm_jax as abm
from abm_jax.evaluation import iou

SIDE = 120


def pasted_heads(animal, scenes, rng):
    """The share of heads found, and the false alarms per image."""
    template = abm.learn(
        abm.datasets.load("animal-faces", animal, split="train", limit=40).stack((SIDE, SIDE))
    )
    heads = abm.datasets.load("animal-faces", animal, split="test", limit=40).stack((SIDE, SIDE))
    hits = alarms = 0
    for head, index in zip(heads, rng.permutation(len(scenes)), strict=False):
        photo = scenes[int(index)].copy()
        top, left = rng.integers(np.array(photo.shape) - SIDE)
        photo[top : top + SIDE, left : left + SIDE] = head
        truth = np.array([top, left, top + SIDE, left + SIDE])
        found = abm.detect(photo, template)
        hit = any(iou(np.array(one.box), truth) >= 0.5 for one in found)
        hits, alarms = hits + hit, alarms + len(found) - hit
    return hits / len(heads), alarms / len(heads)


@pytest.mark.real_data
def test_most_heads_are_found_with_few_false_alarms(rng):
    scenes = abm.datasets.load("scenes", limit=10)
    results = {
        animal: pasted_heads(animal, scenes, rng) for animal in ["deer", "wolf", "panda", "tiger", "cat"]
    }
    print(results)
    found, alarms = np.mean(list(results.values()), axis=0)
    assert found >= 0.8
    assert alarms <= 0.2
