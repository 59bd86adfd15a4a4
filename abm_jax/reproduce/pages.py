"""A reproduction as web pages: an index of claims and figures, and the executed notebooks."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from abm_jax.files import atomic_write, write_text
from abm_jax.reproduce.project import read_notebook
from abm_jax.reproduce.report import COLUMNS, Report, row, versions
from abm_jax.reproduce.runner import Run

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h1 { border-left: .5rem solid #1a7f37; padding-left: .8rem; margin-bottom: .3rem }
h1.bad { border-color: #cf222e }
h2 { margin: 3rem 0 .3rem }
a { color: #0757ba; text-decoration: none }
a:hover { text-decoration: underline }
.table { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .3rem .7rem; border-bottom: 1px solid #dde1e6 }
th { background: #f4f6f8 }
.claims td + td { white-space: nowrap; width: 12% }
tr.bad, p.bad { background: #ffe9e7; color: #a40e26 }
small, footer, summary { color: #59636e }
footer { margin-top: 3rem; font-size: 13px }
.figures { display: flex; flex-wrap: wrap; align-items: start; gap: .6rem; margin: 1rem 0 }
.figures a { max-width: 100% }
.figures img { display: block; max-height: 11rem; max-width: 100%; outline: 1px solid #dde1e6 }
"""

Row = tuple[Sequence[str], bool]  # cells of HTML, and whether all is well


def write_pages(report: Report, out: Path) -> None:
    """Write index.html, and a page and the figures beside each executed notebook."""
    out, overview, sections = out.resolve(), [], []
    for name in report.results:
        runs = [run for run in report.runs if run.name == name]
        verdicts = [verdict.holds for verdict in report.verdicts if verdict.claim.notebook == name]
        title = escape(_title(runs[0]))
        outcome = "stopped" if any(run.error for run in runs) else "passed" if all(verdicts) else "missed"
        cells = [f'<a href="#{quote(name)}">{title}</a>', f"{sum(verdicts)} of {len(verdicts)}"]
        overview.append(([*cells, f"{sum(run.seconds for run in runs):.0f}", outcome], outcome == "passed"))
        sections += [f'<h2 id="{escape(name)}">{title}</h2>', *_section(report, runs, out)]
    heading = '<h1 class="bad">Reproduction failed</h1>' if report.failing else "<h1>Reproduction passed</h1>"
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Reproduction</title>',
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>{_STYLE}</style>',
        f'{heading}<p>{escape(report.summary)}. All of it is in <a href="results.json">results.json</a>.</p>',
        _table(("Notebook", "Claims that hold", "Seconds", "Outcome"), overview),
        *sections,
        f"<footer>{escape(', '.join(map(' '.join, versions().items())))}</footer></html>",
    ]
    write_text(out / "index.html", "\n".join(lines))


def _section(report: Report, runs: Sequence[Run], out: Path) -> Iterable[str]:
    """One notebook: links to its runs, their errors, its claims, its figures and its other metrics."""

    def address(path: Path) -> str:
        return quote(path.relative_to(out).as_posix())

    name = runs[0].name
    links = (f'<a href="{address(_write_page(run))}">seed {run.seed}</a>' for run in runs)
    yield f"<p>{escape(name)}, as executed with {', '.join(links)}</p>"
    yield from (f'<p class="bad">Seed {run.seed}: {escape(run.error)}</p>' for run in runs if run.error)

    claims: list[Row] = []
    for verdict in (verdict for verdict in report.verdicts if verdict.claim.notebook == name):
        _, what, *findings, source = map(escape, row(verdict))
        claims.append(([f"{what} <small>({source})</small>" if source else what, *findings], verdict.holds))
    yield _table(COLUMNS[1:-1], claims, kind="claims")

    yield '<div class="figures">'
    for number, path in enumerate(map(address, _write_figures(runs[0])), start=1):
        yield f'<a href="{path}"><img src="{path}" alt="Figure {number}"></a>'
    yield "</div>"

    others: list[Row] = [
        ([escape(metric), str(found)], True)
        for (notebook, metric), found in report.unclaimed.items()
        if notebook == name
    ]
    if others:
        table = _table(("Metric", "Value"), others)
        yield f"<details><summary>Metrics without a claim</summary>{table}</details>"


def _table(columns: Sequence[str], rows: Sequence[Row], kind: str = "") -> str:
    lines = [f'<div class="table {kind}"><table><tr><th>{"<th>".join(columns)}']
    lines += [("<tr>" if good else '<tr class="bad">') + "<td>" + "<td>".join(cells) for cells, good in rows]
    return "\n".join([*lines, "</table></div>"]) if rows else ""


def _executed(run: Run) -> Any:
    """The executed notebook, or None if the run died before saving a whole one."""
    try:
        return read_notebook(run.executed)
    except (OSError, ValueError):
        return None


def _title(run: Run) -> str:
    texts = (cell.source for cell in getattr(_executed(run), "cells", []) if cell.cell_type == "markdown")
    return next((text[2:].partition("\n")[0] for text in texts if text.startswith("# ")), run.name)


def _write_figures(run: Run) -> Iterable[Path]:
    outputs = (output for cell in getattr(_executed(run), "cells", []) for output in cell.get("outputs", []))
    pictures = filter(None, (output.get("data", {}).get("image/png") for output in outputs))
    for number, picture in enumerate(pictures, start=1):
        path = run.executed.with_name(f"figure-{number}.png")
        with atomic_write(path) as file:
            file.write(base64.b64decode(picture))
        yield path


def _write_page(run: Run) -> Path:
    """Render the executed notebook. If there is none, the log stands in."""
    from nbconvert import HTMLExporter

    if (notebook := _executed(run)) is None:
        return run.executed.with_name("log.txt")
    page = run.executed.with_suffix(".html")
    exporter = HTMLExporter()
    exporter.log.setLevel("ERROR")  # it warns of every figure without alternative text
    write_text(page, exporter.from_notebook_node(notebook, {"metadata": {"name": run.name}})[0])
    return page
