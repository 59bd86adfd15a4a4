"""The Active Basis Model in JAX: learn a deformable template, find the object, sketch it."""

import importlib
import pkgutil
from typing import Any

import lazy_loader

from abm_jax import executors  # noqa: F401 (notes this process before any fork)

__version__ = "0.3.0"

# Each name in __init__.pyi is imported on first use, so a program pays only for what it calls.
_public, __dir__, _NAMES = lazy_loader.attach_stub(__name__, __file__)
_MODULES = {module.name for module in pkgutil.iter_modules(__path__)} - {"__main__"}

__all__ = [name for name in _NAMES if name not in _MODULES]


def __getattr__(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}") if name in _MODULES else _public(name)
