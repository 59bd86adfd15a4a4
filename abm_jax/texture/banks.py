"""The filter banks of texton methods: Leung-Malik, MR8 and Winn's."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float

from abm_jax.core.filters import fast_fft_length, orientation_angles
from abm_jax.images import ImageLike, load_image
from abm_jax.parallel import one_core_jit, round_up

RADIUS_PX = 24
N_ORIENTATIONS = 6
MAX_SIDE_PX = 1024
_ELONGATION = 3
_ROW, _COL = np.mgrid[-RADIUS_PX : RADIUS_PX + 1, -RADIUS_PX : RADIUS_PX + 1]

Kernel = Float[np.ndarray, "side side"]


def gaussian(sigma: float) -> Kernel:
    """A round Gaussian that sums to 1."""
    kernel = np.exp(-(_ROW**2 + _COL**2) / (2 * sigma**2))
    return kernel / kernel.sum()


def _balanced(kernel: Kernel) -> Kernel:
    kernel = kernel - kernel.mean()
    return kernel / abs(kernel).sum()


def laplacian(sigma: float) -> Kernel:
    """The Laplacian of a Gaussian."""
    return _balanced((_ROW**2 + _COL**2 - 2 * sigma**2) * gaussian(sigma))


def _derivative(order: int, sigma: float, angle: float, elongation: float = _ELONGATION) -> Kernel:
    """An edge (order 1) or a bar (order 2), turned as the core's Gabors are."""
    across = (_ROW * np.cos(angle) + _COL * np.sin(angle)) / sigma
    along = (_COL * np.cos(angle) - _ROW * np.sin(angle)) / (sigma * elongation)
    return _balanced((-across if order == 1 else across**2 - 1) * np.exp(-(across**2 + along**2) / 2))


def _edges_and_bars(sigmas: Sequence[float]) -> list[Kernel]:
    angles = orientation_angles(N_ORIENTATIONS)
    return [_derivative(order, sigma, angle) for order in (1, 2) for sigma in sigmas for angle in angles]


@functools.cache
def filter_bank(name: str) -> Float[np.ndarray, "filters 49 49"]:
    """The kernels of "lm" (48), "mr8" (38) or "winn" (11, whose first 3 also serve the two colour planes).

    Each has unit L1 norm, and zero mean unless it is a Gaussian. LM's Gaussians have zero mean too.
    """
    if name == "lm":
        sigmas = np.sqrt(2) ** np.arange(1, 5)
        kernels = _edges_and_bars(sigmas[:3].tolist()) + [_balanced(gaussian(sigma)) for sigma in sigmas]
        kernels += [laplacian(times * sigma) for times in (1, 3) for sigma in sigmas]
    elif name == "mr8":
        kernels = [*_edges_and_bars([1, 2, 4]), gaussian(10), laplacian(10)]
    elif name == "winn":
        kernels = [*map(gaussian, [1, 2, 4]), *map(laplacian, [1, 2, 4, 8])]
        kernels += [_derivative(1, sigma, angle, 1) for sigma in (2, 4) for angle in orientation_angles(2)]
    else:
        raise ValueError(f'the bank must be "lm", "mr8" or "winn", not {name!r}')
    bank = np.array(kernels, np.float32)
    bank.flags.writeable = False
    return bank


@functools.lru_cache(maxsize=12)
def _paired_spectra(name: str, side: int) -> Complex[Array, "pairs rows cols"]:
    """Two real filters share each complex transform."""
    bank = filter_bank(name)
    bank = np.pad(bank, [(0, len(bank) % 2), (0, 0), (0, 0)])
    return jnp.asarray(np.fft.fft2(bank[::2] + 1j * bank[1::2], (side, side)).astype(np.complex64))


@one_core_jit
def _convolve(
    padded: Float[Array, "rows cols"], spectra: Complex[Array, "pairs rows cols"]
) -> Complex[Array, "pairs rows cols"]:
    spectrum = jnp.fft.fft2(padded)
    return lax.map(lambda gain: jnp.fft.ifft2(spectrum * gain), spectra)


def mirrored_square(grey: Float[np.ndarray, "rows cols"], margin: int) -> Float[np.ndarray, "side side"]:
    """The image mirrored by `margin` all round, and further to one of a few sizes, which compile once."""
    side = fast_fft_length(round_up(max(grey.shape) + 2 * margin, 32))
    return np.pad(grey.astype(np.float32), [(margin, side - own - margin) for own in grey.shape], "reflect")


def responses_at(
    grey: Float[np.ndarray, "rows cols"], name: str, rows: np.ndarray, cols: np.ndarray
) -> Float[np.ndarray, "*points filters"]:
    """Every kernel of a bank convolved with the image, which is mirrored at its borders, at some pixels."""
    count, reach = len(filter_bank(name)), 2 * RADIUS_PX
    padded = mirrored_square(grey, RADIUS_PX)
    pairs = np.asarray(_convolve(padded, _paired_spectra(name, len(padded))))
    picked = np.take(pairs.reshape(len(pairs), -1), (rows + reach) * len(padded) + cols + reach, axis=1)
    return np.ascontiguousarray(np.moveaxis(picked, 0, -1)).view(np.float32)[..., :count]


def strongest_orientation(responses: Float[np.ndarray, "*points 38"]) -> Float[np.ndarray, "*points 8"]:
    """MR8's eight: each edge's and bar's largest magnitude over orientations, and the two round filters."""
    turns = [abs(responses[..., turn:-2:N_ORIENTATIONS]) for turn in range(N_ORIENTATIONS)]
    return np.concatenate([functools.reduce(np.maximum, turns), responses[..., -2:]], axis=-1)


def filter_responses(image: ImageLike, bank: str = "lm") -> Float[np.ndarray, "responses rows cols"]:
    """The maps of a grey image's responses to a `filter_bank`. Those of "mr8" are its eight maxima."""
    grey = load_image(image)
    if max(grey.shape) > MAX_SIDE_PX:
        raise ValueError(f"the image is over {MAX_SIDE_PX} pixels a side; shrink it, or filter it in pieces")
    responses = responses_at(grey, bank, *np.indices(grey.shape))
    return np.moveaxis(strongest_orientation(responses) if bank == "mr8" else responses, -1, 0)
