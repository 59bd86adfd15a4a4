"""Imports point one way: each layer may import only those before it."""

import ast
import graphlib
from pathlib import Path

import pytest

import abm_jax

ROOT = Path(abm_jax.__file__).parent
LAYERS = [
    "core",
    "cache drawable executors files images image_files multiscale parallel photographs progress "
    "saving template video",
    "detection",
    "binning soundness geometry maps evaluation cluster_scores pose_errors splits",
    "learning",
    "matlab matlab_reader composition recognition",
    "datasets",
    "texture shape parsing",
    "plot",
    "widgets reproduce",
    "__init__",
    "cli",
    "__main__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}
# Results that draw themselves reach down here, and only when they are drawn.
EXCEPTIONS = {("drawable", "plot")}


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def ours(names):
    for package, *parts in (name.split(".") for name in names):
        if package == "abm_jax":
            yield parts if parts and parts[0] in RANK else ["__init__"]


MODULES = {
    path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_bytes()) for path in ROOT.rglob("*.py")
}


@pytest.mark.parametrize("part", sorted({parts[0] for parts in MODULES}))
def test_no_import_points_down(part):
    wrong = {
        (".".join(parts), target)
        for parts, tree in MODULES.items()
        if parts[0] == part
        for target, *_ in ours(imported(ast.walk(tree)))
        if RANK[target] > RANK[part] and (part, target) not in EXCEPTIONS
    }
    assert part in RANK and not wrong


def test_the_parts_of_one_layer_form_no_circle():
    needs = {}
    for (part, *_), tree in MODULES.items():
        needs.setdefault(part, set()).update(
            target for target, *_ in ours(imported(tree.body)) if target != part
        )
    assert next(iter(graphlib.TopologicalSorter(needs).static_order())) in RANK


def test_the_core_knows_only_arrays():
    trees = [tree for parts, tree in MODULES.items() if parts[0] == "core"]
    packages = {name.partition(".")[0] for tree in trees for name in imported(ast.walk(tree))}
    standard = {"collections", "dataclasses", "functools", "itertools", "math", "numbers", "typing"}
    assert packages - standard == {"abm_jax", "jax", "jaxtyping", "numpy"}
