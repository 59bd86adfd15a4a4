import numpy as np

from abm_jax.detection.suppression import suppress


def test_thousands_of_boxes_with_tied_scores_against_the_definition(rng):
    corners = rng.integers(0, 900, (5000, 2))
    boxes = np.hstack([corners, corners + rng.integers(40, 120, (5000, 2))]).astype(float)
    scores, rows = rng.normal(size=5000).round(1), boxes.tolist()

    def clash(first, second):
        shared = (max(min(first[i + 2], second[i + 2]) - max(first[i], second[i]), 0) for i in (0, 1))
        smaller = min((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
        return next(shared) * next(shared) > 0.25 * smaller

    kept = []
    for index in sorted(range(5000), key=lambda index: -scores[index]):
        if not any(clash(rows[index], rows[other]) for other in kept):
            kept.append(index)
    assert suppress(scores, boxes, 0.25, None) == kept
    assert suppress(scores, boxes, 0.25, 7) == kept[:7]
