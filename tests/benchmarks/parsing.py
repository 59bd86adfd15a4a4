"""Time image parsing: python tests/benchmarks/parsing.py [N]

The targets are 10 s for a photograph on 2 cores, and a median speed-up of 10 over the uninformed chain, by
the wall clock, on the first N (10) test photographs of `bsds`. The exit status is 1 if one is missed.
"""

import sys
import time

import numpy as np

from abm_jax import datasets
from abm_jax.images import resize_colour
from abm_jax.parsing import benchmark, parse


def seconds(photo):
    start = time.perf_counter()
    parse(photo)
    return time.perf_counter() - start


def main(count=10):
    photos = datasets.load("bsds", split="test", limit=count, colour=True).colours
    times = [seconds(photo) for photo in photos]
    print(f"481×321: median {np.median(times):.1f} s, slowest {max(times):.1f} s")
    large = seconds((resize_colour(photos[0], (3000, 4000)).clip(0, 1) * 255).astype(np.uint8))
    print(f"4000×3000: {large:.1f} s")
    races = [benchmark.race(photo) for photo in photos]
    speed_ups = [race.speed_up() for race in races]
    print(f"uninformed chain: median {np.median([race.uninformed[-1, 0] for race in races]):.1f} s")
    print(f"speed-up: median {np.median(speed_ups):.1f}, each {np.round(speed_ups, 1)}")
    return int(max(*times, large) > 10 or np.median(speed_ups) < 10)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
