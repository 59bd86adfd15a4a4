"""Time the joint models of shape and appearance: python tests/benchmarks/shape_factored.py

The data are generated, with the counts and settings of the horses' and the pedestrians' notebooks.
The original took about 7 s for each of 100 chains of a pedestrian.
"""

import time

from abm_jax import datasets, shape


def timed(name, call, *, count=1, warm=True):
    """Print the first call's seconds and the second's, the latter for each of `count` photographs."""
    times = []
    for _ in range(1 + warm):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    print(f"{name:48} first call {times[0]:5.1f} s" + (f", then {times[1] / count:.3f} s" if warm else ""))
    return result


def main():
    horses, people = datasets.shapes("horse", n_per_class=191, size_px=160), datasets.walkers(91)
    train, test = horses[:127], horses[127:]
    timed("factored, 127 photographs without masks", lambda: shape.train_factored(train))
    model = timed("factored, 127 photographs with masks", lambda: shape.train_factored(train, train.masks))
    timed("factored, segmenting 64; then for each", lambda: model.segment(test), count=len(test))
    train, test = people[:75], people[75:]
    parts = timed("parts, training on 75 people", lambda: shape.train_parts(train, train.masks), warm=False)
    timed("parts, segmenting 16 by 16 chains; then for each", lambda: parts.segment(test), count=len(test))


if __name__ == "__main__":
    main()
