"""The active basis model as a practitioner would write it today: SciPy FFT, OpenCV and Numba.

This is the stated speed baseline and an implementation independent of abm_jax.
It follows docs/model.md at the default settings, except that it keeps the authors' 12-pixel margin
and rounds centres to whole pixels. Arrays are (orientation, row, column).
"""

import cv2
import numba
import numpy as np
from scipy import fft, signal

ORIENTATIONS, SCALE, HALF, WINDOW, SATURATION = 16, 0.7, 8, 43, 6.0
SHIFT, OVERLAP, FLOOR = 3, 0.1, 0.01
ANGLES = np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS


def gabor_bank():
    row, col = np.mgrid[-HALF : HALF + 1, -HALF : HALF + 1]
    cos, sin = np.cos(ANGLES)[:, None, None], np.sin(ANGLES)[:, None, None]
    across, along = (row * cos + col * sin) / SCALE, (col * cos - row * sin) / SCALE
    envelope = np.exp(-(4 * across**2 + along**2) / 100) * (row**2 + col**2 <= HALF**2)
    pair = envelope * np.stack([np.cos(across), np.sin(across)])

    def total(x):
        return x.sum((-2, -1), keepdims=True)

    pair -= envelope * total(pair) / total(envelope)
    pair /= np.sqrt(total(pair**2))
    return pair[0] + 1j * pair[1]


def overlap_masks(bank):
    """masks[a, b] is true at the offsets where element a, at the centre, explains away b."""
    parts = [(f.real, f.imag) for f in bank]

    def energy(a, b):
        return sum(signal.correlate(x, y) ** 2 for x in a for y in b)

    return np.array([[energy(a, b) >= OVERLAP for b in parts] for a in parts])


def perturbations():
    """(orientation, row offset, column offset) of each element's moves, the smallest first."""
    steps = sorted(range(-SHIFT, SHIFT + 1), key=abs)
    return np.array(
        [
            [
                ((o + turn) % ORIENTATIONS, round(d * np.cos(a)), round(d * np.sin(a)))
                for d in steps
                for turn in (0, -1, 1)
            ]
            for o, a in enumerate(ANGLES)
        ]
    )


BANK = gabor_bank()
MASKS, MOVES = overlap_masks(BANK), perturbations()
_spectra = {}


def sum1(image):
    rows, cols = image.shape
    padded = np.pad((image - image.mean(dtype=float)).astype(np.float32), HALF, mode="reflect")
    shape = tuple(fft.next_fast_len(n) for n in padded.shape)
    if shape not in _spectra:
        _spectra[shape] = fft.fft2(BANK.astype(np.complex64), shape)
    response = fft.ifft2(fft.fft2(padded, shape) * _spectra[shape], workers=-1, overwrite_x=True)
    energy = np.abs(response[:, 2 * HALF : 2 * HALF + rows, 2 * HALF : 2 * HALF + cols])
    energy *= energy
    average = cv2.blur(energy.mean(0), (WINDOW, WINDOW))
    energy *= 1 / (SATURATION * np.maximum(average, FLOOR * average.max() + 1e-20))
    np.tanh(energy, out=energy)
    energy *= SATURATION
    return energy


def max1(maps):
    pooled = np.empty_like(maps)
    for o in range(ORIENTATIONS):
        segment = np.zeros((2 * SHIFT + 1,) * 2, np.uint8)
        segment[SHIFT + MOVES[o, :, 1], SHIFT + MOVES[o, :, 2]] = 1
        turned = cv2.max(cv2.max(maps[o - 1], maps[o]), maps[(o + 1) % ORIENTATIONS])
        cv2.dilate(turned, segment, dst=pooled[o])
    return pooled


@numba.njit(inline="always")
def _best_move(maps, moves, row, col):
    best, value = 0, np.float32(-1)
    for k in range(len(moves)):
        response = maps[moves[k, 0], row + moves[k, 1], col + moves[k, 2]]
        if response > value:
            best, value = k, response
    return best, value


