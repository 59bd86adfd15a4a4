"""The texture statistics of Portilla and Simoncelli (IJCV 2000), normalised and ordered as in plenoptic.

No pyramid is built and collapsed: a band, its enlarged parent and the low-pass image at its scale are each
one mask on the image's spectrum.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from abm_jax.images import ImageLike, load_image
from abm_jax.learning.engine import checked_count
from abm_jax.texture.steerable import MAX_ORIENTATIONS, crop_spectrum, frequencies

# What is divided by a variance gets this share of the image's variance added to it, since an empty band,
# as across stripes, holds only rounding errors.
_VARIANCE_FLOOR = 1e-12
_NO_MOMENTS_BELOW = 1e-6  # a fainter low-pass image counts as Gaussian
_TINY = 1e-20

_einsum = functools.partial(jnp.einsum, precision="highest")


class Design(NamedTuple):
    """Which statistics are taken: the paper's N, K and M."""

    n_scales: int
    n_orientations: int
    window_px: int

    @classmethod
    def for_image(
        cls, shape: tuple[int, ...], n_scales: int | None, n_orientations: int, window_px: int
    ) -> "Design":
        """Check the options. Without `n_scales`, take 4 or as many as the image allows."""
        checked_count(n_orientations, "n_orientations", 2, MAX_ORIENTATIONS)
        if checked_count(window_px, "window_px", 3, 15) % 2 == 0:
            raise ValueError(f"window_px must be odd, not {window_px}")
        rows, cols = shape
        most = (min(shape) // window_px).bit_length() - 1  # the window must fit in the coarsest image
        if most < 1:
            raise ValueError(f"{rows}×{cols} pixels is too small: each side needs {2 * window_px}")
        n_scales = min(4, most) if n_scales is None else n_scales
        n_scales = checked_count(n_scales, f"for {rows}×{cols} pixels, n_scales", 1, most)
        return cls(n_scales, n_orientations, window_px)

    def trimmed(self, image: Float[np.ndarray, "rows cols"]) -> Float[np.ndarray, "_rows _cols"]:
        """The image less the last rows and columns that keep it from being halved at every scale."""
        rows, cols = (side >> self.n_scales << self.n_scales for side in image.shape)
        return image[:rows, :cols]


class Scale(NamedTuple):
    """The constants of one scale."""

    bands: Complex[Array, "_filters rows cols"]  # its own, then those of the next coarser scale
    lowpass: Float[Array, "rows half_cols"]
    down: Float[Array, "2 window rows"]  # cosines and sines that take a power spectrum to a few lags
    across: Float[Array, "2 window half_cols"]


@functools.lru_cache(maxsize=2)
def scales(shape: tuple[int, ...], design: Design) -> list[Scale]:
    """The constants for images of `shape`, from fine to coarse. The last scale is the low-pass residual."""
    lags = np.arange(design.window_px)[:, None] - design.window_px // 2
    found = []
    for scale in range(design.n_scales + 1):
        grid = frequencies(shape, scale)
        rows, cols = grid.radius.shape
        own_and_parent = range(scale, min(scale + 2, design.n_scales))
        bands = [band for which in own_and_parent for band in grid.bands(which, design.n_orientations, True)]
        lowpass = grid.lowpass(scale) ** 2
        lowpass[0, 0] = 0
        down, across = 2 * np.pi * lags * np.fft.fftfreq(rows), 2 * np.pi * lags * np.fft.rfftfreq(cols)
        mirrored = np.where(2 * np.arange(cols // 2 + 1) % cols, 2, 1) / (rows * cols) ** 2
        found.append(
            Scale(
                jax.device_put(np.array(bands, np.complex64).reshape(-1, rows, cols)),
                jax.device_put(lowpass[:, : cols // 2 + 1].astype(np.float32)),
                jax.device_put(np.array([np.cos(down), -np.sin(down)], np.float32)),
                jax.device_put(np.array([np.cos(across) * mirrored, np.sin(across) * mirrored], np.float32)),
            )
        )
    return found


def _autocovariance(spectra: Complex[Array, "n rows half_cols"], scale: Scale) -> Float[Array, "n w w"]:
    power = spectra.real**2 + spectra.imag**2
    return _einsum("nrtj,tir->nij", _einsum("nrc,tjc->nrtj", power, scale.across), scale.down)


def _covariance(first: Float[Array, "n rows cols"], second: Float[Array, "m rows cols"]) -> Array:
    return _einsum("nrc,mrc->nm", first, second) / first[0].size


def _mean(planes: Float[Array, "*n rows cols"]) -> Float[Array, "*n"]:
    return planes.mean(axis=(-2, -1))


def _grouped(image: Float[Array, "rows cols"], constants: list[Scale]) -> dict[str, Array]:
    """Every group of statistics, duplicates included, with the scale as the last axis."""
    count, middle = len(constants[-2].bands), constants[0].down.shape[1] // 2
    centred = image - image.mean()
    variance = _mean(centred**2) * image.size / (image.size - 1)
    floor = _VARIANCE_FLOOR * variance + _TINY
    standard = centred * jax.lax.rsqrt(variance + _TINY)
    marginals = [image.mean(), variance, _mean(standard**3), _mean(standard**4), image.min(), image.max()]
    spectrum = jnp.fft.fft2(centred)
    power = spectrum.real**2 + spectrum.imag**2
    half = constants[0].lowpass.shape[1]
    highpass = (power[:, :half] * (1 - constants[0].lowpass) * constants[0].across[0, middle]).sum()

    groups: dict[str, list[Array]] = {name: [] for name in _PER_SCALE}
    for scale in constants:
        spectrum = crop_spectrum(spectrum, scale.bands.shape[1:])
        low_spectrum = spectrum[:, : scale.lowpass.shape[1]] * scale.lowpass
        lagged = _autocovariance(low_spectrum[None], scale)[0]
        energy = lagged[middle, middle] + floor
        low = jnp.fft.irfft2(low_spectrum, spectrum.shape) * jax.lax.rsqrt(energy)
        is_faint = energy < _NO_MOMENTS_BELOW * variance
        groups["lowpass_skew"].append(jnp.where(is_faint, 0, _mean(low**3)))
        groups["lowpass_kurtosis"].append(jnp.where(is_faint, 3, _mean(low**4)))
        groups["lowpass_autocorrelation"].append(lagged / energy)
        groups["lowpass_std"].append(jnp.sqrt(energy))
        if len(scale.bands):
            for name, values in _of_bands(spectrum, scale, count, floor).items():
                groups[name].append(values)
    stacked = {name: jnp.stack(values, axis=-1) for name, values in groups.items() if values}
    return {"pixels": jnp.stack(marginals), **stacked, "highpass_variance": highpass}


def _of_bands(spectrum: Complex[Array, "rows cols"], scale: Scale, count: int, floor: Array) -> dict:
    """The statistics of one scale's oriented bands, among themselves and with their parents."""
    middle = scale.down.shape[1] // 2
    bands = jnp.fft.ifft2(spectrum * scale.bands)
    real, imag = bands.real, bands.imag
    magnitudes = jnp.sqrt(real**2 + imag**2 + floor)
    centred = magnitudes - _mean(magnitudes)[:, None, None]
    std = jnp.sqrt(_mean(centred**2) + floor)
    lagged = _autocovariance(jnp.fft.rfft2(centred[:count]), scale)
    correlations = _covariance(centred[:count], centred) / jnp.outer(std[:count], std)
    found = {
        "magnitude_autocorrelation": jnp.moveaxis(lagged, 0, -1) / (lagged[:, middle, middle] + floor),
        "magnitude_across_orientations": correlations[:, :count],
        "magnitude_std": std[:count],
    }
    if len(bands) > count:
        # Squaring doubles the parents' phase, which then turns as fast as that of their children.
        x, y, r = real[count:], imag[count:], magnitudes[count:]
        doubled = jnp.concatenate([(x * x - y * y) / r, 2 * x * y / r])
        norms = jnp.outer(jnp.sqrt(_mean(real[:count] ** 2) + floor), jnp.sqrt(_mean(doubled**2) + floor))
        found["magnitude_across_scales"] = correlations[:, count:]
        found["phase_across_scales"] = _covariance(real[:count], doubled) / norms
    return found


_PER_SCALE = (
    "magnitude_autocorrelation",
    "lowpass_skew",
    "lowpass_kurtosis",
    "lowpass_autocorrelation",
    "lowpass_std",
    "magnitude_across_orientations",
    "magnitude_std",
    "magnitude_across_scales",
    "phase_across_scales",
)


def _distinct(design: Design) -> dict[str, np.ndarray]:
    """For each group, which of its entries are neither constant nor the mirror image of another."""
    n, k, m = design
    lags = np.tri(m, k=-1, dtype=bool) | np.diag(np.arange(m) < m // 2)
    entries = [
        lags.repeat(k * n),
        *[np.ones(n + 1, bool)] * 2,
        lags.repeat(n + 1),
        np.ones(n + 1, bool),
        np.tri(k, k=-1, dtype=bool).repeat(n),
        np.ones(k * n, bool),
        np.ones(k * k * (n - 1), bool),
        np.ones(2 * k * k * (n - 1), bool),
    ]
    per_scale = dict(zip(_PER_SCALE, entries, strict=True))
    return {"pixels": np.ones(6, bool), **per_scale, "highpass_variance": np.ones(1, bool)}


@functools.partial(jax.jit, static_argnames="design")
def measure(image: Float[Array, "rows cols"], constants: list[Scale], design: Design) -> Float[Array, " n"]:
    """The statistics as one differentiable vector. The image's sides are multiples of 2^n_scales."""
    everything = jnp.concatenate([values.ravel() for values in _grouped(image, constants).values()])
    return everything[np.flatnonzero(np.concatenate(list(_distinct(design).values())))]


def statistic_groups(*, n_scales: int = 4, n_orientations: int = 4, window_px: int = 7) -> np.ndarray:
    """The name of the group of each entry of `statistics`."""
    distinct = _distinct(Design(n_scales, n_orientations, window_px))
    return np.repeat(list(distinct), [kept.sum() for kept in distinct.values()])


def statistics(
    image: ImageLike, *, n_scales: int = 4, n_orientations: int = 4, window_px: int = 7
) -> Float[np.ndarray, " n"]:
    """The Portilla-Simoncelli statistics of a grey image: 710 numbers at the defaults.

    Rows and columns beyond a multiple of 2^n_scales are left out.
    """
    grey = load_image(image)
    design = Design.for_image(grey.shape, n_scales, n_orientations, window_px)
    grey = design.trimmed(grey)
    return np.asarray(measure(grey, scales(grey.shape, design), design))
