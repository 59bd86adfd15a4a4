"""`abm reproduce` and `abm notebooks`."""

import argparse
import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abm_jax.cli import options

if TYPE_CHECKING:
    from abm_jax.reproduce.project import Project
    from abm_jax.reproduce.report import Report

_INSTALL = "pip install 'abm-jax[notebooks]'"
_NEEDED = ("papermill", "ipykernel", "nbconvert", "psutil")


def register(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "reproduce",
        help="rerun the experiments and check every claim",
        description="Run notebooks and hold their metrics against the claims. A miss gives exit status 1.",
    )
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NOTEBOOK",
        help="a number, name, sub-folder, path or 'all' (default: 01 to 17)",
    )
    add("--profile", choices=["paper", "quick"], default="paper", help="real data (default), or offline data")
    add("--out", type=Path, metavar="DIR", help="where the report goes (default: out/reproduce-PROFILE)")
    add("--seed", type=int, default=0, help="the first seed (default: 0)")
    add("--seeds", type=int, default=1, metavar="N", help="run N seeds and report mean and spread")
    add("--jobs", type=int, default=1, metavar="N", help="run N notebooks at once")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="limit for each run (default: 600)")
    add(
        "-p",
        "--parameter",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a notebook parameter",
    )
    add("--hide-photos", action="store_true", help="leave third-party photographs out of the figures")
    add("--update", action="store_true", help="write the outputs, photographs hidden, into the notebooks")
    add("--project", type=Path, metavar="DIR", help="use DIR/notebooks and DIR/papers/claims.toml")
    options.add_scheduler(parser)
    parser.set_defaults(run=reproduce)

    parser = commands.add_parser("notebooks", help="copy the notebooks into a folder")
    parser.add_argument("folder", type=Path, metavar="DIR", help="files already there are kept")
    parser.set_defaults(run=copy_notebooks)


def reproduce(args: argparse.Namespace) -> int:
    if missing := [name for name in _NEEDED if find_spec(name) is None]:
        raise ValueError(f"abm reproduce needs {', '.join(missing)}: {_INSTALL}")
    from abm_jax.reproduce.claims import read_claims
    from abm_jax.reproduce.pages import write_pages
    from abm_jax.reproduce.project import Project
    from abm_jax.reproduce.report import Report, text_table
    from abm_jax.reproduce.runner import run_notebooks

    project = Project(args.project.expanduser().resolve()) if args.project else Project()
    if args.seeds < 1 or args.jobs < 1 or args.seed < 0 or not args.timeout > 0:
        raise ValueError("--seeds, --jobs and --timeout must be positive, and --seed at least 0")
    if args.update and (args.profile != "paper" or args.parameter or args.seed or project.is_installed_copy):
        raise ValueError("--update is for a checkout, in the paper profile, without --seed or --parameter")
    parameters = dict(map(_parameter, args.parameter))
    parameters |= {"profile": args.profile, "show_photos": not (args.hide_photos or args.update)}
    notebooks, claims = project.select(args.names), read_claims(project.claims_file)
    orphans = {claim.notebook for claim in claims} - {path.stem for path in project.notebooks()}
    if orphans and args.names in ([], ["all"]):
        raise ValueError(
            f"{project.claims_file} has claims for no known notebook: {', '.join(sorted(orphans))}"
        )

    out = (args.out or Path("out", f"reproduce-{args.profile}")).expanduser()
    seeds = range(args.seed, args.seed + args.seeds)
    runs, total = [], len(notebooks) * len(seeds)
    print(f"Running {len(notebooks)} notebook(s) in the {args.profile} profile", file=sys.stderr)
    for run in run_notebooks(
        notebooks,
        out,
        parameters=parameters,
        seeds=seeds,
        timeout_s=args.timeout,
        jobs=args.jobs,
        executor=args.executor,
    ):
        runs.append(run)
        outcome = f"FAILED: {run.error}" if run.error else "finished"
        print(
            f"[{len(runs)}/{total}] {run.name}, seed {run.seed}, {run.seconds:.0f} s: {outcome}",
            file=sys.stderr,
        )

    report = Report(args.profile, runs, claims)
    report.write(out)
    write_pages(report, out)
    if report.verdicts:
        print(text_table(report.verdicts))
    for (notebook, metric), measurement in report.unclaimed.items():
        print(f"no claim: {notebook}.{metric} = {measurement}")
    print(f"{report.summary}\nReport: {out / 'index.html'}")
    updated = not args.update or _update(report, project)
    return 0 if updated and not report.failing else 1


def _update(report: "Report", project: "Project") -> bool:
    from abm_jax.reproduce.publish import publish, write_results

    all_updated = True
    for run in (run for run in report.runs if run.seed == 0):
        try:
            if run.name in report.failing:
                raise ValueError("it failed or missed a claim")
            publish(run, report.results[run.name], project)
            print(f"Updated {run.source}")
        except ValueError as error:
            print(f"{run.source.name} was not updated: {error}", file=sys.stderr)
            all_updated = False
    print(f"Updated {write_results(project)}")
    return all_updated


def _parameter(setting: str) -> tuple[str, Any]:
    """NAME=VALUE, where VALUE is a Python or JSON literal, or else text."""
    from ast import literal_eval

    name, equals, text = setting.partition("=")
    if not equals:
        raise ValueError(f"write a parameter as NAME=VALUE, not {setting!r}")
    if option := {"profile": "--profile", "seed": "--seed", "show_photos": "--hide-photos"}.get(name):
        raise ValueError(f"set {name} with {option}")
    if text.startswith(("./", "../", "~/")):  # the notebook runs in another folder
        return name, str(Path(text).expanduser().resolve())
    for parse in (json.loads, literal_eval):
        try:
            return name, json.loads(json.dumps(parse(text)))
        except (ValueError, SyntaxError, TypeError):
            continue
    return name, text


def copy_notebooks(args: argparse.Namespace) -> int:
    from abm_jax.reproduce.project import Project

    written, kept = Project().copy_notebooks(args.folder.expanduser())
    print(
        f"Copied {len(written)} files to {args.folder}"
        + (f"; kept {len(kept)} already there" if kept else "")
    )
    print("Open that folder with `jupyter lab`" + ("" if find_spec("jupyterlab") else f", after {_INSTALL}"))
    return 0
