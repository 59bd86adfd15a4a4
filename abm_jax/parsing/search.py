"""Parsing a picture: anneal several chains, go on with the best, and keep the distinct good parses."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from abm_jax.images import ImageLike
from abm_jax.learning.engine import checked_count
from abm_jax.parsing.candidates import Candidate, Proposer
from abm_jax.parsing.chain import Chain, State
from abm_jax.parsing.metrics import overlaps, table_agreement
from abm_jax.parsing.picture import Picture, prepare
from abm_jax.parsing.posterior import N_ATOMS, Evidence, Posterior, Prior
from abm_jax.parsing.proposals import Proposals, data_driven
from abm_jax.parsing.results import History, Parse, describe

N_MOVES = 12_000
HOT = 100.0  # the first temperature, in a picture of the size that the prior is stated for; the last is 1
REGION_SHARES = {"split_or_merge": 0.3, "move_boundary": 0.68, "switch_model": 0.02}
_LIMITS = {"n_moves": (1, 10**7), "n_parses": (1, 100), "n_atoms": (1, 3000), "seed": (0, 2**64)}
MAX_CANDIDATES = 20_000
_N_STARTS = 4
_TRIES_PER_CANDIDATE = 3  # in each run
_LEAST_DIFFERENCE_BITS = 0.15  # the variation of information between parses that count as distinct


def anneal(
    chain: Chain,
    n_moves: int,
    *,
    hot: float = HOT,
    shares: Mapping[str, float] = REGION_SHARES,
    n_stages: int = 20,
) -> Iterator[tuple[int, State]]:
    """Cool the chain to temperature 1, and yield the moves tried so far and the state after each stage.

    Births and deaths come on top of `n_moves`. Early stages are short, since most happens in them.
    """
    n_births = _TRIES_PER_CANDIDATE * int(np.count_nonzero(chain.proposals.birth_weights))
    shares = {name: share * n_moves for name, share in shares.items()} | {"birth_or_death": n_births}
    done, hot = 0, max(hot * chain.posterior.scale, 1)
    for progress in np.linspace(0, 1, n_stages + 1)[1:] ** 2:
        chain.temperature, goal = float(hot ** (1 - progress)), round(progress * (n_moves + n_births))
        chain.run(goal - done, shares)
        if progress == 1:
            chain.settle_objects()
        yield (done := goal), chain.state()


def search(
    posterior: Posterior, proposals: Proposals, *, n_moves: int = N_MOVES, seed: int = 0
) -> Iterator[tuple[Chain, int, State]]:
    """Spend half the moves on a few chains from one region, and half on reheating the best of them.

    Yields the chain at work, the moves that it has tried and its state, after each stage.
    """
    moves: dict[Chain, int] = {}
    for each in np.random.SeedSequence(seed).generate_state(_N_STARTS).tolist():
        chain = Chain(posterior, proposals, seed=each)
        yield chain, 0, chain.state()
        for done, state in anneal(chain, -(-n_moves // (2 * _N_STARTS))):
            moves[chain] = done
            yield chain, done, state
    chain = min(moves, key=lambda each: each.energy)
    for done, state in anneal(chain, -(-n_moves // 2), n_stages=12):
        yield chain, moves[chain] + done, state


def parse(
    image: ImageLike | Picture,
    *,
    proposers: Proposer | Sequence[Proposer] = (),
    candidates: Iterable[Candidate] = (),
    coarseness: float = 1.0,
    n_moves: int = N_MOVES,
    n_parses: int = 3,
    n_atoms: int = N_ATOMS,
    prior: Prior | None = None,
    seed: int = 0,
) -> Parse:
    """Explain a picture as regions and objects, by data-driven MCMC (Tu and Zhu, 2002; Tu et al., 2005).

    Args:
        image: Grey or colour. Above 2 megapixels it is reduced; see `prepare`.
        proposers: Models that find and explain objects, such as those of `parsing.objects`.
        candidates: Objects already proposed, on the grid of `prepare(image)`.
        coarseness: Above 1 gives fewer regions, and below 1 more.
        n_moves: The moves tried on regions, in all chains together.
        n_parses: The most parses kept: the best, and its `alternatives`.
        n_atoms: About how many superpixels the regions are made of.
    """
    check_options(n_moves=n_moves, n_parses=n_parses, n_atoms=n_atoms, seed=seed)
    prior, picture = (prior or Prior()).coarser(coarseness), prepare(image)
    posterior = Posterior(Evidence.measure(picture, n_atoms), prior, _gather(picture, candidates, proposers))
    stages = list(search(posterior, data_driven(posterior), n_moves=n_moves, seed=seed))
    chain = stages[-1][0]
    run = [(done, state) for each, done, state in stages if each is chain]

    parses = []
    for state in _distinct([state for _, done, state in stages if done], posterior, n_parses):
        chain.restore(state)
        chain.settle_objects()
        parses.append(describe(chain))
    best, *others = sorted(parses, key=lambda each: each.energy)
    return dataclasses.replace(
        best,
        alternatives=tuple(others),
        trace=np.array([(done, state.energy) for done, state in run]),
        history=History(
            picture, posterior.evidence.labels, tuple(state for _, state in run), posterior.candidates
        ),
    )


def check_options(**counts: int) -> None:
    """Refuse the whole-number options of `parse` that are out of range."""
    for name, count in counts.items():
        checked_count(count, name, *_LIMITS[name])


def _gather(
    picture: Picture, candidates: Iterable[Candidate], proposers: Proposer | Sequence[Proposer]
) -> list[Candidate]:
    found = list(candidates)
    for proposer in proposers if isinstance(proposers, Sequence) else [proposers]:
        if not callable(proposer):
            raise TypeError(
                f"a proposer is called with a picture, and a {type(proposer).__name__} cannot be; "
                "parsing.objects.from_template makes one of a template"
            )
        found += proposer(picture)
    for each in found:
        if not isinstance(each, Candidate):
            raise TypeError(f"expected a Candidate, not a {type(each).__name__}; models go in proposers=")
    if len(found) > MAX_CANDIDATES:
        raise ValueError(f"{len(found)} candidates are over the limit of {MAX_CANDIDATES}")
    return found


def _distinct(states: Sequence[State], posterior: Posterior, count: int) -> list[State]:
    """The best state, then the best that is unlike it, and so on: a greedy form of K-adventurers."""
    areas = posterior.evidence.atoms.areas
    kept: list[tuple[State, np.ndarray]] = []
    for state in sorted(states, key=lambda each: each.energy):
        labels = state.labels(len(areas))
        differences = (table_agreement(overlaps(labels, other, areas)).vi for _, other in kept)
        if all(bits > _LEAST_DIFFERENCE_BITS for bits in differences):
            kept.append((state, labels))
        if len(kept) == count:
            break
    return [state for state, _ in kept]
