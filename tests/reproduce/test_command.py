import argparse
import base64
import io
import json
import sys

import nbformat
import numpy as np
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image

from abm_jax.cli import reproduce
from abm_jax.reproduce.project import Project, read_notebook
from abm_jax.reproduce.publish import check_committed

PARAMETERS = "profile = 'paper'\nseed = 0\nshow_photos = True\ngain = 1  # a comment"
RECORD = "from abm_jax import reproduce\nreproduce.record(auc=gain * (0.9 + seed / 50), shown=show_photos)"
CLAIMS = """
[01_good.auc]
what = "AUC <b>|</b>"
published = 0.977
source = "the paper"
paper = { expected = 0.9, tolerance = 0.05 }
"""


def notebook(*sources, parameters=PARAMETERS):
    first = new_code_cell(parameters, metadata={"tags": ["parameters"]})
    return new_notebook(cells=[new_markdown_cell("# Title"), first, *map(new_code_cell, sources)])


def abm(*words):
    parser = argparse.ArgumentParser()
    reproduce.register(parser.add_subparsers())
    args = parser.parse_args(map(str, words))
    return args.run(args)


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path / "my {project}")
    (project.folder / "extensions").mkdir(parents=True)
    project.claims_file.parent.mkdir()
    project.claims_file.write_text(CLAIMS)
    add(project, "01_good", RECORD)
    monkeypatch.chdir(tmp_path)
    return project


def add(project, name, *sources):
    nbformat.write(notebook(*sources), project.folder / f"{name}.ipynb")
    return project.folder / f"{name}.ipynb"


def run(project, *words):
    status = abm("reproduce", *words, "--project", project.root, "--out", "out")
    return status, json.loads((project.root.parent / "out" / "results.json").read_text())


def test_seeds_give_mean_and_spread_and_a_report(project, tmp_path):
    check = f"import sys\nassert sys.executable == {sys.executable!r}"
    add(project, "01_good", RECORD, check, "import os\nos.environ['JAX_COMPILATION_CACHE_DIR']")
    status, results = run(project, "--seeds", 2, "--jobs", 2)
    assert status == 0 and results["passed"] and results["versions"]["jax"]
    assert [(r["seed"], r["metrics"]["shown"]) for r in results["runs"]] == [(0, 1), (1, 1)]
    row = r"| 01_good | AUC \<b>\|\</b> | 0.977 | 0.91 (sd 0.014) | 0.9 ± 0.05 | holds | the paper |"
    assert row in (tmp_path / "out/results.md").read_text(encoding="utf-8")
    page = (tmp_path / "out/index.html").read_text(encoding="utf-8")
    assert "AUC &lt;b&gt;" in page and 'href="01_good/seed-1/executed.html"' in page
    assert "Title" in (tmp_path / "out/01_good/seed-1/executed.html").read_text(encoding="utf-8")


def test_a_failing_notebook_stops_no_other_and_a_wrong_number_misses(project):
    add(project, "00_broken", "1 / 0")
    status, results = run(project, "all", "-p", "gain=5e-1")
    assert status == 1
    assert [r["error"] for r in results["runs"]] == ["ZeroDivisionError in cell [3]: division by zero", ""]
    assert [(claim["reproduced"], claim["holds"]) for claim in results["claims"]] == [(0.45, False)]


def test_a_time_out_ends_the_kernel_and_old_metrics_do_not_count(project, tmp_path):
    add(project, "01_good", "import os, time\nopen(f'{os.getpid()}.pid', 'w').close()\ntime.sleep(600)")
    folder = tmp_path / "out/01_good/seed-0"
    folder.mkdir(parents=True)
    (folder / "metrics.jsonl").write_text('{"auc": 0.9}\n')
    status, results = run(project, "--timeout", 5)
    assert status == 1 and results["runs"][0]["error"] == "timed out after 5 s"
    assert results["claims"][0]["holds"] is False
    alive = {p.pid for p in psutil.process_iter(["status"]) if p.info["status"] != psutil.STATUS_ZOMBIE}
    assert not alive & {int(path.stem) for path in folder.glob("*.pid")}


