"""Time `abm.align` over scale, rotation and mirror: python tests/benchmarks/alignment.py [N ...]

The target is 30 photographs of 300×200 in 20 s on 2 cores, warm; ten times as many may take ten times the
time and memory. The exit status is 1 if a time is over, or if the poses are wrong.
"""

import resource
import sys
import time

import numpy as np

import abm_jax as abm
from abm_jax import datasets
from abm_jax.pose_errors import pose_errors

SECONDS_A_PHOTOGRAPH = 20 / 30


def run(count):
    scenes = datasets.shape_scenes(
        "horse",
        n_per_class=count,
        size=(200, 300),
        frame_px=110,
        max_angle_deg=22.5,
        flip=True,
        deformation=0,
    )
    start = time.perf_counter()
    result = abm.align(scenes, angles_deg=11.25 * np.arange(-2, 3), flip=True)
    seconds = time.perf_counter() - start
    return seconds, pose_errors(result.detections, [poses[0] for poses in scenes.poses]).within().mean()


def main(counts):
    print(f"first call, 30 photographs, with compilation: {run(30)[0]:.1f} s")
    met = True
    for count in counts:
        seconds, right = run(count)
        limit = SECONDS_A_PHOTOGRAPH * max(count, 30)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
            30 if sys.platform == "darwin" else 20
        )
        print(f"{count} photographs: {seconds:.1f} s of {limit:.0f}, {peak:.1f} GiB, {right:.0%} right")
        met &= seconds <= limit and right >= 0.95
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main([int(count) for count in sys.argv[1:]] or [30, 300]))
