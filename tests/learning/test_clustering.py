import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import abm_jax as abm
from abm_jax import datasets
from abm_jax.cluster_scores import hog_kmeans, purity
from abm_jax.learning import clustering, store

SMALL = {"n_elements": 20, "n_starts": 2}


def figures(*classes, n_per_class=8, **options):
    return datasets.shapes(classes, n_per_class=n_per_class, size_px=64, **options)


@pytest.fixture(scope="module")
def data():
    return figures("cat", "fish", "house")


@pytest.fixture(scope="module")
def result(data):
    return abm.cluster(data, n_clusters=3, **SMALL)


@pytest.mark.parametrize(
    "options", [{"method": "em"}, {"method": "hard"}, {"method": "kmeans"}, {"start": "local"}]
)
def test_planted_kinds_are_found_and_their_templates_sort_new_images(data, options):
    found = abm.cluster(data, n_clusters=3, **SMALL, **options)
    assert purity(data.labels, found.labels) == 1
    new = figures(*data.classes, n_per_class=2, seed=1)
    labels = np.argmax([abm.score(new, template) for template in found.templates], axis=0)
    np.testing.assert_array_equal(labels, found.labels[::4])


def test_em_climbs_from_a_random_start_and_keeps_the_best(data):
    found = abm.cluster(data, n_clusters=3, start="random", n_elements=20, n_starts=4)
    assert found.log_likelihoods[-1] == max(found.start_likelihoods) > found.log_likelihoods[0]
    assert len(set(found.start_likelihoods)) > 1
    assert found.memberships.shape == (len(found.history), 24, 3)


def test_responsibilities_and_likelihood_are_those_of_the_mixture(rng):
    noise = rng.random((12, 64, 64))  # nothing to find, so the memberships stay soft
    found = abm.cluster(noise, n_clusters=2, n_elements=1, n_starts=1, n_iterations=2, start="random")
    scores = np.transpose([abm.score(noise, template) for template in found.templates])
    joint = scores + np.log(found.memberships[-2].mean(axis=0))
    assert ((found.responsibilities > 0.1) & (found.responsibilities < 0.9)).any()
    np.testing.assert_allclose(found.responsibilities, softmax(joint, axis=1), atol=0.005)
    assert found.log_likelihoods[-1] == pytest.approx(logsumexp(joint, axis=1).sum(), abs=0.05)


def test_facing_parts_clusters_unless_templates_may_mirror():
    data = figures("duck", "horse", flip=True)
    facing = np.array([poses[0].flipped for poses in data.poses])
    assert purity(facing[:8], abm.cluster(data[:8], n_clusters=2, **SMALL).labels) == 1
    found = abm.cluster(data, n_clusters=2, flip=True, **SMALL)
    assert purity(data.labels, found.labels) == 1
    assert purity(facing, 2 * found.labels + found.matches.flipped) == 1


def test_local_shifts_follow_the_figures():
    data = figures("cat", "house", max_shift_px=5)
    found = abm.cluster(data, n_clusters=2, max_shift_px=8, **SMALL)
    assert purity(data.labels, found.labels) == 1
    errors = found.matches.centers((64, 64)) - [poses[0].center for poses in data.poses]
    errors = errors.reshape(2, 8, 2)
    assert np.median(abs(errors - np.median(errors, axis=1, keepdims=True))) < 1.5


@pytest.mark.parametrize("count", [1, 3])
def test_held_out_likelihood_finds_the_number(data, count):
    found = abm.cluster(data[: 8 * count], max_clusters=5, **SMALL)
    assert len(found.templates) == count
    (line, *_) = abm.plot.held_out_likelihood(found).lines
    np.testing.assert_allclose(line.get_ydata().astype(float), found.held_out.mean(axis=1))


def test_the_seed_fixes_the_result(data):
    first, again, other = (
        abm.cluster(data, n_clusters=3, start="random", n_iterations=1, seed=seed, **SMALL)
        for seed in (5, 5, 6)
    )
    np.testing.assert_array_equal(first.scores, again.scores)
    assert not np.array_equal(first.scores, other.scores)


@pytest.mark.parametrize("method", ["em", "kmeans"])
def test_maps_past_the_budget_are_not_kept_and_change_nothing(data, method, monkeypatch):
    def kept_bytes():
        tracemalloc.start()
        crops = store.CropStore.from_images(data, None, abm.Config())
        used = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return used, crops.n_bytes

    roomy, (before, all_maps) = abm.cluster(data, n_clusters=3, method=method, **SMALL), kept_bytes()
    monkeypatch.setattr(store, "KEPT_BYTES", 0)
    np.testing.assert_array_equal(
        abm.cluster(data, n_clusters=3, method=method, **SMALL).scores, roomy.scores
    )
    assert before - kept_bytes()[0] > 0.9 * all_maps


