"""Time the egret script: python tests/benchmarks/composition.py

The targets are 1 s for a photograph of 400×300 over scales and mirror, and 0.1 s to match again after an
edit, both warm on 2 cores. The exit status is 1 if a time is over.
"""

import itertools
import sys
import time

import numpy as np

import abm_jax as abm
from abm_jax import composition, datasets
from abm_jax.images import resize


def timed(call):
    """The first call's seconds, and the median of seven more, by the clock and on the processors."""
    times = []
    for _ in range(8):
        start = np.array([time.perf_counter(), time.process_time()])
        call()
        times.append([time.perf_counter(), time.process_time()] - start)
    return times[0][0], *np.median(times[1:], axis=0)


def main():
    photo, script = (
        resize(datasets.load("photographs", "astronaut")[0], (400, 300)),
        composition.egret_script(),
    )
    scene, cols = composition.Scene(resize(photo, (240, 180)), script.config), itertools.count(100)
    cases = {
        "400×300, all scales, mirror": (
            lambda: abm.detect(photo, script, flip=True, threshold=-np.inf, max_detections=1),
            1.0,
        ),
        "240×180, maps after an edit": (lambda: scene.maps(script.change("beak", end=(16, next(cols)))), 0.1),
    }
    met = True
    for name, (call, limit) in cases.items():
        first, warm, busy = timed(call)
        print(f"{name}: {warm:.3f} s of {limit} ({busy:.3f} s of CPU; the first call took {first:.1f} s)")
        met &= warm <= limit
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
