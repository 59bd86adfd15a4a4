import argparse
import io
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from abm_jax import datasets
from abm_jax.cli import data
from abm_jax.datasets import DownloadError, download


def picture(level):
    file = io.BytesIO()
    Image.new("L", (30, 20), level).save(file, "PNG")
    return file.getvalue()


SCENES = {f"scenes/{label}/image {i}.png": picture(i) for label in ("Coast", "Forest") for i in (1, 2, 10)}
FIRST = "scenes/Coast/image 1.png"


@pytest.fixture(autouse=True)
def scenes(publish):
    publish(SCENES)


def cached():
    return [path for path in datasets.data_folder().rglob("*") if path.is_file()]


def test_only_the_needed_files_are_downloaded_and_only_once(server):
    for _ in range(2):
        forest = datasets.load("scenes", "forest", limit=2)
    assert sorted(server.requested) == forest.ids == [f"scenes/Forest/image {i}.png" for i in (1, 2)]
    np.testing.assert_allclose(forest.stack()[:, 0, 0], [1 / 255, 2 / 255])
    assert "Lazebnik" in forest.credit
    assert forest._repr_png_() is None


def test_a_wrong_hash_is_refused(server):
    server.files[FIRST] = picture(99)
    with pytest.raises(DownloadError, match=r"image 1\.png.*wrong SHA-256"):
        datasets.fetch_files([FIRST])
    assert not cached()


def test_an_interrupted_download_leaves_nothing_and_can_be_repeated(server):
    server.cuts[FIRST] = 1
    with pytest.raises(DownloadError, match="Try again"):
        datasets.fetch_files([FIRST])
    assert not cached()
    assert datasets.fetch_files([FIRST])[0].read_bytes() == SCENES[FIRST]


def test_a_passing_fault_is_retried(server, monkeypatch):
    monkeypatch.setattr(download, "RETRIES", 1)
    server.cuts[FIRST] = 1
    assert datasets.fetch_files([FIRST])[0].read_bytes() == SCENES[FIRST]


def test_a_damaged_cached_file_is_fetched_again():
    [path] = datasets.fetch_files([FIRST])
    path.write_bytes(picture(99))
    assert datasets.fetch_files([FIRST])[0].read_bytes() == SCENES[FIRST]


def test_without_the_host_a_filled_cache_works_and_an_empty_one_says_what_to_do(server):
    datasets.fetch("scenes", "coast")
    server.files.clear()
    before = {path: path.stat().st_mtime_ns for path in datasets.data_folder().rglob("*")}
    assert len(datasets.load("scenes", "coast")) == 3
    assert before == {path: path.stat().st_mtime_ns for path in datasets.data_folder().rglob("*")}
    with pytest.raises(DownloadError, match=r"HTTP 404.*ABM_DATA.*need no network"):
        datasets.load("scenes")


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(DownloadError, match="Set ABM_DATA to a writable folder"):
        datasets.load("scenes")


def test_command_line(capsys):
    parser = argparse.ArgumentParser()
    data.register(parser.add_subparsers())

    def abm(*words):
        args = parser.parse_args(["data", *words])
        assert args.run(args) == 0
        return capsys.readouterr().out

    assert all(name in abm() for name in datasets.SETS)
    assert "2 files" in abm("fetch", "scenes", "--limit", "1")
    assert "2 of 6 files cached" in abm("list", "scenes")
    abm("fetch", "all")
    assert len(cached()) == 6
    with pytest.raises(ValueError, match="no data set 'scene'"):
        abm("fetch", "scene")


def test_two_runs_fill_one_cache_and_a_killed_one_damages_nothing(publish, server, tmp_path):
    publish({f"set/{index}": bytes([index]) * 40_000 for index in range(12)})
    program = (
        "import resource, signal, sys; from abm_jax.datasets import download as d;"
        f"RemoteFile = d.RemoteFile; d.manifest = lambda: {download.manifest()};"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2); d.fetch_files(d.manifest())"
    )
    (earlier,) = download.fetch_files(["set/0"])
    assert subprocess.run([sys.executable, "-B", "-c", program, "20000"]).returncode == -signal.SIGXFSZ
    assert [path for path in earlier.parent.iterdir() if path.name.isdigit()] == [earlier]
    runs = [subprocess.Popen([sys.executable, "-B", "-c", program, "50000"]) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    for name in download.manifest():
        assert (tmp_path / "cache" / name).read_bytes() == server.files[name]
