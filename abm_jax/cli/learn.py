"""`abm learn`: a template from roughly aligned images."""

import argparse
import contextlib
from pathlib import Path

import numpy as np

import abm_jax as abm
from abm_jax.cli import options
from abm_jax.images import checked_size, fit

_GOOD_SIDES_PX = (60, 160)
_BEST_SIDE_PX = 120


def register(commands: argparse._SubParsersAction) -> None:
    parser = options.add_learner(
        commands,
        "learn",
        drawn="the template and its sketches",
        help="learn a template from roughly aligned images",
        description="Learn a template from images that show the object at about one place and size.",
    )
    parser.add_argument(
        "--size",
        type=options.size,
        metavar="ROWSxCOLS",
        help="the template's box (the images' own size, or about 120 pixels a side if that is far off)",
    )
    parser.add_argument(
        "--elements", type=options.count_or_auto, default=50, metavar="N", help='strokes, or "auto" (50)'
    )
    options.add_config(parser)
    parser.set_defaults(run=run)


def usual_size(paths: list[Path]) -> tuple[int, int]:
    """The median size of a sample of the images, brought to one at which templates work well."""
    shapes = []
    for path in paths[:: max(len(paths) // 15, 1)]:
        with contextlib.suppress(ValueError, OSError):  # reported when the images are loaded
            shapes.append(abm.load_image(path).shape)
    size = np.median(shapes or [(_BEST_SIDE_PX,) * 2], axis=0)
    side = np.sqrt(size.prod())
    if not _GOOD_SIDES_PX[0] <= side <= _GOOD_SIDES_PX[1]:
        size *= _BEST_SIDE_PX / side
    return max(round(size[0]), 1), max(round(size[1]), 1)


def run(args: argparse.Namespace) -> int:
    from abm_jax.learning.training_maps import check_room

    config, batch = options.config(args), options.Batch(args.images)
    batch.check_learner(args, template=True)
    size = checked_size(args.size or usual_size(batch.paths))
    check_room(len(batch.paths), size, config)
    paths, crops = batch.photographs(lambda path: fit(path, size))
    template = abm.learn(crops, n_elements=args.elements, config=config, progress=True)
    template.save(args.output)
    print(
        f"Learned {len(template)} elements in {size[0]}×{size[1]} from {len(crops)} image(s): {args.output}"
    )
    if args.figure:
        abm.plot.save(abm.plot.pairs(crops, template, names=[path.name for path in paths]), args.figure)
    return batch.status
