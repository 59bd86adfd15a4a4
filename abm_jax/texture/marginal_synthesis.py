"""Heeger and Bergen (1995): give noise the example's histograms, of pixels and of every pyramid band."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from abm_jax.images import ImageLike
from abm_jax.learning.engine import checked_count
from abm_jax.parallel import thread_map
from abm_jax.progress import progress_bar
from abm_jax.texture.histograms import impose, quantiles
from abm_jax.texture.samples import Request, TextureSample, generator
from abm_jax.texture.steerable import MAX_ORIENTATIONS, collapse, decompose, filter_bank, most_scales


def periodic_part(image: Float[np.ndarray, "rows cols"]) -> Float[np.ndarray, "rows cols"]:
    """The image less the smooth ramp that makes its opposite borders differ (Moisan, 2011).

    The pyramid wraps around, and would take that jump for a long, sharp edge of the texture.
    """
    jumps = np.zeros(image.shape)
    jumps[[0, -1]] += image[[-1, 0]] - image[[0, -1]]
    jumps[:, [0, -1]] += image[:, [-1, 0]] - image[:, [0, -1]]
    down, across = np.fft.fftfreq(image.shape[0])[:, None], np.fft.rfftfreq(image.shape[1])
    laplacian = 2 * np.cos(2 * np.pi * down) + 2 * np.cos(2 * np.pi * across) - 4
    laplacian[0, 0] = 1
    return (image - np.fft.irfft2(np.fft.rfft2(jumps) / laplacian, image.shape)).astype(np.float32)


def matching_steps(
    example: Float[np.ndarray, "_rows _cols"],
    noise: Float[np.ndarray, "rows cols"],
    n_scales: int,
    n_orientations: int,
) -> Iterator[tuple[Float[np.ndarray, "rows cols"], float]]:
    """Yield the image after each round, and the share of the bands' energy that the next one changes."""
    even = periodic_part(example)[: example.shape[0] & ~1, : example.shape[1] & ~1]
    wanted = decompose(even, filter_bank(even.shape, n_scales, n_orientations, False))
    bank = filter_bank(noise.shape, n_scales, n_orientations, False)
    pixels = quantiles(example, noise.size)
    histograms = [
        np.stack([quantiles(band, math.prod(filters.shape[1:])) for band in np.asarray(stack)])
        for stack, filters in zip(wanted, bank.analysis, strict=True)
    ]

    def energy(stacks: list[np.ndarray]) -> float:
        # A band's gain is the inverse of its share of the pixels, so this is its energy in the image.
        return sum(float(np.square(stack, dtype=float).sum()) * stack[0].size for stack in stacks)

    total, image = max(energy(histograms), 1e-300), impose(noise, pixels)
    while True:
        stacks = [np.asarray(stack) for stack in decompose(image, bank)]
        pairs = zip(itertools.chain(*stacks), itertools.chain(*histograms), strict=True)
        bands = iter(thread_map(lambda pair: impose(*pair), pairs))
        matched = [np.stack([next(bands) for _ in stack]) for stack in stacks]
        yield image, energy(list(map(np.subtract, matched, stacks))) / total
        image = impose(collapse(matched, bank), pixels)


def heeger_bergen(
    example: ImageLike,
    *,
    size: tuple[int, int] | None = None,
    seed: int = 0,
    n_iterations: int = 10,
    n_scales: int | None = None,
    n_orientations: int = 4,
    progress: bool = False,
) -> TextureSample:
    """Synthesise a grey or colour texture of `size` = (rows, cols), by default the example's.

    `n_scales` is by default 4, or what a small example allows. The principal components of the colours are
    made one by one. The error is the relative distance between the bands' sorted coefficients and the
    example's, for the first component.
    """
    request, random = Request.of(example, size), generator(seed)
    most = most_scales(request.example.shape[:2])
    n_scales = min(4, most) if n_scales is None else checked_count(n_scales, "n_scales", 1, most)
    checked_count(n_orientations, "n_orientations", 1, MAX_ORIENTATIONS)
    checked_count(n_iterations, "n_iterations", 1, 100_000)
    components, axes = request.components()
    planes, errors = [], []
    with progress_bar(len(components) * n_iterations, "synthesising", "step", shown=progress) as bar:
        for component in components:
            noise = random.standard_normal(request.canvas(4 << n_scales), np.float32)
            steps = matching_steps(component, noise, n_scales, n_orientations)
            next(steps)  # the noise itself
            for _ in range(n_iterations):
                plane, error = next(steps)
                errors.append(error**0.5)
                bar.update()
            planes.append(plane)
    return request.sample(planes, axes, errors[:n_iterations], "Heeger-Bergen")
