"""Time `abm.cluster` with local shifts: python tests/benchmarks/clustering.py [--start random] [N ...]

The target is 160 images of 100×100 into 4 clusters, with 5 starts, in 30 s on 2 cores, warm; ten times as
many may take ten times the time and memory. The exit status is 1 if a time is over, or if the clusters of
the default start are wrong. Equal starts are run once, so random ones, which all differ, take longest.
"""

import argparse
import resource
import sys
import time

import abm_jax as abm
from abm_jax import datasets
from abm_jax.cluster_scores import purity
from abm_jax.learning.shifts import LOCAL_SHIFTS

SECONDS_AN_IMAGE = 30 / 160
JITTER = {"max_shift_px": 5, "scale_range": (0.9, 1.1), "max_angle_deg": 10}


def run(count, start, **options):
    data = datasets.shapes(["cat", "rabbit", "duck", "mug"], n_per_class=count // 4, size_px=100, **JITTER)
    crops, wall, cpu = data.stack(), time.perf_counter(), time.process_time()
    result = abm.cluster(crops, n_clusters=4, start=start, **LOCAL_SHIFTS, **options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
    share, runs = purity(data.labels, result.labels), len(set(result.start_likelihoods))
    print(
        f"{count} images, {start} start, {runs} run(s): {wall:.1f} s of {SECONDS_AN_IMAGE * count:.0f}"
        f" ({cpu:.0f} s of CPU), {peak:.1f} GiB, purity {share:.2f}"
    )
    return wall <= SECONDS_AN_IMAGE * count and (share >= 0.9 or start == "random")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, metavar="N")
    parser.add_argument("--start", default="similarity")
    args = parser.parse_args()
    usual = [(160, "similarity"), (160, "random"), (1600, "similarity")]
    print("first call, with compilation:")
    run(160, "similarity", n_starts=1, n_iterations=1)
    print("warm:")
    met = [run(*case) for case in [(count, args.start) for count in args.counts] or usual]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