def test_images_are_filtered_once_and_iterations_compile_nothing(compilations, filterings):
    data = figures("cat", "fish", "house", max_shift_px=4)
    options = {"max_shift_px": 2, "scales": [0.95, 1.05], "start": "random", **SMALL}
    for count in (1, 2, 3):  # the sketch has one program for up to 8 images, one for 16, and one for all
        abm.cluster(data, n_clusters=count, n_iterations=0, **options)
    del filterings[:], compilations[:]
    found = abm.cluster(data, n_clusters=4, n_iterations=6, seed=1, **options)
    assert len(found.history) > 3
    assert found.sizes.max() > 6 > found.sizes.min()
    assert not compilations
    assert len(filterings) == len(set(filterings)) == 2 * len(data)


def test_of_many_images_a_sample_starts_and_memory_stays_in_proportion(monkeypatch):
    monkeypatch.setattr(clustering, "_MAX_COMPARED", 12)
    peaks = []
    for data in [figures("cat", "fish", n_per_class=count) for count in (8, 80)]:
        crops = data.stack()
        tracemalloc.start()
        found = abm.cluster(crops, n_clusters=2, n_iterations=1, **SMALL)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert purity(data.labels, found.labels) > 0.98
    assert peaks[1] < 10 * peaks[0]


def test_copies_count_once(data, result):
    found = abm.cluster([*data, *[data[3]] * 8], n_clusters=3, **SMALL)
    np.testing.assert_array_equal(found.labels, [*result.labels, *[result.labels[3]] * 8])
    assert found.log_likelihoods == pytest.approx(result.log_likelihoods)


def test_one_outlier_spoils_nothing_and_scores_least(data, rng):
    found = abm.cluster([*data, rng.random((64, 64))], n_clusters=3, **SMALL)
    assert purity(data.labels, found.labels[:-1]) == 1
    assert found.matches.scores.argmin() == len(data)


def test_images_of_mixed_sizes_are_fitted_into_one(data):
    mixed = [
        abm.images.resize(image, (side, side)) for image, side in zip(data, [50, 64, 90] * 8, strict=True)
    ]
    found = abm.cluster(mixed, n_clusters=3, **SMALL)
    assert found.templates[0].size == (64, 64)
    assert purity(data.labels, found.labels) == 1


@pytest.mark.parametrize("start", clustering.STARTS)
@pytest.mark.parametrize(("n_images", "n_clusters"), [(1, 1), (2, 2), (3, 2), (6, 5)])
def test_no_cluster_is_empty(data, start, n_images, n_clusters):
    found = abm.cluster(data[:n_images], n_clusters=n_clusters, start=start, **SMALL)
    assert len(found.sizes) == n_clusters
    assert found.sizes.min() >= 1


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ([0, 1], {"n_clusters": 3}, "2 different image.* cannot fill 3 clusters"),
        ([0, 0, 0], {"n_clusters": 2}, "1 different image"),
        ([0, 1], {}, "at least 6 different images"),
        ([0, 1], {"n_clusters": 0}, "n_clusters"),
        ([0, 1], {"n_clusters": 1.5}, "n_clusters"),
        ([0, 1], {"method": "kmeans"}, "give n_clusters"),
        ([0, 1], {"method": "soft"}, "method must be one of"),
        ([0, 1], {"seed": -1}, "seed"),
        ([0, 0, None], {"n_clusters": 2}, "image 2 .* is blank"),
    ],
)
def test_what_cannot_be_clustered_is_refused(data, images, options, message):
    with pytest.raises(ValueError, match=message):
        abm.cluster([np.zeros((64, 64)) if index is None else data[index] for index in images], **options)


def test_it_saves_and_draws(data, result, tmp_path):
    result.save(tmp_path / "clusters.npz")
    loaded = abm.load(tmp_path / "clusters.npz")
    np.testing.assert_array_equal(loaded.memberships, result.memberships)
    np.testing.assert_array_equal(loaded.templates[2].elements, result.templates[2].elements)
    assert repr(loaded) == "Clustering(24 images in clusters of 8, 8, 8)"
    assert [ax.get_title() for ax in loaded.figure().axes] == [f"{label}: 8 images" for label in range(3)]
    assert len(abm.plot.iterations(loaded).axes) == 3 * len(loaded.history)
    trace = abm.plot.likelihood_trace(loaded).lines[0].get_ydata()
    np.testing.assert_allclose(24 * trace, result.log_likelihoods)
    shown = [ax.get_title() for ax in abm.plot.members(data, loaded, max_images=1).axes[1::2]]
    assert [result.labels[int(title.split()[1])] for title in shown] == [0, 1, 2]
    with pytest.raises(ValueError, match="give the images"):
        abm.plot.members(data[:3], loaded)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("classes", "least"), [("cat wolf", 0.92), ("cow deer", 0.92), ("bear cat cow wolf", 0.8)]
)
def test_animal_heads_are_sorted_better_than_by_hog(classes, least):
    heads = datasets.load("animal-faces", classes.split(), split="train", limit=40)
    crops, count = heads.stack((100, 100)), len(heads.classes)
    ours = purity(heads.labels, abm.cluster(crops, n_clusters=count).labels)
    assert ours >= least
    assert ours > purity(heads.labels, hog_kmeans(crops, n_clusters=count))
