"""The pages that map papers to code name only what exists."""

import pkgutil
import re

import pytest

from abm_jax.reproduce.project import Project

ROOT = Project().root
PAGES = ["papers/README.md", "papers/active-basis.md", "papers/benchmarks.md", "notebooks/README.md"]


def links(page):
    targets = re.findall(r"\]\((?!http)([^)]+)\)", (ROOT / page).read_text(encoding="utf-8"))
    return {((ROOT / page).parent / target).resolve() for target in targets}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    assert links(page) and [path for path in links(page) if not path.exists()] == []


@pytest.mark.parametrize("page", PAGES[1:3])
def test_functions_exist(page):
    names = re.findall(r"`(?:abm\.|(?=\w+\.\w))([\w.]+)`", (ROOT / page).read_text(encoding="utf-8"))
    assert names and all(pkgutil.resolve_name(f"abm_jax.{name}") for name in names)


def test_every_experiment_is_listed():
    assert set(Project().select([])) <= links(PAGES[1]) & links(PAGES[3])
