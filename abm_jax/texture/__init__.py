"""Texture: pyramids, synthesis, FRAME and textons.

Each name is imported on first use, so that synthesis does not wait for scikit-learn.
"""

import importlib
from typing import Any

_MODULE_OF = {
    "match_histogram": "histograms",
}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