@pytest.mark.parametrize(
    "words, cause",
    [
        (["-p", "gian=2"], "01_good.ipynb: the parameters cell has no gian"),
        (["-p", "seed=2"], "--seed"),
        (["7"], "no notebook '7'"),
        (["--seeds", "0"], "must be positive"),
        (["--update", "--profile", "quick"], "paper profile"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(project, tmp_path, words, cause):
    with pytest.raises(ValueError, match=cause):
        run(project, *words)
    assert not (tmp_path / "out").exists()


def test_a_claim_for_a_vanished_notebook_is_an_error(project):
    project.claims_file.write_text(CLAIMS.replace("01_good", "01_gone"))
    with pytest.raises(ValueError, match="01_gone"):
        run(project)


def test_update_commits_clean_outputs(project):
    noisy = """import os, sys, ipywidgets
print("photos", show_photos, os.getcwd(), flush=True)
print("10%|#", file=sys.stderr, flush=True)
print("step 1\\rstep 2")
display(ipywidgets.IntSlider())
object()"""
    path = add(project, "01_good", RECORD, noisy)
    assert run(project, "--update")[0] == 0
    updated = read_notebook(path)
    nbformat.validate(updated)
    assert [cell.source for cell in updated.cells] == ["# Title", PARAMETERS, RECORD, noisy]
    printed, value = updated.cells[-1].outputs
    assert (printed.text, value.data["text/plain"]) == ("photos False .\nstep 2\n", "<object>")
    assert not any(word in path.read_text() for word in ("papermill", "widget-", "iopub"))
    assert "| 0.977 | 0.9 |" in project.claims_file.with_name("results.md").read_text(encoding="utf-8")
    check_committed(updated)
    printed.text = "from a run with photographs"
    with pytest.raises(ValueError, match="do not come from"):
        check_committed(updated)


def test_a_figure_is_in_the_report_as_drawn_and_in_the_notebook_smaller(project, tmp_path):
    draw = """import numpy as np, matplotlib, PIL.Image
noise = np.random.default_rng(0).random((2, 80, 80))
colours = 0.9 * matplotlib.colormaps["magma"](noise[0])[..., :3] + 0.03 * noise[1, ..., None]
PIL.Image.fromarray((255 * colours).astype("uint8"))"""
    path = add(project, "01_good", RECORD, draw)
    assert run(project, "--update")[0] == 0
    assert 'src="01_good/seed-0/figure-1.png"' in (tmp_path / "out/index.html").read_text(encoding="utf-8")
    drawn = (tmp_path / "out/01_good/seed-0/figure-1.png").read_bytes()
    saved = base64.b64decode(read_notebook(path).cells[-1].outputs[0].data["image/png"])
    before, after = (np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int) for png in (drawn, saved))
    assert len(saved) < 0.7 * len(drawn) and abs(before - after).max() < 12


@pytest.mark.parametrize(
    "unfit, cause",
    [
        (notebook("#" * 700_000), "limit is 700"),
        (notebook("load('/home/me/deer')"), "machine path /home/me/deer"),
        (notebook(parameters="seed = 0"), "has no profile, show_photos"),
        (new_notebook(), "tag 'parameters'"),
    ],
)
def test_unfit_notebooks(unfit, cause):
    with pytest.raises(ValueError, match=cause):
        check_committed(unfit)


def test_selection(project):
    (project.folder / ".ipynb_checkpoints").mkdir()
    for name in ("00_tour", "10_b", "explore_c", "extensions/d", ".ipynb_checkpoints/01_good"):
        add(project, name)

    def select(*names):
        return [path.stem for path in project.select(names)]

    assert select() == select("1", "10_b.ipynb", "01") == ["01_good", "10_b"]
    assert select("extensions/", "explore") == ["d", "explore_c"]
    assert len(select("all")) == 5


def test_copying_keeps_the_users_edits(tmp_path):
    assert abm("notebooks", tmp_path) == 0
    copies = [tmp_path / path.relative_to(Project().folder) for path in Project().files()]
    assert [path.read_bytes() for path in copies] == [path.read_bytes() for path in Project().files()]
    copies[0].write_text("mine")
    assert abm("notebooks", tmp_path) == 0
    assert copies[0].read_text() == "mine"
