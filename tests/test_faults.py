"""Real processes that are killed, run out of disk or memory, or share a cache."""

import json
import os
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import abm_jax as abm
from abm_jax.template import Calibration

pytestmark = [pytest.mark.processes, pytest.mark.skipif(sys.platform != "linux", reason="Linux's limits")]

DETECT = ["detect", "face.npz", "0.tif", "1.tif", "2.tif", "--scales", "1", "--json"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, faces, face_template):
    monkeypatch.chdir(tmp_path)
    face_template.replace(calibration=Calibration(0, 1e4, 1)).save("face.npz")
    for index, face in enumerate(faces[:3]):
        Image.fromarray(face).save(f"{index}.tif")


def start(program, **variables):
    prelude = "import os, resource, signal, sys; import abm_jax as abm; from abm_jax.cli import main\n"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-B", "-c", prelude + program], env=os.environ | variables, **pipes
    )


def finish(process):
    out, err = process.communicate()
    return process.returncode, out, err


def command(*words):
    return f"sys.argv[1:] = {list(words)}; sys.exit(main())"


def no_file_past(n_bytes):
    """Writing fails from there on, as it does on a full disk."""
    return f"resource.setrlimit(resource.RLIMIT_FSIZE, ({n_bytes}, {n_bytes}))\n"


def test_a_save_that_is_killed_halfway_leaves_the_earlier_model():
    before = Path("face.npz").read_bytes()
    fatal = (
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    )
    save = "abm.load('face.npz').select(slice(9)).save('face.npz')"
    assert finish(start(fatal + no_file_past(len(before) // 2) + save))[0] == -signal.SIGXFSZ
    assert Path("face.npz").read_bytes() == before


def test_a_full_disk_stops_a_batch_and_loses_nothing():
    from abm_jax.cli import main

    arguments = [*DETECT, "--out", "found.jsonl"]
    status, out, err = finish(start(no_file_past(2500) + command(*arguments)))
    assert (status, len(err.splitlines())) == (2, 1)
    assert 0 < len(out.splitlines()) < 3
    assert main(arguments) == 0
    assert [json.loads(line)["path"] for line in Path("found.jsonl").read_text().splitlines()] == DETECT[2:5]


def test_two_runs_share_a_cache_and_a_damaged_one_is_mended(tmp_path):
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    first, second = map(finish, [start(command(*DETECT), **cache) for _ in range(2)])
    assert first == second
    assert (first[0], len(first[1].splitlines()), first[2]) == (0, 3, "")
    entry = min((tmp_path / "cache").glob("jit_max1*"))
    entry.write_bytes(entry.read_bytes()[:100])
    assert finish(start(command(*DETECT), **cache)) == first
    assert not entry.exists() or entry.stat().st_size > 100


def header_only(path, side):
    """A PNG that states a size. Decoding it would fail with another message."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0), b"IDAT"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def test_input_past_the_limits_is_refused_within_a_small_memory_cap():
    header_only("huge.png", 60_000)
    header_only("large.png", 5_000)
    np.savez_compressed("bomb.npz", header=np.broadcast_to(np.uint8(0), 2**30 + 1))
    calls = [
        "abm.load_image('huge.png')",
        "abm.learn(['large.png'] * 40)",
        "abm.cluster(['large.png'] * 40)",
        "abm.align(['large.png'] * 200)",
        "abm.load_images(['0.tif'] * 5000, size=(1000, 1000))",
        "abm.detect('0.tif', face, angles_deg=range(360), stretches=range(1, 9), flip=True)",
        "abm.detect(numpy.eye(2000, dtype='f'), face, scales=0.05)",
        "abm.learn('0.tif', n_elements=10**6)",
        "abm.load('bomb.npz')",
    ]
    program = f"""
import numpy, psutil
face = abm.load('face.npz')
cap = psutil.Process().memory_info().data + 200 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for call in {calls}:
    try: eval(call)
    except ValueError as error: print(error)
"""
    status, out, err = finish(start(program))
    assert (status, err) == (0, "")
    causes = [
        "175 mega",
        "2048",
        "1024",
        "4000 mega",
        "4000 mega",
        "4096 poses",
        "500 mega",
        "10000",
        "1024 MiB",
    ]
    for message, cause in zip(out.splitlines(), causes, strict=True):
        assert cause in message


def test_a_batch_keeps_no_memory(face_template):
    import gc
    import tracemalloc

    held = []
    tracemalloc.start()
    for index, _ in enumerate(
        abm.detect_many(["0.tif", "no.tif"] * 60, face_template, scales=1, threshold=0)
    ):
        if index in (19, 119):
            gc.collect()
            blocks = tracemalloc.take_snapshot().traces
            held.append(sum(block.size for block in blocks if block.size < 2**26))  # all but the scratch pool
    tracemalloc.stop()
    assert held[1] - held[0] < 100_000  # one photograph is 25,600 bytes
