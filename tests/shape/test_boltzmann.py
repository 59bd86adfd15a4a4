"""Training, resuming, saving and drawing a Shape Boltzmann Machine, and the widget that completes shapes."""

import io
import itertools
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
from PIL import Image

import abm_jax as abm
from abm_jax import datasets, plot
from abm_jax.shape import checkpoints, imputation_scores, nearest, peers, train_machine
from tests.damage import check_damaged_copies
from tests.test_fuzzed_files import ROUNDS, refusals, with_odd_bytes

SMALL = {"n_hidden": 32, "n_top": 4, "overlap_px": 2, "n_updates": (400, 200, 400), "learning_rate": 0.03}


def figures():
    """A head of label 1 over legs of label 2, on the left or on the right; the middle rows are empty."""
    shapes = np.zeros((2, 10, 6), np.uint8)
    shapes[0, :3, :3], shapes[0, 7:, :3] = 1, 2
    shapes[1] = shapes[0, :, ::-1]
    return shapes[[0, 1] * 10]


@pytest.fixture(scope="module")
def machine():
    return train_machine(figures(), **SMALL)


def same(first, second):
    leaves = (jax.tree.leaves((each.weights, each.starts)) for each in (first, second))
    return all(itertools.starmap(np.array_equal, zip(*leaves, strict=True)))


def test_the_top_layer_ties_together_parts_that_share_no_patch(machine):
    assert repr(machine) == "ShapeMachine(10×6, 3 labels, 32 + 4 hidden units)"
    heads = np.arange(10)[:, None].repeat(6, 1) < 3
    for side in (0, 1):
        wrong_start = figures()[1 - side]
        done = machine.complete(figures()[side], heads, n=8, n_sweeps=2000, start=wrong_start)
        assert (done.labels[:, heads] == figures()[side][heads]).all()
        assert (done.likeliest == figures()[side]).all((1, 2)).mean() >= 0.75
    assert np.ptp(machine.encode(figures()[:2]), axis=0).max() > 0.5


def test_samples_are_like_the_data_and_follow_the_seed(machine):
    samples = machine.sample(16)
    which, distances = nearest(samples.likeliest, figures()[:2])
    assert set(which) == {0, 1} and np.median(distances) == 0
    assert np.array_equal(samples.probabilities, machine.sample(16).probabilities)
    assert not np.array_equal(samples.probabilities, machine.sample(16, seed=1).probabilities)


def test_machines_and_samples_save_load_and_draw(machine, tmp_path):
    machine.save(tmp_path / "machine.npz")
    loaded = abm.load(tmp_path / "machine.npz")
    assert same(machine, loaded)
    loaded.sample(3).save(tmp_path / "samples.npz")
    samples = abm.load(tmp_path / "samples.npz")
    assert np.array_equal(samples.labels, machine.sample(3).labels)
    drawn = [loaded.figure(), samples.figure(), plot.beside_nearest(samples, figures())]
    assert [len(figure.axes) for figure in drawn] == [1, 2, 3]
    assert np.array_equal(drawn[1].axes[1].images[0].get_array()[1:-1, 1:7, 0] < 1, samples.labels[0] > 0)


def test_a_killed_run_resumes_to_the_same_machine(machine, tmp_path, monkeypatch):
    np.save(tmp_path / "shapes.npy", figures())
    path = tmp_path / "progress.npz"
    script = (
        "import numpy as np; from abm_jax.shape import checkpoints, train_machine\n"
        "checkpoints.SAVE_EVERY_S = 0\n"
        f"train_machine(np.load({str(tmp_path / 'shapes.npy')!r}), checkpoint={str(path)!r}, **{SMALL})"
    )

    def done():
        with np.load(path) as arrays:
            return int(arrays["done"])

    with subprocess.Popen([sys.executable, "-c", script]) as child:
        try:
            while child.poll() is None and not (path.exists() and done() > 420):
                time.sleep(0.02)
        finally:
            child.kill()
    killed_at, updates, update = done(), [], abm.shape.contrastive.update
    assert 420 < killed_at < 1000
    monkeypatch.setattr(abm.shape.contrastive, "update", lambda *given: updates.append(1) or update(*given))
    for _ in range(2):  # the second call finds the work finished
        assert same(train_machine(figures(), checkpoint=path, **SMALL), machine)
        assert len(updates) == 1000 - killed_at
    for shapes, options in [(figures()[::-1], {}), (figures(), {"seed": 1})]:
        with pytest.raises(ValueError, match="of other data or settings"):
            train_machine(shapes, checkpoint=path, **SMALL, **options)


def test_a_file_that_is_no_checkpoint_is_left_alone(machine, tmp_path):
    machine.save(path := tmp_path / "machine.npz")
    with pytest.raises(ValueError, match="is not a checkpoint"):
        train_machine(figures(), checkpoint=path, **SMALL)
    assert same(abm.load(path), machine)


