"""A trained Shape Boltzmann Machine: it draws shapes, completes them and encodes them."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from abm_jax.drawable import Drawable
from abm_jax.learning.engine import checked_count
from abm_jax.parallel import one_core_jit, round_up, thread_map
from abm_jax.saving import Savable
from abm_jax.shape import gibbs
from abm_jax.shape.gibbs import Weights
from abm_jax.shape.masks import MAX_LABELS
from abm_jax.shape.noise import key_from
from abm_jax.soundness import Sound, require

MAX_SAMPLES, MAX_SWEEPS = 20_000, 1_000_000
MAX_VALUES = 2**30  # in any one array, which is 4 GiB
UNKNOWN = -1

Labels = Int[np.ndarray, "shapes rows cols"]


def check_room(**lengths: int) -> None:
    """Refuse, before it is made, an array with axes of these lengths that would be too large."""
    if math.prod(lengths.values()) > MAX_VALUES:
        product = " × ".join(f"{length:,} {name}" for name, length in lengths.items())
        raise ValueError(f"{product} are over the limit of {MAX_VALUES:,} values; take fewer")


def checked_labels(
    shapes: Any, *, n_labels: int | None = None, size: tuple[int, int] | None = None, least: int = 0
) -> Labels:
    """Shapes as one array of labels, or an error that says what is wrong. One shape is a list of one."""
    shapes = shapes.labels if isinstance(shapes, Shapes) else shapes
    advice = "abm.shape.load_masks reads masks of any size and kind"
    try:
        given = np.asarray(shapes)
    except ValueError:
        raise ValueError(f"the shapes differ in size; {advice}") from None
    if given.dtype.kind not in "biuf" or given.ndim not in (2, 3) or not given.size:
        raise ValueError(
            f"shapes must be labels in an array (n, rows, cols), not {given.dtype} {given.shape}; {advice}"
        )
    given = given.reshape(-1, *given.shape[-2:])
    if size and given.shape[1:] != size:
        raise ValueError(
            f"the shapes are {given.shape[1]}×{given.shape[2]}, and the machine's {size[0]}×{size[1]}"
        )
    if given.dtype.kind == "u" and np.isin(given, (0, 255)).all():
        given = given > 0
    most = (n_labels or MAX_LABELS) - 1
    if not (valid := np.isin(given, np.arange(least, most + 1))).all():
        index = int(valid.all((1, 2)).argmin())
        raise ValueError(
            f"shape {index} holds {given[~valid][0]:g}, but labels are whole numbers from {least} to {most};"
            f" {advice}"
        )
    return given.astype(np.int32)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shapes(Drawable, Savable, Sound):
    """Samples of a machine.

    Attributes:
        labels: The samples.
        probabilities: What each was drawn from: its pixels' distributions given its hidden units.
    """

    plots_module = "abm_jax.plot.boltzmann"

    labels: Labels
    probabilities: Float[np.ndarray, "shapes rows cols labels"]

    @property
    def likeliest(self) -> Labels:
        """The samples without their pixel noise."""
        return self.probabilities.argmax(-1)

    def __len__(self) -> int:
        return len(self.labels)

    def check_relations(self) -> None:
        n_labels = self.probabilities.shape[-1]
        require(n_labels <= MAX_LABELS, f"there are over {MAX_LABELS} labels")
        checked_labels(self.labels, n_labels=n_labels)

    def __repr__(self) -> str:
        return "Shapes({} of {}×{})".format(*self.labels.shape)


def nearest(shapes: Any, training: Any) -> tuple[Int[np.ndarray, " shapes"], Int[np.ndarray, " shapes"]]:
    """For each shape, the training shape that differs in the fewest of its known pixels, and that number."""
    shapes = checked_labels(shapes, least=UNKNOWN)
    training = checked_labels(training, size=(shapes.shape[1], shapes.shape[2]))
    counts = np.stack([((training != shape) & (shape >= 0)).sum((1, 2)) for shape in shapes])
    return counts.argmin(1), counts.min(1)


@one_core_jit
def _run(
    key: PRNGKeyArray, weights: Weights, starts: Array, held: Array, n_sweeps: int
) -> tuple[Array, gibbs.PerLabel]:
    evidence = gibbs.clamping(held, len(weights.pixel_bias) + 1)
    state = gibbs.sweeps(key, weights, gibbs.start_at(weights, starts), n_sweeps, evidence)
    return state.labels, jax.nn.softmax(gibbs.label_logits(weights, state.hidden, evidence))


@jax.jit
def _top_means(weights: Weights, labels: Array) -> Array:
    return gibbs.start_at(weights, labels).top


def in_blocks(function: Any, rng: np.random.Generator, *arrays: np.ndarray) -> Any:
    """Call `function(key, *arrays)` on blocks of chains, on all cores. Blocks come in two sizes."""
    count = len(arrays[0])
    block = 8 if count <= 16 else 32
    order = np.arange(round_up(count, block)).reshape(-1, block) % count
    jobs = [(key_from(rng), rows) for rows in order]
    results = thread_map(lambda job: jax.device_get(function(job[0], *(a[job[1]] for a in arrays))), jobs)
    return jax.tree.map(lambda *blocks: np.concatenate(blocks)[:count], *results)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShapeMachine(Drawable, Savable, Sound):
    """A distribution over shapes on a fixed grid, with two labels or more.

    Attributes:
        weights: What the functions of `abm_jax.shape.gibbs` take.
        starts: The chains as training left them. New chains start from these.
    """

    may_be_empty = ("top",)

    plots_module = "abm_jax.plot.boltzmann"

    weights: Weights
    starts: Labels

    @property
    def size(self) -> tuple[int, int]:
        """The grid's (rows, cols)."""
        return self.starts.shape[1], self.starts.shape[2]

    @property
    def n_labels(self) -> int:
        """How many labels a pixel can take, the background included."""
        return len(self.weights.pixel_bias) + 1

    def check_relations(self) -> None:
        _, *patch, units = self.weights.filters.shape
        require(
            len(self.weights.hidden_bias) in (units, 4 * units),
            "the hidden units must be of one patch or four",
        )
        require(np.less_equal(patch, self.size), "the filters are larger than the grid")
        require(self.n_labels <= MAX_LABELS, f"there are over {MAX_LABELS} labels")
        self.checked(self.starts)

    def __repr__(self) -> str:
        (rows, cols), (n_hidden, n_top) = self.size, self.weights.coupling.shape
        return f"ShapeMachine({rows}×{cols}, {self.n_labels} labels, {n_hidden} + {n_top} hidden units)"

    def checked(self, shapes: Any, *, least: int = 0) -> Labels:
        """Shapes as an array of labels, if they suit this machine."""
        return checked_labels(shapes, n_labels=self.n_labels, size=self.size, least=least)

    def sample(self, n: int = 16, *, n_sweeps: int = 200, start: Any = None, seed: int = 0) -> Shapes:
        """Run `n` chains side by side, from the shapes `start` in turn, and return where they end."""
        return self.complete(np.full(self.size, UNKNOWN), n=n, n_sweeps=n_sweeps, start=start, seed=seed)

    def complete(
        self,
        shapes: Any,
        known: Any = None,
        *,
        n: int = 1,
        n_sweeps: int = 200,
        start: Any = None,
        seed: int = 0,
    ) -> Shapes:
        """Draw the unknown pixels of each shape given the others, `n` times over.

        Args:
            shapes: One shape or several. A pixel of −1 is unknown.
            known: A mask for all shapes, or one for each. Pixels outside it are unknown too.
            start: Shapes from which the chains take their unknown pixels at first, in turn. By default, those
                of `starts` that agree best with the known pixels.
        """
        held = self.checked(shapes, least=UNKNOWN)
        if known is not None:
            known = checked_labels(known, n_labels=2, size=self.size)
            if len(known) not in (1, len(held)):
                raise ValueError(f"known has {len(known)} masks for {len(held)} shapes")
            held = np.where(known, held, UNKNOWN)
        n = checked_count(n, "n", 1, max(MAX_SAMPLES // len(held), 1))
        n_sweeps = checked_count(n_sweeps, "n_sweeps", 1, MAX_SWEEPS)
        check_room(samples=n * len(held), pixels=held[0].size, labels=self.n_labels)
        starts = self.starts_near(held, n) if start is None else self.checked(start)
        held = held.repeat(n, axis=0)
        starts = np.where(held < 0, np.resize(starts, held.shape), held)
        weights = jax.device_put(self.weights)
        labels, probabilities = in_blocks(
            lambda key, *block: _run(key, weights, *block, n_sweeps),
            np.random.default_rng(seed),
            starts,
            held,
        )
        return Shapes(labels=labels, probabilities=probabilities)

    def starts_near(self, held: Labels, n: int) -> Labels:
        """For each partial shape, `n` starts: the quarter of `starts` that agree best with it, in turn."""
        agreement = np.stack([(held == start).sum((1, 2)) for start in self.starts], axis=1)
        kept = np.where((held < 0).all((1, 2)), len(self.starts), max(len(self.starts) // 4, 1))
        order = np.argsort(-agreement, kind="stable")
        return self.starts[np.take_along_axis(order, np.arange(n) % kept[:, None], axis=1).ravel()]

    def given_top(self, code: Float[np.ndarray, " top"]) -> "ShapeMachine":
        """The machine with its top layer held at `code`, such as a row of `encode`."""
        coupling, code = self.weights.coupling, np.asarray(code, np.float32)
        if code.shape != coupling.shape[1:] or not np.isfinite(code).all():
            raise ValueError(f"a code is {coupling.shape[1]} finite numbers, one for each top unit")
        bias = self.weights.hidden_bias + coupling @ code
        return dataclasses.replace(
            self, weights=self.weights._replace(coupling=0 * coupling, hidden_bias=bias)
        )

    def encode(self, shapes: Any) -> Float[np.ndarray, "shapes top"]:
        """The mean of each top unit given each shape, by mean field."""
        return np.asarray(_top_means(self.weights, self.checked(shapes)))
