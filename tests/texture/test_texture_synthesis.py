import collections
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import optimize
from skimage import data

import abm_jax as abm
from abm_jax import texture
from abm_jax.cli import main
from abm_jax.texture.descent import descend
from abm_jax.texture.marginal_synthesis import periodic_part
from abm_jax.texture.steerable import frequencies

PEERS = dict(np.load(Path(__file__).parents[1] / "reference" / "texture_peers.npz"))
GRAVEL = abm.load_image(data.gravel())
PATCH = GRAVEL[:32, :32]  # one shape for all synthesis, which compiles once
COLOUR = data.chelsea()[40:72, 200:232]
METHODS = [texture.heeger_bergen, texture.portilla_simoncelli]


def test_histogram_matching_keeps_the_order_and_takes_the_values(rng):
    values, reference = rng.normal(size=(20, 30)), rng.exponential(size=600).astype(np.float32)
    matched = texture.match_histogram(values, reference)
    np.testing.assert_array_equal(matched.flat[np.argsort(values, axis=None)], np.sort(reference))
    np.testing.assert_allclose(texture.match_histogram([5, -1], [0, 1, 2, 3]), [2.5, 0.5])


def test_the_periodic_part_of_a_ramp_is_nearly_flat():
    assert np.ptp(periodic_part(np.add.outer(np.linspace(0, 1, 40), np.linspace(0, 1, 31)))) < 0.07


def test_descent_solves_rosenbrock():
    steps = descend(lambda x: (optimize.rosen(x), optimize.rosen_der(x), x), np.array([-1.2, 1, 0.5]))
    np.testing.assert_allclose(collections.deque(steps, maxlen=1)[0], 1, atol=1e-5)


def test_the_710_statistics_agree_with_plenoptic():
    np.testing.assert_allclose(texture.statistics(GRAVEL[:131, :165]), PEERS["gravel"], atol=1e-4)
    counts = collections.Counter(texture.statistic_groups())
    assert counts.total() == 710 and counts["phase_across_scales"] == 96


def test_another_design_with_an_odd_residual():
    image, design = GRAVEL[:28, :36], {"n_scales": 2, "n_orientations": 3, "window_px": 5}
    found, groups = texture.statistics(image, **design), texture.statistic_groups(**design)
    of_residual = np.flatnonzero(np.char.startswith(groups, "lowpass"))[2::3]
    np.testing.assert_allclose(
        *(np.delete(x, of_residual) for x in (found, PEERS["gravel 2 3 5"])), atol=1e-4
    )

    # plenoptic takes a residual of 7×9 for one of 7×8, so here the definitions are the truth.
    kept = np.fft.fft2(image - image.mean())[np.ix_(np.r_[:4, -3:0], np.r_[:5, -4:0])]
    low = np.fft.ifft2(kept * frequencies(image.shape, 2).lowpass(2) ** 2).real
    unit = low / low.std()
    lags = [(i - 2, j - 2) for i in range(5) for j in range(5) if j < i or j == i < 2]
    lagged = [np.mean(unit * np.roll(unit, lag, (0, 1))) for lag in lags]
    np.testing.assert_allclose(
        found[of_residual], [np.mean(unit**3), np.mean(unit**4), *lagged, low.std()], atol=1e-4
    )


def test_portilla_simoncelli_makes_a_new_image_with_the_same_statistics():
    sample = texture.portilla_simoncelli(PATCH, tolerance=0.06)
    error = texture.statistics_error(*(texture.statistics(x, n_scales=2) for x in (sample.image, PATCH)))
    assert sample.errors[0] > 1 and error < 0.061 and error == pytest.approx(sample.errors[-1], abs=1e-4)
    assert len(sample.errors) < 300 and np.abs(sample.image - PATCH).mean() > PATCH.std() / 2


def test_heeger_bergen_keeps_the_histogram_and_the_direction(rng):
    streaks = np.cumsum(rng.normal(size=(32, 32)), axis=0).astype(np.float32) + 5 * rng.normal(size=32)
    sample = texture.heeger_bergen(streaks)
    np.testing.assert_allclose(np.sort(sample.image, axis=None), np.sort(streaks, axis=None), atol=1e-5)
    assert np.diff(sample.image, axis=1).std() > 1.5 * np.diff(sample.image, axis=0).std()
    assert sample.errors[-1] < sample.errors[0]


@pytest.mark.parametrize("method", METHODS)
def test_the_seed_decides_the_image(method, compilations):
    first = method(PATCH, n_iterations=3, seed=1).image
    compilations.clear()
    np.testing.assert_array_equal(method(PATCH, n_iterations=3, seed=1).image, first)
    assert np.abs(method(PATCH, n_iterations=3, seed=2).image - first).mean() > PATCH.std() / 2
    assert compilations == []


