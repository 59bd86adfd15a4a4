import numpy as np
import pytest
from skimage import draw

import abm_jax as abm

OPTIONS = {
    "n_templates": 3,
    "size": (40, 40),
    "n_elements": 8,
    "angles_deg": 0,
    "spacing": 0.8,
    "n_starts": 2,
}


def page(seed):
    """Discs and squares on a jittered grid, their centres, and which are discs."""
    rng = np.random.default_rng(seed)
    image = rng.normal(0, 0.03, (160, 160))
    centers = np.indices((3, 3)).reshape(2, -1).T * 50 + 30 + rng.integers(-4, 5, (9, 2))
    is_disc = rng.permutation(9) < 5
    for (row, col), disc in zip(centers, is_disc, strict=True):
        image[draw.disk((row, col), 12) if disc else np.s_[row - 13 : row + 13, col - 13 : col + 13]] += 1
    return image, centers, is_disc


@pytest.fixture(scope="module")
def codebook():
    return abm.learn_codebook([page(0)[0], page(1)[0]], **OPTIONS)


def test_discs_and_squares_get_different_words(codebook):
    image, centers, is_disc = page(2)
    found = codebook.encode(image)
    nearest = np.linalg.norm(centers[:, None] - [match.center for match in found], axis=2).argmin(axis=1)
    words = np.array([codebook.templates.index(found[index].template) for index in nearest])
    assert len(set(nearest)) == 9
    assert not set(words[is_disc]) & set(words[~is_disc])
    assert codebook.log_likelihoods[-1] > codebook.log_likelihoods[0]


def test_blank_images_add_nothing_and_the_seed_fixes_the_result(codebook):
    again = abm.learn_codebook([page(0)[0], np.zeros((70, 90)), page(1)[0]], **OPTIONS)
    assert again.log_likelihoods == codebook.log_likelihoods
    assert len(codebook.encode(np.zeros((70, 90)))) == 0
    with pytest.raises(ValueError, match="blank"):
        abm.learn_codebook(np.zeros((70, 90)))


def test_it_saves_and_draws(codebook, tmp_path):
    codebook.save(tmp_path / "words.npz")
    loaded, image = abm.load(tmp_path / "words.npz"), page(2)[0]
    assert [match.to_dict() for match in loaded.encode(image)] == [
        match.to_dict() for match in codebook.encode(image)
    ]
    assert len(loaded.figure().axes) == len(codebook.templates)
    drawn = abm.plot.coded(image, loaded, show_photo=False)
    assert len(drawn.collections) == len(loaded.encode(image)) and not drawn.images
