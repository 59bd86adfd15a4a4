"""The pages that map papers to code name only what exists."""

import pkgutil
import re

import pytest

from abm_jax.reproduce.project import Project

ROOT = Project().root
NOT_PAPERS = {"README.md", "differences.md", "results.md"}
PAGES = sorted(
    f"papers/{page.name}" for page in (ROOT / "papers").glob("*.md") if page.name not in NOT_PAPERS
)


def links(page):
    targets = re.findall(r"\]\((?!http)([^)]+)\)", (ROOT / page).read_text(encoding="utf-8"))
    return {((ROOT / page).parent / target).resolve() for target in targets}


@pytest.mark.parametrize("page", PAGES)
def test_functions_exist(page):
    names = re.findall(r"`(?:abm\.|(?=\w+\.\w))([\w.]+)`", (ROOT / page).read_text(encoding="utf-8"))
    assert names and all(pkgutil.resolve_name(f"abm_jax.{name}") for name in names)


def test_every_experiment_is_listed():
    assert set(Project().select([])) <= links("papers/active-basis.md")
    assert set(Project().notebooks()) <= links("notebooks/README.md")
    assert {ROOT / page for page in PAGES} <= links("papers/README.md")
