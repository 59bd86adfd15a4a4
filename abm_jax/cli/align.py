"""`abm align`: a template from photographs in which the object may be anywhere."""

import argparse
import sys

import abm_jax as abm
from abm_jax.cli import options


def register(commands: argparse._SubParsersAction) -> None:
    parser = options.add_learner(
        commands,
        "align",
        drawn="the template and its matches",
        help="learn a template from photographs that are not aligned",
        description="Find the object that photographs share, and save its template for `abm detect`.",
    )
    parser.add_argument(
        "--size",
        type=options.size,
        metavar="ROWSxCOLS",
        help="the template's box (100x100, or like --first-box)",
    )
    parser.add_argument("--elements", type=int, default=50, metavar="N", help="strokes (50)")
    parser.add_argument("--json", action="store_true", help="print one line an image, as `abm detect` does")
    search = options.add_poses(parser, "from a box that fills the photograph down to a third of it")
    search.add_argument(
        "--first-box",
        nargs=4,
        type=float,
        metavar=("TOP", "LEFT", "BOTTOM", "RIGHT"),
        help="the object in the first image; without it, random boxes compete",
    )
    search.add_argument("--starts", type=int, metavar="N", help="random boxes (64)")
    search.add_argument("--seed", type=int, default=0, metavar="N", help="fixes the random boxes (0)")
    options.add_scheduler(parser)
    options.add_config(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    config, batch = options.config(args), options.Batch(args.images)
    batch.check_learner(args, template=True)
    all_found = batch.status == 0
    paths, photos = batch.photographs()
    if args.first_box and not (all_found and paths[0] == batch.paths[0]):
        raise ValueError("with images missing, it is not clear which one --first-box belongs to")
    result = abm.align(
        photos,
        size=args.size,
        n_elements=args.elements,
        first_box=args.first_box,
        scales=args.scales,
        angles_deg=args.angles,
        flip=args.flip,
        config=config,
        seed=args.seed,
        executor=args.executor,
        progress=True,
        **options.given(n_starts=args.starts),
    )
    result.template.save(args.output)
    for path, found in zip(paths, result.detections, strict=True):
        options.print_result(path, str(found), {"detections": [found.to_dict()]} if args.json else None)
    summary = f"Learned {len(result.template)} elements from {len(photos)} image(s): {args.output}"
    print(summary, file=sys.stderr if args.json else sys.stdout)
    if args.figure:
        abm.plot.save(abm.plot.located(photos, result, names=[path.name for path in paths]), args.figure)
    return batch.status
