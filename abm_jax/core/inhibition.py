"""Which elements overlap, and so explain each other away."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, UInt32

from abm_jax.core.config import Config
from abm_jax.core.filters import gabor_bank
from abm_jax.core.pooling import moves

WORD_BITS = 32


@functools.cache
def overlap_masks(config: Config) -> Bool[np.ndarray, "orientations orientations side side"]:
    """`masks[a, b]` is true at the offsets from an element of orientation a at which one of b overlaps it."""
    bank = gabor_bank(config)
    side = 2 * bank.shape[-1] - 1
    spectra = np.fft.rfft2(np.stack([bank.real, bank.imag], axis=1), (side, side))

    def squared_products(pair: np.ndarray) -> np.ndarray:
        return (np.fft.irfft2(pair[:, None] * spectra[:, None].conj(), (side, side)) ** 2).sum(axis=(1, 2))

    masks = np.fft.fftshift([squared_products(pair) >= config.overlap for pair in spectra], axes=(2, 3))
    centre = side // 2
    reach = np.abs(np.argwhere(masks)[:, 2:] - centre).max()
    near = slice(centre - reach, centre + reach + 1)
    return masks[:, :, near, near]


class Inhibition(NamedTuple):
    """What choosing an element does to SUM1, packed for the pursuit.

    Attributes:
        survivors: For each orientation and move, a patch about the unmoved element whose bits
            say which orientations are left standing at each pixel.
        radius: Half size of that patch.
        turn_reach: No orientation further than this from the unmoved element's is touched.
    """

    survivors: UInt32[np.ndarray, "orientations moves words side side"]
    radius: int
    turn_reach: int


@functools.cache
def inhibition(config: Config) -> Inhibition:
    """Pack the overlap masks, moved by every allowed move, into bits over the orientations."""
    masks, count, shift = overlap_masks(config), config.n_orientations, config.max_shift
    words = np.zeros((count, -(-count // WORD_BITS), *masks.shape[2:]), np.uint32)
    for other in range(count):
        words[:, other // WORD_BITS] |= masks[:, other].astype(np.uint32) << (other % WORD_BITS)
    words = np.pad(words, [(0, 0), (0, 0), (shift, shift), (shift, shift)])
    killed = [[np.roll(words[turned], step, axis=(1, 2)) for turned, *step in own] for own in moves(config)]
    apart = np.subtract(*np.nonzero(masks.any(axis=(2, 3)))) % count
    turn_reach = int(np.minimum(apart, count - apart).max()) + config.max_turn
    return Inhibition(~np.array(killed), words.shape[-1] // 2, turn_reach)
