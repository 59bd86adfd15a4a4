"""What a reproduction found, as JSON and as tables."""

import json
import os
import platform
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from abm_jax.files import write_text
from abm_jax.reproduce.claims import Claim, Measurement, Verdict, judge, measure
from abm_jax.reproduce.metrics import Metrics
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
COLUMNS = ("Notebook", "Claim", "Published", "Reproduced", "Required", "Verdict", "Source")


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
        """Write results.json and results.md."""
        write_text(out / "results.json", json.dumps(self._as_json(), indent=1, ensure_ascii=False) + "\n")
        write_text(out / "results.md", f"{self.summary}\n\n{markdown_table(self.verdicts)}")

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


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {package: version(package) for package in _PACKAGES}


def row(verdict: Verdict) -> list[str]:
    claim = verdict.claim
    published = "" if claim.published is None else f"{claim.published:g}"
    findings = [published, str(verdict.measurement), claim.requirement, "holds" if verdict.holds else "MISS"]
    return [claim.notebook, claim.what or claim.metric, *findings, claim.source]


def markdown_table(verdicts: Sequence[Verdict]) -> str:
    """Published against reproduced."""
    rows = [COLUMNS, ["---"] * len(COLUMNS), *map(row, verdicts)]
    escaped = ([re.sub(r"([\\|<*`\[])", r"\\\1", " ".join(cell.split())) for cell in cells] for cells in rows)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in escaped)


def text_table(verdicts: Sequence[Verdict]) -> str:
    """The same for a terminal, without the sources."""
    rows = [cells[:-1] for cells in [list(COLUMNS), *map(row, verdicts)]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)
