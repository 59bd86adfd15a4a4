"""`parse` as a user meets it: planted scenes, odd pictures, files and the command."""

import codecs
import dataclasses
import itertools
import json

import numpy as np
import pytest
from PIL import Image
from skimage import data
from sklearn import metrics

import abm_jax as abm
from abm_jax import datasets
from abm_jax.cli import main
from abm_jax.parsing import Candidate, agreement, benchmark, parse, prepare
from abm_jax.parsing.candidates import gaussian_cost
from tests.test_fuzzed_files import ROUNDS, refusals, with_an_odd_value, with_odd_bytes

QUICK = {"n_moves": 1600, "n_atoms": 120}


def four_surfaces():
    """Uniform, cluttered, textured and shaded quarters."""
    rng, (y, x) = np.random.default_rng(0), np.indices((60, 60))
    clutter = rng.choice([130, 165], (60, 60))
    stripes = 75 + 18 * np.sign(np.sin(x * 1.1))
    grey = np.block([[np.full((60, 60), 25), clutter], [190 + (x + y) / 2, stripes]])
    return (grey + rng.normal(0, 2, grey.shape)) / 255, np.kron([[0, 1], [2, 3]], np.ones((60, 60), int))


@pytest.mark.parametrize("tint", [None, (1, 0.8, 0.5)])
def test_planted_surfaces_get_their_own_models(tint):
    grey, truth = four_surfaces()
    result = parse(grey[..., None] * tint if tint else grey, **QUICK)
    assert agreement([result.labels], [truth]).covering > 0.9
    models = [result.regions[result.labels[row, col]].model for row in (30, 90) for col in (30, 90)]
    assert models == ["uniform", "cluttered", "shaded", "textured"]
    drawn, picture = (prepare(each).grey for each in (result.synthesise(), grey[..., None] * (tint or 1)))
    for quarter in (truth == label for label in range(4)):
        assert drawn[quarter].mean() == pytest.approx(picture[quarter].mean(), abs=4)
        assert drawn[quarter].std() == pytest.approx(picture[quarter].std(), abs=5)
    stripes = drawn[65:, 65:]
    assert np.diff(stripes, axis=1).std() > 1.2 * np.diff(stripes, axis=0).std()


def blot_scene():
    """A checked blot on a plain ground. Candidates: the blot, a worse rival, and one on the bare ground."""
    clean = np.full((64, 80), 120.0)
    clean[20:32, 20:32] += np.random.default_rng(1).choice([-25, 25], (12, 12))
    grey = clean + np.random.default_rng(0).normal(0, 3, clean.shape)

    def candidate(kind, top, left, prior_cost):
        window = np.s_[top : top + 12, left : left + 12]
        return Candidate(
            kind=kind,
            box=(top, left, top + 12, left + 12),
            mask=np.ones((12, 12), bool),
            rendering=clean[window],
            cost=gaussian_cost((grey - clean)[window]),
            prior_cost=prior_cost,
            probability=0.5,
            parameters={"shape": np.arange(2)},
        )

    return grey, [
        candidate("rival", 22, 20, 60),
        candidate("blot", 20, 20, 30),
        candidate("ghost", 45, 55, 30),
    ]


@pytest.fixture(scope="module")
def blot():
    grey, candidates = blot_scene()
    return parse(
        grey, candidates=candidates[:1], proposers=lambda picture: candidates[1:], n_moves=400, n_atoms=4
    )


def test_the_best_candidate_takes_its_pixels(blot):
    (found,) = blot.objects
    assert (found.kind, found.candidate, found.box) == ("blot", 1, (20, 20, 32, 32))
    rival, best, _ = blot.log_odds_against_regions
    assert best > rival > 0 and (blot.log_odds > 0).tolist() == [True, True, False]
    assert np.count_nonzero(blot.labels == len(blot.regions)) == 144
    assert np.abs(blot.synthesise(noise=False)[..., 0] - blot_scene()[0]).max() < 16


def test_log_odds_are_a_difference_of_energies():
    grey, (_, blot, _) = blot_scene()
    result = parse(grey, candidates=[blot], n_atoms=1, n_moves=2000)
    (region,), outside = result.regions, result.labels == 0
    assert region.model == "uniform"
    apart = gaussian_cost(grey[outside] - grey[outside].mean()) + blot.cost + blot.prior_cost
    assert result.log_odds_against_regions[0] == pytest.approx(
        gaussian_cost(grey - grey.mean()) - apart, abs=0.1
    )


def test_a_likelihood_ratio_tilts_the_regions():
    grey, (*_, ghost) = blot_scene()
    tilts = [dataclasses.replace(ghost, cost=None, over_clutter=ratio) for ratio in (50, 42, 10)]
    result = parse(grey, candidates=tilts, n_atoms=1, n_moves=100)
    np.testing.assert_allclose(result.log_odds_against_regions, [20, 12, -20], atol=1e-6)
    assert [each.candidate for each in result.objects] == [0]


