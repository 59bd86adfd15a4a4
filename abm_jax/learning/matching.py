"""The search of shared matching pursuit, which filters again only the planes that may hold the best element.

An element's *strength* is the root of its energy at its best move, summed over the images. That is a
seminorm of the residuals, so a subtraction raises it by no more than the strength of what was subtracted.
Each cell of each plane keeps such a ceiling, and a plane is measured again once one of them rivals the best.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Complex, Float, Int

from abm_jax.core.elements import paste, stored, window
from abm_jax.core.filters import fast_fft_length
from abm_jax.core.pooling import greatest
from abm_jax.detection.regions import Region, copy_overlap
from abm_jax.learning.dictionary import Dictionary, atoms, moves
from abm_jax.parallel import one_core_jit, thread_map

_CELL = 8
_UNMOVED_SHARE = 1e-4  # breaks ties towards the element that needs the least movement
_RIDGE = 1e-6  # a DoG has no sine, and the border may cut a pair down to almost one function
_SAFETY = 1.001  # a ceiling's rise covers round-off, and the unmoved share
_HOPE = 0.97  # the next element is sought first among those with this share of the last one's strength


class Pick(NamedTuple):
    """The (plane, row, col) of a shared element, its version in each image, and the coefficients there."""

    element: Int[np.ndarray, " 3"]
    deformed: Int[np.ndarray, "images 3"]
    coefficients: Float[np.ndarray, "images 2"]


class _Tables(NamedTuple):
    """For each plane: its filter's spectrum, the planes to which it may turn, and where its shifts start."""

    gains: Float[Array, "planes fft_rows fft_cols"]
    turns: Int[Array, "planes turns"]
    starts: Int[Array, "planes shifts"]


class _Maps(NamedTuple):
    """Each plane as it was last measured. Rows lie end to end, with the margin that the shifts need."""

    energies: Float[Array, "planes images padded_pixels"]
    pooled: Float[Array, "planes rows cols"]
    strengths: Float[Array, "planes cell_rows cell_cols"]


@functools.partial(one_core_jit, static_argnames="shape")
def _transform(residuals: Float[Array, "images rows cols"], shape: tuple[int, int]) -> Array:
    """The conjugate spectra, whose inverse transform is then a forward one, with no scaling pass."""
    return jnp.fft.fft2(residuals, shape).conj()


