"""Run notebooks, each in its own process with a time limit, and collect what they record."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from abm_jax.cache import compilation_cache_environment
from abm_jax.executors import executor_map
from abm_jax.reproduce.metrics import METRICS_VARIABLE, Metrics, read_metrics
from abm_jax.reproduce.project import check_parameters, read_notebook

_KERNEL = "abm-reproduce"


@dataclass(frozen=True)
class Run:
    """One execution of one notebook. `error` is empty if it ran to the end."""

    source: Path
    parameters: dict[str, Any]
    executed: Path
    metrics: Metrics
    seconds: float
    error: str

    @property
    def name(self) -> str:
        return self.source.stem

    @property
    def seed(self) -> int:
        return self.parameters["seed"]


def run_notebooks(
    notebooks: Sequence[Path],
    out: Path,
    *,
    parameters: Mapping[str, Any],
    seeds: Sequence[int] = (0,),
    timeout_s: float = 600,
    jobs: int = 1,
    executor: Executor | None = None,
) -> Iterator[Run]:
    """Run every notebook with every seed, `jobs` at a time, in the folders `out/NAME/seed-N`.

    Parameters are checked before anything runs. A notebook that fails or overruns does not stop the rest.
    An `executor` takes the place of `jobs`; its workers must see the notebooks and `out` at the same paths.
    """
    for path in notebooks:
        notebook = read_notebook(path)
        try:
            check_parameters(notebook, parameters)
        except ValueError as error:
            raise ValueError(f"{path.name}: {error}") from None
    settings = compilation_cache_environment()
    if data := os.environ.get("ABM_DATA"):  # the kernel works in another folder
        settings["ABM_DATA"] = str(Path(data).expanduser().resolve())
    run = functools.partial(_run_in_own_kernel, out.resolve(), settings, timeout_s)
    tasks = [(path.resolve(), {**parameters, "seed": seed}) for path in notebooks for seed in seeds]
    with ThreadPoolExecutor(jobs) as threads:
        yield from executor_map(run, tasks, executor or threads)


def _run_in_own_kernel(
    out: Path, settings: dict[str, str], timeout_s: float, task: tuple[Path, dict[str, Any]]
) -> Run:
    source, parameters = task
    folder = out / source.stem / f"seed-{parameters['seed']}"
    with tempfile.TemporaryDirectory() as jupyter_folder:
        return _run(
            source, parameters, folder, _kernel_environment(Path(jupyter_folder)) | settings, timeout_s
        )


def _kernel_environment(jupyter_folder: Path) -> dict[str, str]:
    """Describe this interpreter as a kernel, so that no installed kernel can take its place."""
    kernel = jupyter_folder / "kernels" / _KERNEL / "kernel.json"
    kernel.parent.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    argv.append("--HistoryManager.enabled=False")  # kernels would contend for the user's history file
    kernel.write_text(json.dumps({"argv": argv, "display_name": "Python 3", "language": "python"}))
    environment = os.environ | {"JUPYTER_PATH": str(jupyter_folder)}
    environment.pop("MPLBACKEND", None)  # any but the kernel's own would leave the figures out
    return environment


def _run(
    source: Path, parameters: dict[str, Any], folder: Path, environment: dict[str, str], timeout_s: float
) -> Run:
    executed, metrics, log = folder / "executed.ipynb", folder / "metrics.jsonl", folder / "log.txt"
    folder.mkdir(parents=True, exist_ok=True)
    executed.unlink(missing_ok=True)
    metrics.write_text("")
    script = Path(__file__).with_name("execute.py")
    command = [sys.executable, "-P", str(script), str(source), executed.name, _KERNEL, json.dumps(parameters)]
    start = time.perf_counter()
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment | {METRICS_VARIABLE: str(metrics)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        status = process.wait(timeout_s)
        last_words = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        error = "" if status == 0 else last_words or f"exit status {status}"
    except subprocess.TimeoutExpired:
        _kill_with_descendants(process)
        error = f"timed out after {timeout_s:g} s"
    return Run(source, parameters, executed, read_metrics(metrics), time.perf_counter() - start, error)


def _kill_with_descendants(process: subprocess.Popen) -> None:
    parent = psutil.Process(process.pid)
    for member in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
