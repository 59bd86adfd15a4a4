"""Time abm_jax beside baseline.py, turn about, through the public API: python race.py [seed] [case ...].

The seed chooses the animal, the photograph, the pose and the exact sizes. Times are warm medians and
include getting the answer back. A ratio above 1 means that abm_jax is faster.
"""

import statistics
import sys
import time

import baseline
import numpy as np
from PIL import Image

import abm_jax as abm
from abm_jax import datasets

SCALES, TURNS = 2 ** (np.arange(-3, 4) / 6), range(-2, 3)


def grey(path, rows, cols):
    return np.array(Image.open(path).convert("L").resize((cols, rows), Image.LANCZOS), np.float32)


def heads(rng, count, side):
    animal = rng.choice(["Deer", "Wolf", "Panda", "Tiger", "Cat"])
    paths = sorted(path for path in datasets.fetch("animal-faces", animal.lower()) if path.suffix == ".jpg")
    return np.stack([grey(paths[i % len(paths)], side, side) for i in range(count)])


def learning(rng, count, side, n_elements):
    images = heads(rng, count, side + int(rng.integers(-4, 5)))
    ours = np.mean(abm.learn(images, n_elements=n_elements).mean_responses)
    theirs = baseline.learn(images, n_elements)[:, 3].mean()
    assert 0.97 < ours / theirs < 1.3, f"the mean responses differ: {ours} against {theirs}"
    return (
        lambda: np.asarray(abm.learn(images, n_elements=n_elements).rows),
        lambda: baseline.learn(images, n_elements),
    )


def detection(rng, rows, cols):
    unseen, *images = heads(rng, 41, 120)
    rows, cols = rows + int(rng.integers(-9, 10)), cols + int(rng.integers(-9, 10))
    scenery = sorted(path for path in datasets.fetch("bsds", split="train") if path.suffix == ".jpg")
    photo = grey(rng.choice(scenery), rows, cols)
    top, left = rng.integers(rows - 120), rng.integers(cols - 120)
    turned = Image.fromarray(unseen).rotate(
        rng.uniform(-20, 20), Image.BICUBIC, fillcolor=float(unseen.mean())
    )
    photo[top : top + 120, left : left + 120] = turned
    template = abm.learn(np.stack(images), n_elements=50)
    elements = np.column_stack([template.orientations, template.rows, template.cols])
    weights, angles = np.asarray(template.weights), [11.25 * turn for turn in TURNS]

    def ours():
        search = {"scales": SCALES, "angles_deg": angles, "flip": True}
        return abm.detect(photo, template, **search, max_detections=1, threshold=-np.inf)[0].score

    def theirs():
        best = baseline.detect(photo, elements, weights, (120, 120), SCALES, TURNS, (1, -1))
        return best[0] - np.sum(template.log_z)

    # The two pyramids resample differently, so the best scores are close, not equal.
    assert abs(ours() - theirs()) < 0.1 * weights.sum() * baseline.SATURATION, (ours(), theirs())
    return ours, theirs


CASES = {
    "learn-small": lambda rng: learning(rng, 8, 80, 30),
    "learn": lambda rng: learning(rng, 40, 120, 50),
    "learn-large": lambda rng: learning(rng, 400, 150, 100),
    "detect-small": lambda rng: detection(rng, 240, 320),
    "detect": lambda rng: detection(rng, 480, 640),
    "detect-large": lambda rng: detection(rng, 1500, 2000),
}


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def race(case, seed, repeats=5):
    """Return the median speed ratio and the two median times."""
    ours, theirs = CASES[case](np.random.default_rng(seed))
    ours(), theirs()
    pairs = [(seconds(ours), seconds(theirs)) for _ in range(repeats)]
    return statistics.median(b / a for a, b in pairs), *map(statistics.median, zip(*pairs, strict=True))


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        ratio, ours, theirs = race(case, int(sys.argv[1]) if sys.argv[1:] else 0)
        print(f"{case:13} abm_jax {ours:7.3f} s  baseline {theirs:7.3f} s  ratio {ratio:5.2f}", flush=True)
