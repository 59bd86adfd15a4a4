"""Time whole `abm` processes, and their peak memory: python tests/benchmarks/commands.py [--large]"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from skimage import data


def run(*arguments, cache):
    """Seconds and gigabytes of one Python process."""
    start = time.perf_counter()
    environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(cache)}
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def report(name, *arguments, cache, repeats=3):
    seconds, memory = zip(*(run(*arguments, cache=cache) for _ in range(repeats)), strict=True)
    print(f"{name:44} {statistics.median(seconds):6.2f} s {max(memory):5.2f} GB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in [(640, 480), (6000, 4000)]:
            Image.fromarray(data.coffee()).resize(size).save(folder / f"{size[0]}.jpg")
        (folder / "faces").mkdir()
        for index, face in enumerate(data.lfw_subset()[:40]):
            Image.fromarray((255 * face).astype("uint8")).save(folder / "faces" / f"{index}.png")
        learn = ["-m", "abm_jax", "learn", folder / "faces", "--size", "120", "-o", folder / "face.npz"]
        detect, cache = ["-m", "abm_jax", "detect", folder / "face.npz"], folder / "cache"

        report("import jax", "-c", "import jax", cache=cache, repeats=5)
        report("import abm_jax", "-c", "import abm_jax", cache=cache, repeats=5)
        report("abm learn, 40 images of 120×120, first run", *learn, cache=cache, repeats=1)
        report("abm learn, later runs", *learn, cache=cache)
        report("abm detect, 640×480, first run", *detect, folder / "640.jpg", cache=folder / "new", repeats=1)
        report("abm detect, later runs", *detect, folder / "640.jpg", cache=folder / "new")
        if "--large" in sys.argv:
            report("abm detect, 6000×4000", *detect, folder / "6000.jpg", cache=folder / "new", repeats=1)
