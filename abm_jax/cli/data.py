"""`abm data`: list and fetch the data sets."""

import argparse


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "data",
        help="list and fetch data sets",
        description="List or fetch data sets. The variable ABM_DATA names the folder that holds them.",
    )
    parser.set_defaults(run=list_sets, names=[])
    actions = parser.add_subparsers(metavar="ACTION")
    listing = actions.add_parser("list", help="show the sets, their credit and what is cached (the default)")
    listing.add_argument("names", nargs="*", metavar="NAME")
    fetching = actions.add_parser("fetch", help="download sets, checking every file's hash")
    fetching.add_argument("names", nargs="+", metavar="NAME", help="a set's name, or 'all'")
    fetching.add_argument("--classes", nargs="+", metavar="CLASS", help="only these classes")
    fetching.add_argument("--split", help="only this split, such as train")
    fetching.add_argument("--limit", type=int, metavar="N", help="only the first N images of each class")
    fetching.set_defaults(run=fetch_sets)


def list_sets(args: argparse.Namespace) -> int:
    from abm_jax import datasets
    from abm_jax.datasets.download import manifest

    folder = datasets.data_folder()
    for name in _checked(args.names or ["all"]):
        source, files = datasets.SETS[name], datasets.file_names(name)
        cached = sum((folder / file).is_file() for file in files)
        megabytes = sum(manifest()[file].n_bytes for file in files) / 1e6
        state = f"{megabytes:.1f} MB, {cached} of {len(files)} files cached" if files else "built in"
        print(f"{name:21}{source.description}\n{'':21}{state}; {source.credit}")
    print(f"\nCache: {folder}")
    return 0


def fetch_sets(args: argparse.Namespace) -> int:
    from abm_jax import datasets

    for name in _checked(args.names):
        paths = datasets.fetch(name, args.classes, split=args.split, limit=args.limit)
        state = f"{len(paths)} files in {datasets.data_folder()}" if paths else "built in, nothing to fetch"
        print(f"{name}: {state} (credit: {datasets.SETS[name].credit})")
    return 0


def _checked(names: list[str]) -> list[str]:
    from abm_jax.datasets import SETS

    if unknown := [name for name in names if name not in SETS and name != "all"]:
        raise ValueError(f"there is no data set {unknown[0]!r}; the sets are {', '.join(SETS)}")
    return list(SETS) if "all" in names else names
