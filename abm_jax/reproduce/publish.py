"""Put a run's outputs into the committed notebook, with nothing of the machine that made them."""

import base64
import hashlib
import io
import json
import re
import sys
from pathlib import Path
from typing import Any

import nbformat
from PIL import Image

from abm_jax.datasets import data_folder
from abm_jax.files import write_text
from abm_jax.reproduce.claims import judge, read_claims
from abm_jax.reproduce.metrics import Metrics
from abm_jax.reproduce.project import Project, check_parameters, read_notebook
from abm_jax.reproduce.report import markdown_table
from abm_jax.reproduce.runner import Run

MAX_BYTES = 700_000
_WIDGET = "application/vnd.jupyter.widget-view+json"
_MACHINE_PATH = re.compile(
    r"(?<![\w.:/~+-])/(?:home|Users|root|tmp|var|opt|usr|mnt|work|private)/[^\s\"'\\]+|\b[A-Z]:\\+(?:Users|Temp)\b"
)


def publish(run: Run, metrics_by_seed: list[Metrics], project: Project) -> None:
    """Give the source notebook the outputs of `run`, which must have hidden third-party photographs."""
    notebook = read_notebook(run.source)
    executed = [
        cell
        for cell in read_notebook(run.executed).cells
        if cell.cell_type == "code" and "injected-parameters" not in cell.metadata.get("tags", [])
    ]
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    if [cell.source for cell in cells] != [cell.source for cell in executed]:
        raise ValueError("its code differs from what was run")
    places = {run.executed.parent: ".", data_folder().resolve(): "$ABM_DATA", project.root.resolve(): "."}
    places |= {Path(sys.prefix): "$PREFIX", Path.home(): "~"}
    for count, (cell, result) in enumerate(zip(cells, executed, strict=True), start=1):
        cell.execution_count, cell.outputs = count, _clean_outputs(result.outputs, count, places)
    for cell in notebook.cells:
        for key in ("papermill", "execution", "ExecuteTime"):
            cell.metadata.pop(key, None)
    notebook.metadata = nbformat.from_dict(
        {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
            "language_info": {"name": "python", "pygments_lexer": "ipython3"},
            "abm": {"metrics": metrics_by_seed, "outputs_sha256": _digest(notebook)},
        }
    )
    check_committed(notebook)
    write_text(run.source, nbformat.writes(notebook) + "\n")


def write_results(project: Project) -> Path:
    """Write the table of published against reproduced, from the metrics that the notebooks carry."""
    stamps = {path.stem: read_notebook(path).metadata.get("abm") for path in project.notebooks()}
    results = {name: stamp["metrics"] for name, stamp in stamps.items() if stamp}
    table = markdown_table(judge(read_claims(project.claims_file), "paper", results))
    path = project.claims_file.with_name("results.md")
    write_text(
        path, f"# Published and reproduced\n\nWritten by `abm reproduce --update`, on real data.\n\n{table}"
    )
    return path


def check_committed(notebook: Any) -> None:
    """Raise ValueError if the notebook is not fit to commit."""
    check_parameters(notebook)
    text = nbformat.writes(notebook) + "\n"
    if (n_bytes := len(text.encode())) >= MAX_BYTES:
        raise ValueError(
            f"it is {n_bytes // 1000} kB, and the limit is {MAX_BYTES // 1000}; shrink its figures"
        )
    if path := _MACHINE_PATH.search(text):
        raise ValueError(f"it holds the machine path {path[0]}")
    has_outputs = any(cell.get("outputs") for cell in notebook.cells)
    if has_outputs and notebook.metadata.get("abm", {}).get("outputs_sha256") != _digest(notebook):
        raise ValueError(
            "its outputs do not come from `abm reproduce --update`, so they may show third-party photographs"
        )


def _digest(notebook: Any) -> str:
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return hashlib.sha256(json.dumps(outputs, sort_keys=True).encode()).hexdigest()


def _clean_outputs(outputs: list[Any], count: int, places: dict[Path, str]) -> list[Any]:
    """Drop widgets and standard error; join printed text; hide paths; shrink figures."""
    kept: list[Any] = []
    for output in outputs:
        if output.get("name") == "stderr" or _WIDGET in output.get("data", {}):
            continue
        if output.output_type == "stream" and kept and kept[-1].output_type == "stream":
            kept[-1].text += output.text
        else:
            kept.append(output)
    for output in kept:
        if output.output_type == "stream":
            final_lines = re.sub(r"[^\n]*\r", "", output.text.replace("\r\n", "\n"))
            output.text = _anonymous(final_lines, places)
        for kind, content in output.get("data", {}).items():
            if kind.startswith("text/"):
                output.data[kind] = _anonymous(content, places)
            elif kind == "image/png":
                output.data[kind] = _with_palette(content)
        if "execution_count" in output:
            output.execution_count = count
    return kept


def _with_palette(png_base64: str) -> str:
    """The figure in 256 colours or greys, which about halves its size."""
    figure = Image.open(io.BytesIO(base64.b64decode(png_base64))).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", figure.size, "white"), figure).convert("RGB")
    grey, buffer = flat.convert("L"), io.BytesIO()
    is_grey = grey.convert("RGB").tobytes() == flat.tobytes()
    # Without the k-means pass, grey photographs in a colour figure get tinted blotches.
    reduced = grey if is_grey else flat.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=100)
    reduced.save(buffer, "png", optimize=True)
    return min(png_base64, base64.b64encode(buffer.getvalue()).decode(), key=len)


def _anonymous(text: str, places: dict[Path, str]) -> str:
    for place in sorted(places, key=lambda place: -len(place.parts)):
        if place != place.parent:
            text = re.sub(rf"(?<![\w/]){re.escape(str(place))}(?![\w-])", places[place], text)
    return re.sub(r" at 0x[0-9a-fA-F]+>", ">", text)
