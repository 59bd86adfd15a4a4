import json

import numpy as np
import pytest
from PIL import Image

import abm_jax as abm
from abm_jax import datasets
from abm_jax.cli import main

CLUSTER = ["cluster", "figures", "-o", "clusters.npz", "--elements", "20"]


def write(images):
    for index, image in enumerate(images):
        Image.fromarray(np.uint8(255 * image.clip(0, 1))).save(f"figures/{index}.png")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "figures").mkdir()
    write(datasets.shapes(["cat", "fish"], n_per_class=4, size_px=64))
    return tmp_path


def test_cluster_reports_a_bad_file_and_sorts_the_rest(folder, capsys):
    (folder / "figures" / "3b.png").write_text("no image")
    assert main([*CLUSTER, "-k", "2", "--json", "--templates", "kinds", "--figure", "kinds.png"]) == 1
    out, err = capsys.readouterr()
    lines = [json.loads(line) for line in out.splitlines()]
    assert [(line["path"], line["cluster"]) for line in lines] == [
        (f"figures/{i}.png", i // 4) for i in range(8)
    ]
    assert "3b.png" in err
    assert abm.load("clusters.npz").labels.tolist() == [line["cluster"] for line in lines]
    score = abm.score("figures/7.png", abm.load("kinds/cluster-1.npz"))
    assert score == pytest.approx([lines[7]["score"]], abs=0.05)
    assert (folder / "kinds.png").stat().st_size > 10_000


def test_cluster_chooses_the_number(folder, capsys):
    write(datasets.shapes(["cat", "fish"], n_per_class=8, size_px=64))
    assert main([*CLUSTER, "--max-clusters", "3"]) == 0
    assert "16 images in clusters of 8, 8" in capsys.readouterr().out


def test_more_clusters_than_images_are_refused(folder, capsys):
    assert main([*CLUSTER, "-k", "9"]) == 2
    assert "cannot fill 9 clusters" in capsys.readouterr().err
    assert not (folder / "clusters.npz").exists()
