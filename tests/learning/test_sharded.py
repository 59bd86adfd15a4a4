"""Devices are counted when JAX starts, so the checks run in a process of their own."""

import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest

import abm_jax as abm
from abm_jax.learning import sharded


def assert_alike(first, second):
    np.testing.assert_array_equal(first.elements, second.elements)
    np.testing.assert_allclose(first.mean_responses, second.mean_responses, atol=1e-4)


def check_on_three_devices():
    from skimage import data

    devices, faces = jax.devices(), abm.load_images(data.lfw_subset()[:20], size=(48, 48))
    assert len(devices) == 3
    mask = np.zeros((48, 48), bool)
    mask[:30] = True
    for images, options in [
        (faces, {"n_elements": 15}),
        (faces, {"n_elements": "auto", "weights": np.arange(20.0), "masks": mask}),
        (faces[:1], {"n_elements": 15}),  # every step ties, and two devices hold nothing
    ]:
        assert_alike(abm.learn(images, devices=devices, **options), abm.learn(images, **options))

    maps = sharded.ShardedMaps(faces, None, abm.Config(), devices)
    assert [(shard.device, len(shard.data)) for shard in maps.padded.addressable_shards] == [
        (device, 8) for device in devices
    ]
    limits = mask, np.int32(15), np.float32(0)
    lowered = sharded._pursue.lower(maps.padded, np.ones(24, "f"), limits, maps.config, 256, maps._mesh)
    exchanges = re.findall(r"= (\w+\[[\d,]*\])\S* (all-\w+|collective-\w+)", lowered.compile().as_text())
    # The pooled map, the patch of it that a step changes, and the 21 sums that settle a tie.
    assert {kind for _, kind in exchanges} == {"all-reduce"}
    assert len(exchanges) == 3


@pytest.mark.processes
def test_three_devices_learn_what_one_does():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run([sys.executable, "-P", __file__], env=environment, check=True)


def test_what_is_no_device_is_named(faces):
    with pytest.raises(ValueError, match=r"jax\.devices"):
        abm.learn(faces, devices=[0, 1])


if __name__ == "__main__":
    check_on_three_devices()
