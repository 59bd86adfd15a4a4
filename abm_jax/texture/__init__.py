"""Texture: pyramids, synthesis, FRAME and textons.

Each name is imported on first use, so that synthesis does not wait for scikit-learn.
"""

import importlib
from typing import Any

_MODULE_OF = {
    "GaussianPyramid": "pyramids",
    "LaplacianPyramid": "pyramids",
    "SteerablePyramid": "steerable",
    "TextureSample": "samples",
    "gaussian_pyramid": "pyramids",
    "heeger_bergen": "marginal_synthesis",
    "laplacian_pyramid": "pyramids",
    "portilla_simoncelli": "joint_synthesis",
    "statistic_groups": "joint_statistics",
    "statistics": "joint_statistics",
    "statistics_error": "joint_synthesis",
    "steerable_pyramid": "steerable",
    "BagOfWords": "words",
    "ChiSquareNeighbours": "distances",
    "ChiSquareSVM": "distances",
    "Frame": "frame",
    "GaussianClasses": "merging",
    "Sketchability": "sketchability",
    "Stimulus": "julesz",
    "TextureClassifier": "classifier",
    "WordMerger": "merging",
    "candidate_filters": "frame",
    "chi_square": "distances",
    "filter_bank": "banks",
    "filter_responses": "banks",
    "first_order": "julesz",
    "learn_frame": "frame",
    "match_histogram": "histograms",
    "parity_field": "julesz",
    "pop_out": "julesz",
    "search_display": "julesz",
    "second_order": "julesz",
    "sketch_or_texture": "sketchability",
    "texton_field": "julesz",
}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
