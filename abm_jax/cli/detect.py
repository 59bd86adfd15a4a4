"""`abm detect`: find a template's object in photographs."""

import argparse
import hashlib
import json
import math
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeAlias

import abm_jax as abm
from abm_jax.cli import options
from abm_jax.cli.figures import save_figure_of
from abm_jax.cli.journal import Journal, file_key, open_journal
from abm_jax.cli.thresholds import with_calibration
from abm_jax.files import check_folder
from abm_jax.image_files import IMAGE_SUFFIXES
from abm_jax.images import ImageLike
from abm_jax.recognition.coco import CocoResults

Found: TypeAlias = "tuple[abm.Detection, ...]"

_HEADER = f"{'score':>7} {'row':>7} {'col':>7} {'scale':>6} {'angle':>7} {'flipped':>7} {'stretch':>7}  image"


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "detect",
        help="find and sketch the object in photographs",
        description="Search photographs for a template's object. Rows and columns are those of its centre.",
    )
    parser.add_argument(
        "model",
        type=Path,
        metavar="MODEL",
        help="a saved .npz model, a .mat template or a .json shape script",
    )
    options.add_images(parser)
    parser.add_argument("--json", action="store_true", help="one line of JSON for each image, not a table")
    parser.add_argument(
        "--out",
        type=options.file_to_write,
        metavar="FILE.jsonl",
        help="keep the results here; a second run continues the first",
    )
    parser.add_argument("--figures", type=Path, metavar="DIR", help="draw each photograph with its sketches")
    parser.add_argument(
        "--coco", type=options.file_to_write, metavar="FILE.json", help="also write COCO results"
    )
    parser.add_argument(
        "--annotations",
        type=Path,
        metavar="FILE.json",
        help="the COCO file whose numbers --coco uses (images from 1 in order, category 1)",
    )
    parser.add_argument("--label", metavar="NAME", help="the object's category there, if there are several")
    options.add_scheduler(parser)
    search = options.add_poses(parser, "from 0.63 to the largest that fits")
    search.add_argument(
        "--stretches", nargs="+", type=float, default=[1], metavar="K", help="widths to try (1)"
    )
    search.add_argument("--max-detections", type=int, metavar="N", help="the most for each image (all)")
    search.add_argument(
        "--threshold",
        type=float,
        metavar="SCORE",
        help="the least score (the template's own); -inf gives the best matches however poor",
    )
    parser.set_defaults(run=run)


def _table_rows(path: Path, found: Found) -> str:
    name = options.printable(str(path))
    rows = [
        f"{one.score:7.1f} {one.center[0]:7.1f} {one.center[1]:7.1f} {one.scale:6.2f} {one.angle_deg:7.2f} "
        f"{'yes' if one.flipped else 'no':>7} {one.stretch:7.2f}  {label}"
        for whole in found
        for label, one in [
            (name, whole),
            *((f"  + {options.printable(key)}", fit) for key, fit in whole.parts.items()),
        ]
    ]
    return "\n".join(rows) or f"{'nothing here':<{_HEADER.index('image')}}{name}"


def _coco_results(args: argparse.Namespace, photos: list[Path]) -> CocoResults | None:
    if args.coco:
        return CocoResults(photos, args.annotations, args.label)
    if args.annotations or args.label:
        raise ValueError("--annotations and --label are for --coco, which is not given")
    return None


def _fingerprint(model: Path, search: dict[str, Any]) -> str:
    settings = json.dumps(json.loads(json.dumps(search), parse_int=float))  # 1 and 1.0 are the same
    return hashlib.sha256(model.expanduser().read_bytes() + settings.encode()).hexdigest()[:16]


def _unfinished(journal: Journal, photos: list[Path], coco: CocoResults | None) -> list[Path]:
    waiting = {file_key(path): path for path in photos}
    count = len(waiting)
    for record in journal.records():
        if (path := waiting.pop(record["file"], None)) and coco:
            coco.add(path, record["detections"])
    if len(waiting) < count:
        options.report(f"continuing: {count - len(waiting)} of {count} images are done")
    return list(waiting.values())


def _model(path: Path, search: dict[str, Any]) -> Any:
    """The saved model, once it is clear that it can be searched for with these options."""
    from abm_jax.detection.detect import check_options

    if path.expanduser().is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        raise ValueError(f"cannot open {path} as an abm_jax model; give the model first, then the images")
    model = abm.load(path)
    model = getattr(model, "template", model)  # an alignment holds one
    try:
        check_options(model, **search)
    except TypeError:
        kind = type(model).__name__
        remedy = "; `abm cluster --templates DIR` writes each of them" if kind == "Clustering" else ""
        raise ValueError(f"{path} holds a {kind}, not a single template{remedy}") from None
    return model


def _searcher(
    photos: list[Path], model: Any, search: dict[str, Any], args: argparse.Namespace
) -> Callable[[Path], tuple[ImageLike, Found]]:
    """A function to call on each photograph in turn. It gives the pixels too, if they were read here."""
    elsewhere = args.executor and abm.detect_many(photos, model, **search, executor=args.executor)

    def find(path: Path) -> tuple[ImageLike, Found]:
        if elsewhere:
            _, found, error = next(elsewhere)
            if error:
                raise ValueError(error)
            return path, found
        try:
            here = abm.detect(path, model, **search, progress=True)
        except MemoryError:
            raise ValueError("there is not enough memory to search it") from None
        return here.photo, here.found

    return find


def run(args: argparse.Namespace) -> int:
    poses = {"scales": args.scales, "angles_deg": args.angles, "flip": args.flip, "stretches": args.stretches}
    search = {**poses, "max_detections": args.max_detections, "threshold": args.threshold}
    model, batch = _model(args.model, search), options.Batch(args.images)
    batch.check_outputs(None, args.coco, args.out, other_inputs=filter(None, [args.model, args.annotations]))
    if args.figures:
        check_folder(args.figures)
    coco, photos = _coco_results(args, batch.paths), batch.paths
    if args.threshold is None:
        model = with_calibration(model, args.model)

    opened = open_journal(args.out, _fingerprint(args.model, search)) if args.out else nullcontext()
    with opened as journal:
        if journal:
            photos = _unfinished(journal, photos, coco)
        if not args.json:
            print(_HEADER)
        for path, (photo, found) in batch.each(_searcher(photos, model, search, args), "detecting", photos):
            plain = [one.to_dict() for one in found]
            if args.figures:  # before the journal has the photograph as done
                with_photo = abm.Detections(found, abm.load_image(photo), threshold=-math.inf)
                figure = abm.plot.detections(with_photo, title=path.name)
                save_figure_of(path, figure, args.figures, [".sketch.png"], batch.identities)
            if journal:
                journal.add(path, plain)
            if coco:
                coco.add(path, plain)
            line = json.dumps({"path": str(path), "detections": plain})
            print(line if args.json else _table_rows(path, found), flush=True)
    if coco:
        coco.save(args.coco)
    return batch.status
