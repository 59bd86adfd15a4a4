"""Race plenoptic at Portilla-Simoncelli synthesis: python tests/benchmarks/texture.py [TEXTURE ...]

plenoptic runs the recipe of its tutorial: its own loss for this model, and 100 rounds of L-BFGS. We then run
until our error is as small. Each side has a new process and all cores, and ours has no compilation cache.
Times run from the loaded example to the finished image; those in brackets are of the whole process.
`--peer-python` names another interpreter that has plenoptic. A texture takes about two minutes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def peer(example, seed, _):
    import plenoptic
    import torch

    plenoptic.set_seed(seed)
    start, image = time.perf_counter(), torch.tensor(example)[None, None]
    model = plenoptic.models.PortillaSimoncelli(example.shape)
    loss = plenoptic.loss.portilla_simoncelli_loss_factory(model, image)
    metamer = plenoptic.Metamer(image, model, loss_function=loss)
    options = {"max_iter": 10, "max_eval": 10, "history_size": 100, "line_search_fn": "strong_wolfe", "lr": 1}
    metamer.setup(optimizer=torch.optim.LBFGS, optimizer_kwargs=options)
    metamer.synthesize(max_iter=100)
    seconds = time.perf_counter() - start
    error = loss(model(metamer.metamer), model(image)).item()
    return {"image": metamer.metamer.detach().numpy()[0, 0], "seconds": seconds, "error": error}


def ours(example, seed, tolerance):
    from abm_jax.texture import portilla_simoncelli, statistics, statistics_error

    start = time.perf_counter()
    image = portilla_simoncelli(example, seed=seed, tolerance=tolerance, n_iterations=2000).image
    seconds = time.perf_counter() - start
    error = statistics_error(statistics(image), statistics(example))
    return {"image": image, "seconds": seconds, "error": error}


def in_new_process(python, side, folder, seed, tolerance=0.0):
    environment = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false", "TQDM_DISABLE": "1"}
    start = time.perf_counter()
    command = [python, __file__, "--side", side, folder, str(tolerance), "--seed", str(seed)]
    finished = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True)
    if finished.returncode:
        raise RuntimeError(f"{side} failed: {finished.stderr.strip().splitlines()[-1:]}")
    return {**np.load(Path(folder, f"{side}.npz")), "process": time.perf_counter() - start}


def race(name, args):
    from PIL import Image

    from abm_jax import datasets

    (example,) = datasets.load("textures", name)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "example.npy"), example)
        theirs = in_new_process(args.peer_python, "peer", folder, args.seed)
        mine = in_new_process(sys.executable, "ours", folder, args.seed, float(theirs["error"]))
    sides = "; ".join(
        f"{who} {run['seconds']:.1f} s ({run['process']:.1f}), error {run['error']:.4f}"
        for who, run in [("plenoptic", theirs), ("abm_jax", mine)]
    )
    verdict = f"{theirs['seconds'] / mine['seconds']:.1f} times as fast"
    print(
        f"{name}: {sides}: {verdict if mine['error'] <= 1.01 * theirs['error'] else 'NOT REACHED'}",
        flush=True,
    )
    if args.pictures:
        strip = np.hstack([example, theirs["image"], mine["image"]]).clip(0, 1)
        args.pictures.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rint(255 * strip).astype(np.uint8)).save(args.pictures / f"{name}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("textures", nargs="*", default=["reptil_skin"])
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pictures", type=Path, help="a folder for strips of example, plenoptic, abm_jax")
    parser.add_argument("--side", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        side, folder, tolerance = args.side
        run = {"peer": peer, "ours": ours}[side]
        np.savez(Path(folder, side), **run(np.load(Path(folder, "example.npy")), args.seed, float(tolerance)))
    else:
        for name in args.textures:
            try:
                race(name, args)
            except RuntimeError as error:
                print(f"{name}: {error}", flush=True)
