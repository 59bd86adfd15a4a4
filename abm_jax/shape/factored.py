"""A trained model of Factored Shapes and Appearances: it draws shapes and segments photographs."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, PRNGKeyArray
from numpy.typing import ArrayLike
from scipy.special import softmax

from abm_jax.drawable import Drawable
from abm_jax.parallel import one_core_jit
from abm_jax.saving import Savable
from abm_jax.shape.appearance import Appearance
from abm_jax.shape.layers import Chains, MaskLayers, label_logits, sweep
from abm_jax.shape.machine import check_room
from abm_jax.shape.noise import branch, key_from
from abm_jax.shape.segmentation import Segmentation, check_counts, segment_with
from abm_jax.soundness import Sound

_BATCH = 8
_SLICE_STEPS = 4  # in each sweep


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FactoredModel(Drawable, Savable, Sound):
    """Softmax layers whose masks vary along a few factors, each layer with its classes of colour.

    Attributes:
        layers: The masks' means and loadings.
        appearance: The colours of the background and of each part.
        latents: Where the training photographs lie in the shape space.
    """

    layers: MaskLayers
    appearance: Appearance
    latents: Float32[np.ndarray, "n factors"]

    plots_module = "abm_jax.plot.segmentation"

    @property
    def grid(self) -> tuple[int, int]:
        """The masks' (rows, cols)."""
        return self.layers.means.shape[1], self.layers.means.shape[2]

    @property
    def n_factors(self) -> int:
        """The dimensions of the shape space."""
        return len(self.layers.loadings)

    def shape_at(self, latents: ArrayLike) -> Float32[np.ndarray, "*points labels rows cols"]:
        """Each label's probability at points of the shape space. Coordinates left off the end are 0."""
        points = np.atleast_1d(np.asarray(latents, np.float32))
        if points.shape[-1] > self.n_factors or not np.isfinite(points).all():
            raise ValueError(f"a point of the shape space has at most {self.n_factors} finite coordinates")
        check_room(shapes=points[..., 0].size, cells=math.prod(self.grid), labels=len(self.layers.means) + 1)
        whole = points.reshape(-1, points.shape[-1]) @ np.eye(
            points.shape[-1], self.n_factors, dtype=np.float32
        )
        return softmax(label_logits(self.layers, whole), axis=1).reshape(*points.shape[:-1], -1, *self.grid)

    def sample(self, n: int, *, seed: int = 0) -> Float32[np.ndarray, "n labels rows cols"]:
        """`shape_at` of `n` points drawn from the prior."""
        check_counts(n=n)
        return self.shape_at(np.random.default_rng(seed).normal(size=(n, self.n_factors)))

    def segment(
        self,
        images: Any,
        *,
        n_sweeps: int = 40,
        spread: float = 0.45,
        n_superpixels: int | None = None,
        seed: int = 0,
        progress: bool = True,
    ) -> list[Segmentation]:
        """Label the pixels of each photograph, framed as those of the training were.

        Each chain starts from the mean shape, and the second half of its `n_sweeps` is averaged.
        `spread` is the prior's standard deviation. It is below 1 because neighbouring cells repeat each
        other's evidence, which would otherwise pull the shape too far.
        With `n_superpixels`, about so many regions of even colour each take one label.
        """
        check_counts(n_sweeps=n_sweeps)
        if not 0 <= spread <= 10:
            raise ValueError(f"spread must be from 0 to 10, not {spread}")
        layers = self.layers._replace(loadings=self.layers.loadings * np.float32(spread))
        key = key_from(np.random.default_rng(seed))
        return segment_with(
            lambda cells: _infer(key, layers, self.appearance, cells, n_sweeps),
            images,
            self.appearance,
            self.grid,
            batch=_BATCH,
            n_superpixels=n_superpixels,
            progress=progress,
        )

    def check_relations(self) -> None:
        self.appearance.check_suits(self.grid, len(self.layers.means) + 1)

    def __repr__(self) -> str:
        (rows, cols), n_parts, n_classes = (
            self.grid,
            len(self.layers.means),
            self.appearance.histograms.shape[1],
        )
        parts = f"{n_parts} part{'s' * (n_parts > 1)}"
        return (
            f"FactoredModel({rows}×{cols}, {parts}, {self.n_factors} factors, {n_classes} appearance classes)"
        )


@one_core_jit
def _infer(
    key: PRNGKeyArray,
    layers: MaskLayers,
    appearance: Appearance,
    cells: Float[Array, "n cells bins"],
    n_sweeps: int,
) -> tuple[Array, Array]:
    latents = jnp.zeros((len(cells), len(layers.loadings)))
    mean = jax.nn.softmax(label_logits(layers, latents), axis=1)
    burn_in = n_sweeps // 2

    def step(index: Array, state: tuple[Chains, Array, Array]) -> tuple[Chains, Array, Array]:
        chains, _, drawn = sweep(branch(key, index), layers, appearance, cells, state[0], _SLICE_STEPS)
        weight = (index >= burn_in) / (n_sweeps - burn_in)
        shapes = jax.nn.softmax(label_logits(layers, chains.latents), axis=1)
        return chains, state[1] + weight * shapes, state[2] + weight * jnp.exp(drawn)

    start = Chains(latents, mean.argmax(axis=1).astype(jnp.int32))
    totals = jnp.zeros_like(mean), jnp.zeros((len(cells), *appearance.histograms[:, 0].shape))
    _, shapes, histograms = jax.lax.fori_loop(0, n_sweeps, step, (start, *totals))
    return shapes.reshape(len(cells), -1, *layers.means.shape[1:]), histograms
