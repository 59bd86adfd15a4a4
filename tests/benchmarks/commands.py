"""Time whole `abm` processes, and their peak memory: python tests/benchmarks/commands.py [--large] [NAME ...]

A first run has an empty cache of compiled programs and thresholds; later runs have what it left. --large
takes ten times the images or the pixels, for the commands that have such an input. Names may be patterns.
"""

import fnmatch
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LEAST_TOTAL_S, MOST_REPEATS = 3, 5  # later runs are repeated for so long, and their median is shown
LONGEST_REPEATED_S = 20  # beyond that, compiling is a small share, and the first run stands for both

FIXED = {
    "import jax": ["-c", "import jax"],
    "import abm_jax": ["-c", "import abm_jax"],
    "import learn, detect": ["-c", "from abm_jax import learn, detect"],
    "help": "--help",
    "demo": "demo --out {out}",
    "data": "data",
    "notebooks": "notebooks {out}",
    "reproduce": "reproduce 06 --profile quick --out {out}",
}
SCALED = {
    "learn": "learn crops -o {out}.npz",  # 40 of 120×120
    "learn --figure": "learn crops -o {out}.npz --figure {out}.png",
    "detect": "detect model.npz photo.jpg",  # 640×480
    "detect --threshold": "detect model.npz photo.jpg --threshold 100",  # derives no threshold
    "detect --figures": "detect model.npz photo.jpg --figures {out}",
    "cluster": "cluster crops -k 2 -o {out}.npz",
    "align": "align scenes -o {out}.npz",  # 6 of 200×160
    "train": "train scenes --boxes boxes.json -o {out}.npz",
    "texture": "texture grass.png --size {side} --iterations 50 -o {out}.png",  # 256×256
    "parse": "parse photo.jpg -o {out}",
}
ON_REQUEST = {"detect, 24 megapixels": "detect model.npz huge.jpg"}


def write_inputs(times):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    import numpy as np
    from PIL import Image
    from skimage import data

    import abm_jax as abm

    def write(folder, images):
        Path(folder).mkdir()
        for index, image in enumerate(images):
            Image.fromarray(np.uint8(255 * image.clip(0, 1))).save(f"{folder}/{index}.png")

    crops = abm.datasets.shapes(["cat", "mug"], n_per_class=20 * times, size_px=120)
    scenes = abm.datasets.shape_scenes("duck", n_per_class=6 * times)
    write("crops", crops)
    write("scenes", scenes)
    abm.learn(crops[:20]).save("model.npz")
    coco = {
        "categories": [{"id": 1, "name": "duck"}],
        "images": [{"id": index, "file_name": f"{index}.png"} for index in range(len(scenes))],
        "annotations": [
            {"image_id": index, "category_id": 1, "bbox": [left, top, right - left, bottom - top]}
            for index, boxes in enumerate(scenes.boxes)
            for top, left, bottom, right in boxes.tolist()
        ],
    }
    Path("boxes.json").write_text(json.dumps(coco))
    coffee = Image.fromarray(data.coffee())
    coffee.resize((round(640 * times**0.5), round(480 * times**0.5))).save("photo.jpg")
    coffee.resize((6000, 4000)).save("huge.jpg")
    Image.fromarray(data.grass()[:256, :256]).save("grass.png")


def run(arguments, folder, cache):
    """Seconds by the clock and on the processors, and gigabytes, of one Python process."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "caches", cache))}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            sys.exit(f"{' '.join(arguments)} failed:\n{log.read().decode()}")
    return (
        seconds,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6),
    )


def report(name, command, folder, times):
    def once():
        if isinstance(command, list):
            return run(command, folder, name)
        out = Path(tempfile.mkdtemp(dir=folder)).name + "/out"
        line = command.format(out=out, side=round(256 * times**0.5))
        return run(["-m", "abm_jax", *line.split()], folder, name)

    first, later = once(), []
    while first[0] < LONGEST_REPEATED_S and len(later) < MOST_REPEATS:
        later.append(once())
        if sum(seconds for seconds, _, _ in later) > LEAST_TOTAL_S:
            break
    seconds, cpu = (f"{statistics.median(one[i] for one in later):6.2f} s" if later else "–" for i in (0, 1))
    peak = max(gigabytes for _, _, gigabytes in [first, *later])
    print(
        f"{name:22} first {first[0]:6.2f} s, later {seconds:>8}, {peak:4.1f} GB; CPU {first[1]:6.2f} s, {cpu}"
    )


def main(options):
    times, names = 10 if "--large" in options else 1, [word for word in options if word != "--large"]
    cases = FIXED | SCALED | ON_REQUEST if names else SCALED if times > 1 else FIXED | SCALED
    chosen = [name for name in cases if any(fnmatch.fnmatch(name, wanted) for wanted in names or ["*"])]
    if not chosen:
        sys.exit(f"the names are: {'; '.join(cases)}")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        program = f"import runpy; runpy.run_path({str(Path(__file__).resolve())!r})['write_inputs']({times})"
        run(["-c", program], folder, "inputs")
        for name in chosen:
            report(name, cases[name], folder, times)


if __name__ == "__main__":
    main(sys.argv[1:])
