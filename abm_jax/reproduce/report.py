"""What a reproduction found, as JSON, as a Markdown table and as web pages."""

import json
import os
import platform
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from html import escape
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from abm_jax.files import write_text
from abm_jax.reproduce.claims import Claim, Measurement, Verdict, judge, measure
from abm_jax.reproduce.metrics import Metrics
from abm_jax.reproduce.project import read_notebook
from abm_jax.reproduce.runner import Run

_PACKAGES = (
    "abm-jax",
    "jax",
    "jaxlib",
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-image",
    "pillow",
    "papermill",
)
_COLUMNS = ("Notebook", "Claim", "Published", "Reproduced", "Required", "Verdict", "Source")
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem; border-bottom: 1px solid #ddd }
.bad { background: #fde3e1 }
"""


@dataclass(frozen=True)
class Report:
    profile: str
    runs: Sequence[Run]
    claims: Sequence[Claim]

    @property
    def results(self) -> dict[str, list[Metrics]]:
        """Each notebook's metrics, seed by seed."""
        results = defaultdict(list)
        for run in self.runs:
            results[run.name].append(run.metrics)
        return results

    @property
    def verdicts(self) -> list[Verdict]:
        return judge(self.claims, self.profile, self.results)

    @property
    def measurements(self) -> dict[tuple[str, str], Measurement]:
        """Every recorded metric, claimed or not, by notebook and name."""
        return {
            (notebook, metric): measure(by_seed, metric)
            for notebook, by_seed in self.results.items()
            for metrics in by_seed
            for metric in metrics
        }

    @property
    def unclaimed(self) -> dict[tuple[str, str], Measurement]:
        claimed = {(verdict.claim.notebook, verdict.claim.metric) for verdict in self.verdicts}
        return {key: measurement for key, measurement in self.measurements.items() if key not in claimed}

    @property
    def failing(self) -> set[str]:
        """The notebooks that stopped early or missed a claim."""
        missed = {verdict.claim.notebook for verdict in self.verdicts if not verdict.holds}
        return missed | {run.name for run in self.runs if run.error}

    @property
    def summary(self) -> str:
        held, finished = sum(v.holds for v in self.verdicts), sum(not run.error for run in self.runs)
        return (
            f"{held} of {len(self.verdicts)} claims hold; {finished} of {len(self.runs)} runs finished "
            f"({self.profile} profile, {sum(run.seconds for run in self.runs):.0f} s of notebook time)"
        )

    def write(self, out: Path) -> None:
        """Write results.json, results.md, index.html, and a page beside each executed notebook."""
        write_text(out / "results.json", json.dumps(self._as_json(), indent=1, ensure_ascii=False) + "\n")
        write_text(out / "results.md", f"{self.summary}\n\n{markdown_table(self.verdicts)}")
        write_text(out / "index.html", self._as_html(out.resolve()))

    def _as_json(self) -> dict:
        return {
            "profile": self.profile,
            "passed": not self.failing,
            "versions": versions(),
            "machine": {"platform": platform.platform(), "cpus": os.cpu_count()},
            "runs": [
                {"notebook": run.name, "seed": run.seed}
                | {key: getattr(run, key) for key in ("parameters", "seconds", "error", "metrics")}
                for run in self.runs
            ],
            "metrics": [
                {
                    "notebook": notebook,
                    "metric": metric,
                    "mean": found.mean,
                    "sd": found.spread,
                    **asdict(found),
                }
                for (notebook, metric), found in self.measurements.items()
            ],
            "claims": [
                {key: getattr(verdict.claim, key) for key in ("notebook", "metric", "published", "source")}
                | {"required": verdict.claim.requirement}
                | {"reproduced": verdict.measurement.mean, "holds": verdict.holds}
                for verdict in self.verdicts
            ],
        }

    def _as_html(self, out: Path) -> str:
        claims = [(list(map(escape, row(verdict))), verdict.holds) for verdict in self.verdicts]
        runs = []
        for run in self.runs:
            link = f'<a href="{quote(_page_of(run).relative_to(out).as_posix())}">{escape(run.name)}</a>'
            cells = [link, str(run.seed), f"{run.seconds:.0f}", escape(run.error or "finished")]
            runs.append((cells, not run.error))
        others = [([*map(escape, key), str(found)], True) for key, found in self.unclaimed.items()]
        return "\n".join(
            [
                '<!doctype html><html lang="en"><meta charset="utf-8"><title>Reproduction</title>',
                f"<style>{_STYLE}</style><h1>Reproduction {'failed' if self.failing else 'passed'}</h1>",
                f"<p>{escape(self.summary)}</p>",
                _html_table("Claims", _COLUMNS, claims),
                _html_table("Notebooks", ("Notebook", "Seed", "Seconds", "Outcome"), runs),
                _html_table("Metrics without a claim", ("Notebook", "Metric", "Value"), others),
                f"<p>{escape(', '.join(map(' '.join, versions().items())))}</p></html>",
            ]
        )


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {package: version(package) for package in _PACKAGES}


def row(verdict: Verdict) -> list[str]:
    claim = verdict.claim
    published = "" if claim.published is None else f"{claim.published:g}"
    findings = [published, str(verdict.measurement), claim.requirement, "holds" if verdict.holds else "MISS"]
    return [claim.notebook, claim.what or claim.metric, *findings, claim.source]


def markdown_table(verdicts: Sequence[Verdict]) -> str:
    """Published against reproduced."""
    rows = [_COLUMNS, ["---"] * len(_COLUMNS), *map(row, verdicts)]
    escaped = ([re.sub(r"([\\|<*`\[])", r"\\\1", " ".join(cell.split())) for cell in cells] for cells in rows)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in escaped)


def text_table(verdicts: Sequence[Verdict]) -> str:
    """The same for a terminal, without the sources."""
    rows = [cells[:-1] for cells in [list(_COLUMNS), *map(row, verdicts)]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)


def _html_table(title: str, columns: Sequence[str], rows: Sequence[tuple[list[str], bool]]) -> str:
    lines = [f"<h2>{title}</h2><table><tr><th>{'<th>'.join(columns)}"]
    lines += [("<tr>" if good else '<tr class="bad">') + "<td>" + "<td>".join(cells) for cells, good in rows]
    return "\n".join([*lines, "</table>"]) if rows else ""


def _page_of(run: Run) -> Path:
    """Render the executed notebook. If the run died before saving a whole one, its log stands in."""
    from nbconvert import HTMLExporter

    try:
        notebook = read_notebook(run.executed)
    except (OSError, ValueError):
        return run.executed.with_name("log.txt")
    page = run.executed.with_suffix(".html")
    exporter = HTMLExporter()
    exporter.log.setLevel("ERROR")  # it warns of every figure without alternative text
    write_text(page, exporter.from_notebook_node(notebook, {"metadata": {"name": run.name}})[0])
    return page
