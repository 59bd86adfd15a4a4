"""`abm texture`: a new image of a texture, from an example."""

import argparse
from pathlib import Path

import numpy as np

import abm_jax as abm
from abm_jax.cli import options
from abm_jax.image_files import image_format
from abm_jax.images import checked_size, load_channels, resize

_METHODS = {"portilla-simoncelli": "portilla_simoncelli", "heeger-bergen": "heeger_bergen"}


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "texture",
        help="synthesise a texture from an example",
        description="Make a new image, grey or colour, with the statistics of an example.",
    )
    parser.add_argument("example", type=Path, metavar="EXAMPLE", help="an image that the texture fills")
    parser.add_argument(
        "-o", "--output", required=True, type=options.file_to_write, metavar="NEW.png", help="what to write"
    )
    parser.add_argument(
        "--method",
        choices=_METHODS,
        default="portilla-simoncelli",
        help="the first (the default) keeps edges and rows; the second is faster and suits fine grain",
    )
    parser.add_argument(
        "--size", type=options.size, metavar="ROWSxCOLS", help="of the new image (the example's)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="fixes the starting noise (0)")
    parser.add_argument("--iterations", type=int, metavar="N", help="at most (500, or 10 for heeger-bergen)")
    parser.add_argument("--scales", type=int, metavar="N", help="more keep larger structure (4)")
    parser.add_argument(
        "--shrink", type=float, default=1, metavar="F", help="first shrink the example F times"
    )
    parser.add_argument(
        "--crop",
        type=options.size,
        default=(512, 512),
        metavar="ROWSxCOLS",
        help="then keep its middle (512)",
    )
    parser.set_defaults(run=run)


def _example(path: Path, shrink: float, crop: tuple[int, int]) -> np.ndarray:
    """The part of the picture that is imitated."""
    if not 1 <= shrink < np.inf:
        raise ValueError(f"--shrink must be at least 1, not {shrink:g}")
    channels = load_channels(path)
    rows, cols = (max(round(side / shrink), 1) for side in channels[0].shape)
    height, width = min(rows, crop[0]), min(cols, crop[1])
    if (height, width) != (rows, cols):
        options.report(f"using the middle {height}×{width} of {rows}×{cols} pixels; see --crop and --shrink")
    top, left = (rows - height) // 2, (cols - width) // 2
    shrunk = (resize(plane, (rows, cols)).clip(plane.min(), plane.max()) for plane in channels)
    return np.stack([plane[top : top + height, left : left + width] for plane in shrunk], axis=-1)


def run(args: argparse.Namespace) -> int:
    source = args.example.expanduser()
    options.Batch([str(source)]).check_outputs(None, args.output)
    image_format(args.output)
    sample = getattr(abm.texture, _METHODS[args.method])(
        _example(source, args.shrink, checked_size(args.crop)),
        size=args.size,
        seed=args.seed,
        n_scales=args.scales,
        progress=True,
        **options.given(n_iterations=args.iterations),
    )
    sample.save_image(args.output)
    outcome = "the example is flat, and so is the result"
    if len(sample.errors):
        outcome = f"error {sample.errors[-1]:.2g} after {len(sample.errors)} iterations"
    print("{}, {}×{}, {}: {}".format(sample.method, *sample.image.shape[:2], outcome, args.output))
    return 0
