"""The measurements: the race against an uninformed chain, the peer, and the fit of the edge detector."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.io import loadmat
from skimage import segmentation

from abm_jax import datasets
from abm_jax.images import ImageLike, load_colour
from abm_jax.parsing.atoms import enlarged
from abm_jax.parsing.chain import Chain
from abm_jax.parsing.edges import EdgeModel
from abm_jax.parsing.metrics import Agreement, agreement
from abm_jax.parsing.picture import prepare
from abm_jax.parsing.posterior import N_ATOMS, Evidence, Posterior, Prior
from abm_jax.parsing.proposals import data_driven, uninformed
from abm_jax.parsing.search import anneal, search

Truths = Sequence[Int[np.ndarray, "people rows cols"]]

# The uninformed chain's own best settings on the training photographs. It also does best from single atoms.
_BLIND_HOT = 60.0
_BLIND_SHARES = {"split_or_merge": 0.5, "move_boundary": 0.48, "switch_model": 0.02}


class Race(NamedTuple):
    """Seconds and energies of two chains on one posterior. Each is charged for building its proposals."""

    data_driven: Float[np.ndarray, "stages 2"]
    uninformed: Float[np.ndarray, "other_stages 2"]
    shared_seconds: float  # measuring the picture, which both need

    def speed_up(self, *, slack: float = 0.0, with_shared: bool = False) -> float:
        """How many times as fast the data-driven chain reaches the other's least energy; 0 if it never does.

        With `slack`, the uninformed chain's clock stops when only that share of the descent from a single
        region is left, while the data-driven chain must still go all the way.
        """
        goal, extra = self.uninformed[:, 1].min(), self.shared_seconds * with_shared
        near = goal + slack * max(self.data_driven[0, 1] - goal, 0)
        ours = self.data_driven[self.data_driven[:, 1] <= goal + 1e-3, 0].min(initial=np.inf)
        return float((self.uninformed[self.uninformed[:, 1] <= near, 0].min() + extra) / (ours + extra))


def race(
    image: ImageLike,
    *,
    n_moves: int = 30_000,
    n_atoms: int = N_ATOMS,
    seed: int = 0,
    clock: Callable[[], float] = time.perf_counter,
) -> Race:
    """Anneal an uninformed chain for `n_moves`, then run the search of `parse` until it is as low."""
    start = clock()
    posterior = Posterior(Evidence.measure(prepare(image), n_atoms), Prior())
    shared_seconds, start = clock() - start, clock()
    singles = range(len(posterior.evidence.atoms))
    blind = Chain(posterior, uninformed(posterior, seed=seed), seed=seed, labels=singles)
    stages = anneal(blind, n_moves, hot=_BLIND_HOT, shares=_BLIND_SHARES, n_stages=100)
    slow = np.array([(clock() - start, state.energy) for _, state in stages])
    start, fast = clock(), []
    for _, _, state in search(posterior, data_driven(posterior), seed=seed):
        fast.append((clock() - start, state.energy))
        if state.energy <= slow[:, 1].min() + 1e-3:
            break
    return Race(np.array(fast), slow, shared_seconds)


def felzenszwalb(image: ImageLike, *, scale: float, sigma: float, min_size: int) -> Int[np.ndarray, "_ _"]:
    """The peer: scikit-image's version of Felzenszwalb and Huttenlocher (2004)."""
    return segmentation.felzenszwalb(load_colour(image), scale=scale, sigma=sigma, min_size=min_size)


def merit(scores: Agreement) -> float:
    """The one number by which settings are chosen, for the parser's prior and for the peer."""
    return scores.covering + scores.pri - scores.vi / 4


def tune_felzenszwalb(
    images: Sequence[ImageLike], truths: Truths, **choices: Iterable[float]
) -> tuple[dict[str, float], Agreement]:
    """The settings of greatest `merit` among all combinations of the choices, and their scores."""
    grid = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    scores = [agreement((felzenszwalb(image, **each) for image in images), truths) for each in grid]  # type: ignore[arg-type]
    return max(zip(grid, scores, strict=True), key=lambda pair: merit(pair[1]))


def fit_edge_model(images: Iterable[ImageLike], truths: Truths) -> EdgeModel:
    """Fit the edge detector to photographs, all grey or all in colour, and people's segmentations."""
    atoms, features = [], []
    for evidence in (Evidence.measure(prepare(image)) for image in images):
        atoms.append(evidence.atoms)
        features.append(evidence.contrasts)
    on_atoms = [
        np.stack([enlarged(person, each.labels.shape) for person in people])
        for each, people in zip(atoms, truths, strict=True)
    ]
    return EdgeModel.fit(atoms, features, on_atoms)


def official_example() -> tuple[Float[np.ndarray, "5 3"], Float[np.ndarray, "5 3"]]:
    """Our scores and the Berkeley scorer's own, for the five sets of segmentations that come with it."""

    def files(folder: str) -> list:
        names = sorted(name for name in datasets.file_names("bsds") if f"/bench/{folder}" in name)
        return datasets.fetch_files(names)

    ours = np.array([loadmat(path)["segs"].ravel() for path in files("segs/")])
    people = [loadmat(path, simplify_cells=True)["groundTruth"] for path in files("groundTruth/")]
    truths = [np.stack([person["Segmentation"] for person in each]) for each in people]
    tables = [np.loadtxt(*files(f"test_4/eval_{name}.txt"))[:, 1:] for name in ("cover_th", "RI_VOI_thr")]
    return np.array([agreement(each, truths) for each in ours.T]), np.hstack(tables)


def mosaics(
    count: int, *, size: tuple[int, int] = (160, 200), seed: int = 0
) -> tuple[list[Float[np.ndarray, "rows cols 3"]], list[Int[np.ndarray, "1 rows cols"]]]:
    """Pictures with a known segmentation, offline: five cells each, of tinted brick, grass or gravel."""
    rng, pixels = np.random.default_rng(seed), np.moveaxis(np.indices(size), 0, -1)
    textures = datasets.load("photographs", ["brick", "grass", "gravel"]).stack(size)
    pictures, truths = [], []
    for _ in range(count):
        cells = np.linalg.norm(pixels[:, :, None] - rng.random((5, 2)) * size, axis=-1).argmin(axis=-1)
        grain = np.choose(rng.integers(len(textures), size=5)[cells], textures)
        pictures.append(0.6 * grain[..., None] + rng.uniform(0, 0.4, (5, 3))[cells])
        truths.append(cells[None])
    return pictures, truths
