"""Learning Factored Shapes and Appearances by stochastic EM, with masks or without."""

import math
import os
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray
from scipy.ndimage import gaussian_filter

from abm_jax.images import checked_size
from abm_jax.parallel import one_core_jit, thread_map
from abm_jax.shape import palette
from abm_jax.shape.appearance import Appearance, assign_looks, fit_appearance, look_counts, refitted
from abm_jax.shape.checkpoints import resumable
from abm_jax.shape.factored import FactoredModel
from abm_jax.shape.layers import Chains, MaskLayers, loss, sample_latents, sweep
from abm_jax.shape.machine import check_room
from abm_jax.shape.masks import MAX_LABELS, label_shares
from abm_jax.shape.noise import key_from
from abm_jax.shape.segmentation import check_counts

_SLICE_STEPS = 4  # in each E-step
_GRADIENT_STEPS = 3  # in each M-step
_RIM_LOGIT = -8.0
_OPTIMISER = optax.adam(0.05)


class _State(NamedTuple):
    layers: MaskLayers
    moments: Any
    appearance: Appearance
    chains: Chains


def train_factored(
    images: Any,
    masks: Any = None,
    *,
    grid: tuple[int, int] = (32, 32),
    n_parts: int = 1,
    n_factors: int = 8,
    n_classes: int = 10,
    n_colours: int = 64,
    n_bands: int = 4,
    power: float = 0.8,
    concentration: float | None = 50.0,
    shrinkage: float = 5.0,
    smoothness: float = 2.0,
    n_iterations: int = 60,
    seed: int = 0,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> FactoredModel:
    """Learn the shapes and colours of an object from photographs that it roughly fills.

    Args:
        images: A folder, glob, list, stack or data set, in colour or grey.
        masks: One for each image, to learn with supervision. Two folders are paired by file name.
        grid: The (rows, cols) of the masks. Every photograph is stretched over it.
        n_parts: Layers besides the background. With more than one, `masks` are maps of parts.
        n_factors: Dimensions of the latent shape space.
        n_classes: Appearance classes of each part.
        n_colours: Bins of each histogram.
        n_bands: Level bands of the background, such as sky and grass, each with colours of its own.
        power: The weight of one cell's colours against its shape.
        concentration: How closely a photograph's histogram keeps to its class's, in cells. None: exactly.
        shrinkage, smoothness: Precisions of the priors on the loadings and on neighbours' differences.
        checkpoint: A file from which a killed run goes on.
    """
    check_counts(n_factors=n_factors, n_classes=n_classes, n_colours=n_colours, n_iterations=n_iterations)
    check_counts(MAX_LABELS - 1, n_parts=n_parts, n_bands=n_bands)
    if not (0 <= shrinkage < np.inf and 0 <= smoothness < np.inf):
        raise ValueError(
            f"shrinkage and smoothness must be finite and at least 0, not {shrinkage}, {smoothness}"
        )
    if masks is None and min(checked_size(grid)) < 4:
        raise ValueError(f"without masks the grid needs at least 4 cells each way, not {grid}")
    check_room(factors=n_factors, parts=n_parts, cells=math.prod(checked_size(grid)))
    photos, maps = palette.training_set(images, masks, grid, parts=n_parts > 1, n_colours=n_colours)
    if maps is not None and maps.max() != n_parts:
        raise ValueError(f"n_parts is {n_parts}, but the masks' parts are numbered up to {maps.max()}")
    colours = palette.learn_palette(photos, n_colours, seed)
    bins = thread_map(lambda photo: palette.bins_of(photo, colours), photos)
    cells = np.stack([palette.cell_histograms(one, len(colours)) for one in bins])
    looks, rng = assign_looks(grid, n_parts + 1, n_bands), np.random.default_rng(seed)
    if maps is None:
        layers = _central_blob(grid, n_parts, n_factors, rng)
        latents = rng.normal(size=(len(photos), n_factors)).astype(np.float32)
        odds = np.concatenate([np.ones((1, *grid)), np.exp(layers.means)]).reshape(n_parts + 1, -1)
        shares = np.tile(odds / odds.sum(axis=0), (len(photos), 1, 1)).astype(np.float32)
        counts = np.einsum("nld,lda->nad", shares, np.eye(looks.max() + 1, dtype=np.float32)[looks]) @ cells
    else:
        shares = np.stack([label_shares(one, grid, n_parts + 1).reshape(n_parts + 1, -1) for one in maps])
        layers, latents = _principal_components(shares, grid, n_factors)
        counts = palette.labelled_counts(maps, bins, looks, len(colours))
    appearance = fit_appearance(
        colours, looks, counts, n_classes=n_classes, power=power, concentration=concentration, seed=seed
    )
    labels = shares.argmax(axis=1).astype(np.int32)
    # As arrays, which is how a checkpoint gives them back, so that one program serves both.
    appearance = jax.tree.map(
        lambda leaf: np.asarray(leaf, np.int32 if leaf is appearance.looks else np.float32), appearance
    )
    data = jax.device_put((cells, None) if maps is None else (None, shares))
    prior = float(shrinkage), float(smoothness)
    state = resumable(
        lambda state, index: _em_step(key_from(np.random.default_rng([seed, index])), state, *data, prior),
        _State(layers, _OPTIMISER.init(layers), appearance, Chains(latents, labels)),
        n_iterations,
        checkpoint=checkpoint,
        inputs=(cells, shares, looks, n_factors, n_classes, power, concentration, prior, seed),
        description="Learning shapes and appearances",
        unit="iteration",
        progress=progress,
    )
    layers, _, appearance, chains = jax.device_get(state)
    appearance = appearance._replace(power=power, concentration=concentration)
    layers, latents = _standardised(layers, chains.latents)
    return FactoredModel(layers=layers, appearance=appearance, latents=latents)


def _standardised(layers: MaskLayers, latents: np.ndarray) -> tuple[MaskLayers, np.ndarray]:
    """Move the shape space so that the training shapes fill its prior, and the first factors matter most.

    Every training shape stays as it is. EM leaves their v too wide, since the loadings are shrunk.
    """
    centre, flat = latents.mean(axis=0), np.reshape(layers.loadings, (len(layers.loadings), -1))
    variances, directions = np.linalg.eigh((latents - centre).T @ (latents - centre) / len(latents))
    stretch = directions * np.sqrt(variances.clip(1))
    change = stretch @ np.linalg.eigh(stretch.T @ flat @ flat.T @ stretch)[1][:, ::-1]
    means = layers.means + (centre @ flat).reshape(layers.means.shape)
    loadings = (change.T @ flat).reshape(layers.loadings.shape)
    return MaskLayers(means, loadings), np.linalg.solve(change, (latents - centre).T).T


def _central_blob(
    grid: tuple[int, int], n_parts: int, n_factors: int, rng: np.random.Generator
) -> MaskLayers:
    """All that is assumed without masks: the object is near the middle. Its parts start as level bands."""
    down, across = np.meshgrid(*((np.arange(side) + 0.5) / side * 2 - 1 for side in grid), indexing="ij")
    heights = (np.arange(n_parts)[:, None, None] + 0.5) / n_parts - 0.5
    means = 1.5 - 6 * (across**2 + (down - heights) ** 2) - np.log(n_parts) / 2
    noise = gaussian_filter(rng.normal(size=(n_factors, n_parts, *grid)), np.divide(grid, 10), axes=(2, 3))
    return MaskLayers(means.astype(np.float32), (0.1 * noise / noise.std()).astype(np.float32))


def _principal_components(
    shares: np.ndarray, grid: tuple[int, int], n_factors: int
) -> tuple[MaskLayers, np.ndarray]:
    """A start for the layers and each mask's v: PCA of the softened log odds."""
    logs = np.log(shares + 0.05)
    odds = (logs[:, 1:] - logs[:, :1]).reshape(len(shares), -1)
    left, spreads, right = np.linalg.svd(odds - odds.mean(axis=0), full_matrices=False)
    missing, root = max(n_factors - len(spreads), 0), len(odds) ** 0.5
    loadings = np.pad((spreads[:, None] * right)[:n_factors] / root, ((0, missing), (0, 0)))
    layers = MaskLayers(odds.mean(axis=0).reshape(-1, *grid), loadings.reshape(n_factors, -1, *grid))
    return layers, np.pad(left[:, :n_factors] * root, ((0, 0), (0, missing)))


def _with_bare_rim(layers: MaskLayers) -> MaskLayers:
    """Keep the outermost cells background, or a part drifts to the sky or the grass."""
    inside = np.pad(np.ones(np.subtract(layers.means.shape[1:], 2), bool), 1)
    return MaskLayers(jnp.where(inside, layers.means, _RIM_LOGIT), layers.loadings * inside)


@one_core_jit
def _em_step(
    key: PRNGKeyArray, state: _State, cells: Array | None, known: Array | None, prior: tuple[float, float]
) -> _State:
    layers, moments, appearance, chains = state
    if known is None:
        assert cells is not None
        chains, shares, _ = sweep(key, layers, appearance, cells, chains, _SLICE_STEPS)
        appearance = refitted(appearance, look_counts(appearance, cells, shares))
    else:
        shares = known
        chains = chains._replace(latents=sample_latents(key, layers, chains.latents, known, _SLICE_STEPS))

    def descend(_: int, now: tuple[MaskLayers, Any]) -> tuple[MaskLayers, Any]:
        change, moments = _OPTIMISER.update(jax.grad(loss)(now[0], chains.latents, shares, *prior), now[1])
        moved = optax.apply_updates(now[0], change)
        return moved if known is not None else _with_bare_rim(moved), moments

    layers, moments = jax.lax.fori_loop(0, _GRADIENT_STEPS, descend, (layers, moments))
    return _State(layers, moments, appearance, chains)
