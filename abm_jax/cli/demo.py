"""`abm demo`: learn a face, find it in a photograph and draw both, with no download."""

import argparse
from pathlib import Path

import abm_jax as abm
from abm_jax.files import check_folder

_SIZE = (80, 80)


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("demo", help="learn a face and sketch it in a photograph, offline")
    parser.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="where to write (out)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from skimage import data

    check_folder(args.out)
    faces = abm.load_images(data.lfw_subset()[:100], size=_SIZE)
    template = abm.learn(faces, n_elements=30)
    print(f"Learned {len(template)} strokes from {len(faces)} faces.")
    found = abm.detect(data.astronaut(), template)
    print(f"In the astronaut's portrait: {found[0]}")

    figure, (mean, bars, deformed, photo) = abm.plot.grid(4, panel_inches=(4.1, 2.45))
    mean.get_gridspec().set_width_ratios([1, 1, 1, 1.75])  # type: ignore[union-attr]
    abm.plot.image(faces.mean(axis=0), ax=mean, title=f"the mean of {len(faces)} training faces")
    abm.plot.template(template, ax=bars, title="the learned template")
    abm.plot.sketch(found[0], ax=deformed, title="deformed to fit the photograph")
    abm.plot.overlay(found.photo, found, ax=photo, title="found and sketched")

    template.save(args.out / "face.npz")
    abm.plot.save(figure, args.out / "demo.png")
    print(f"Wrote {args.out / 'demo.png'} and {args.out / 'face.npz'}")
    return 0