@numba.njit(parallel=True)
def _explain_away(sums, maxes, element, moves, masks, reach):
    """Inhibit around each image's own perturbed element, then pool again where it may matter."""
    o, row, col = element
    count, rows, cols = sums.shape[1:]
    centre = masks.shape[-1] // 2
    for m in numba.prange(len(sums)):
        best, value = _best_move(sums[m], moves[o], row, col)
        if value <= 0:
            continue
        a, r0, c0 = moves[o, best, 0], row + moves[o, best, 1], col + moves[o, best, 2]
        for turn in range(-1, 2):
            b = (a + turn) % count
            for r in range(max(r0 - reach, 0), min(r0 + reach + 1, rows)):
                for c in range(max(c0 - reach, 0), min(c0 + reach + 1, cols)):
                    if masks[a, b, centre + r - r0, centre + c - c0]:
                        sums[m, b, r, c] = 0
        for turn in range(-2, 3):
            b = (a + turn) % count
            for r in range(max(r0 - reach - SHIFT, SHIFT), min(r0 + reach + SHIFT + 1, rows - SHIFT)):
                for c in range(max(c0 - reach - SHIFT, SHIFT), min(c0 + reach + SHIFT + 1, cols - SHIFT)):
                    maxes[m, b, r, c] = _best_move(sums[m], moves[b], r, c)[1]


def learn(images, n_elements):
    """Return one row per element: orientation, row, column and mean response."""
    sums = np.stack([sum1(image) for image in images])
    maxes = np.stack([max1(maps) for maps in sums])
    pooled = maxes.sum(0)
    reach = int(np.abs(np.argwhere(MASKS)[:, 2:] - 2 * HALF).max())
    margin, changed, elements = HALF + SHIFT + 1, reach + 2 * SHIFT, []
    for _ in range(n_elements):
        inner = pooled[:, margin:-margin, margin:-margin]
        o, row, col = np.add(np.unravel_index(inner.argmax(), inner.shape), (0, margin, margin))
        elements.append((o, row, col, pooled[o, row, col] / len(sums)))
        _explain_away(sums, maxes, (o, row, col), MOVES, MASKS, reach)
        rows, cols = (slice(max(x - changed, 0), x + changed + 1) for x in (row, col))
        for b in np.arange(o - 3, o + 4) % ORIENTATIONS:
            pooled[b, rows, cols] = maxes[:, b, rows, cols].sum(0)
    return np.array(elements)


@numba.njit(parallel=True, fastmath=True)
def _sum2(padded, placed, weights, rows, cols):
    scores = np.zeros((rows, cols), np.float32)
    for r in numba.prange(rows):
        line = scores[r]
        for i in range(len(weights)):
            o, dr, dc = placed[i]
            source = padded[o, r + dr, dc : dc + cols]
            for c in range(cols):
                line[c] += weights[i] * source[c]
    return scores


def detect(image, elements, weights, size, scales, turns, flips):
    """Return the best (weighted sum, row, column, scale); turns are in orientation steps."""
    o, row, col = elements[:, 0], elements[:, 1] - size[0] // 2, elements[:, 2] - size[1] // 2
    pad, poses, found = int(np.hypot(row, col).max()) + 1, [], []
    for turn in turns:
        for flip in flips:
            at = (row + 1j * flip * col) * np.exp(1j * np.pi * turn / ORIENTATIONS)
            placed = [(flip * o + turn) % ORIENTATIONS, at.real + pad, at.imag + pad]
            poses.append(np.rint(placed).T.astype(np.int64))
    for scale in scales:
        level = cv2.resize(image, None, fx=1 / scale, fy=1 / scale)
        padded = np.pad(max1(sum1(level)), ((0, 0), (pad, pad), (pad, pad)))
        for placed in poses:
            scores = _sum2(padded, placed, weights.astype(np.float32), *level.shape)
            _, top, _, (c, r) = cv2.minMaxLoc(scores)
            found.append((top, r * scale, c * scale, scale))
    return max(found)
