"""Image parsing by data-driven MCMC: regions and objects compete to explain a photograph's pixels."""

import importlib
from typing import Any

from abm_jax.parsing.candidates import Candidate, Proposer
from abm_jax.parsing.graph import load
from abm_jax.parsing.metrics import Agreement, agreement
from abm_jax.parsing.picture import Picture, prepare
from abm_jax.parsing.posterior import Prior
from abm_jax.parsing.results import Parse, ParsedObject, Region
from abm_jax.parsing.search import parse

__all__ = [
    "Agreement",
    "Candidate",
    "Parse",
    "ParsedObject",
    "Picture",
    "Prior",
    "Proposer",
    "Region",
    "agreement",
    "load",
    "parse",
    "prepare",
]


def __getattr__(name: str) -> Any:
    """Import the object models and the experiments on first use."""
    if name in ("benchmark", "exactness", "objects"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
