"""Interactive pictures for Jupyter. Each is one call; see docs/widgets.md."""

import importlib.util

if importlib.util.find_spec("ipywidgets") is None:
    raise ModuleNotFoundError("the widgets need ipywidgets; install abm_jax with its 'notebooks' extra")

from abm_jax.widgets.completion import ShapeCompleter
from abm_jax.widgets.editor import ScriptEditor
from abm_jax.widgets.em import EMViewer
from abm_jax.widgets.explorer import DeformationExplorer
from abm_jax.widgets.layers import SumMaxBrowser
from abm_jax.widgets.player import PursuitPlayer

__all__ = [
    "DeformationExplorer",
    "EMViewer",
    "PursuitPlayer",
    "ScriptEditor",
    "ShapeCompleter",
    "SumMaxBrowser",
]