@pytest.mark.parametrize("method", METHODS)
def test_colours_keep_their_mean_and_covariance(method):
    sample = method(COLOUR, n_iterations=20, size=(31, 32))
    new, old = sample.image.reshape(-1, 3), COLOUR.reshape(-1, 3) / 255
    assert sample.image.shape == (31, 32, 3)
    np.testing.assert_allclose(new.mean(axis=0), old.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(np.linalg.eigvalsh(np.cov(new.T)), np.linalg.eigvalsh(np.cov(old.T)), rtol=0.3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["stripes", "dot", "huge", "faint"])
def test_degenerate_examples_give_finite_images_in_their_range(method, kind):
    example = {
        "stripes": np.tile(np.arange(32) // 4 % 2, (32, 1)).astype(float),
        "dot": np.outer(*[np.arange(32) == 9] * 2).astype(float),
        "huge": PATCH * 1e8,
        "faint": PATCH * 1e-5,
    }[kind]
    sample = method(example, n_iterations=30)
    assert np.isfinite(sample.errors).all()
    assert sample.image.std() == pytest.approx(example.std(), rel=0.5)
    assert sample.image.min() >= sample.example.min() and sample.image.max() <= sample.example.max()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [0.3, (0.1, 0.2, 0.7)])
def test_a_flat_example_gives_a_flat_image(method, value):
    sample = method(np.full((20, 21, *np.shape(value)), value), size=(5, 7))
    np.testing.assert_allclose(sample.image, np.full((5, 7, *np.shape(value)), value), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("example", "options", "message"),
    [
        (PATCH[:15], {}, "15×32 pixels is too small"),
        (PATCH, {"size": (5000, 5000)}, "over the limit"),
        (PATCH, {"n_scales": 6}, "n_scales"),
        (PATCH, {"n_iterations": 0}, "n_iterations"),
        (PATCH, {"seed": -1}, "seed"),
    ],
)
def test_bad_requests_are_named(method, example, options, message):
    with pytest.raises(ValueError, match=message):
        method(example, **options)


def test_a_sample_saves_and_draws(tmp_path):
    sample = texture.heeger_bergen(COLOUR, n_iterations=1)
    sample.save(tmp_path / "sample.npz")
    loaded = abm.load(tmp_path / "sample.npz")
    np.testing.assert_array_equal(loaded.image, sample.image)
    assert [ax.get_title() for ax in loaded.figure().axes] == ["example", "Heeger-Bergen"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(data.chelsea()[:101, :75]).save("fur.png")
    return tmp_path


@pytest.mark.parametrize("method", ["heeger-bergen", "portilla-simoncelli"])
def test_the_command_shrinks_crops_and_writes(folder, capsys, method):
    options = ["--method", method, "--shrink", "2", "--crop", "32", "--size", "31x32", "--iterations", "2"]
    assert main(["texture", "fur.png", "-o", "new/fur.png", *options]) == 0
    out, err = capsys.readouterr()
    assert "after 2 iterations" in out and "middle 32×32 of 50×38" in err
    with Image.open("new/fur.png") as picture:
        assert (picture.mode, picture.size) == ("RGB", (32, 31))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fur.png -o new/../fur.png", "would be overwritten"),
        ("fur.png -o link.png", "would be overwritten"),
        ("fur.png -o new.npz", "ending in .png"),
        ("fur.png -o new.png --shrink 20", "too small"),
        ("fur.png -o new.png --shrink 0", "at least 1"),
        ("gone.png -o new.png", "no such file"),
    ],
)
def test_the_command_refuses(folder, capsys, arguments, message):
    before = Path("fur.png").read_bytes()
    Path("link.png").hardlink_to("fur.png")
    assert main(["texture", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert Path("fur.png").read_bytes() == before and len(list(folder.iterdir())) == 2


@pytest.mark.real_data
def test_the_authors_textures():
    examples = abm.datasets.load("textures")
    for name, image in zip(examples.labels, examples, strict=True):
        found, defined = texture.statistics(image), np.ones(710, bool)
        assert np.isfinite(found).all()
        if name == "sawtooth":
            # Its coarsest magnitudes are constant and its residual is 0, so their correlations are 0 / 0.
            groups = texture.statistic_groups()
            assert PEERS[name][groups == "magnitude_std"][3::4].max() < 1e-12
            for group, n_scales in [
                ("magnitude_autocorrelation", 4),
                ("magnitude_across_orientations", 4),
                ("magnitude_across_scales", 3),
                ("lowpass_autocorrelation", 5),
            ]:
                defined[np.flatnonzero(groups == group)[n_scales - 1 :: n_scales]] = False
        np.testing.assert_allclose(found[defined], PEERS[name][defined], atol=1e-4, rtol=1e-4)
    (skin,) = examples.select("reptil_skin")
    # plenoptic's recipe ends at 0.006 after about 1000 evaluations.
    assert texture.portilla_simoncelli(skin, tolerance=0.006, n_iterations=200).errors[-1] <= 0.006


@pytest.mark.parametrize("method", [texture.heeger_bergen, texture.portilla_simoncelli])
def test_a_thin_sample_is_judged_by_the_size_at_which_it_is_made(method):
    with pytest.raises(ValueError, match="too narrow for its length"):
        method(data.grass()[:128, :128], size=(1, 2048**2))


@pytest.mark.parametrize("measure", [texture.steerable_pyramid, texture.statistics])
def test_a_huge_image_gets_no_pyramid(measure):
    with pytest.raises(ValueError, match="limit of 64 megapixels"):
        measure(np.broadcast_to(np.float32(0), (8192, 8192)))
