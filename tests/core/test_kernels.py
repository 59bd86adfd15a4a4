"""Each kernel against slow loops, at real sizes and at other settings than the defaults."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from skimage import data

import abm_jax as abm
from abm_jax.core import background, butterflies, filters, pooling, pursuit
from abm_jax.core.elements import Elements
from abm_jax.core.poses import place
from abm_jax.detection.pyramid import Pyramid
from abm_jax.detection.regions import Region
from abm_jax.detection.tiles import QUANTA
from tests.reference import slow

CONFIGS = [
    abm.Config(),
    abm.Config(scale=1.0, n_orientations=8, saturation=3.5, max_shift=6, max_turn=0, floor=0.1),
    abm.Config(scale=0.5, n_orientations=35, max_shift=1, max_turn=2, overlap=0.02, window_radius=9),
]
each_config = pytest.mark.parametrize("config", CONFIGS, ids=["default", "coarse", "fine"])
PHOTO = abm.load_image(data.camera())[40:371, 100:389]


@each_config
def test_sum1_and_max1_whole_and_tiled(config):
    sum1 = slow.sum1(PHOTO, config)
    max1 = slow.max1(sum1, config)
    ours = abm.sum1(PHOTO, config)
    np.testing.assert_allclose(ours, sum1, atol=2e-3)
    np.testing.assert_array_equal(abm.max1(ours, config), slow.max1(np.asarray(ours), config))

    pyramid = Pyramid(PHOTO, config)
    level = pyramid.level(1.0)
    np.testing.assert_allclose(level.sum1(level.region), sum1, atol=2e-3)
    np.testing.assert_allclose(
        level.quantised_max1(level.region) * (config.saturation / QUANTA), max1, atol=2e-3
    )
    np.testing.assert_allclose(pyramid.sum1(1.0, Region(0, 200, 90, 289)), sum1[:, :90, 200:], atol=2e-3)


@pytest.mark.parametrize(("config", "rows"), list(zip(CONFIGS, [137, 50, 199], strict=True)))
def test_butterflies_against_direct_correlation(config, rows, rng):
    image, radius = (
        rng.normal(size=butterflies.fast_shape(rows, 45, config)).astype("f"),
        config.filter_radius,
    )
    windows = np.lib.stride_tricks.sliding_window_view(image, (2 * radius + 1,) * 2)
    direct = abs(np.einsum("rcij,oij->orc", windows, filters.gabor_bank(config))) ** 2
    ours = jax.jit(butterflies.column_energy)(image, config)[:, radius:-radius]
    np.testing.assert_allclose(ours, direct, atol=1e-4)


def test_quick_tanh():
    values = np.r_[np.linspace(0, 7, 100_001), 1e30].astype("f")
    ours = np.asarray(filters.quick_tanh(jnp.asarray(values)))
    np.testing.assert_allclose(ours, np.tanh(values), atol=2e-5)
    assert ours[0] == 0 and ours.max() <= 1


@each_config
def test_every_step_of_the_pursuit_takes_the_best_element(config, rng):
    maps = np.array([abm.sum1(PHOTO[top : top + 61, 60:134], config) for top in (30, 32, 35)])
    maps[2, :, :, :40] = 0  # an image that does not respond must not be inhibited
    weights = rng.dirichlet([3, 3, 3]).astype(np.float32)
    picks = jax.tree.map(np.asarray, pursuit.shared_sketch(maps, weights, 25, config))
    for step, element in enumerate(zip(*picks.element, strict=True)):
        pooled = slow.pooled(maps, weights, config)
        assert pooled[element] == pytest.approx(pooled.max(), abs=1e-4)
        assert picks.mean_response[step] == pytest.approx(pooled.max(), abs=1e-4)
        for index, one in enumerate(maps):
            assert (
                tuple(values[step, index] for values in picks.deformed)
                == slow.best_move(one, *element, config)[0]
            )
        slow.explain_away(maps, element, config)


def test_the_lazy_pursuit_bounds_the_eager_one_until_nothing_is_left():
    config, weights = abm.Config(), np.full(2, 0.5, np.float32)
    maps = pooling.pad_for_moves(
        np.array([abm.sum1(PHOTO[top : top + 33, 60:101]) for top in (30, 33)]), config
    )
    lazy = eager = pursuit.start(
        pursuit.pool_images(maps, weights, config), np.ones((33, 41), bool), 2, config
    )
    step = jax.jit(pursuit.step, static_argnames="lazy")
    while eager.pooled.any():
        (lazy, ours), (eager, theirs) = (
            step(maps, weights, lazy, config),
            step(maps, weights, eager, config, lazy=False),
        )
        np.testing.assert_array_equal(ours.deformed, theirs.deformed)
        excess = np.asarray(lazy.pooled - eager.pooled)
        assert excess.min() > -1e-5 and excess[~np.asarray(lazy.stale)].max(initial=0) < 1e-5
    assert not lazy.pooled.any()


@pytest.mark.parametrize("size", [(80, 80), (61, 94)])
def test_sum2(size, rng):
    max1 = rng.uniform(0, 6, (16, 480, 333)).astype(np.float32)
    orientations, rows, cols = rng.integers((16, *size), size=(23, 3)).T
    means, weights, log_z = rng.normal(size=(3, 23))
    template = abm.Template(
        orientations=orientations,
        rows=rows,
        cols=cols,
        mean_responses=means,
        weights=weights,
        log_z=log_z,
        size=size,
    )
    np.testing.assert_allclose(abm.sum2(max1, template), slow.sum2(max1, template), atol=1e-3)


def test_trace_back_prefers_the_smallest_move(rng):
    config, maps = CONFIGS[0], rng.integers(3, size=(16, 20, 21)).astype(np.float32)  # full of ties
    elements = Elements(*rng.integers(maps.shape, size=(200, 3)).T)
    expected = [slow.best_move(maps, *element, config) for element in zip(*elements, strict=True)]
    for trace_back in (pooling.trace_back, jax.jit(pooling.trace_back)):
        deformed, responses = trace_back(maps, elements, config)
        np.testing.assert_array_equal(np.transpose(deformed), [at for at, _ in expected])
        np.testing.assert_array_equal(responses, [value for _, value in expected])


@pytest.mark.parametrize("change", [lambda x: 1e-20 * x, lambda x: -1e20 * x, lambda x: x + 1000.0, np.uint8])
def test_sum1_ignores_gain_offset_polarity_and_dtype(change):
    grey = data.camera()[100:161, 200:274].astype(np.float32)
    np.testing.assert_allclose(abm.sum1(change(grey)), abm.sum1(grey), atol=2e-3)


@pytest.mark.parametrize("value", [0.0, 0.1, 12345.678])
def test_a_flat_image_has_no_edges(value):
    assert not np.asarray(abm.sum1(np.full((61, 74), value, np.float32))).any()


def test_weights_give_back_their_mean_responses(rng):
    samples = 6 * rng.beta(0.3, 2, 50_000).astype(np.float32)
    means = np.linspace(1, 5, 9, dtype=np.float32)
    weights, log_z = map(
        np.asarray, jax.jit(background.fit_weights)(background.histogram(samples, 6.0), means)
    )
    tilted = np.exp(weights[:, None] * samples.astype(float))
    np.testing.assert_allclose((tilted * samples).sum(1) / tilted.sum(1), means, atol=5e-3)
    np.testing.assert_allclose(np.log(tilted.mean(1)), log_z, atol=5e-3)


def test_the_background_follows_the_config():
    config = abm.Config(saturation=3.5)
    mean, _ = background.tilt(abm.pool_background([PHOTO], config=config), np.array([0.0]))
    assert mean[0] == pytest.approx(slow.sum1(PHOTO, config).mean(), abs=0.02)
    assert abm.pool_background(config=config).responses[-1] == 3.5


@pytest.mark.parametrize(
    ("pose", "expected"),
    [
        (abm.Pose(), (4, -5, 10)),
        (abm.Pose(angle_deg=90.0), (12, -10, -5)),
        (abm.Pose(flipped=True), (12, -5, -10)),
        (abm.Pose(scale=2.0), (4, -10, 20)),
        (abm.Pose(stretch=6.25), (1, -2, 25)),  # the 45° stroke flattens to atan(1 / 6.25) = 9°
        (abm.Pose(angle_deg=90.0, flipped=True), (4, 10, -5)),  # mirrored first, then turned
    ],
)
def test_poses(pose, expected):
    element = Elements(np.array([4]), np.array([15]), np.array([30]))
    assert tuple(np.ravel(place(element, (41, 41), pose, 16))) == expected
    assert tuple(np.ravel(jax.jit(place, static_argnums=(1, 3))(element, (41, 41), pose, 16))) == expected


def test_everything_works_under_jit_vmap_and_grad(faces, face_template):
    def centre_score(image, template):
        return abm.sum2(abm.max1(abm.sum1(image, template.config), template.config), template)[40, 40]

    scores = jax.jit(jax.vmap(centre_score, (0, None)))(faces[:3], face_template)
    np.testing.assert_allclose(scores, abm.score(faces[:3], face_template), atol=1e-2)
    gradient = jax.grad(centre_score)(jnp.asarray(faces[0]), face_template)
    assert centre_score(faces[0] + 1e-3 * np.sign(gradient), face_template) > scores[0]

    maps, weights = jax.vmap(abm.sum1)(faces[:2]), jnp.array([[0.5, 0.5], [0.9, 0.1]])
    both = jax.vmap(lambda shares: pursuit.shared_sketch(maps, shares, 5, abm.Config()).element)(weights)
    second = abm.learn(faces[:2], weights=weights[1], n_elements=5)
    np.testing.assert_array_equal(np.array(both)[:, 1], second.elements)


@pytest.mark.parametrize(
    "setting",
    [
        {"scale": 0},
        {"scale": np.nan},
        {"scale": "big"},
        {"max_shift": -1},
        {"max_shift": 2.5},
        {"max_turn": 8},
    ],
    ids=str,
)
def test_an_impossible_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        abm.Config(**setting)


def test_shift_and_window_grow_with_the_scale():
    assert (abm.Config(scale=1.4).max_shift, abm.Config(scale=1.4).window_radius) == (6, 42)