def test_a_candidate_that_only_beats_a_crude_region_stays_dead():
    grey = np.random.default_rng(0).normal(120, 20, (64, 64))
    grey[:12, :12] = 200
    plain = Candidate(
        kind="plain", box=(0, 0, 12, 12), mask=np.ones((12, 12)), rendering=grey[:12, :12],
        cost=gaussian_cost(np.zeros(144)), prior_cost=100, probability=1,
    )  # fmt: skip
    result = parse(grey, candidates=[plain], n_atoms=1, n_moves=100)
    assert result.log_odds_against_regions[0] > 0 > result.log_odds[0] and not result.objects


@pytest.fixture(scope="module")
def coffee():
    return parse(data.coffee()[::3, ::3], **QUICK)


def test_alternatives_are_distinct_and_no_better(coffee):
    parses = [coffee, *coffee.alternatives]
    assert len(parses) == 3 and [each.energy for each in parses] == sorted(each.energy for each in parses)
    assert all(agreement([a.labels], [b.labels]).vi > 0.15 for a, b in itertools.combinations(parses, 2))
    assert coffee.energy == pytest.approx(coffee.trace[:, 1].min()) and coffee.energy < coffee.trace[0, 1]


def test_the_graph_describes_the_label_map(coffee):
    for label, region in enumerate(coffee.regions):
        rows, cols = np.nonzero(coffee.labels == label)
        assert (region.area, region.box) == (
            len(rows),
            (rows.min(), cols.min(), rows.max() + 1, cols.max() + 1),
        )
        assert region.neighbours and all(label in coffee.regions[n].neighbours for n in region.neighbours)


def test_seed_and_coarseness(coffee):
    photo = data.coffee()[::3, ::3]
    np.testing.assert_array_equal(parse(photo, **QUICK).labels, coffee.labels)
    few, many = (len(parse(photo, coarseness=each, **QUICK).regions) for each in (4, 0.25))
    assert few < len(coffee.regions) < many


@pytest.mark.parametrize("name", ["blot", "coffee"])
def test_a_saved_graph_loads_again(name, request, tmp_path):
    result, path = request.getfixturevalue(name), tmp_path / "parse.json"
    result.save(path)
    graph = json.loads(path.read_text())
    path.write_bytes(codecs.BOM_UTF8 + json.dumps(graph, indent=1).replace("\n", "\r\n").encode())
    loaded = abm.load(path)
    for before, after in zip((result, *result.alternatives), (loaded, *loaded.alternatives), strict=True):
        np.testing.assert_array_equal(after.labels, before.labels)
        np.testing.assert_array_equal(after.synthesise(), before.synthesise())
        np.testing.assert_array_equal(after.log_odds, before.log_odds)
    assert repr(loaded) == repr(result) and loaded._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="loaded"):
        loaded.animate(tmp_path / "chain.gif")
    for damage, message in (({"version": 2}, "upgrade"), ({"shape": [3, 3]}, "label map")):
        path.write_text(json.dumps(graph | damage))
        with pytest.raises(ValueError, match=message):
            abm.load(path)


@pytest.mark.parametrize(
    "image",
    [np.zeros((1, 1)), np.ones((50, 60)), np.full((90, 70, 3), (0.2, 0.5, 0.9)), np.full((2, 900), 7e4)],
)
def test_a_flat_picture_is_one_uniform_region(image):
    result = parse(image, n_moves=400)
    assert [region.model for region in result.regions] == ["uniform"]
    assert result.labels.shape == result.synthesise().shape[:2] == image.shape[:2]


@pytest.mark.parametrize("shape", [(3, 2, 3), (1, 300), (8, 8), (100, 100), (100, 100, 3)])
def test_noise_is_one_region(shape):
    assert len(parse(np.random.default_rng(0).random(shape), n_moves=400).regions) == 1


def test_a_large_picture_is_reduced_and_labelled_at_its_own_size():
    truth = np.kron([[0, 1]], np.ones((900, 700), np.uint8))
    picture = prepare(truth.astype(np.uint8) * 200, max_pixels=200_000)
    result = parse(picture, n_moves=400, n_atoms=30)
    assert result.grid_labels.size <= 200_000 and agreement([result.labels], [truth]).covering > 0.99
    boxes = sorted(map(result.original_box, result.regions))
    np.testing.assert_allclose(boxes, [(0, 0, 900, 700), (0, 700, 900, 1400)], atol=4)


def test_bad_input_is_named():
    grey, (candidate, *_) = blot_scene()
    for options, error, message in [
        ({"n_moves": 0}, ValueError, "n_moves"),
        ({"n_atoms": 10**6}, ValueError, "n_atoms"),
        ({"coarseness": 0}, ValueError, "coarseness"),
        ({"proposers": [3]}, TypeError, "from_template"),
        ({"candidates": [len]}, TypeError, "proposers="),
        ({"candidates": [dataclasses.replace(candidate, box=(60, 0, 72, 12))]}, ValueError, "not inside"),
    ]:
        with pytest.raises(error, match=message):
            parse(grey, **options)
    with pytest.raises(ValueError, match="NaN"):
        parse(grey * np.nan)


