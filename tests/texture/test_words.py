"""Filter banks, descriptors and bags of words."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, spatial
from skimage import data
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import LinearSVC

import abm_jax as abm
from abm_jax import plot, texture
from abm_jax.binning import nearest_centres
from abm_jax.texture import descriptors, words


def crops(side):
    """Crops of three textures, from the top for training and from the bottom for testing."""
    pebbles = ndimage.zoom(data.gravel()[:170, :170], 3, order=1)
    photos = {"brick": data.brick(), "grass": data.grass(), "pebbles": pebbles}
    train, test = (
        [photo[top:, left:][: side + 3, :side] for photo in photos.values() for left in range(0, 400, 100)]
        for top in (100, 300)
    )
    return train, test, np.repeat(list(photos), 4)


@pytest.fixture(scope="module")
def materials():
    return crops(60)


@pytest.mark.parametrize(("name", "count", "n_gaussians"), [("lm", 48, 0), ("mr8", 38, 1), ("winn", 11, 3)])
def test_banks_are_normalised(name, count, n_gaussians):
    bank = texture.filter_bank(name)
    assert bank.shape == (count, 49, 49) and plot.textons.kernels(bank).images
    np.testing.assert_allclose(abs(bank).sum(axis=(1, 2)), 1, atol=1e-5)
    assert (abs(bank.sum(axis=(1, 2))) > 1e-5).sum() == n_gaussians


def test_responses_are_convolutions(rng):
    image, bank = rng.random((31, 58)).astype(np.float32), texture.filter_bank("lm")
    responses = texture.filter_responses(image)
    for index in (1, 20, 47):
        expected = ndimage.convolve(image, bank[index], mode="mirror")
        np.testing.assert_allclose(responses[index], expected, atol=1e-5)


def test_mr8_ignores_a_quarter_turn(rng):
    image = rng.random((50, 61))
    turned = np.rot90(texture.filter_responses(np.rot90(image), "mr8"), -1, axes=(1, 2))
    assert len(turned) == 8
    np.testing.assert_allclose(turned, texture.filter_responses(image, "mr8"), atol=1e-5)


def test_dense_sift_finds_the_same_places_alike_as_the_library_does():
    image = abm.load_image(ndimage.gaussian_filter(data.grass()[:63, :60], 1.5))
    points = descriptors.grid_points(image.shape, 4)
    inner = (np.minimum(*points[:2]) > 10) & (np.maximum(*points[:2]) < 50)
    ours, theirs = (descriptors.DESCRIPTORS[name](image, points)[inner] for name in ("dense-sift", "sift"))
    assert np.corrcoef(spatial.distance.pdist(ours), spatial.distance.pdist(theirs))[0, 1] > 0.8


def test_interest_points_lie_on_blobs():
    image = np.zeros((60, 90))
    image[20, 70] = image[41, 30] = 1
    rows, cols, _ = descriptors.interest_points(ndimage.gaussian_filter(image, 2))
    assert {(20, 70), (41, 30)} <= set(zip(rows.tolist(), cols.tolist(), strict=True))


def test_pyramid_histograms_count_words_by_cell():
    places = np.array([[0.1, 0.1], [0.1, 0.9], [0.9, 0.9], [0.8, 0.7]])
    histogram = words.pyramid_histogram(np.array([0, 1, 1, 1]), places, 2, 2)
    np.testing.assert_allclose(8 * histogram, [1, 3, 1, 0, 0, 1, 0, 0, 0, 2])
    deep = words.pyramid_histogram(np.array([0, 1, 1, 1]), places, 2, 3)
    assert [part.sum() for part in np.split(deep, [2, 10])] == [0.25, 0.25, 0.5]


def test_the_nearest_word_is_nearest(rng):
    vectors, vocabulary = rng.normal(size=(1500, 5)), rng.normal(size=(9, 5))
    expected = spatial.distance.cdist(vectors, vocabulary).argmin(axis=1)
    np.testing.assert_array_equal(nearest_centres(vectors, vocabulary), expected)


@pytest.mark.parametrize(
    ("descriptor", "sampling"),
    [*((name, "grid") for name in descriptors.DESCRIPTORS), ("sift", "interest"), ("patch", "interest")],
)
def test_every_descriptor_tells_materials_apart(materials, descriptor, sampling):
    train, test, labels = materials if sampling == "grid" else crops(100)  # interest points are sparse
    bag = texture.BagOfWords(
        descriptor, sampling=sampling, n_words=12, step_px=6 if descriptor == "sift" else 2
    )
    model = texture.TextureClassifier(bag).fit(train, labels)
    assert model.score(test, labels) >= 0.75
    assert model.words_.transform([np.zeros((63, 60))]).sum() == pytest.approx(int(sampling == "grid"))


def test_winns_bank_sees_colour(rng, tmp_path):
    colours = [(0.6, 0.3, 0.3), (0.3, 0.453, 0.3)] * 3  # equal as greys
    for index, colour in enumerate(colours):
        pixels = 255 * (colour + 0.1 * rng.random((50, 50, 1)))
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{index}.png")
    bag = texture.BagOfWords("winn", n_words=2, scales=(1, 0.9)).fit(tmp_path)
    histograms = bag.transform(tmp_path)
    np.testing.assert_array_equal(histograms @ histograms[0], [1, 0] * 3)
    assert (bag.vocabularies_[0][:, 11] > 0).sum() == 1  # one word is red, and one green


def test_a_texton_map_divides_a_collage(materials):
    train, test, _ = materials
    bag = texture.BagOfWords("patch", n_words=10).fit(train)
    found = bag.word_map(np.hstack([test[0], test[4]]))
    halves = np.array([np.bincount(half.ravel(), minlength=10) / half.size for half in np.hsplit(found, 2)])
    assert found.shape == (63, 120) and texture.chi_square(halves, halves)[0, 1] > 0.1
    assert plot.textons.word_map(found).images


@pytest.mark.parametrize("classifier", ["ChiSquareSVM", "ChiSquareNeighbours", "GaussianClasses"])
def test_it_clones_saves_and_loads(materials, classifier, tmp_path):
    train, test, labels = materials
    bag = texture.BagOfWords(["patch", "dense-sift"], n_words=8, n_levels=2)
    model = texture.TextureClassifier(bag, getattr(texture, classifier)(), merger=texture.WordMerger(10))
    model.fit(train, labels.astype(object)).save(tmp_path / "words.npz")
    again = abm.load(tmp_path / "words.npz")
    assert not hasattr(bag, "vocabularies_") and again.score(test, labels) >= 0.75
    for other in (again, clone(again).fit(train, labels)):
        np.testing.assert_allclose(other.decision_function(test), model.decision_function(test), atol=1e-5)


def test_a_grid_search_reaches_into_the_default_parts(materials):
    train, test, labels = materials
    choices = {"words__n_words": [2, 16], "words__descriptors": ["patch"], "classifier__penalty": [0.1]}
    search = GridSearchCV(texture.TextureClassifier(), choices, cv=2, error_score="raise").fit(train, labels)
    assert search.best_params_["words__n_words"] == 16 and search.score(test, labels) >= 0.75


def test_a_foreign_classifier_works_but_is_not_saved(materials, tmp_path):
    train, test, labels = materials
    model = texture.TextureClassifier(texture.BagOfWords("patch", n_words=16), LinearSVC(C=100, dual=False))
    assert model.fit(train, labels).score(test, labels) >= 0.75
    with pytest.raises(ValueError, match="LinearSVC"):
        model.save(tmp_path / "words.npz")


@pytest.mark.parametrize(
    ("options", "image", "cause"),
    [
        ({"descriptors": "surf"}, np.eye(60), "descriptors must"),
        ({"sampling": "random"}, np.eye(60), "sampling must"),
        ({"scales": [0]}, np.eye(60), "scales must"),
        ({"n_levels": 9}, np.eye(60), "n_levels must"),
        ({}, np.eye(8), "12 pixels"),
        ({}, np.ones((60, 60)), "blank"),
        ({"sampling": "interest"}, np.ones((12, 13)), "no interest points"),
    ],
)
def test_bad_input_is_named(options, image, cause):
    with pytest.raises(ValueError, match=cause):
        texture.BagOfWords(**options).fit([image])


@pytest.mark.real_data
def test_kth_tips():
    tips = abm.datasets.load("kth-tips")
    train, test = train_test_split(np.arange(len(tips)), train_size=0.5, stratify=tips.labels, random_state=0)
    bag = texture.BagOfWords(["lm", "patch"], scales=(1, 0.7, 0.5, 0.35))
    model = texture.TextureClassifier(bag).fit(tips[train], tips.labels[train])
    assert model.score(tips[test], tips.labels[test]) >= 0.9  # 0.928 on this split, the worst of five
