"""`abm demo`: learn a face, find it in a photograph and draw both, with no download."""

import argparse
from pathlib import Path

import abm_jax as abm

_SIZE = (80, 80)
_SHOWN = (0, 1, 3, 7, 8, 10)


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("demo", help="learn a face and sketch it in a photograph, offline")
    parser.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="where to write (out)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from skimage import data

    faces = abm.load_images(data.lfw_subset()[:100], size=_SIZE)
    template = abm.learn(faces, n_elements=40)
    print(f"Learned {len(template)} strokes from {len(faces)} faces.")
    found = abm.detect(data.astronaut(), template)
    print(f"In the astronaut's portrait: {found}")

    figure, _ = abm.plot.grid(0, panel_inches=(3.9, 10.4))
    layout = figure.add_gridspec(3, 6, width_ratios=[1, 1, 1, 1, 2.4, 3.5])
    examples = faces[list(_SHOWN)]
    for index, (face, fit) in enumerate(zip(examples, abm.sketch(examples, template), strict=True)):
        row, col = index // 2, index % 2 * 2
        abm.plot.image(face, ax=figure.add_subplot(layout[row, col]), title="" if row else "training face")
        abm.plot.sketch(fit, ax=figure.add_subplot(layout[row, col + 1]), title="" if row else "its sketch")
    abm.plot.template(
        template, ax=figure.add_subplot(layout[:, 4]), title=f"template from {len(faces)} faces"
    )
    abm.plot.overlay(found.photo, found, ax=figure.add_subplot(layout[:, 5]), title="found and sketched")

    template.save(args.out / "face.npz")
    abm.plot.save(figure, args.out / "demo.png")
    print(f"Wrote {args.out / 'demo.png'} and {args.out / 'face.npz'}")
    return 0 if found else 1