@functools.partial(one_core_jit, static_argnames=("size", "shift"), donate_argnums=0)
def _measure(
    maps: _Maps,
    spectra: Complex[Array, "images fft_rows fft_cols"],
    tables: _Tables,
    is_wanted: Bool[Array, " planes"],
    size: tuple[int, int],
    shift: int,
) -> _Maps:
    """Bring the wanted planes up to date."""
    (rows, cols), (n_planes, n_images, n_pixels) = size, maps.energies.shape
    stride = cols + 2 * shift
    length, middle = n_pixels - 2 * shift * (stride + 1), shift * (stride + 1)

    def filter_plane(plane: Array, energies: Array) -> Array:
        def filter_image(image: Array, energies: Array) -> Array:
            spectrum, gain = spectra[image], tables.gains[plane]
            product = lax.complex(spectrum.real * gain, spectrum.imag * gain)
            response = lax.fft(product, lax.FftType.FFT, product.shape)[:rows, :cols]
            energy = jnp.pad(response.real**2 + response.imag**2, shift)
            return paste(energies, energy.reshape(1, 1, -1), (plane, image, 0))

        return lax.fori_loop(0, n_images, filter_image, energies)

    def pool_plane(plane: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        def add_image(image: Array, total: Array) -> Array:
            def line(plane: Array, start: Array | int, length: int) -> Array:
                return window(energies, (plane, image, start), (1, 1, length))[0, 0]

            turned = stored(lambda: greatest(line(other, 0, n_pixels) for other in tables.turns[plane]))
            best = greatest(window(turned, (start,), (length,)) for start in tables.starts[plane])
            return total + best + _UNMOVED_SHARE * line(plane, middle, length)

        total = lax.fori_loop(0, n_images, add_image, jnp.zeros(length, energies.dtype))
        total = jnp.pad(total, (0, 2 * shift)).reshape(rows, stride)[:, :cols]
        total = stored(lambda: jnp.pad(total, [(0, -rows % _CELL), (0, -cols % _CELL)]))
        strips = stored(lambda: greatest(total[first::_CELL] for first in range(_CELL)))
        strengths = jnp.sqrt(greatest(strips[:, first::_CELL] for first in range(_CELL)))
        return paste(so_far[0], total[None], (plane, 0, 0)), paste(so_far[1], strengths[None], (plane, 0, 0))

    def for_each(is_chosen: Array, update: Callable[[Array, Any], Any], start: Any) -> Any:
        chosen = jnp.flatnonzero(is_chosen, size=n_planes)
        return lax.fori_loop(0, is_chosen.sum(), lambda index, state: update(chosen[index], state), start)

    energies = for_each(is_wanted[tables.turns].any(axis=1), filter_plane, maps.energies)
    return _Maps(energies, *for_each(is_wanted, pool_plane, (maps.pooled, maps.strengths)))


def _tables(
    filters: list[np.ndarray], versions: Int[np.ndarray, "planes moves 3"], size: tuple[int, ...], shift: int
) -> _Tables:
    radius = max(map(len, filters)) // 2
    shape = [fast_fft_length(max(side, radius + 1) + radius) for side in size]

    def gain(own: np.ndarray) -> np.ndarray:
        padded = np.pad(own, [(0, side - len(own)) for side in shape])
        centred = np.roll(padded, -(len(own) // 2), axis=(0, 1))
        return np.fft.fft2(centred, norm="forward").real.astype(np.float32)  # it is conjugate-symmetric

    turns = [np.unique(own[:, 0]) for own in versions]
    starts = [np.unique((own[:, 1:] + shift) @ (size[1] + 2 * shift, 1)) for own in versions]
    starts = [np.resize(own, max(map(len, starts))) for own in starts]
    return _Tables(*map(np.array, ([gain(own) for own in filters], turns, starts)))  # type: ignore[arg-type]


class _Family:
    """The planes that one thread measures: a scale of Gabors, or the DoGs. `first` numbers the first."""

    def __init__(self, first: int, tables: _Tables, shape: tuple[int, ...], shift: int, reach: int) -> None:
        count, (n_images, rows, cols) = len(tables.gains), shape
        self.fft_shape, self._size = tables.gains.shape[1:], (rows, cols)
        self._first, self._shift, self._reach = first, shift, reach
        self._magnitudes, self._turns = abs(tables.gains).reshape(count, -1), tables.turns - first
        self._tables = jax.device_put(tables._replace(turns=self._turns))
        cells = -(-np.array([rows, cols]) // _CELL)
        shapes = (n_images, (rows + 2 * shift) * (cols + 2 * shift)), cells * _CELL, cells
        self._maps = _Maps(*jax.device_put([np.zeros((count, *own), np.float32) for own in shapes]))
        self._ceilings, self._is_stale = np.full((count, *cells), np.inf), np.ones((count, *cells), bool)

    def measure(self, spectra: Array, least: float) -> None:
        """Measure the planes that may have a strength of `least` or more where it is not known."""
        is_wanted = (self._is_stale & (self._ceilings >= least)).any(axis=(1, 2))
        if is_wanted.any():
            self._maps = _measure(self._maps, spectra, self._tables, is_wanted, self._size, self._shift)
            self._ceilings[is_wanted] = np.asarray(self._maps.strengths)[is_wanted]
            self._is_stale[is_wanted] = False

    def allow_for(self, change: Float[np.ndarray, "images frequencies"], region: Region) -> None:
        """Raise the ceilings near a region: no response changes by more than Σ |gain| |change|."""
        most = (self._magnitudes @ change.T)[self._turns].max(axis=1)
        top, left, bottom, right = np.maximum(region.grown(self._reach), 0)
        cells = np.s_[:, top // _CELL : -(-bottom // _CELL), left // _CELL : -(-right // _CELL)]
        self._ceilings[cells] += _SAFETY * np.linalg.norm(most, axis=1)[:, None, None]
        self._is_stale[cells] = True

    def known(self) -> Float[np.ndarray, "planes cell_rows cell_cols"]:
        """The strengths that still hold, and 0 for the others."""
        return np.where(self._is_stale, 0, self._ceilings)

    def strongest(self) -> tuple[int, int, int]:
        """The (plane, row, col) of the greatest `known` strength."""
        plane, *cell = np.unravel_index(self.known().argmax(), self._ceilings.shape)
        top, left = np.multiply(cell, _CELL)
        pooled = np.asarray(self._maps.pooled)[plane, top : top + _CELL, left : left + _CELL]
        row, col = divmod(pooled.argmax(), _CELL)
        return int(self._first + plane), int(top + row), int(left + col)

    def best_of(self, versions: Int[np.ndarray, "moves 3"]) -> Int[np.ndarray, "images 3"]:
        """In each image, the version of an element that has the greatest energy."""
        pixels = (versions[:, 1:] + self._shift) @ (self._size[1] + 2 * self._shift, 1)
        energies = np.asarray(self._maps.energies)[versions[:, 0] - self._first, :, pixels]
        return versions[energies.argmax(axis=0)]


def _families(dictionary: Dictionary, shape: tuple[int, ...]) -> Iterator[_Family]:
    """The Gabors' families share a transform and a program. The DoGs are apart, so as to slow no Gabor."""
    filters, versions, n_gabors = dictionary.filters(), moves(dictionary), dictionary.n_gabors
    for first, stop, count in (
        (0, n_gabors, dictionary.n_orientations),
        (n_gabors, len(filters), len(filters)),
    ):
        if first == stop:
            continue
        shift = int(abs(versions[first:stop, :, 1:]).max())
        tables = _tables(filters[first:stop], versions[first:stop], shape[1:], shift)
        for start in range(0, stop - first, count):
            own = _Tables(*(table[start : start + count] for table in tables))
            radius = max(map(len, filters[first + start :][: len(own.gains)])) // 2
            yield _Family(first + start, own, shape, shift, radius + shift)


class MatchingPursuit:
    """Takes shared elements out of `residuals`, in place, one at each `step`."""

    def __init__(self, residuals: Float[np.ndarray, "images rows cols"], dictionary: Dictionary) -> None:
        self.residuals, self._atoms, self._moves = residuals, atoms(dictionary), moves(dictionary)
        self._radii = [len(own) // 2 for own in dictionary.filters()]
        self._families = list(_families(dictionary, residuals.shape))
        shapes = {family.fft_shape for family in self._families}
        self._spectra = {shape: _transform(residuals, shape).block_until_ready() for shape in shapes}
        self._hope = 0.0

    def _measure(self, hope: float) -> float:
        """The greatest known strength, once every rival that may reach `hope` has been measured."""

        def known() -> float:
            return max(own.known().max() for own in self._families)

        least = max(known(), hope)
        thread_map(lambda own: own.measure(self._spectra[own.fft_shape], least), self._families)
        return known()

    def _subtract(self, deformed: Int[np.ndarray, "images 3"], region: Region) -> np.ndarray:
        """Take away each residual's projection on what its image holds of its pair; give the coefficients."""
        cut = np.zeros((len(deformed), *region.shape), np.complex64)
        for own, (plane, row, col) in zip(cut, deformed, strict=True):
            atom = self._atoms[plane]
            copy_overlap(atom, Region(row, col, row + 1, col + 1).grown(len(atom) // 2), own, region)
        pairs = np.stack([cut.real, cut.imag], axis=1).reshape(len(cut), 2, -1)
        residuals = self.residuals[:, region.top : region.bottom, region.left : region.right]
        gram = pairs @ pairs.mT + _RIDGE * np.eye(2, dtype=pairs.dtype)
        coefficients = np.linalg.solve(gram, pairs @ residuals.reshape(len(cut), -1, 1))
        residuals -= (coefficients.mT @ pairs).reshape(residuals.shape)
        return coefficients[..., 0]

    def _transform_again(self, fft_shape: tuple[int, ...], region: Region) -> None:
        before, self._spectra[fft_shape] = self._spectra[fft_shape], _transform(self.residuals, fft_shape)
        change = abs(np.asarray(self._spectra[fft_shape]) - np.asarray(before)).reshape(len(before), -1)
        for family in self._families:
            if family.fft_shape == fft_shape:
                family.allow_for(change, region)

    def step(self) -> Pick:
        """Select one element, move it in each image, and subtract it there."""
        strength = self._measure(self._hope)
        if strength <= self._hope:
            strength = self._measure(0.0)
        self._hope = _HOPE * strength
        family = max(self._families, key=lambda own: own.known().max())
        plane, row, col = element = family.strongest()
        deformed = family.best_of(self._moves[plane] + (0, row, col))
        corners = *deformed[:, 1:].min(axis=0), *deformed[:, 1:].max(axis=0) + 1
        region = (
            Region(*corners).grown(self._radii[plane]).clipped_to(Region(0, 0, *self.residuals.shape[1:]))
        )
        coefficients = self._subtract(deformed, region)
        thread_map(functools.partial(self._transform_again, region=region), list(self._spectra))
        return Pick(np.array(element, np.int32), deformed.astype(np.int32), coefficients)