def test_metrics_against_their_definitions():
    ours, truth = np.random.default_rng(0).integers(0, [[[3]], [[5]]], (2, 9, 11))
    a, b = ours.ravel(), truth.ravel()
    best = [max(metrics.jaccard_score(b == j, a == i) for i in range(3)) for j in range(5)]
    vi = sum(metrics.mutual_info_score(x, x) - metrics.mutual_info_score(a, b) for x in (a, b)) / np.log(2)
    expected = np.mean(np.take(best, b)), metrics.rand_score(a, b), vi
    np.testing.assert_allclose(agreement([ours], [truth]), expected)
    with pytest.raises(ValueError, match="shape"):
        agreement([ours], [truth.T])


def test_the_command(tmp_path, capsys):
    photos = [tmp_path / "a.png", tmp_path / "a.bmp", tmp_path / "broken.png"]
    for path in photos[:2]:
        Image.fromarray(data.coffee()[::8, ::8]).save(path)
    photos[2].write_text("no picture")
    out = tmp_path / "out"
    assert main(["parse", *map(str, photos), "-o", str(out), "--moves", "400", "--animate", "--json"]) == 1
    printed = capsys.readouterr()
    lines = [json.loads(line) for line in printed.out.splitlines()]
    assert "broken.png" in printed.err and len(list(out.iterdir())) == 10
    assert [line["graph"] for line in lines] == [str(out / "a.parse.json"), str(out / "a-2.parse.json")]
    with Image.open(out / "a.labels.png") as labels, Image.open(out / "a.chain.gif") as animation:
        np.testing.assert_array_equal(labels, abm.load(lines[0]["graph"]).labels)
        assert animation.n_frames > 20
    assert main(["parse", str(photos[0]), "--moves", "0"]) == 2


def test_the_command_takes_a_template(tmp_path, capsys):
    abm.learn(datasets.shapes("cat", n_per_class=12), n_elements=30).save(tmp_path / "cat.npz")
    scenes = datasets.shape_scenes("cat", n_per_class=1, scale_range=(1, 1), seed=1)
    Image.fromarray((scenes[0].clip(0, 1) * 255).astype(np.uint8)).save(tmp_path / "scene.png")
    command = ["parse", str(tmp_path / "scene.png"), "-o", str(tmp_path), "--scales", "1", "--json"]
    assert main([*command, "--template", str(tmp_path / "cat.npz")]) == 0
    (found,) = json.loads(capsys.readouterr().out)["objects"]
    assert found["kind"] == "cat" and abm.evaluation.iou(np.array(found["box"]), scenes.boxes[0][0]) > 0.4
    assert main([*command, "--model", str(tmp_path / "scene.parse.json")]) == 2


@pytest.mark.real_data
def test_on_the_berkeley_benchmark():
    np.testing.assert_allclose(*benchmark.official_example(), atol=1e-5)
    photos = datasets.load("bsds", split="train", limit=6, colour=True)
    ours = agreement((parse(photo).labels for photo in photos.colours), photos.masks)
    _, peer = benchmark.tune_felzenszwalb(
        photos.colours, photos.masks, scale=[300], sigma=[1.5], min_size=[1000]
    )
    assert ours.covering > max(peer.covering, 0.6) and ours.vi < peer.vi


def test_a_damaged_graph_is_usable_or_refused_by_name(blot, tmp_path, rng):
    def use(path):
        loaded = abm.parsing.load(path)
        assert repr(loaded) and loaded.synthesise().shape[:2] == loaded.grid_labels.shape
        assert [loaded.original_box(part) for part in (*loaded.regions, *loaded.objects)]
        assert loaded.log_odds.ndim == 1

    for result in (blot, parse(four_surfaces()[0], n_parses=1, **QUICK)):
        result.save(path := tmp_path / "PARSE.JSON")
        graph = json.loads(path.read_bytes())
        graph["trace"] = graph["trace"][:2]
        contents = [with_odd_bytes(path.read_bytes(), rng) for _ in range(ROUNDS // 6)]
        contents += [json.dumps(with_an_odd_value(graph, rng)).encode() for _ in range(ROUNDS // 3)]
        assert 0 < refusals(path, use, contents) < len(contents)


def test_a_small_graph_cannot_ask_for_huge_maps(blot, tmp_path):
    blot.save(path := tmp_path / "parse.json")
    vast = json.loads(path.read_text()) | {"shape": [10**4] * 2, "runs": {"labels": [0], "lengths": [10**8]}}
    path.write_text(json.dumps(vast | {"alternatives": [vast] * 3}))
    with pytest.raises(ValueError, match=r"parse.json.*limit of 250 megapixels"):
        abm.load(path)


def test_the_command_writes_over_no_input_and_no_other_photographs_files(tmp_path):
    photos = [tmp_path / name for name in ("a.png", "a.labels.png", "other/a.png")]
    photos[2].parent.mkdir()
    for index, path in enumerate(photos):
        Image.new("L", (8, 8 + index)).save(path)
    before = [path.read_bytes() for path in photos]
    assert main(["parse", *map(str, photos), "-o", str(tmp_path), "--moves", "8"]) == 0
    assert [path.read_bytes() for path in photos] == before
    assert sorted(len(abm.load(path).labels) for path in tmp_path.glob("*.json")) == [8, 9, 10]
