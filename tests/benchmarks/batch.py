"""`abm detect` over a folder of mixed files, killed once and interrupted once: python batch.py [COUNT]

It fails if a result is lost or repeated, or if the memory grows.
"""

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import abm_jax as abm
from abm_jax import datasets

KINDS = [("jpg", "RGB"), ("png", "RGBA"), ("PNG", "P"), ("tif", "CMYK"), ("bmp", "L"), ("webp", "RGB")]


def fill(folder, count):
    """Write the files, of which one in 50 is empty, cut short or too small. Return the good ones."""
    rng, good = np.random.default_rng(0), []
    scenes = [Image.fromarray(np.uint8(255 * scene.clip(0, 1))) for scene in datasets.shape_scenes("cat")]
    for index in range(count):
        suffix, mode = KINDS[index % len(KINDS)]
        path, fault = folder / f"{index}.{suffix}", index % 150
        size = (9, 9) if fault == 0 else tuple(rng.integers(90, 900 if index % 100 == 1 else 200, 2))
        if index % 500 == 1:  # the peak follows the largest image, so every quarter of the run gets one
            size = (900, 900)
        scenes[index % len(scenes)].resize(size).convert(mode).save(path)
        if fault in (50, 100):
            path.write_bytes(path.read_bytes()[: 100 - fault])
        elif fault:
            good.append(str(path))
    return good


def main(folder, count):
    (folder / "photos").mkdir()
    good, model, out = fill(folder / "photos", count), folder / "cat.npz", folder / "found.jsonl"
    abm.learn(datasets.shapes("cat")).save(model)
    command = [sys.executable, "-m", "abm_jax", "detect", model, folder / "photos", "--json", "--out", out]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or a background job would hand on its deafness
    printed, start = [], time.perf_counter()
    for blow, after in [(signal.SIGKILL, count // 10), (signal.SIGINT, count // 10), (None, None)]:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with psutil.Popen([*command, "--scales", "1"], **pipes) as process:
            memory = []
            for number, line in enumerate(process.stdout):
                printed += [json.loads(line)["path"]] if line.endswith(b"\n") else []
                memory.append(process.memory_info().rss / 1e9)
                if number == after:
                    process.send_signal(blow)
        print(f"{blow.name if blow else 'to the end'}: {len(memory)} results, status {process.returncode}")
        assert process.returncode == {signal.SIGKILL: -9, signal.SIGINT: 130, None: 1}[blow]
    quarters = [max(part) for part in np.array_split(memory, 4)]
    print(f"{time.perf_counter() - start:.0f} s; GB by quarter of the last run: {np.round(quarters, 3)}")
    assert [json.loads(line)["path"] for line in out.read_text().splitlines()] == good
    assert len(printed) == len(set(printed))
    assert quarters[-1] < 1.1 * quarters[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else 10_000)
