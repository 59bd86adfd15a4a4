import numpy as np
import pytest
from scipy.signal import correlate

import abm_jax as abm
from abm_jax import plot
from abm_jax.learning.dictionary import Dictionary, atoms, moves
from abm_jax.learning.synthesis import synthesise

SMALL = Dictionary(gabor_scales=(0.7, 1.0), dog_sigmas_px=(1.0, 2.0), n_orientations=8, max_shift=2)
SIZE = (45, 52)


def drawn(plane, row, col, coefficient):
    """A pair with the coefficients cosine + i·sine."""
    spike = np.zeros(SIZE)
    spike[row, col] = 1
    return correlate(spike, (atoms(SMALL)[plane] * np.conj(coefficient)).real[::-1, ::-1], "same")


@pytest.fixture(scope="module")
def noise():
    images = np.random.default_rng(0).random((3, *SIZE), np.float32)
    return images, synthesise(images, n_elements=25, dictionary=SMALL)


def test_the_default_filters_have_the_published_sizes_and_unit_norm():
    assert [2 * config.filter_radius + 1 for config in Dictionary().configs] == [17, 25, 33, 39]
    np.testing.assert_allclose(np.linalg.norm(atoms(Dictionary()).real, axis=(1, 2)), 1, atol=1e-4)
    np.testing.assert_allclose(atoms(Dictionary()).sum(axis=(1, 2)), 0, atol=1e-4)


def test_planted_elements_come_back_with_their_moves_and_coefficients():
    gabors = [(8, 14, 15, 3 + 1j), (9, 17, 15, -2j), (15, 12, 15, 2 - 2j)]
    dogs = [(17, 33, 40, 1), (17, 31, 42, -1.5), (17, 34, 38, 0.5)]
    images = [drawn(*gabor) + drawn(*dog) + 0.5 for gabor, dog in zip(gabors, dogs, strict=True)]
    model = synthesise(images, n_elements=2, dictionary=SMALL)
    for step, planted in enumerate([gabors, dogs]):
        assert model.deformed[step].tolist() == [list(element[:3]) for element in planted]
        np.testing.assert_allclose(model.coefficients[step] @ [1, 1j], [one[3] for one in planted], atol=0.01)
    np.testing.assert_allclose(model.reconstruct(), images, atol=0.005)


@pytest.mark.parametrize("step", range(25))
def test_each_pick_has_the_greatest_energy_by_brute_force(noise, step):
    images, model = noise
    total = np.zeros((18, *SIZE))
    for residual in images - model.reconstruct(step):
        energy = np.array([abs(correlate(residual, atom, "same")) ** 2 for atom in atoms(SMALL)])
        padded = np.pad(energy, [(0, 0), (3, 3), (3, 3)])
        for plane, table in enumerate(moves(SMALL)):
            total[plane] += np.max([padded[p, 3 + r :, 3 + c :][:45, :52] for p, r, c in table], axis=0)
    assert total[tuple(model.elements[step])] == pytest.approx(total.max(), rel=1e-3)


def test_the_error_is_that_of_the_reconstruction_and_falls_at_every_step(noise):
    images, model = noise
    errors = [((images - model.reconstruct(count)) ** 2).mean(axis=(1, 2)) for count in range(26)]
    np.testing.assert_allclose(model.errors, errors / images.var(axis=(1, 2)), rtol=1e-4)
    assert (np.diff(errors, axis=0) < 0).all()


def test_one_image_smaller_than_the_filters_is_rebuilt_without_moves():
    image = np.add.outer(np.arange(9.0), np.arange(12.0) > 5)
    model = synthesise(image, n_elements=60, dictionary=SMALL)
    np.testing.assert_array_equal(model.deformed[:, 0], model.elements)
    assert ((model.reconstruct()[0] - image) ** 2).mean() < 0.02 * image.var()


def test_it_is_saved_and_drawn(noise, tmp_path):
    noise[1].save(tmp_path / "noise.npz")
    model = abm.load(tmp_path / "noise.npz")
    np.testing.assert_array_equal(model.reconstruct(), noise[1].reconstruct())
    assert sum(int(ax.get_title().split()[0]) for ax in plot.scale_templates(model).axes) == 25
    assert len(model.figure().axes) == 12


def test_mistakes_are_named(noise):
    with pytest.raises(ValueError, match="blank"):
        synthesise(np.ones(SIZE))
    with pytest.raises(ValueError, match="give a size"):
        synthesise(np.zeros((2001, 2000), np.float32))
    with pytest.raises(ValueError, match="from 0 to 25"):
        noise[1].reconstruct(26)
    with pytest.raises(ValueError, match="dictionary is empty"):
        Dictionary(gabor_scales=(), dog_sigmas_px=())
