"""Images of any size, laid out on sheets."""

import numpy as np
from scipy import ndimage

from abm_jax.detection.regions import Framed, Region
from abm_jax.detection.sheets import lay_out


def test_filtering_by_sheets_equals_filtering_the_whole(rng):
    for _ in range(200):
        image, margin = rng.random(rng.integers(1, 70, 2), np.float32), int(rng.integers(1, 5))
        whole, side = Region(0, 0, *image.shape), 2 * margin + 1
        wanted = whole.moved(*rng.integers(-9, 9, 2).tolist()) if rng.random() < 0.5 else whole
        out = Framed(np.zeros(wanted.shape, np.float32), wanted)
        for sheet in lay_out(whole, tuple(rng.integers(5, 40, 2).tolist()), margin):
            part = sheet.within(wanted)
            filtered = ndimage.maximum_filter(part.gather(Framed.mirrored(image, margin), margin), side)
            part.scatter(filtered[margin:-margin, margin:-margin], out)
        expected = np.pad(ndimage.maximum_filter(image, side, mode="mirror"), 9)
        np.testing.assert_array_equal(out.values, Framed(expected, whole.grown(9)).at(wanted))


def test_a_low_last_band_does_not_take_a_whole_one():
    sheets = lay_out(Region(0, 0, 110, 400), (100, 100), 5)
    assert len(sheets) == 5
