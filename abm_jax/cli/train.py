"""`abm train`: a detector from photographs and their boxes."""

import argparse
from pathlib import Path

import abm_jax as abm
from abm_jax.cli import options


def register(commands: argparse._SubParsersAction) -> None:
    parser = options.add_learner(
        commands,
        "train",
        drawn="the detector's template",
        help="train a detector from photographs and boxes",
        description="Train a detector for `abm detect`. Every object in the photographs must be boxed.",
    )
    parser.add_argument(
        "--boxes",
        nargs="+",
        required=True,
        type=Path,
        metavar="FILE",
        help="a COCO JSON file, or Pascal VOC XML files or their folder",
    )
    parser.add_argument("--label", metavar="NAME", help="the category to train, if there are several")
    parser.add_argument("--negatives", nargs="+", metavar="IMAGES", help="photographs without the object")
    parser.add_argument("--no-mirror", action="store_true", help="the object always faces the same way")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the random choices (0)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    batches = [options.Batch(sources) for sources in filter(None, [args.images, args.negatives])]
    for batch in batches:
        batch.check_learner(args, template=False, inputs=args.boxes)
    photos, *negatives = ([path for path, _ in batch.each(abm.load_image, "checking")] for batch in batches)
    detector = abm.train_detector(
        photos,
        args.boxes,
        *negatives,
        label=args.label,
        mirror=not args.no_mirror,
        seed=args.seed,
        progress=True,
    )
    detector.save(args.output)
    print(f"Trained {detector}: {args.output}")
    if args.figure:
        abm.plot.save(detector.figure(), args.figure)
    return max(batch.status for batch in batches)
