"""Each kind of saved file either opens as something usable, or is refused by its name."""

import numpy as np
import pytest
from skimage import data

import abm_jax as abm
from abm_jax import texture
from abm_jax.texture.descriptors import DESCRIPTORS, N_FEATURES, grid_points
from tests.damage import check_damaged_copies

GRASS = data.grass()[:48, :48]
CROPS, LABELS = [GRASS, GRASS.T, data.brick()[:48, :48], data.brick()[48:96, :48]], list("aabb")
HISTOGRAMS = np.random.default_rng(0).random((4, 6))


def classifier():
    words = texture.BagOfWords("patch", n_words=8, n_levels=2)
    return texture.TextureClassifier(words, merger=texture.WordMerger(5)).fit(CROPS, LABELS)


def sketchability():
    places = np.array([3, 9])
    strokes = dict.fromkeys(["orientations", "rows", "cols", "scores", "generic_scores"], places)
    labels = np.zeros(GRASS.shape, np.uint8)
    return texture.Sketchability(
        image=GRASS / 255, **strokes, threshold=5.0, labels=labels, config=abm.Config()
    )


KINDS = {
    "Laplacian": (lambda: texture.laplacian_pyramid(GRASS, n_levels=2), lambda own: own.reconstruct()),
    "steerable": (lambda: texture.steerable_pyramid(GRASS, n_scales=1), lambda own: own.reconstruct()),
    "sample": (lambda: texture.heeger_bergen(0 * GRASS), lambda own: own.save_image("new.png")),
    "stimulus": (texture.parity_field, lambda own: own.image[own.region]),
    "sketchability": (sketchability, lambda own: (own.rows[own.is_sketch], own.image + own.labels)),
    "classifier": (classifier, lambda own: own.predict(CROPS[:1])),
    "neighbours": (
        lambda: texture.ChiSquareNeighbours().fit(HISTOGRAMS, LABELS),
        lambda own: own.predict(HISTOGRAMS),
    ),
    "Gaussian": (
        lambda: texture.GaussianClasses().fit(HISTOGRAMS, LABELS),
        lambda own: own.predict(HISTOGRAMS),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_copies(kind, tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make, use = KINDS[kind]
    check_damaged_copies(make(), use, tmp_path, rng)


def test_the_refusal_names_the_field(tmp_path):
    model = texture.ChiSquareSVM().fit(HISTOGRAMS, LABELS)
    model.votes_ = model.votes_[1:]
    model.save(tmp_path / "svm.npz")
    with pytest.raises(ValueError, match=r"svm.npz.*votes_ has the shape \(3, 2\).*images should be 4"):
        abm.load(tmp_path / "svm.npz")


@pytest.mark.parametrize("name", DESCRIPTORS)
def test_the_lengths_that_files_are_held_to_are_the_descriptors(name):
    picture = abm.load_image(GRASS)
    assert DESCRIPTORS[name](picture, grid_points(picture.shape, 24)).shape == (4, N_FEATURES[name])
