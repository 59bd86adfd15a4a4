"""Time every public function, each in a new process: python functions.py [--large] [NAME ...]

The first call compiles, with no cache. --large takes ten times the images, or ten times the pixels.
The images are built in, so this runs offline and on a GPU too.
"""

import fnmatch
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial

import jax
import numpy as np
import related_cases
import widgets

import abm_jax as abm
from abm_jax import composition, datasets
from abm_jax.images import resize

LONGEST_REPEATED_S = 20  # beyond that, compiling is a small share, and the first call stands for both
FULL_CIRCLE = np.arange(-180, 180, 11.25)
SETTINGS = {
    "": {},
    ", Gabor scale 0.5": {"scale": 0.5},
    ", Gabor scale 1.4": {"scale": 1.4},
    ", 8 orientations": {"n_orientations": 8},
    ", 32 orientations": {"n_orientations": 32},
    ", shift 6": {"max_shift": 6},
}


def cases(times):
    """For each name, a function that prepares the input and returns the call to time."""

    def crops(*classes, count=40):
        distinct = datasets.shapes(classes or "cat", n_per_class=count // max(len(classes), 1), size_px=120)
        noise = np.random.default_rng(0).normal(0, 0.02, (times, count, 120, 120)).astype(np.float32)
        return (distinct.stack() + noise).reshape(-1, 120, 120)

    def scenes():
        return datasets.shape_scenes("duck", n_per_class=10 * times)

    def photo():
        size = round(480 * times**0.5), round(640 * times**0.5)
        return resize(datasets.load("photographs", "coffee")[0], size)

    def template(n_elements=50, **settings):
        return abm.learn(crops()[:40], n_elements=n_elements, config=abm.Config(**settings))

    def negatives():
        return datasets.clutter(40, size=(120, 120)).stack().repeat(times, axis=0)

    def learning(**settings):
        return partial(abm.learn, crops(), config=abm.Config(**settings))

    def detection(n_elements=50, angles_deg=0, **settings):
        return partial(abm.detect, photo(), template(n_elements, **settings), angles_deg=angles_deg)

    def maps():
        image, model = photo(), template()
        return lambda: jax.block_until_ready(abm.sum2(abm.max1(abm.sum1(image)), model))

    def saving(suffix):
        model, path = template(50 * times), tempfile.mkdtemp() + "/model" + suffix
        return lambda: (model.save(path), abm.load(path))

    def classification():
        images, labels = crops("cat", "mug"), np.tile(np.repeat(["cat", "mug"], 20), times)
        # The features of images that it has seen are remembered, so each call gets other pixels.
        return lambda: abm.Classifier().fit(np.add(images, 0.01, out=images), labels).predict(images)

    return {
        **{f"learn{name}": partial(learning, **settings) for name, settings in SETTINGS.items()},
        "learn, 300 elements": lambda: partial(abm.learn, crops(), n_elements=300),
        **{f"detect{name}": partial(detection, **settings) for name, settings in SETTINGS.items()},
        "detect, 300 elements": partial(detection, 300),
        "detect, 32 turns": partial(detection, angles_deg=FULL_CIRCLE),
        "detect, a shape script": lambda: partial(abm.detect, photo(), composition.egret_script()),
        "detect_many": lambda: partial(lambda *given: list(abm.detect_many(*given)), scenes(), template()),
        "sum1, max1, sum2": maps,
        "score": lambda: partial(abm.score, crops(), template()),
        "adaptive_score": lambda: partial(abm.adaptive_score, crops(), template()),
        "adjust": lambda: partial(abm.adjust, template(), crops(), negatives()),
        "calibrate": lambda: partial(abm.calibrate, template(), scenes()),
        "pool_background": lambda: partial(abm.pool_background, scenes()),
        "boost_template": lambda: partial(abm.boost_template, crops(), negatives()),
        "learn_multiscale": lambda: partial(abm.learn_multiscale, crops()),
        "learn_with_shifts": lambda: partial(abm.learn_with_shifts, crops()),
        "learn_locally": lambda: partial(abm.learn_locally, crops("cat", "mug")),
        "cluster": lambda: partial(abm.cluster, crops("cat", "mug"), n_clusters=2),
        "align": lambda: partial(abm.align, scenes()),
        "learn_close_ups": lambda: partial(abm.learn_close_ups, own := scenes(), abm.align(own, n_starts=4)),
        "learn_codebook": lambda: partial(abm.learn_codebook, scenes()[: 2 * times]),
        "learn_motion": lambda: partial(
            abm.learn_motion, datasets.shape_clip(n_frames=24 * times, velocity=(0, 3 / times))
        ),
        "synthesise": lambda: partial(abm.synthesise, crops()[: 4 * times]),
        "tune": lambda: partial(abm.tune, crops()[: 16 * times]),
        "Classifier": classification,
        "train_detector": lambda: partial(abm.train_detector, own := scenes(), own.boxes),
        "save, load": partial(saving, ".npz"),
        "save, load, for MATLAB": partial(saving, ".mat"),
        **related_cases.cases(times),
        **{f"widget: {kind}": prepare for kind, prepare in widgets.builders(times).items()},
    }


def seconds(call):
    """By the clock, and on the processors."""
    start = np.array([time.perf_counter(), time.process_time()])
    call()
    return [time.perf_counter(), time.process_time()] - start


def measure(name, times):
    call = cases(times)[name]()
    jax.clear_caches()
    first = seconds(call)
    later = [seconds(call)] if first[0] < LONGEST_REPEATED_S else []
    later += [seconds(call) for _ in range(4 if later and later[0][0] < 0.5 else 0)]
    clock, cpu = (f"{value:.3f} s" for value in np.median(later, axis=0)) if later else "––"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(
        f"{name:30} first {first[0]:6.2f} s, later {clock:>9}, {peak:4.1f} GB; CPU {first[1]:.1f} s, {cpu}",
        flush=True,
    )


if __name__ == "__main__":
    times, names = 10 if "--large" in sys.argv else 1, [word for word in sys.argv[1:] if word[0] != "-"]
    if "--here" in sys.argv:
        measure(names[0], times)
        sys.exit()
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    command = [sys.executable, __file__, "--here", *(word for word in sys.argv if word == "--large")]
    chosen = [
        name for name in cases(1) if not names or any(fnmatch.fnmatch(name, wanted) for wanted in names)
    ]
    sys.exit(max(subprocess.run([*command, name], env=environment).returncode != 0 for name in chosen))
