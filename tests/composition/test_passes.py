"""The dynamic programme against enumeration, which shares none of its geometry or its sums."""

import itertools

import numpy as np
import pytest

import abm_jax as abm
from abm_jax.composition import Composite, Freedom, Part, Scene, scene, split
from abm_jax.composition.layout import composed
from abm_jax.core.poses import pose_matrix

TREES = {
    "star": [None, None, None],
    "chain": [None, "0", "1"],
    "fork": [None, "0", "0"],
    "child before its parent": ["1", None, None],
}


def random_template(rng, count=4, side=9):
    rows, cols = rng.integers(side, size=(2, count))
    return abm.Template(
        orientations=rng.integers(16, size=count),
        rows=rows,
        cols=cols,
        mean_responses=np.ones(count),
        weights=rng.uniform(-0.3, 1.5, count),
        log_z=rng.uniform(0, 2, count),
        size=(side, side),
    )


def random_model(rng, parents, step, cost):
    """Quarter turns and joints on the grid need no rounding, so the enumeration can be plain geometry."""
    freedom = Freedom(max_shift_px=step, angles_deg=(0, 90), cost=cost)
    parts = []
    for index, parent in enumerate(parents):
        joint = 15 + step * rng.integers(-3, 4, 2)
        own = {"center": joint + rng.integers(-5, 6, 2), "joint": joint, "parent": parent}
        parts.append(Part(name=str(index), template=random_template(rng), freedom=freedom, **own))
    return Composite(parts=parts, size=(31, 31), step_px=step)


def enumerated(model, max1, anchor):
    """The best total over every combination of the parts' moves, and the parts' centres in it."""
    step, cost, parts = model.step_px, model.parts[0].freedom.cost, {part.name: part for part in model.parts}
    turns = [np.eye(2, dtype=int), np.array([[0, -1], [1, 0]])]
    moves = list(itertools.product([-1, 0, 1], [-1, 0, 1], [0, 1]))
    padded = np.pad(max1, [(0, 0), (80, 80), (80, 80)])

    def placed(name, chosen, point):
        part, (down, right, turn) = parts[name], chosen[name]
        home = (
            np.add(part.joint, anchor) - 15
            if part.parent is None
            else placed(part.parent, chosen, part.joint)
        )
        return home + step * np.array([down, right]) + np.subtract(point, part.joint) @ turns[turn].T

    def total(chosen):
        score = -cost * sum(np.abs(move).sum() for move in chosen.values())
        for name, part in parts.items():
            own = part.template
            rows, cols = (
                placed(name, chosen, np.column_stack(own.elements[1:]) - 4 + part.center).astype(int).T
            )
            responses = padded[(own.orientations + 8 * chosen[name][2]) % 16, rows + 80, cols + 80]
            score += (own.weights * responses - own.log_z).sum()
        return score

    best = max(
        (dict(zip(parts, each, strict=True)) for each in itertools.product(moves, repeat=3)), key=total
    )
    return total(best), [placed(name, best, part.center) for name, part in parts.items()]


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(1).random((80, 80), np.float32)


@pytest.mark.parametrize(
    ("tree", "step", "cost"), list(zip(TREES, [1, 3, 2, 2], [0.1, 0.2, 0.5, 0.01], strict=True))
)
def test_the_tree_is_solved_as_enumeration_solves_it(noise, tree, step, cost):
    model = random_model(np.random.default_rng(step), TREES[tree], step, cost)
    maps, max1 = Scene(noise).maps(model), np.asarray(abm.max1(abm.sum1(noise)))
    peak = np.array(np.unravel_index(maps.sum3.argmax(), maps.sum3.shape))
    score, centres = enumerated(model, max1, step * peak)
    assert maps.sum3.max() == pytest.approx(score, abs=0.01)
    assert maps.best.score == pytest.approx(score, abs=0.01)
    np.testing.assert_allclose([fit.center for fit in maps.best.fits], centres)
    # In the corner, most of the model lies outside the photograph.
    assert maps.sum3[0, -1] == pytest.approx(enumerated(model, max1, (0, 79 // step * step))[0], abs=0.01)
    roots = [maps.max2[part.name] for part in model.parts if part.parent is None]
    np.testing.assert_allclose(maps.sum3, sum(roots), atol=1e-3)


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("step", [1, 3])
def test_parts_that_cannot_move_give_the_flat_sum2(noise, face_template, step, flipped):
    rigid, pose = (
        split(face_template, rows=[33], cols=[20, 51], max_shift_px=0, step_px=step),
        abm.Pose(flipped=flipped),
    )
    flat = np.asarray(abm.sum2(abm.max1(abm.sum1(noise)), face_template, pose=pose))
    np.testing.assert_allclose(Scene(noise).maps(rigid, pose=pose).sum3, flat[::step, ::step], atol=0.02)
    assert sorted(zip(*rigid.flat.elements, strict=True)) == sorted(zip(*face_template.elements, strict=True))


def test_many_versions_and_elements_give_the_best_of_the_single_ones(noise, rng):
    template, angles, kept = random_template(rng, count=130, side=31), np.arange(-170, 180, 10), Scene(noise)

    def sum3(angles_deg):
        part = Part(name="all", template=template, center=(15, 15), freedom=Freedom(angles_deg=angles_deg))
        return kept.maps(Composite(parts=[part], size=(31, 31))).sum3

    np.testing.assert_allclose(sum3(angles), np.max([sum3(angle) for angle in angles], axis=0), atol=1e-3)


def test_pieces_and_unkept_maps_find_what_one_page_finds(lollipop, draw_lollipop, monkeypatch):
    photo, search = draw_lollipop(50, 61, 20), {"scales": [0.9, 1], "flip": True}
    whole = Scene(photo).best(lollipop, **search)
    monkeypatch.setattr(scene, "_PAGE_SIDE", 50)
    (pieced,) = abm.detect(photo, lollipop, threshold=-np.inf, max_detections=1, **search)
    assert pieced.score == pytest.approx(whole.score, abs=0.02)
    assert pieced.center == pytest.approx(whole.center)


def test_composed_poses_multiply_as_their_matrices_do(rng):
    for _ in range(20):
        outer = abm.Pose(rng.uniform(0.5, 2), rng.uniform(-180, 180), rng.random() < 0.5)
        inner = abm.Pose(rng.uniform(0.5, 2), rng.uniform(-180, 180), rng.random() < 0.5, rng.uniform(0.5, 2))
        np.testing.assert_allclose(
            pose_matrix(composed(outer, inner)), pose_matrix(outer) @ pose_matrix(inner), atol=1e-6
        )
