"""The one engine of unsupervised learning: search templates and poses, sketch the aligned maps, repeat.

A learner composes three things: a store of maps, which says where templates may lie; first templates,
usually from `sketch_matches`; and an assignment, which says which placements teach which template.
"""

import numbers
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from abm_jax.executors import executor_map
from abm_jax.learning.matches import Matches
from abm_jax.learning.store import MapStore
from abm_jax.learning.supervised import sketch_maps
from abm_jax.parallel import thread_map
from abm_jax.progress import progress_bar
from abm_jax.template import Template

_NEGLIGIBLE = 1e-3  # a match with this share of its template's greatest weight is not cut


class Step(NamedTuple):
    """One iteration: its templates, their weighted matches, and the log-likelihood ratio of all images."""

    templates: tuple[Template, ...]
    matches: Matches
    log_likelihood: float


Run = tuple[Step, ...]
Start = TypeVar("Start")
# From the store, the templates and the steps so far, to the weighted matches and the likelihood.
Assign = Callable[[MapStore, Sequence[Template], Run], tuple[Matches, float]]
# From the store, the matches of one template and the room to cut them into, to that template.
Sketch = Callable[[MapStore, Matches, int], Template]


def checked_count(value: Any, name: str, least: int = 1, most: int = 10_000) -> int:
    """A whole number, or an error that names the option."""
    if not (isinstance(value, numbers.Integral) and least <= int(value) <= most):
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def sketcher(n_elements: int | Literal["auto"], *, rigid: bool = False) -> Sketch:
    """The weighted shared sketch. `rigid` elements do not move in training, as suits a single image."""

    def sketch(store: MapStore, matches: Matches, room: int) -> Template:
        config = store.config.replace(max_shift=0, max_turn=0) if rigid else store.config
        maps = store.cut(matches, config=config, room=room)
        return sketch_maps(maps, matches.weights, n_elements).replace(config=store.config)

    return sketch


def sketch_matches(
    store: MapStore, matches: Matches, sketch: Sketch, earlier: Sequence[Template] = ()
) -> tuple[Template, ...]:
    """The M-step: each template from its own matches. One that has none stays as it was `earlier`."""
    count = len(earlier) or int(matches.templates.max()) + 1

    def one(index: int) -> Template:
        own = matches.select((matches.templates == index) & (matches.weights > 0))
        if not len(own.images):
            return earlier[index]
        own = own.select(own.weights >= _NEGLIGIBLE * own.weights.max())
        # Room comes in few sizes, so that members who come and go do not compile the sketch again.
        room = max(8, 1 << (len(own.images) - 1).bit_length())
        return sketch(store, own, min(room, len(store)) if len(own.images) <= len(store) else room)

    return tuple(thread_map(one, range(count)))


def responsibilities(
    scores: Float[np.ndarray, "templates images"],
    shares: Float[np.ndarray, " templates"],
    *,
    hard: bool = False,
) -> tuple[Float[np.ndarray, "templates images"], float]:
    """The posterior z ∝ ρ exp(score), or 1 at its peak if `hard`, and the mixture's log-likelihood ratio."""
    with np.errstate(divide="ignore"):
        joint = scores + np.log(shares)[:, None]
    if hard:
        return np.eye(len(scores))[:, joint.argmax(axis=0)], float(joint.max(axis=0).sum())
    evidence = np.logaddexp.reduce(joint, axis=0)
    return np.exp(joint - evidence), float(evidence.sum())


def _fill_empty(weights: Float[np.ndarray, "templates images"], fits: Float[np.ndarray, " images"]) -> None:
    """Give each template that wins no image the worst-fitted one that another can spare."""
    for empty in np.setdiff1d(np.arange(len(weights)), weights.argmax(axis=0)):
        labels = weights.argmax(axis=0)
        spare = np.flatnonzero(np.bincount(labels)[labels] > 1)
        if len(spare):
            weights[:, spare[fits[spare].argmin()]] = np.arange(len(weights)) == empty


def mixture(*, hard: bool = False, equal_shares: bool = False, members: Any = slice(None)) -> Assign:
    """The E-step of a mixture: each image holds one of the templates, at that template's best placement.

    With one template, this is alignment. The matches reshape to (templates, images). Images that are not
    among the indices `members` are searched, but get no weight.
    """

    def assign(store: MapStore, templates: Sequence[Template], steps: Run) -> tuple[Matches, float]:
        matches, weights = store.best(templates), np.zeros((len(templates), len(store)))
        shares = np.ones(len(templates))
        if steps and not equal_shares:
            shares = steps[-1].matches.weights.reshape(weights.shape).sum(axis=1)
        scores = matches.scores.reshape(weights.shape)[:, members]
        posterior, likelihood = responsibilities(scores, shares / shares.sum(), hard=hard)
        _fill_empty(posterior, scores.max(axis=0))
        weights[:, members] = posterior
        return matches._replace(weights=weights.ravel()), likelihood

    return assign


def _settled(before: Matches, after: Matches) -> bool:
    """Whether the same placements would teach the same templates again."""
    taught = [matches.select(matches.weights > _NEGLIGIBLE) for matches in (before, after)]
    first, second = (np.array(matches._replace(scores=matches.weights)) for matches in taught)
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=_NEGLIGIBLE)


def alternate(
    store: MapStore, templates: Sequence[Template], assign: Assign, sketch: Sketch, *, n_iterations: int
) -> Run:
    """Search, then sketch and search again `n_iterations` times, or until nothing moves."""
    steps: Run = (Step(tuple(templates), *assign(store, templates, ())),)
    for _ in range(n_iterations):
        templates = sketch_matches(store, steps[-1].matches, sketch, templates)
        steps = (*steps, Step(templates, *assign(store, templates, steps)))
        if _settled(steps[-2].matches, steps[-1].matches):
            break
    return steps


def run_all(
    run: Callable[[Start], Run],
    starts: Sequence[Start],
    executor: Executor | None,
    description: str = "learning",
    *,
    progress: bool = False,
) -> list[Run]:
    """An independent run from each start. To reach another process, `run` must be one that pickles."""
    runs = []
    with progress_bar(len(starts), description, "run", shown=progress) as bar:
        for steps in executor_map(run, starts, executor):
            runs.append(steps)
            bar.update()
    return runs


def best_first(runs: Iterable[Run]) -> list[Run]:
    """The runs in order of the likelihood at which they end."""
    return sorted(runs, key=lambda steps: -steps[-1].log_likelihood)


def several_starts(
    run: Callable[[np.random.Generator], Run],
    n_starts: int,
    seed: int,
    *,
    executor: Executor | None = None,
    progress: bool = False,
) -> list[Run]:
    """Runs from independent random generators, the best first."""
    return best_first(run_all(run, np.random.default_rng(seed).spawn(n_starts), executor, progress=progress))
