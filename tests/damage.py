"""Damaged copies of the saved models of texture, shape and parsing."""

import io
import json

import numpy as np

import abm_jax as abm
from tests.test_fuzzed_files import ROUNDS, refusals, with_an_odd_value, with_odd_bytes

ODD_ARRAYS = [
    lambda array: array[:0],
    lambda array: array[1:],
    lambda array: array[..., 1:],
    lambda array: array[None],
    lambda array: array.T,
    lambda array: array.astype(str),
    lambda array: array.astype(complex),
    lambda array: np.full(array.shape, np.nan),
    lambda array: np.full(array.shape, 1000, array.dtype.kind.replace("u", "i").replace("b", "i")),
    lambda array: -array,
]


def damaged_archives(path, rng, count):
    """Copies with odd bytes, or with an odd value in the header, or with one array odd or missing."""
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(str(arrays.pop("header")))
    for _ in range(count):
        own_header, own, name = header, dict(arrays), rng.choice([*arrays] or [""])
        if (kind := rng.random()) < 0.1:
            yield with_odd_bytes(path.read_bytes(), rng)
            continue
        if kind < 0.5 or not name:
            own_header = with_an_odd_value(header, rng)
        elif kind < 0.55 or own[name].dtype.kind in "Ub":
            del own[name]
        else:
            own[name] = ODD_ARRAYS[rng.integers(len(ODD_ARRAYS))](own[name])
        np.savez(buffer := io.BytesIO(), header=json.dumps(own_header), **own)
        yield buffer.getvalue()


def check_damaged_copies(model, use, folder, rng, count=ROUNDS // 10):
    """The model's file opens, and each damaged copy can either be used or is refused by its name."""

    def read(path):
        loaded = abm.load(path)
        assert repr(loaded)
        use(loaded)

    model.save(whole := folder / "WHOLE.NPZ")
    read(whole)
    assert refusals(folder / "damaged.npz", read, damaged_archives(whole, rng, count))
