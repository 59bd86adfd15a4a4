"""Portilla-Simoncelli synthesis: descend from noise until its statistics are the example's.

Plain least squares on the pixels needs a thousand steps. Two changes of coordinates, neither of which moves
the solutions, save most of them: `_preconditioner` for the pixels, `_precision` for the statistics.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy import fft, ndimage, sparse

from abm_jax.images import ImageLike
from abm_jax.learning.engine import checked_count
from abm_jax.parallel import one_core_jit, thread_map_if_small
from abm_jax.progress import progress_bar
from abm_jax.texture.descent import descend
from abm_jax.texture.joint_statistics import Design, Scale, measure, scales, statistic_groups
from abm_jax.texture.marginal_synthesis import matching_steps
from abm_jax.texture.samples import Request, TextureSample, generator
from abm_jax.texture.steerable import most_scales

Plane = Float[np.ndarray, "rows cols"]
HalfSpectrum = Float[np.ndarray, "rows half_cols"]

_EXTREMES = slice(4, 6)  # the least and greatest pixel, which clipping imposes
_PROBE_CONTRAST = 0.15  # fainter noise would overrate statistics that sit at an extreme, as in a checkerboard
_NUDGE_CONTRAST = 0.001
_RIDGE = 0.005
_LEAST_SPREAD = 0.3  # of a statistic without unit, as a share of the typical one
_PLAIN_SHARE = 0.5  # of the reported error in the loss
_RANGE_PENALTY = 2.0  # draws clipped pixels back, which have no other gradient


def _is_worth_keeping(operation: Any, *_: Any, **__: Any) -> bool:
    """Pointwise arithmetic is quicker to redo for the gradient than to store."""
    return operation.name in ("fft", "dot_general", "reduce_sum")


def _measure_with_pullback(image: Array, constants: list[Scale], design: Design) -> tuple[Array, Callable]:
    measured = jax.checkpoint(lambda pixels: measure(pixels, constants, design), policy=_is_worth_keeping)
    return jax.vjp(measured, image)


# Compiled apart, so that the forward half also serves where no gradient is wanted.
_forward = one_core_jit(_measure_with_pullback, static_argnames="design")
_backward = one_core_jit(lambda pullback, slopes: pullback(slopes)[0])


def _error_weights(count: int) -> Float[np.ndarray, " count"]:
    weights = np.ones(count)
    weights[_EXTREMES], weights[-1] = 0, 100
    return weights


def _error(difference: Float[np.ndarray, " n"]) -> float:
    return float(np.linalg.norm(difference * _error_weights(len(difference))))


def statistics_error(found: Float[np.ndarray, " n"], wanted: Float[np.ndarray, " n"]) -> float:
    """The distance between two vectors of `statistics`, by plenoptic's recommended loss.

    It is Euclidean, without the least and greatest pixel, and with the high-pass variance times 100.
    """
    return _error(np.subtract(found, wanted, dtype=float))


def _filtered(plane: Plane, gains: HalfSpectrum) -> Plane:
    return fft.irfft2(fft.rfft2(plane) * gains, plane.shape)


def _amplitudes(example: Plane, shape: tuple[int, ...]) -> HalfSpectrum:
    """The example's smoothed amplitude spectrum, at the frequencies of an image of `shape`."""
    power = ndimage.gaussian_filter(np.abs(fft.fft2(example)) ** 2, 3, mode="wrap")
    down, across = (np.arange(new) * old // new for new, old in zip(shape, example.shape, strict=True))
    return np.sqrt(power[np.ix_(down, across[: shape[1] // 2 + 1])] / power.mean() + 1e-3)


def _preconditioner(example: Plane, shape: tuple[int, ...], design: Design) -> HalfSpectrum:
    """Gains for the steps. Correlations move fast in a faint band, so a step must be gentle there."""
    radius = 2 * np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1]))
    band_contrast = _amplitudes(example, shape) * np.maximum(radius, 0.5 ** (design.n_scales + 1))
    return ((band_contrast / band_contrast.max()) ** 0.6).astype(np.float32)


def _precision(probed: Float[np.ndarray, "probes n"], design: Design) -> sparse.csr_array:
    """The inverse covariance of the statistics under faint noise, in blocks.

    Neighbouring lags of an autocorrelation move almost as one, so plain descent barely corrects their
    differences. Each autocorrelation is a block; every other statistic only gets a weight.
    """
    groups = statistic_groups(**design._asdict())
    lagged = np.char.endswith(groups, "autocorrelation")
    changes = probed - probed.mean(axis=0)
    spread = changes.std(axis=0)
    typical = np.median(spread[spread > 0])
    has_unit = np.isin(groups, ["pixels", "lowpass_std", "magnitude_std", "highpass_variance"])
    weights = 1 / np.maximum(spread, np.where(has_unit, 1e-6, _LEAST_SPREAD) * typical)
    weights[_EXTREMES] = 0
    n_lags = design.window_px**2 // 2
    blocks = [np.flatnonzero(groups == name).reshape(n_lags, -1).T for name in np.unique(groups[lagged])]
    members = [*np.concatenate(blocks), *np.flatnonzero(~lagged)[:, None]]
    inverses = []
    for block in members:
        standard = changes[:, block] * weights[block]
        inverse = np.linalg.inv(standard.T @ standard / len(changes) + _RIDGE * np.eye(len(block)))
        inverses.append(sparse.coo_array(inverse * np.outer(weights[block], weights[block])))
    order = np.argsort(np.concatenate(members))
    whitening = sparse.block_diag(inverses, format="csr")[order][:, order] * typical**2
    return whitening + sparse.diags_array(_PLAIN_SHARE * _error_weights(len(groups)) ** 2)


def _descent_steps(
    example: Plane, shape: tuple[int, int], design: Design, random: np.random.Generator
) -> Iterator[tuple[Plane, float]]:
    """Yield the image and its error, at the start and after each step. The example has mean 0."""
    low, high, std = example.min(), example.max(), float(example.std())
    example = design.trimmed(example)

    def near_example(change: Plane | float) -> np.ndarray:
        return np.asarray(_forward(example + change, scales(example.shape, design), design)[0], float)

    def noise(gains: HalfSpectrum, size: tuple[int, ...], contrast: float) -> Plane:
        plane = _filtered(random.standard_normal(size, np.float32), gains)
        return plane * (contrast * std / plane.std())

    wanted, gains = near_example(0.0), _preconditioner(example, example.shape, design)
    # In a perfectly regular image some correlations are 0 / 0, and the least noise overturns them.
    nudged = near_example(noise(np.ones_like(gains), example.shape, _NUDGE_CONTRAST))
    is_defined = np.abs(nudged - wanted) < 0.05 * np.maximum(np.abs(wanted), 1)
    probes = (noise(gains, example.shape, _PROBE_CONTRAST) for _ in range(4 * design.window_px**2 // 3))
    probed = thread_map_if_small(near_example, probes, example.size)
    precision = _precision(np.array(probed) * is_defined, design)
    gains, constants = _preconditioner(example, shape, design), scales(shape, design)
    penalty = _RANGE_PENALTY / std**2 / (shape[0] * shape[1])

    def objective(point: Plane) -> tuple[float, Plane, tuple[Plane, float]]:
        free = _filtered(point, gains)
        image = free.clip(low, high)
        found, pullback = _forward(image, constants, design)
        difference, excess = (np.asarray(found) - wanted) * is_defined, free - image
        slopes = precision @ difference * is_defined
        gradient = np.where(excess, penalty * excess, _backward(pullback, slopes.astype(np.float32)))
        value = float(difference @ slopes + penalty * np.vdot(excess, excess)) / 2
        return value, _filtered(gradient, gains), (image, _error(difference))

    start = noise(_amplitudes(example, shape), shape, 0.7)
    return descend(objective, _filtered(start - start.mean(), 1 / gains))


def _follower(
    component: Plane, leader: Plane, new_leader: Plane, n_orientations: int, random: np.random.Generator
) -> Plane:
    """A lesser colour component: its mean at each value of the first, and the rest by Heeger and Bergen."""
    bins = np.array_split(np.argsort(leader, axis=None), 32)
    knots, means = ([plane.flat[members].mean() for members in bins] for plane in (leader, component))
    rest = (component - np.interp(leader, knots, means)).astype(np.float32)
    n_scales = min(4, most_scales(leader.shape), most_scales(new_leader.shape))
    steps = matching_steps(rest, random.standard_normal(new_leader.shape), n_scales, n_orientations)
    return np.interp(new_leader, knots, means) + next(itertools.islice(steps, 5, None))[0]


def portilla_simoncelli(
    example: ImageLike,
    *,
    size: tuple[int, int] | None = None,
    seed: int = 0,
    n_iterations: int = 500,
    tolerance: float = 0.002,
    n_scales: int | None = None,
    n_orientations: int = 4,
    window_px: int = 7,
    progress: bool = False,
) -> TextureSample:
    """Synthesise a texture of `size` = (rows, cols), by default the example's, with the example's statistics.

    It stops after `n_iterations`, or once `statistics_error` is within `tolerance`; statistics that the
    example leaves undefined do not count. `n_scales` is by default 4, or what a small example allows. Of a
    colour example, the first principal component is made in this way, and the other two follow it.
    """
    request, random = Request.of(example, size), generator(seed)
    shape = request.example.shape[:2]
    design = Design.for_image(shape, n_scales, n_orientations, window_px)
    checked_count(n_iterations, "n_iterations", 1, 100_000)
    if not tolerance >= 0:
        raise ValueError(f"tolerance must be at least 0, not {tolerance}")
    components, axes = request.components()
    if not len(components) or not np.ptp(design.trimmed(components[0])):
        return request.sample([], axes[:0], [], "Portilla-Simoncelli")

    span = float(np.ptp(components[0]))
    unit = 1.0 if 0.01 < span < 2 else span  # the error is meant for images in 0..1
    canvas, errors = request.canvas(window_px << design.n_scales, 1 << design.n_scales), []
    with progress_bar(n_iterations, "synthesising", "step", shown=progress) as bar:
        steps = _descent_steps(components[0] / unit, canvas, design, random)
        plane, _ = next(steps)
        for plane, error in itertools.islice(steps, n_iterations):  # noqa: B007 (the last plane is kept)
            errors.append(error)
            bar.set_postfix_str(f"error {error:.2g}", refresh=False)
            bar.update()
            if error <= tolerance:
                break
    plane = plane * unit
    others = [_follower(other, components[0], plane, n_orientations, random) for other in components[1:]]
    return request.sample([plane, *others], axes, errors, "Portilla-Simoncelli")
