"""How a notebook's numbers reach the runner: as lines of JSON in a file that the runner names."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

METRICS_VARIABLE = "ABM_METRICS_FILE"
Metrics: TypeAlias = dict[str, float | None]  # None stands for NaN or infinity, which JSON lacks


def record(**metrics: Any) -> None:
    """Report numbers to `abm reproduce`, as in `record(auc=0.98)`. Outside it nothing is written.

    A dictionary is spread out: `record(auc={5: 0.92, 40: 0.98})` gives `auc_5` and `auc_40`.
    """
    numbers = dict(_flattened(metrics, ""))
    if path := os.environ.get(METRICS_VARIABLE):
        with Path(path).open("a", encoding="utf-8") as file:
            print(json.dumps(numbers), file=file)


def read_metrics(path: Path) -> Metrics:
    """All that was recorded in a file. Of two values with one name, the later stands."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return {name: value for line in lines for name, value in json.loads(line).items()}


def _flattened(metrics: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, float | None]]:
    for key, value in metrics.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}_")
        elif np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf":
            yield name, float(value) if math.isfinite(value) else None
        else:
            raise ValueError(f"the metric {name} must be a number or a dictionary of numbers, not {value!r}")
