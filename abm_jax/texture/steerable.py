"""The steerable pyramid in the Fourier domain (Simoncelli and Freeman, 1995), real or complex.

The filters are those of pyrtools. On a side of odd length they sit half a frequency off centre, and are
no tight frame; we reconstruct with the dual frame, which is exact at every size.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Inexact

from abm_jax.drawable import Drawable
from abm_jax.images import ImageLike, load_image
from abm_jax.learning.engine import checked_count
from abm_jax.saving import Savable
from abm_jax.soundness import Sound, require

MAX_ORIENTATIONS = 16
MAX_MEGAPIXELS = 64


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SteerablePyramid(Drawable, Savable, Sound):
    """Oriented bands from fine to coarse, between two residuals. Each scale has 4 times the last one's gain.

    Band k of K varies along the direction k π / K, clockwise on screen: band 0 holds vertical edges.
    """

    highpass: Float[np.ndarray, "rows cols"]
    bands: tuple[Inexact[np.ndarray, "orientations _rows _cols"], ...]
    lowpass: Float[np.ndarray, "_rows _cols"]

    def check_relations(self) -> None:
        shapes = np.array([part.shape[-2:] for part in (*self.bands, self.lowpass)])
        halved = -(-np.array(self.highpass.shape) >> np.arange(len(shapes))[:, None])
        require(shapes == halved, "each scale must be half the size of the one before")

    def __repr__(self) -> str:
        rows, cols = self.highpass.shape
        kind = "complex" if self.is_complex else "real"
        return (
            f"SteerablePyramid({rows}×{cols}, {len(self.bands)} scales, "
            f"{self.n_orientations} orientations, {kind})"
        )

    @property
    def n_orientations(self) -> int:
        return len(self.bands[0]) if self.bands else 0

    @property
    def is_complex(self) -> bool:
        return any(map(np.iscomplexobj, self.bands))

    def reconstruct(self) -> Float[np.ndarray, "rows cols"]:
        """The image. Of complex bands it takes the real parts."""
        bank = filter_bank(self.highpass.shape, len(self.bands), self.n_orientations, self.is_complex)
        return np.asarray(collapse([self.highpass[None], *self.bands, self.lowpass[None]], bank))

    def steer(self, angle_deg: float, *, scale: int = 0) -> Float[np.ndarray, "_rows _cols"]:
        """The real band at any direction, clockwise on screen, as a weighted sum of those at hand."""
        count = self.n_orientations
        offsets = np.deg2rad(angle_deg) - np.pi * np.arange(count) / count
        weights = np.cos(np.outer(offsets, np.arange(1 - count, count, 2))).mean(axis=1)
        return np.tensordot(weights.astype(np.float32), self.bands[scale].real, 1)


class Frequencies(NamedTuple):
    """Polar coordinates of a spectrum in FFT order. The radius is 1 at the image's Nyquist frequency."""

    radius: Float[np.ndarray, "rows cols"]
    angle: Float[np.ndarray, "rows cols"]

    def lowpass(self, scale: int) -> Float[np.ndarray, "rows cols"]:
        """Falls from 1 to 0 over the octave below 2^-scale."""
        return np.sin(np.pi / 2 * np.clip(-np.log2(self.radius) - scale, 0, 1))

    def highpass(self, scale: int) -> Float[np.ndarray, "rows cols"]:
        """The complement of `lowpass`: their squares sum to 1."""
        return np.sin(np.pi / 2 * np.clip(np.log2(self.radius) + scale + 1, 0, 1))

    def bands(self, scale: int, count: int, is_complex: bool) -> Complex[np.ndarray, "count rows cols"]:
        """An octave times cos^(count - 1) of the angle. Complex bands keep one of the two lobes, doubled."""
        order = count - 1
        cosines = np.cos(self.angle - np.pi * np.arange(count)[:, None, None] / count)
        lobes = (2 * np.maximum(cosines, 0) ** order) if is_complex else cosines**order
        gain = (-1j) ** order * 2**order / math.sqrt(count * math.comb(2 * order, order))
        return (gain * lobes * self.lowpass(scale) * self.highpass(scale + 1)).astype(np.complex64)


