"""The project's own notebooks on built-in data: their claims hold, and a broken model misses them."""

import nbformat
import pytest

from abm_jax.reproduce.claims import read_claims
from abm_jax.reproduce.project import Project, read_notebook
from abm_jax.reproduce.report import Report, text_table
from abm_jax.reproduce.runner import run_notebooks

# What each fault runs before the notebook does, and claims that it must trip.
FAULTS = {
    "pooling without shifts": (
        "from abm_jax.core import pooling\n"
        "shifts = pooling._shifts\n"
        "pooling._shifts = lambda config: 0 * shifts(config)",
        {"pooling_gain", "score_horses"},
    ),
    "inhibition of the chosen element alone": (
        "import numpy as np\n"
        "from abm_jax.core import inhibition\n"
        "assert inhibition.overlap_masks\n"
        "inhibition.overlap_masks = lambda config: np.eye(16, dtype=bool)[..., None, None]",
        {"last_mean_response", "score_horses"},
    ),
}


@pytest.fixture(autouse=True)
def no_research_data(tmp_path, monkeypatch):
    """A notebook that asks for a download fails at once, with or without a network."""
    (tmp_path / "not a folder").touch()
    monkeypatch.setenv("ABM_DATA", str(tmp_path / "not a folder"))


def run_quick(notebooks, out):
    runs = list(run_notebooks(notebooks, out, parameters={"profile": "quick", "show_photos": True}, jobs=2))
    assert {run.name: run.error for run in runs if run.error} == {}
    return Report("quick", runs, read_claims(Project().claims_file)).verdicts


def test_the_tour_and_every_experiment_meet_their_claims(tmp_path):
    notebooks = Project().select(["00"]) + Project().select([])
    verdicts = run_quick(notebooks, tmp_path)
    assert {verdict.claim.notebook for verdict in verdicts} == {path.stem for path in notebooks}
    misses = [verdict for verdict in verdicts if not verdict.holds]
    assert not misses, text_table(misses)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_model_misses_the_claims(fault, tmp_path):
    code, must_miss = FAULTS[fault]
    (tour,) = Project().select(["00"])
    notebook = read_notebook(tour)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(code))
    nbformat.write(notebook, tmp_path / tour.name)
    verdicts = run_quick([tmp_path / tour.name], tmp_path)
    assert all(verdict.measurement.mean is not None for verdict in verdicts)
    assert must_miss <= {verdict.claim.metric for verdict in verdicts if not verdict.holds}
