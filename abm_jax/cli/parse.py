"""`abm parse`: explain photographs as regions, faces, letters and the objects of your own templates."""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

import abm_jax as abm
from abm_jax.cli import options
from abm_jax.cli.figures import save_figure_of
from abm_jax.cli.thresholds import with_calibration
from abm_jax.files import check_folder
from abm_jax.image_files import write_image

_ENDINGS = (".parse.png", ".parse.json", ".labels.png", ".synthesis.png", ".chain.gif")


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "parse",
        help="explain photographs as regions and objects",
        description="Parse each image by data-driven MCMC. For NAME.jpg it writes the graph NAME.parse.json, "
        "the label map NAME.labels.png, NAME.synthesis.png, and the figure NAME.parse.png.",
    )
    add = parser.add_argument
    options.add_images(parser)
    add("-o", "--out", type=Path, default=Path("parses"), metavar="DIR", help="where to write (parses)")
    add("--animate", action="store_true", help="also write the chain's progress, NAME.chain.gif")
    add("--json", action="store_true", help="print one line of JSON an image")
    add("--coarseness", type=float, default=1.0, metavar="K", help="above 1 gives fewer regions (1)")
    add("--moves", type=int, metavar="N", help="moves tried on regions (12000)")
    add("--parses", type=int, metavar="N", help="the most distinct parses kept (3)")
    add("--atoms", type=int, metavar="N", help="superpixels that the regions are made of (700)")
    add("--seed", type=int, default=0, metavar="N", help="fixes the chain (0)")
    add = parser.add_argument_group("objects").add_argument
    add("--faces", action="store_true", help="look for faces, with the built-in model")
    add("--text", action="store_true", help="look for letters, with the built-in model")
    add(
        "--model",
        "--template",
        action="append",
        default=[],
        type=Path,
        metavar="FILE.npz",
        help="a template from `abm learn`, whose objects take the file's name, or a face or text model; "
        "may be repeated",
    )
    options.add_poses(parser, "for templates: as `abm detect`")
    parser.set_defaults(run=run)


def _proposer(path: Path, args: argparse.Namespace) -> Any:
    model = abm.load(path)
    if isinstance(model, abm.parsing.objects.FaceModel | abm.parsing.objects.TextModel):
        return model
    model = with_calibration(getattr(model, "template", model), path)  # an alignment holds one
    poses = {"scales": args.scales, "angles_deg": args.angles, "flip": args.flip}
    try:
        return abm.parsing.objects.from_template(model, path.stem, **poses)
    except TypeError:
        raise ValueError(f"{path} holds a {type(model).__name__}, which cannot propose objects") from None


def run(args: argparse.Namespace) -> int:
    from abm_jax.parsing.search import check_options

    counts = options.given(n_moves=args.moves, n_parses=args.parses, n_atoms=args.atoms, seed=args.seed)
    check_options(**counts)
    prior, batch = abm.parsing.Prior().coarser(args.coarseness), options.Batch(args.images)
    check_folder(args.out)
    proposers = [_proposer(path, args) for path in args.model]
    if args.faces:
        proposers.append(abm.parsing.objects.builtin_faces())
    if args.text:
        proposers.append(abm.parsing.objects.builtin_text())

    def work(path: Path) -> Any:
        result = abm.parsing.parse(path, proposers=proposers, prior=prior, **counts)
        files = save_figure_of(path, result.figure(), args.out, _ENDINGS, batch.identities)
        _, graph, labels, synthesis, animation = files
        result.save(graph)
        write_image(result.labels.astype(np.uint16), labels)
        write_image(result.synthesise(seed=args.seed), synthesis)
        if args.animate:
            result.animate(animation)
        return result, str(graph)

    for path, (result, graph) in batch.each(work, "parsing"):
        if args.json:
            objects = [
                {"kind": each.kind, "box": result.original_box(each), "log_odds": each.log_odds}
                for each in result.objects
            ]
            line = {"regions": len(result.regions), "objects": objects, "energy": result.energy}
            print(json.dumps({"path": str(path), "graph": graph, **line}), flush=True)
        else:
            kinds = Counter(each.kind for each in result.objects)
            found = [f"regions {len(result.regions)}", *(f"{kind} {n}" for kind, n in kinds.items())]
            print(options.printable(f"{path}: {', '.join(found)}: {graph}"), flush=True)
    return batch.status
