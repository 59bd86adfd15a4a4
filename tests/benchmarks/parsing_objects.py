"""Time the proposers of faces and letters: python tests/benchmarks/parsing_objects.py"""

import statistics
import time

from skimage import data

from abm_jax.images import resize
from abm_jax.parsing import objects


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


if __name__ == "__main__":
    photo, _ = objects.planted(resize(data.astronaut(), (480, 640)), ["ANALYSIS", "by", "Synthesis"])
    for name, train in (("faces", objects.train_faces), ("text", objects.train_text)):
        model, seconds = timed(train)
        print(f"train the built-in model of {name}: {seconds:.0f} s")
        seconds = statistics.median(timed(model, photo)[1] for _ in range(5))
        print(f"propose {name} in 640×480: {seconds:.2f} s")