def test_progress_counts_on_from_the_checkpoint(tmp_path, monkeypatch, capsys):
    from tqdm import tqdm

    def run(step):
        return checkpoints.resumable(step, 0, 5, checkpoint=tmp_path / "c", inputs=(), description="Sum")

    monkeypatch.setattr(checkpoints, "progress_bar", lambda total, *_, **__: tqdm(total=total, mininterval=0))
    with pytest.raises(ZeroDivisionError):
        run(lambda total, index: total + 1 // (1 - index))
    capsys.readouterr()
    assert run(lambda total, index: total + index) == 11
    assert "5/5" in capsys.readouterr().err


def test_a_folder_of_masks_trains_the_same_machine(machine, tmp_path):
    for index, shape in enumerate(figures()):
        Image.fromarray(shape.repeat(3, 0).repeat(3, 1)).save(tmp_path / f"{index}.png")
    assert same(train_machine(tmp_path, size=(10, 6), n_labels=3, **SMALL), machine)


def test_mistakes_are_named(machine):
    shapes = figures()
    for call, words in [
        (lambda: train_machine(shapes, n_hidden=30), "multiple of 4"),
        (lambda: train_machine(shapes, overlap_px=7), "overlap_px"),
        (lambda: train_machine(shapes, n_updates=100), "three numbers"),
        (lambda: train_machine(shapes, learning_rate=np.nan), "learning_rate"),
        (lambda: train_machine(shapes, n_labels=2), "shape 0 holds 2"),
        (lambda: train_machine(0 * shapes), "all background"),
        (lambda: train_machine(np.ones((2, 900, 900), bool)), "shrink the shapes"),
        (lambda: machine.complete(shapes / 3), "holds 0.333"),
        (lambda: machine.complete([shapes[0], shapes[0].T]), "differ in size"),
        (lambda: machine.complete(shapes[0].T), "are 6×10"),
        (lambda: machine.complete(shapes, shapes[:2] > 0), "2 masks for 20"),
        (lambda: machine.sample(10**9), "n must be"),
        (lambda: machine.encode("shapes/"), "load_masks"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


def test_the_completer_erases_fixes_and_replays_without_compiling(machine, compilations):
    widget = abm.widgets.ShapeCompleter(machine, figures()[:2])
    compilations.clear()
    widget.restore()
    picture = widget._picture.value
    widget.set(brush=3)
    widget.cells[9, 0].click()
    assert np.argwhere(widget.held < 0).tolist() == [[8, 0], [8, 1], [9, 0], [9, 1]]
    assert widget.numbers["free"] == 4 and widget._picture.value != picture
    assert (widget.completions.likeliest == figures()[0]).all()

    widget.erase_all()
    widget.set(tool=2)
    widget.cells[8, 4].click()
    assert (widget.completions.labels[:, 7:, 3:] == 2).all()
    early = widget.completions
    widget.set(sweep=400)
    assert widget.completions is not early
    widget.set(sweep=40)
    assert widget.completions is early
    widget.draw_again()
    assert not np.array_equal(widget.completions.probabilities, early.probabilities)
    widget.set(shape=1)
    assert np.array_equal(widget.held, figures()[1])
    assert not compilations and not widget.message
    with pytest.raises(TypeError, match="not ndarray"):
        abm.widgets.ShapeCompleter(figures())


@pytest.mark.real_data
def test_a_short_run_on_horses_beats_the_mean_and_a_small_factor_analysis():
    horses = datasets.load("horses-binary32")
    train, test = (np.stack(horses.select(split=split).masks) for split in ("train", "test"))
    machine = train_machine(train, n_hidden=800, n_top=40, n_updates=(1400, 200, 300))
    score = imputation_scores(machine, test, n_chains=2, n_sweeps=80).mean()
    factors = peers.fit_factors(train, n_factors=10, n_updates=400)
    mean, factored = (
        peers.factor_imputation_scores(each, test).mean() for each in (peers.mean_shape(train), factors)
    )
    assert mean + 10 < factored < score


def test_damaged_files(machine, tmp_path, rng):
    check_damaged_copies(machine, lambda own: own.sample(1, n_sweeps=1), tmp_path, rng)
    check_damaged_copies(machine.sample(2), lambda own: nearest(own, own.likeliest), tmp_path, rng)


def test_a_damaged_checkpoint_is_refused_or_gives_the_same_result(tmp_path, rng):
    def resume(path):
        start = np.zeros(2000)
        end = checkpoints.resumable(np.add, start, 3, checkpoint=path, inputs=(), description="Sum")
        np.testing.assert_array_equal(end, start + 3)

    resume(path := tmp_path / "progress.npz")
    whole, arrays = path.read_bytes(), dict(np.load(io.BytesIO(path.read_bytes())))

    def packed(save=np.savez, **changes):
        save(buffer := io.BytesIO(), **{k: v for k, v in (arrays | changes).items() if v is not None})
        return buffer.getvalue()

    hopeless = [
        b"",
        whole.replace(b"(2000,)", b"(1000,)"),
        packed(arr_0=None),
        packed(done=-1),
        packed(done=9),
    ]
    hopeless.append(packed(np.savez_compressed, more=np.zeros(10**6)))
    assert refusals(path, resume, hopeless) == len(hopeless)
    assert refusals(path, resume, (with_odd_bytes(whole, rng) for _ in range(ROUNDS // 3)))


def test_too_many_chains_are_refused_before_they_are_made(machine):
    with pytest.raises(ValueError, match="10,000 chains × 60 pixels are over the limit"):
        imputation_scores(machine, figures().repeat(20, axis=0), n_chains=10_000)