def _kept(side: int, kept: int) -> np.ndarray:
    """Where the lowest `kept` frequencies lie in a spectrum of length `side`."""
    return np.r_[: (kept + 1) // 2, side - kept // 2 : side]


def frequencies(shape: tuple[int, ...], scale: int) -> Frequencies:
    """The frequencies of an image of `shape` that remain after halving it `scale` times."""
    if math.prod(shape) > MAX_MEGAPIXELS * 10**6:
        raise ValueError(
            "{}×{} pixels is over a steerable pyramid's limit of {} megapixels".format(*shape, MAX_MEGAPIXELS)
        )
    down, across = (
        np.fft.ifftshift(np.linspace(-1, 1, side, endpoint=False))[_kept(side, -(-side >> scale))]
        for side in shape
    )
    radius = np.hypot(down[:, None], across)
    radius[0, 0] = radius[0, -1] or 2.0**-30  # its logarithm must exist
    return Frequencies(radius, np.arctan2(down[:, None], across))


def crop_spectrum(spectrum: Complex[Array, "rows cols"], shape: tuple[int, ...]) -> Array:
    """The lowest frequencies of a spectrum in FFT order."""
    for axis, kept in enumerate(shape):
        low, _, negative = jnp.split(spectrum, [(kept + 1) // 2, spectrum.shape[axis] - kept // 2], axis)
        spectrum = jnp.concatenate([low, negative], axis)
    return spectrum


def _pad_spectrum(spectrum: Complex[Array, "_rows _cols"], shape: tuple[int, ...]) -> Array:
    whole = jax.ShapeDtypeStruct(shape, spectrum.dtype)
    return jax.linear_transpose(lambda x: crop_spectrum(x, spectrum.shape), whole)(spectrum)[0]


class Bank(NamedTuple):
    """Analysis and synthesis filters: a stack for the high-pass, one for each scale, one for the low-pass."""

    analysis: list[Complex[Array, "_filters _rows _cols"]]
    synthesis: list[Complex[Array, "_filters _rows _cols"]]


@functools.lru_cache(maxsize=2)
def filter_bank(shape: tuple[int, ...], n_scales: int, n_orientations: int, is_complex: bool) -> Bank:
    """The filters for images of `shape`."""
    analysis = [
        frequencies(shape, 0).highpass(0)[None],
        *(frequencies(shape, scale).bands(scale, n_orientations, is_complex) for scale in range(n_scales)),
        frequencies(shape, n_scales).lowpass(n_scales)[None],
    ]
    # Taking the real part of a band averages its filter with the conjugate of that filter's mirror image.
    duals = [(stack.conj() + np.roll(stack[:, ::-1, ::-1], 1, axis=(1, 2))) / 2 for stack in analysis]
    places = [np.ix_(*map(_kept, shape, stack.shape[1:])) for stack in duals]
    power = np.zeros(shape)
    for stack, place in zip(duals, places, strict=True):
        power[place] += (np.abs(stack) ** 2).sum(axis=0)
    synthesis = [stack / power[place] for stack, place in zip(duals, places, strict=True)]
    return Bank(*([jax.device_put(x.astype(np.complex64)) for x in side] for side in (analysis, synthesis)))


@functools.partial(jax.jit, static_argnames="is_complex")
def decompose(image: Float[Array, "rows cols"], bank: Bank, is_complex: bool = False) -> list[Array]:
    """One stack of coefficients for each of the bank's stacks of filters."""
    spectrum = jnp.fft.fft2(image)
    stacks = [jnp.fft.ifft2(crop_spectrum(spectrum, stack.shape[1:]) * stack) for stack in bank.analysis]
    return stacks if is_complex else [stack.real for stack in stacks]


@jax.jit
def collapse(stacks: list[Array], bank: Bank) -> Float[Array, "rows cols"]:
    """The inverse of `decompose`."""
    spectra = [
        _pad_spectrum((jnp.fft.fft2(stack.real) * filters).sum(axis=0), stacks[0].shape[1:])
        for stack, filters in zip(stacks, bank.synthesis, strict=True)
    ]
    return jnp.fft.ifft2(sum(spectra)).real


def most_scales(shape: tuple[int, ...]) -> int:
    """The greatest height that leaves a low-pass residual of 4 pixels a side."""
    return max(min(shape).bit_length() - 3, 0)


def steerable_pyramid(
    image: ImageLike, *, n_scales: int | None = None, n_orientations: int = 4, is_complex: bool = False
) -> SteerablePyramid:
    """Split an image of any size by scale and orientation, by default into as many scales as it allows.

    The real and imaginary parts of a complex band are a quadrature pair. Borders wrap around.
    """
    grey = load_image(image)
    most, name = most_scales(grey.shape), "for {}×{} pixels, n_scales".format(*grey.shape)
    n_scales = most if n_scales is None else checked_count(n_scales, name, 0, most)
    checked_count(n_orientations, "n_orientations", 2 if is_complex else 1, MAX_ORIENTATIONS)
    bank = filter_bank(grey.shape, n_scales, n_orientations, is_complex)
    highpass, *bands, lowpass = map(np.asarray, decompose(grey, bank, is_complex))
    return SteerablePyramid(highpass[0].real, tuple(bands), lowpass[0].real)
