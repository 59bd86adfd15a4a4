"""The project's own notebooks and claims."""

import pytest

from abm_jax.reproduce.claims import read_claims
from abm_jax.reproduce.project import Project, read_notebook
from abm_jax.reproduce.publish import check_committed


@pytest.mark.parametrize("path", Project().notebooks(), ids=lambda path: path.stem)
def test_notebook_is_small_parameterised_and_free_of_machine_paths(path):
    check_committed(read_notebook(path))
    assert path.stat().st_size < 700_000


def test_every_claim_belongs_to_one_notebook():
    names = [path.stem for path in Project().notebooks()]
    assert len(names) == len(set(names))
    assert {claim.notebook for claim in read_claims(Project().claims_file)} <= set(names)
