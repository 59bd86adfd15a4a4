"""Time the Shape Boltzmann Machine: python tests/benchmarks/shape_boltzmann.py [--tune]

The targets, on 2 cores with 2000 + 100 units: training on the 328 horses in 600 s, compilation included, and
5,000 Gibbs samples a second over parallel chains. A sample is one sweep of one chain over all three layers.
The exit status is 1 if a target is missed.

With --tune it scores settings of the peers instead, on 14 training horses that it sets aside.
"""

import argparse
import sys
import time

import numpy as np

from abm_jax import datasets
from abm_jax.shape import imputation_scores, load_masks, nearest, peers, train_machine

MOST_SECONDS, LEAST_SAMPLES = 600, 5000
FACTORS = [(30, 3), (30, 10), (80, 3), (80, 10), (160, 5), (300, 5)]  # factors, precision
RBMS = [  # units, updates, learning rate, weight decay
    (500, 1000, 0.001, 0.003),
    (500, 1000, 0.003, 0.04),
    (500, 1100, 0.003, 0.005),
    (500, 1500, 0.003, 0.001),
    (500, 1500, 0.003, 0.01),
    (500, 2500, 0.003, 0.04),
    (500, 4000, 0.003, 0.06),
    (1500, 1000, 0.001, 0.02),
]


def timed(call):
    wall, cpu = time.perf_counter(), time.process_time()
    return call(), time.perf_counter() - wall, time.process_time() - cpu


def speed(horses):
    machine, seconds, cpu = timed(lambda: train_machine(horses))
    print(f"{machine}: trained in {seconds:.0f} s of {MOST_SECONDS} ({cpu:.0f} s of CPU)")
    for n_chains in (8, 64, 256):
        machine.sample(n_chains, n_sweeps=1)
        _, wall, cpu = timed(lambda n=n_chains: machine.sample(n, n_sweeps=300))
        rate = 300 * n_chains / wall
        print(f"{n_chains} chains: {rate:,.0f} samples a second ({rate * wall / cpu:,.0f} a second of CPU)")
    return seconds <= MOST_SECONDS and rate >= LEAST_SAMPLES


def tune(horses):
    order = np.random.default_rng(0).permutation(len(horses))
    aside = [index for index in order if nearest(horses[index], np.delete(horses, index, 0))[1] > 70][:14]
    train, unseen = np.delete(horses, aside, 0), horses[aside]  # none of these has a near copy in training
    for n_factors, precision in FACTORS:
        factors = peers.fit_factors(train, n_factors=n_factors, precision=precision, n_updates=700)
        score = peers.factor_imputation_scores(factors, unseen).mean()
        print(f"{n_factors} factors, precision {precision}: {score:.2f}")
    for n_hidden, n_updates, rate, decay in RBMS:
        options = {"n_hidden": n_hidden, "n_updates": (n_updates, 1, 1), "learning_rate": rate}
        rbm = train_machine(train, n_top=0, overlap_px=None, weight_decay=decay, **options)
        score = imputation_scores(rbm, unseen, n_chains=4, n_sweeps=80).mean()
        print(f"RBM {options}, decay {decay}: {score:.2f}")
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", action="store_true")
    task = tune if parser.parse_args().tune else speed
    sys.exit(0 if task(load_masks(datasets.load("horses-binary32", split="train"))) else 1)
