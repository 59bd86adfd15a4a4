"""Training, segmenting, saving and scoring, on generated people whose parts are known."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import abm_jax as abm
from abm_jax import datasets, plot, shape
from abm_jax.plot import segmentation as pictures
from abm_jax.shape import factored_training
from abm_jax.shape.parts import medoids
from tests.damage import check_damaged_copies

PEOPLE = datasets.walkers(32)
TRAIN, TEST = PEOPLE[:24], PEOPLE[24:]
HALVES = np.array([0, 1, 1, 1, 2, 1, 2])[np.array(TRAIN.masks)]  # above and below the belt
SMALL = {
    "grid": (24, 12),
    "n_classes": 3,
    "n_colours": 32,
    "n_bands": 1,
    "concentration": 10.0,
}  # plain grounds, any clothes
FACTORED = SMALL | {"n_parts": 2, "n_factors": 4, "n_iterations": 30}


def errors(found, **options):
    return 1 - shape.pixel_accuracies(found, TEST, **options).mean()


@pytest.fixture(scope="module")
def supervised():
    return shape.train_factored(TRAIN, HALVES, **FACTORED)


@pytest.fixture(scope="module")
def parts_model():
    small = {"n_hidden": 80, "n_top": 10, "n_updates": (200, 50, 100), "n_copies": 3, "n_seeds": 12}
    return shape.train_parts(TRAIN, TRAIN, shared_looks=[(2, 5, 6)], **SMALL, **small)


def test_supervised_layers_beat_the_mean_mask(supervised):
    assert errors(supervised.segment(TEST)) < errors(shape.mean_mask(TRAIN, TEST)) / 2


def test_without_masks_two_layers_find_the_shirt_and_the_trousers():
    def worse_part(n_iterations):
        found = shape.train_factored(TRAIN, **FACTORED | {"n_iterations": n_iterations}).segment(TEST)
        clothes = np.array([0, 0, 0, 1, 2, 0, 0])[np.array(TEST.masks)]
        return min(
            score.iou for score in shape.region_scores(found, clothes, {"up": [1], "low": [2]}).values()
        )

    assert worse_part(30) > max(0.6, worse_part(1))


def test_the_machine_beats_its_top_seed(parts_model):
    seeds = errors(parts_model.top_seeds(TEST), parts=True)
    assert seeds < errors(shape.mean_mask(TRAIN, TEST, parts=True), parts=True)
    assert errors(parts_model.segment(TEST, n_chains=4), parts=True) < seeds / 2
    assert errors(parts_model.segment(TEST, n_chains=4, n_superpixels=400), parts=True) < seeds * 0.7


@pytest.mark.parametrize(("name", "options"), [("supervised", {}), ("parts_model", {"n_chains": 4})])
def test_a_saved_model_segments_alike_and_draws_itself(name, options, request, tmp_path, compilations):
    model = request.getfixturevalue(name)
    (before,) = model.segment(TEST[:1], **options)
    model.save(tmp_path / "model.npz")
    compilations.clear()
    after = abm.load(tmp_path / "model.npz").segment(TEST[:1], **options)[0]
    assert (after.probabilities == before.probabilities).all() and not compilations
    after.save(tmp_path / "result.npz")
    assert (abm.load(tmp_path / "result.npz").labels == before.labels).all()
    assert len(after.figure().axes) == 3 and len(model.figure().axes) == 2


def test_a_killed_run_resumes_to_the_same_model(supervised, tmp_path, monkeypatch):
    step, calls = factored_training._em_step, itertools.count()

    def mortal(*arguments):
        if next(calls) == 12:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(factored_training, "_em_step", mortal)
    monkeypatch.setattr("abm_jax.shape.checkpoints.SAVE_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        shape.train_factored(TRAIN, HALVES, checkpoint=tmp_path / "run", **FACTORED)
    resumed = shape.train_factored(TRAIN, HALVES, checkpoint=tmp_path / "run", **FACTORED)
    assert next(calls) == 31
    assert (resumed.layers.loadings == supervised.layers.loadings).all()


def test_photographs_of_any_size_and_kind_are_segmented(supervised, tmp_path):
    colour = TEST.colours[0]
    Image.fromarray((colour * 255).astype(np.uint8)).resize((301, 555)).save(tmp_path / "large.jpg")
    sources = [colour, colour * 255, tmp_path / "large.jpg", colour[::8, ::8, 0], np.zeros((1, 1))]
    found = supervised.segment(sources)
    assert [one.labels.shape for one in found] == [(96, 48), (96, 48), (555, 301), (12, 6), (1, 1)]
    assert (found[0].labels == found[1].labels).mean() > 0.97
    assert all(np.allclose(one.probabilities.sum(axis=0), 1) for one in found)


def test_a_turned_mirrored_box_is_segmented_in_place(supervised):
    colour, truth = TEST.colours[0], np.zeros((90, 150), bool)
    scene = np.full((90, 150, 3), 0.5, np.float32)
    scene[20:68, 30:126], truth[20:68, 30:126] = (np.rot90(a[:, ::-1]) for a in (colour, TEST.masks[0] > 0))
    pose = {"center": (43.5, 77.5), "scale": 1.0, "angle_deg": 90.0, "flipped": True, "stretch": 1.0}
    template = SimpleNamespace(size=(96, 48))  # a box needs no strokes
    box = abm.Detection(score=1.0, elements=(), template=template, **pose)
    (placed,), (alone,) = shape.segment_at(scene, box, supervised), supervised.segment(colour)
    assert (placed.mask[20:68, 30:126] == np.rot90(alone.mask[:, ::-1])).all()
    assert (placed.mask == truth).mean() > 0.97
    assert shape.segment_at(scene, [], supervised) == []


def test_crops_put_the_object_inside_its_margin():
    mask = np.zeros((40, 60), bool)
    mask[0:20, 10:50] = True
    (photo,), (labels,) = shape.object_crops([mask * 1.0], [mask], size=(30, 60), margin=0.25)
    assert (labels == np.pad(np.ones((20, 40)), [(5, 5), (10, 10)])).all()
    assert np.allclose(photo[5:, :, 0], labels[5:])


def test_the_shape_space_is_ordered_and_drawn(supervised):
    sizes = (supervised.layers.loadings**2).sum(axis=(1, 2, 3))
    assert (np.diff(sizes) < 0).all()
    assert np.allclose(supervised.latents.mean(axis=0), 0, atol=1e-4)
    assert supervised.latents.std(axis=0).max() < 1.001
    own = supervised.shape_at(supervised.latents).argmax(axis=1)
    truth = shape.load_masks(HALVES, size=supervised.grid, parts=True)
    assert (own != truth).mean() < 0.7 * (supervised.shape_at([0]).argmax(axis=0) != truth).mean()
    for figure in (
        pictures.shape_space(supervised),
        pictures.layers(supervised),
        pictures.compared({"a": TEST.masks}),
    ):
        assert plot.png_bytes(figure).startswith(b"\x89PNG")


def test_scores_on_a_case_worked_by_hand():
    truth, found = np.array([[0, 0, 1, 1, 2, 2]]), np.array([[0, 1, 1, 2, 2, 2]])
    assert shape.pixel_accuracies([found], [truth]) == [5 / 6]
    assert shape.pixel_accuracies([found], [truth], parts=True) == [4 / 6]
    scores = shape.region_scores([found], [truth], {"first": [1], "both": [1, 2]})
    assert scores == {"first": (1 / 2, 1 / 3), "both": (1, 4 / 5)}


def test_repeated_photographs_stay_on_one_side():
    images = datasets.clutter(10).images
    groups = shape.repeat_groups([*images, abm.images.resize(images[0], (50, 61)), images[1][:, ::-1] / 2])
    assert groups.tolist() == [*range(10), 0, 1]
    for seed in range(10):
        train, test = shape.split_groups(groups, 5, seed=seed)
        assert len(train) == 5 and len(test) == 7 and not set(groups[train]) & set(groups[test])


def test_medoids_are_the_planted_centres(rng):
    centres = rng.integers(3, size=(3, 8, 8))
    copies = np.where(rng.random((5, 3, 8, 8)) < 0.15, 3, centres).reshape(15, 8, 8)
    assert sorted(medoids(np.concatenate([copies, centres]), 3)) == [15, 16, 17]
    assert len(medoids(centres[[0, 0, 1]], 100)) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_factors": 0}, "n_factors"),
        ({"grid": (500, 500)}, "over the limit"),
        ({"shrinkage": np.nan}, "shrinkage"),
        ({"power": 0}, "power"),
        ({"masks": TRAIN.masks[:2], "n_parts": 3}, "numbered up to 6"),
        ({"masks": [np.zeros((96, 48))] * 2}, "empty"),
        ({"masks": [TRAIN.masks[0], TRAIN.masks[1].T]}, "mask 1 is 48×96"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        shape.train_factored(TRAIN[:2], **options)


@pytest.mark.real_data
def test_unseen_horses_are_segmented_better_than_by_the_mean_mask():
    horses = datasets.load("horses", limit=90, max_side_px=128, colour=True)
    train, test = (horses[side] for side in shape.split_groups(shape.repeat_groups(horses), 60))
    accuracy = shape.pixel_accuracies(shape.train_factored(train).segment(test), test).mean()
    assert accuracy > max(0.873, shape.pixel_accuracies(shape.mean_mask(train, test), test).mean())


def test_damaged_files(supervised, parts_model, tmp_path, rng):
    check_damaged_copies(supervised, lambda own: own.segment(TEST[:1], n_sweeps=1), tmp_path, rng)
    check_damaged_copies(parts_model, lambda own: own.top_seeds(TEST[:1]), tmp_path, rng)
    found = supervised.segment(TEST[:1], n_sweeps=1)[0]
    check_damaged_copies(found, lambda own: pictures.painted(own.probabilities) + own.photo, tmp_path, rng)


def test_too_much_is_refused_before_any_photograph_is_read(tmp_path):
    (path := tmp_path / "unreadable.png").touch()
    with pytest.raises(ValueError, match="2,000 photographs × 16,384 cells × 64 colours are over the limit"):
        shape.train_factored([path] * 2000, grid=(128, 128))
