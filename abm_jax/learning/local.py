"""Local learning: a template for each image and its nearest neighbours, pruned until none overlap."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import joined
from abm_jax.drawable import Drawable
from abm_jax.images import ImagesLike, load_images
from abm_jax.learning.alignment import distinct
from abm_jax.learning.engine import Run, Step, alternate, checked_count, sketch_matches, sketcher
from abm_jax.learning.matches import Matches
from abm_jax.learning.store import CropStore, MapStore
from abm_jax.saving import Savable
from abm_jax.template import MAX_ELEMENTS, Template

MAX_IMAGES = 3000
N_NEIGHBOURS, N_ELEMENTS, N_ITERATIONS = 5, 40, 3  # the authors' settings


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LocalTemplates(Drawable, Savable):
    """The templates that survive local learning, the best first.

    Attributes:
        neighbours: The images from which each was learned, the closest first. No image occurs twice.
        scores: Their scores.
        origins: The image from which each started.
    """

    templates: tuple[Template, ...]
    neighbours: Int[np.ndarray, "templates neighbours"]
    scores: Float[np.ndarray, "templates neighbours"]
    origins: Int[np.ndarray, " templates"]

    def __repr__(self) -> str:
        return f"LocalTemplates({len(self.templates)} templates of {self.neighbours.shape[1]} images each)"


def grow_neighbourhoods(
    store: CropStore,
    origins: Int[np.ndarray, " origins"],
    n_neighbours: int,
    n_elements: int,
    n_iterations: int,
) -> Step:
    """Learn from each origin alone, then again and again from the origins that its template fits best."""

    def nearest(store: MapStore, templates: Sequence[Template], steps: Run) -> tuple[Matches, float]:
        matches = store.best(templates)
        scores = matches.scores.reshape(len(templates), -1)[:, origins]
        ranks = origins[np.argsort(-scores, kind="stable")[:, :n_neighbours]]
        matches = matches.select((ranks + len(store) * np.arange(len(templates))[:, None]).ravel())
        return matches, float(matches.scores.sum())

    alone = store.centred(origins, templates=np.arange(len(origins)))
    first = sketch_matches(store, alone, sketcher(n_elements, rigid=True))
    return alternate(store, first, nearest, sketcher(n_elements), n_iterations=n_iterations)[-1]


def prune(step: Step) -> tuple[list[int], list[int]]:
    """The templates that share no image with a better survivor, and the others; both from the best down."""
    neighbours = step.matches.images.reshape(len(step.templates), -1)
    totals = step.matches.scores.reshape(neighbours.shape).sum(axis=1)
    kept: list[int] = []
    dropped: list[int] = []
    for index in np.argsort(-totals, kind="stable").tolist():
        (dropped if np.isin(neighbours[index], neighbours[kept]).any() else kept).append(index)
    return kept, dropped


def local_start(store: CropStore, origins: Int[np.ndarray, " origins"], count: int) -> Matches:
    """The neighbourhoods of `count` local templates, to start a mixture.

    The best-scoring survivors tend to be of one kind, so each next is the one that most raises the
    images' best scores.
    """
    n_neighbours = min(N_NEIGHBOURS, len(origins) // count)
    step = grow_neighbourhoods(store, origins, n_neighbours, N_ELEMENTS, N_ITERATIONS)
    kept, dropped = prune(step)
    candidates = [*kept, *dropped][: max(len(kept), count)]
    scores = store.best([step.templates[index] for index in candidates]).scores.reshape(len(candidates), -1)
    explained = np.full(len(origins), -np.inf)
    chosen: list[int] = []
    for _ in range(count):
        totals = np.maximum(scores[:, origins], explained).sum(axis=1)
        totals[chosen] = -np.inf
        chosen.append(int(totals.argmax()))
        explained = np.maximum(explained, scores[chosen[-1], origins])
    own = [step.matches.select(step.matches.templates == candidates[index]) for index in chosen]
    return joined(own)._replace(templates=np.arange(count).repeat(n_neighbours))


def learn_locally(
    images: ImagesLike,
    *,
    n_neighbours: int = N_NEIGHBOURS,
    n_elements: int = N_ELEMENTS,
    n_iterations: int = N_ITERATIONS,
    config: Config = DEFAULT_CONFIG,
    size: tuple[int, int] | None = None,
    progress: bool = False,
) -> LocalTemplates:
    """Find the typical shapes in a mixed set of aligned images, with no number of clusters and no chance.

    Args:
        images: A folder, glob, list or (n, rows, cols) array. Identical images count once.
        n_neighbours: The images from which each template is learned.
        n_elements: The strokes of each template.
        n_iterations: How often each template chooses its neighbours and is learned again.
        config, size, progress: As for `learn`.
    """
    n_elements = checked_count(n_elements, "n_elements", most=MAX_ELEMENTS)
    n_iterations = checked_count(n_iterations, "n_iterations", least=0)
    crops = load_images(images, size=size)
    origins = np.array(distinct(list(crops))[0])
    if (count := len(origins)) > MAX_IMAGES:
        raise ValueError(
            f"local learning compares every pair, so {count} images are past its limit of {MAX_IMAGES}; "
            "give a sample, or use cluster"
        )
    n_neighbours = checked_count(n_neighbours, f"n_neighbours, for {count} different images,", most=count)
    store = CropStore.from_images(crops, None, config, progress=progress)
    step = grow_neighbourhoods(store, origins, n_neighbours, n_elements, n_iterations)
    kept, _ = prune(step)
    return LocalTemplates(
        templates=tuple(step.templates[index] for index in kept),
        neighbours=step.matches.images.reshape(len(origins), -1)[kept],
        scores=step.matches.scores.reshape(len(origins), -1)[kept],
        origins=np.array(kept),
    )
