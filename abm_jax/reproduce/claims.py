"""The claims file, and the verdict on each claim."""

import math
import statistics
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abm_jax.reproduce.metrics import Metrics

PROFILES = ("paper", "quick")
_LIMITS = ("expected", "tolerance", "at_least", "at_most")


@dataclass(frozen=True)
class Claim:
    """What one metric of one notebook should be, in one profile."""

    notebook: str
    metric: str
    profile: str
    what: str = ""
    published: float | None = None
    source: str = ""
    expected: float | None = None
    tolerance: float = 0.0
    at_least: float = -math.inf
    at_most: float = math.inf

    def admits(self, value: float) -> bool:
        # The slack keeps a value exactly on the limit from failing through binary rounding.
        near = self.expected is None or abs(value - self.expected) <= self.tolerance * (1 + 1e-9)
        return near and self.at_least <= value <= self.at_most

    @property
    def requirement(self) -> str:
        parts = [] if self.expected is None else [f"{self.expected:g} ± {self.tolerance:g}"]
        bounds = {"≥": self.at_least, "≤": self.at_most}
        return ", ".join(
            parts + [f"{sign} {bound:g}" for sign, bound in bounds.items() if math.isfinite(bound)]
        )


@dataclass(frozen=True)
class Measurement:
    """One metric over the seeds. A seed that gave no finite value has None."""

    values: tuple[float | None, ...]

    @property
    def _numbers(self) -> list[float]:
        return [value for value in self.values if value is not None]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self._numbers) if self.values and None not in self.values else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation."""
        return statistics.stdev(self._numbers) if len(self.values) > 1 and None not in self.values else None

    def __str__(self) -> str:
        if self.mean is None:
            return "missing"
        return f"{self.mean:.4g}" + ("" if self.spread is None else f" (sd {self.spread:.2g})")


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    measurement: Measurement

    @property
    def holds(self) -> bool:
        return self.measurement.mean is not None and self.claim.admits(self.measurement.mean)


def measure(by_seed: Sequence[Metrics], metric: str) -> Measurement:
    return Measurement(tuple(metrics.get(metric) for metrics in by_seed))


def judge(claims: Sequence[Claim], profile: str, results: Mapping[str, Sequence[Metrics]]) -> list[Verdict]:
    """Hold the mean over seeds against the claims of each notebook in `results`."""
    return [
        Verdict(claim, measure(by_seed, claim.metric))
        for notebook, by_seed in results.items()
        for claim in claims
        if (claim.notebook, claim.profile) == (notebook, profile)
    ]


def read_claims(path: Path) -> list[Claim]:
    """Read `[notebook.metric]` tables, refusing any that is misspelt or that could never fail."""
    try:
        notebooks = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from error
    claims = []
    for notebook, metrics in notebooks.items():
        if not isinstance(metrics, dict):
            raise ValueError(f"{path}: {notebook} stands outside any [notebook.metric] table")
        for metric, table in metrics.items():
            try:
                claims += _claims_in(table, notebook, metric)
            except ValueError as error:
                raise ValueError(f"{path}: [{notebook}.{metric}] {error}") from None
    return claims


def _claims_in(table: Any, notebook: str, metric: str) -> list[Claim]:
    _check_keys(table, {"what": str, "source": str, "published": float, **dict.fromkeys(PROFILES, dict)})
    if "published" in table and not table.get("source"):
        raise ValueError("has a published value, so it needs a source")
    claims = []
    for profile in filter(table.__contains__, PROFILES):
        limits = table[profile]
        _check_keys(limits, dict.fromkeys(_LIMITS, float))
        if not limits or ("expected" in limits) != ("tolerance" in limits) or limits.get("tolerance", 0) < 0:
            raise ValueError(f"{profile} needs expected with a tolerance of 0 or more, at_least or at_most")
        # Published figures are about real data, so none stands beside a quick run.
        about = ("what", "published", "source") if profile == "paper" else ("what",)
        claims.append(
            Claim(notebook, metric, profile, **{k: table[k] for k in about if k in table}, **limits)
        )
    if not claims:
        raise ValueError(f"needs a profile: {' or '.join(PROFILES)}")
    return claims


def _check_keys(table: Any, kinds: Mapping[str, type]) -> None:
    if not isinstance(table, dict):
        raise ValueError(f"must be a table of {', '.join(kinds)}")
    for key, value in table.items():
        if key not in kinds:
            raise ValueError(f"has the unknown key {key!r}; the keys are {', '.join(kinds)}")
        is_number = type(value) in (int, float) and abs(value) < 1e300
        if not (is_number if kinds[key] is float else isinstance(value, kinds[key])):
            kind = {float: "finite number", str: "string", dict: "table"}[kinds[key]]
            raise ValueError(f"{key} must be a {kind}, not {value!r}")
