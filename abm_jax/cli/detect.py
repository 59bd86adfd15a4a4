"""`abm detect`: find a template's object in photographs."""

import argparse
import itertools
import json
from pathlib import Path

import abm_jax as abm
from abm_jax.cli import options
from abm_jax.cli.thresholds import with_calibration
from abm_jax.detection.detect import check_options
from abm_jax.detection.space import SearchSpace
from abm_jax.recognition.coco import CocoResults

_HEADER = f"{'score':>7} {'row':>7} {'col':>7} {'scale':>6} {'angle':>7} {'flipped':>7} {'stretch':>7}  image"


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "detect",
        help="find and sketch the object in photographs",
        description="Search photographs for a template's object. Rows and columns are those of its centre.",
    )
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a saved .npz model, or a .json shape script"
    )
    options.add_images(parser)
    parser.add_argument("--json", action="store_true", help="one line of JSON for each image, not a table")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="draw each photograph with its sketches")
    parser.add_argument("--coco", type=Path, metavar="FILE.json", help="also write COCO results")
    parser.add_argument(
        "--annotations",
        type=Path,
        metavar="FILE.json",
        help="the COCO file whose numbers --coco uses (images from 1 in order, category 1)",
    )
    parser.add_argument("--label", metavar="NAME", help="the object's category there, if there are several")
    search = options.add_poses(parser, "from 0.63 to the largest that fits")
    search.add_argument(
        "--stretches", nargs="+", type=float, default=[1], metavar="K", help="widths to try (1)"
    )
    search.add_argument("--max-detections", type=int, metavar="N", help="the most for each image (all)")
    search.add_argument(
        "--threshold",
        type=float,
        metavar="SCORE",
        help="the least score (the template's own); or --threshold=-inf",
    )
    parser.set_defaults(run=run)


def _printable(name: str) -> str:
    """A name, escaped if it holds line breaks or terminal codes."""
    return name if name.isprintable() else ascii(name)


def _table_rows(path: Path, found: abm.Detections) -> str:
    name = _printable(str(path))
    rows = [
        f"{one.score:7.1f} {one.center[0]:7.1f} {one.center[1]:7.1f} {one.scale:6.2f} {one.angle_deg:7.2f} "
        f"{'yes' if one.flipped else 'no':>7} {one.stretch:7.2f}  {label}"
        for whole in found
        for label, one in [
            (name, whole),
            *((f"  + {_printable(key)}", fit) for key, fit in whole.parts.items()),
        ]
    ]
    return "\n".join(rows) or f"{'nothing here':<{_HEADER.index('image')}}{name}"


def _free_name(folder: Path, photo: Path, taken: set[str]) -> Path:
    """A figure's name that is neither an input nor another photograph's figure, even if case is ignored."""
    names = (f"{photo.stem}{f'-{number}' if number > 1 else ''}.sketch.png" for number in itertools.count(1))
    path = next(path for name in names if _identity(path := folder / name) not in taken)
    taken.add(_identity(path))
    return path


def _identity(path: Path) -> str:
    return str(path.expanduser().resolve()).casefold()


def _coco_results(args: argparse.Namespace, photos: list[Path], taken: set[str]) -> CocoResults | None:
    if not args.coco:
        if args.annotations or args.label:
            raise ValueError("--annotations and --label are for --coco, which is not given")
        return None
    if _identity(args.coco) in taken | {_identity(args.annotations or args.model)}:
        raise ValueError(f"{args.coco} is an input, and would be overwritten")
    return CocoResults(photos, args.annotations, args.label)


def run(args: argparse.Namespace) -> int:
    model = abm.load(args.model)
    model = getattr(model, "template", model)  # an alignment holds one
    poses = {"scales": args.scales, "angles_deg": args.angles, "flip": args.flip, "stretches": args.stretches}
    search = {**poses, "max_detections": args.max_detections, "threshold": args.threshold}
    SearchSpace.of(**poses)  # a bad option is refused once, not for each image
    try:
        check_options(model, args.max_detections, args.threshold)
    except TypeError:
        raise ValueError(f"{args.model} holds a {type(model).__name__}, not a single template") from None
    batch = options.Batch(args.images)
    taken = {_identity(path) for path in [args.model, *batch.paths]}
    coco = _coco_results(args, batch.paths, taken)
    if args.threshold is None:
        model = with_calibration(model, args.model)
    if not args.json:
        print(_HEADER)
    for path, found in batch.each(lambda path: abm.detect(path, model, **search, progress=True), "detecting"):
        record = {"path": str(path), "detections": [one.to_dict() for one in found]}
        print(json.dumps(record) if args.json else _table_rows(path, found), flush=True)
        if coco:
            coco.add(path, found)
        if args.figures:
            figure = abm.plot.detections(found, title=path.name if path.name.isascii() else None)
            abm.plot.save(figure, _free_name(args.figures, path, taken))
    if coco:
        coco.save(args.coco)
    return batch.status
