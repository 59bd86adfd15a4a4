"""Learning from roughly aligned crops, in which the object may move, grow, turn and mirror a little."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.images import ImagesLike
from abm_jax.learning.alignment import Alignment
from abm_jax.learning.engine import Run, alternate, checked_count, mixture, sketch_matches, sketcher
from abm_jax.learning.store import CropStore
from abm_jax.learning.supervised import checked_n_elements

# Our defaults, which `cluster(images, **LOCAL_SHIFTS)` takes too.
LOCAL_SHIFTS: Mapping[str, Any] = MappingProxyType(
    {"max_shift_px": 6, "scales": (0.9, 1.0, 1.1), "angles_deg": (-11.25, 0.0, 11.25)}
)


def from_the_middle(store: CropStore, n_elements: int | Literal["auto"], n_iterations: int) -> Run:
    """Learn one template with its box in the middle of every crop, then let the box move."""
    sketch = sketcher(n_elements)
    first = sketch_matches(store, store.centred(np.arange(len(store))), sketch)
    return alternate(store, first, mixture(), sketch, n_iterations=n_iterations)


def learn_with_shifts(
    images: ImagesLike,
    *,
    n_elements: int = 50,
    max_shift_px: int = LOCAL_SHIFTS["max_shift_px"],
    scales: Any = LOCAL_SHIFTS["scales"],
    angles_deg: Any = LOCAL_SHIFTS["angles_deg"],
    flip: bool = False,
    n_iterations: int = 5,
    config: Config = DEFAULT_CONFIG,
    size: tuple[int, int] | None = None,
    progress: bool = False,
) -> Alignment:
    """Learn a template, find each image's best pose near the middle, learn again there, and repeat.

    The result has the `template`, one of its `detections` for each image, in the pixels of the image as
    fitted into `size`, and the `log_likelihoods` by iteration.

    Args:
        images, n_elements, config, size, progress: As for `learn`.
        max_shift_px: How far the whole object may lie from the middle, along rows and columns.
        scales, angles_deg, flip: The poses that it may take, as for `detect`.
        n_iterations: The most times that the template is learned again.
    """
    count = checked_n_elements(n_elements)
    n_iterations = checked_count(n_iterations, "n_iterations", least=0)
    store = CropStore.from_images(
        images, size, config, max_shift_px, scales, angles_deg, flip, progress=progress
    )
    steps = from_the_middle(store, count, n_iterations)
    return Alignment.of(steps, store.detections(steps[-1].matches, steps[-1].templates))
