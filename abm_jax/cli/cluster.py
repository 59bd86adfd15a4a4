"""`abm cluster`: sort images by shape, with a template for each cluster."""

import argparse
import sys
from pathlib import Path

import abm_jax as abm
from abm_jax.cli import options
from abm_jax.files import check_folder

# Those of `learning.clustering`, which would import JAX.
METHODS, STARTS = ("em", "hard", "kmeans"), ("similarity", "random", "local")


def register(commands: argparse._SubParsersAction) -> None:
    parser = options.add_learner(
        commands,
        "cluster",
        saved="CLUSTERS.npz",
        drawn="each template beside its images",
        help="sort roughly aligned images by shape",
        description="Learn a mixture of templates without labels, and print each image's cluster.",
    )
    add = parser.add_argument
    add(
        "-k",
        "--clusters",
        type=options.count_or_auto,
        default="auto",
        metavar="N",
        help="how many, or auto (auto)",
    )
    add("--max-clusters", type=int, default=8, metavar="N", help="the most that auto tries (8)")
    add("--size", type=options.size, metavar="ROWSxCOLS", help="the box; about 100x100 is best (median size)")
    add("--elements", type=int, metavar="N", help="strokes of each template (enough to fill the box)")
    add("--method", choices=METHODS, default="em", help="soft EM, hard EM or active correlation (em)")
    add("--start", choices=STARTS, default="similarity", help="the first partition (similarity)")
    add("--starts", type=int, default=5, metavar="N", help="runs, of which the most likely is kept (5)")
    add("--seed", type=int, default=0, metavar="N", help="fixes the starts (0)")
    add("--templates", type=Path, metavar="DIR", help="write cluster-0.npz, … for `abm detect`")
    add("--json", action="store_true", help="print one line of JSON an image")
    search = options.add_poses(parser, "1")
    search.add_argument("--shift", type=int, default=0, metavar="PX", help="how far an object may move (0)")
    options.add_scheduler(parser)
    options.add_config(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    config, batch = options.config(args), options.Batch(args.images)
    batch.check_learner(args, template=False)
    if args.templates:
        check_folder(args.templates)
    paths, images = batch.photographs()
    result = abm.cluster(
        images,
        n_clusters=args.clusters,
        n_elements=args.elements,
        method=args.method,
        start=args.start,
        max_shift_px=args.shift,
        scales=args.scales or 1,
        angles_deg=args.angles,
        flip=args.flip,
        n_starts=args.starts,
        max_clusters=args.max_clusters,
        config=config,
        size=args.size,
        seed=args.seed,
        executor=args.executor,
        progress=True,
    )
    result.save(args.output)
    if args.templates:
        files = [args.templates / f"cluster-{label}.npz" for label in range(len(result.templates))]
        batch.check_outputs(args.output, args.figure, *files)
        for file, template in zip(files, result.templates, strict=True):
            template.save(file)
    rows = zip(paths, result.labels.tolist(), result.matches.scores, result.responsibilities, strict=True)
    for path, label, score, shares in rows:
        line = {"cluster": label, "score": round(score, 2), "responsibilities": shares.round(4).tolist()}
        options.print_result(path, f"cluster {label}, score {score:.1f}", line if args.json else None)
    print(f"{result}: {args.output}", file=sys.stderr if args.json else sys.stdout)
    if args.figure:
        abm.plot.save(abm.plot.members(images, result, names=[path.name for path in paths]), args.figure)
    return batch.status
