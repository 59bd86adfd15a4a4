"""The chain against enumeration, and its energy against plain densities."""

import dataclasses

import numpy as np
import pytest
from scipy import ndimage, stats
from skimage import data

from abm_jax.parsing import Prior, exactness, prepare
from abm_jax.parsing.atoms import Atoms
from abm_jax.parsing.benchmark import Race
from abm_jax.parsing.candidates import NOISE_SIGMA
from abm_jax.parsing.chain import MOVES, Chain
from abm_jax.parsing.cues import N_GRAINS
from abm_jax.parsing.posterior import Evidence, Posterior
from abm_jax.parsing.proposals import data_driven
from abm_jax.parsing.trees import Tree


@pytest.mark.parametrize(
    ("move", "informed", "n_moves", "n_states", "tolerance"),
    [
        ("split_or_merge", True, 100_000, 74, 0.04),
        ("split_or_merge", False, 100_000, 74, 0.04),
        ("move_boundary", True, 100_000, 29, 0.04),
        ("switch_model", True, 60_000, 4**3, 0.03),
        ("birth_or_death", True, 15_000, 9, 0.04),
    ],
)
def test_visits_match_the_exact_posterior(move, informed, n_moves, n_states, tolerance):
    visits = exactness.visits(move, n_moves=n_moves, informed=informed)
    assert len(visits.exact) == n_states and visits.exact.max() < 0.4
    assert visits.distance < tolerance


@pytest.mark.parametrize("move", ["split_or_merge", "move_boundary", "birth_or_death"])
def test_a_chain_without_the_proposal_ratio_is_caught(move, monkeypatch):
    tolerance = Chain._tolerance
    monkeypatch.setattr(Chain, "_tolerance", lambda chain, ratio: tolerance(chain, 0.0))
    assert exactness.visits(move, n_moves=4000 if move == "birth_or_death" else 40_000).distance > 0.1


def test_the_running_energy_is_that_of_the_state():
    posterior = exactness.toy_posterior()
    chain = Chain(posterior, data_driven(posterior))
    chain.temperature, states = 3.0, []
    for _ in range(60):
        chain.run(20, dict.fromkeys(MOVES, 1))
        states.append(chain.state())
    assert len({state.alive for state in states}) > 4
    for state in states:
        energies = exactness._energies(posterior, state.regions, state.alive)
        assert state.energy == pytest.approx(energies[range(len(energies)), state.models].sum())
        chain.restore(state)
        assert chain.state() == state


@pytest.fixture(scope="module")
def evidence():
    return Evidence.measure(prepare(data.astronaut()[::6, ::6]), 40)


@pytest.mark.parametrize("colour", [True, False])
def test_region_costs_are_those_of_their_densities(colour):
    photo = data.astronaut()[::8, ::8]
    evidence = Evidence.measure(prepare(photo if colour else photo[..., 0]), 30)
    inside, models = evidence.labels < 10, evidence.models
    row, values = evidence.statistics[:10].sum(axis=0), evidence.picture.values[inside].astype(float)
    y, x = np.nonzero(inside)

    def gaussian(*terms):
        basis = np.column_stack([np.ones(len(y)), *terms])
        residuals = values - basis @ np.linalg.lstsq(basis, values)[0]
        covariance = residuals.T @ residuals / len(y) + NOISE_SIGMA**2 * np.eye(values.shape[1])
        return len(y) * stats.multivariate_normal(cov=covariance).entropy()

    cells = models.palette.cells(values.astype(np.float32))
    cluttered = np.sum(models.palette.costs[cells] - np.log(np.bincount(cells)[cells] / len(y)))
    by_scale = row[-1 - N_GRAINS : -1].reshape(2, 4)
    textured = cluttered - sum(grains.sum() * stats.entropy(grains, np.ones(4)) for grains in by_scale)
    expected = gaussian(), cluttered, textured, gaussian(y, x, y * y, y * x, x * x)
    np.testing.assert_allclose(models.costs(row), expected, rtol=1e-5)


def test_regions_stay_connected(evidence):
    posterior = Posterior(evidence, Prior())
    chain = Chain(posterior, data_driven(posterior))
    chain.temperature = 100.0
    for _ in range(10):
        chain.run(100, dict.fromkeys(MOVES, 1))
        labels = chain.state().labels(len(evidence.atoms))[evidence.labels]
        assert all(ndimage.label(labels == label)[1] == 1 for label in np.unique(labels))
    assert labels.max() > 3


def test_borders_are_counted_pixel_by_pixel():
    atoms = Atoms.from_labels(np.array([[5, 5, 1], [2, 2, 1], [5, 5, 1]]))
    lengths = dict(zip(map(tuple, atoms.borders.tolist()), atoms.lengths.tolist(), strict=True))
    assert lengths == {(0, 1): 1, (0, 2): 2, (1, 2): 1, (1, 3): 1, (2, 3): 2}


def test_regrets_against_every_cut_of_the_tree():
    rng, atoms = np.random.default_rng(0), Atoms.from_labels(np.arange(9).reshape(3, 3))
    tree = Tree.grow(atoms, rng.random(12), balance=0.3)
    energies = rng.normal([len(group) for group in tree.groups])
    cuts = [[{atom}] for atom in range(9)]
    for node, (a, b) in enumerate(tree.children, 9):
        cuts.append([{node}, *(left | right for left in cuts[a] for right in cuts[b])])
    best = [min(energies[list(cut)].sum() for cut in cuts[-1] if node in cut) for node in range(17)]
    np.testing.assert_allclose(tree.regrets(energies), np.subtract(best, min(best)), atol=1e-9)


def test_the_speed_up_is_read_from_the_traces():
    slow = np.array([[1, 500.0], [8, 105], [20, 100], [30, 100]])
    race = Race(np.array([[0.5, 1100.0], [1, 101], [2, 99]]), slow, 1.0)
    assert (race.speed_up(), race.speed_up(slack=0.01), race.speed_up(with_shared=True)) == (10, 4, 7)
    assert race._replace(data_driven=race.data_driven[:2]).speed_up() == 0


def test_the_prior_is_checked():
    with pytest.raises(ValueError, match="area"):
        dataclasses.replace(Prior(), area=np.nan)
