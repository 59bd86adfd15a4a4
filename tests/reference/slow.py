"""The model as plain loops over its formulas, sharing no code with the package."""

import functools

import numpy as np
from scipy import ndimage, signal


@functools.cache
def filters(config):
    h, s, pairs = round(12 * config.scale), config.scale, []
    row, col = np.mgrid[-h : h + 1, -h : h + 1]
    for o in range(config.n_orientations):
        a = np.pi * o / config.n_orientations
        u, v = (row * np.cos(a) + col * np.sin(a)) / s, (col * np.cos(a) - row * np.sin(a)) / s
        g = np.where(row**2 + col**2 <= h**2, np.exp(-(4 * u**2 + v**2) / 100), 0)
        even, odd = g * np.cos(u), g * np.sin(u)
        even = even - g * even.sum() / g.sum()
        pairs.append((even / np.linalg.norm(even), odd / np.linalg.norm(odd)))
    return pairs


def sum1(image, config):
    padded = np.pad(image.astype(float), round(12 * config.scale), mode="reflect")
    energy = np.array(
        [sum(signal.correlate(padded, f, "valid") ** 2 for f in pair) for pair in filters(config)]
    )
    local = ndimage.uniform_filter(energy.mean(0), 2 * config.window_radius + 1, mode="mirror")
    r = energy / np.maximum(local, config.floor * local.max())
    return config.saturation * (2 / (1 + np.exp(-2 * r / config.saturation)) - 1)


def moves(o, config):
    a = np.pi * o / config.n_orientations
    for d in sorted(range(-config.max_shift, config.max_shift + 1), key=abs):
        for turn in sorted(range(-config.max_turn, config.max_turn + 1), key=abs):
            yield (o + turn) % config.n_orientations, round(d * np.cos(a)), round(d * np.sin(a))


def shifted(plane, down, right):
    """plane[r + down, c + right], and 0 outside."""
    return ndimage.shift(plane, (-down, -right), order=0)


def max1(maps, config):
    s, (_, rows, cols) = config.max_shift, maps.shape
    padded = np.pad(maps, [(0, 0), (s, s), (s, s)])
    return np.array(
        [
            np.max([padded[p, s + r : s + r + rows, s + c : s + c + cols] for p, r, c in moves(o, config)], 0)
            for o in range(len(maps))
        ]
    )


def best_move(maps, o, row, col, config):
    options = [(p, row + r, col + c) for p, r, c in moves(o, config)]
    values = [maps[at] if 0 <= at[1] < maps.shape[1] and 0 <= at[2] < maps.shape[2] else 0 for at in options]
    return options[int(np.argmax(values))], max(values)


@functools.cache
def overlapping(a, config):
    """(orientation, row offset, column offset) of all that overlap an element of orientation a."""
    bank = filters(config)
    squares = np.array([sum(signal.correlate(x, y) ** 2 for x in bank[a] for y in pair) for pair in bank])
    return np.argwhere(squares >= config.overlap) - (0, squares.shape[1] // 2, squares.shape[2] // 2)


def pooled(maps, weights, config):
    return sum(weight * max1(one, config) for weight, one in zip(weights, maps, strict=True))


def explain_away(maps, element, config):
    for one in maps:
        (a, row, col), value = best_move(one, *element, config)
        if value > 0:
            at = overlapping(a, config) + np.array([0, row, col])
            one[tuple(at[((at >= 0) & (at < one.shape)).all(axis=1)].T)] = 0


def sum2(max1_maps, template):
    middle = np.array(template.size) // 2
    terms = zip(
        template.orientations, template.rows, template.cols, template.weights, template.log_z, strict=True
    )
    return sum(w * shifted(max1_maps[o], r - middle[0], c - middle[1]) - z for o, r, c, w, z in terms)
