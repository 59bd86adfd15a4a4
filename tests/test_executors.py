"""The same results from a real Dask cluster on loopback as from a serial run."""

import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import nbformat
import numpy as np
import pytest
from PIL import Image

import abm_jax as abm
from abm_jax import datasets, executors
from abm_jax.cli import main
from abm_jax.reproduce.runner import run_notebooks
from abm_jax.template import Calibration

pytestmark = pytest.mark.processes

SEARCH = {"scales": [1], "threshold": -np.inf, "max_detections": 2}


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def photos(tmp_path, faces, monkeypatch):
    """Relative paths, which mean nothing in a worker's own folder."""
    monkeypatch.chdir(tmp_path)
    for index, face in enumerate(faces[:40]):
        Image.fromarray(np.pad(face, [(index, 9), (20, 5)])).save(f"{index}.tif")
    (tmp_path / "7.tif").write_text("no image")
    return [f"{index}.tif" for index in range(41)]


def plain(results):
    return [(path, [one.to_dict() for one in found], bool(error)) for path, found, error in results]


def test_a_batch_outlives_a_killed_worker(client, photos, face_template):
    serial = plain(abm.detect_many(photos, face_template, **SEARCH))
    assert [str(path) for path, _, failed in serial if failed] == ["7.tif", "40.tif"]
    assert serial[3][1] == [one.to_dict() for one in abm.detect("3.tif", face_template, **SEARCH)]

    victim = min(client.run(os.getpid).values())
    results = abm.detect_many(photos, face_template, executor=client.get_executor(), **SEARCH)
    first = next(results)
    assert any(client.processing().values())
    os.kill(victim, signal.SIGKILL)
    assert plain([first, *results]) == serial
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()


def test_the_command_on_a_cluster(client, photos, face_template, capsys):
    face_template.replace(calibration=Calibration(0, 1e4, 1)).save("face.npz")
    command = ["detect", "face.npz", *photos[:4], "--json", "--scales", "1"]
    assert main(command) == 0
    serial = capsys.readouterr().out
    assert main([*command, "--scheduler", client.scheduler.address]) == 0
    assert capsys.readouterr().out == serial
    assert all(json.loads(line)["detections"] for line in serial.splitlines())


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_restarts_on_a_cluster(client):
    crops = datasets.shapes(["cat", "fish"], n_per_class=4, size_px=64)
    scenes = datasets.shape_scenes("duck", n_per_class=4, size=(96, 104), frame_px=64)

    def learned(executor):
        options = {"n_elements": 12, "n_starts": 3, "n_iterations": 1, "executor": executor}
        clusters = abm.cluster(crops, n_clusters=2, start="random", **options)
        codebook = abm.learn_codebook(scenes, n_templates=2, size=(64, 64), angles_deg=0, **options)
        alignment = abm.align(scenes, size=(64, 64), scales=[1], **options)
        assert len(set(clusters.start_likelihoods)) > 1
        return clusters.start_likelihoods, codebook.log_likelihoods, alignment.log_likelihoods

    assert learned(client.get_executor()) == learned(None)


def test_notebooks_on_a_cluster(client, tmp_path):
    cells = [
        nbformat.v4.new_code_cell(
            "profile = 'quick'\nseed = 0\nshow_photos = False", metadata={"tags": ["parameters"]}
        ),
        nbformat.v4.new_code_cell(
            "import psutil\nfrom abm_jax import reproduce\n"
            "reproduce.record(square=seed**2, started_by=psutil.Process().parent().ppid())"
        ),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "tiny.ipynb")
    runs = list(
        run_notebooks(
            [tmp_path / "tiny.ipynb"], tmp_path, parameters={}, seeds=[2, 3], executor=client.get_executor()
        )
    )
    assert [(run.error, run.metrics["square"]) for run in runs] == [("", 4), ("", 9)]
    assert {run.metrics["started_by"] for run in runs} <= set(client.run(os.getpid).values())


def test_an_endless_input_is_read_as_it_is_needed(monkeypatch):
    monkeypatch.setattr(executors, "MAX_PENDING", 4)
    numbers = itertools.count()
    with ThreadPoolExecutor(2) as threads:
        assert list(itertools.islice(executors.executor_map(str, numbers, threads), 6)) == list("012345")
    assert next(numbers) <= 10


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="nothing forks here")
def test_a_forked_worker_says_so_and_does_not_hang():
    program = (
        "import multiprocessing as m, concurrent.futures as c; from abm_jax.executors import executor_map;"
        "list(executor_map(str, [1], c.ProcessPoolExecutor(1, m.get_context('fork'))))"
    )
    assert (
        b'get_context("spawn")' in subprocess.run([sys.executable, "-c", program], capture_output=True).stderr
    )
