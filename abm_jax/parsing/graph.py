"""The parse graph as JSON: a scene, whose children are its regions and objects."""

import base64
import dataclasses
import io
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from abm_jax.files import write_text
from abm_jax.images import checked_size
from abm_jax.parsing.cues import N_GRAINS, Palette
from abm_jax.parsing.regions import MODELS, N_TERMS
from abm_jax.parsing.results import Parse, ParsedObject, Region
from abm_jax.soundness import check_fields, require

FORMAT, VERSION = "abm_jax parse", 1
MAX_BYTES = 2**28
MAX_PIXELS = 250_000_000  # in all the maps of a file; `parse` gives at most 100 of 2 megapixels


def to_dict(parse: Parse) -> dict[str, Any]:
    """The graph, with the label map as runs along the rows and each object's pixels as a PNG."""
    labels = parse.region_labels.ravel()
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    return {
        "format": FORMAT,
        "version": VERSION,
        "shape": parse.region_labels.shape,
        "original_shape": parse.original_shape,
        "energy": parse.energy,
        "regions": [dataclasses.asdict(region) for region in parse.regions],
        "objects": [_object_node(each) for each in parse.objects],
        "runs": {"labels": labels[starts], "lengths": np.diff(starts, append=len(labels))},
        "palette": dataclasses.asdict(parse.palette),
        "log_odds_against_regions": parse.log_odds_against_regions,
        "log_odds_against_patch": parse.log_odds_against_patch,
        "trace": parse.trace,
        "alternatives": [to_dict(each) for each in parse.alternatives],
    }


def _object_node(each: ParsedObject) -> dict[str, Any]:
    png = io.BytesIO()
    Image.fromarray(np.dstack([each.rendering, each.mask * np.uint8(255)])).save(png, "png")
    node = {name: value for name, value in vars(each).items() if name not in ("mask", "rendering")}
    return node | {"parameters": dict(each.parameters), "png": base64.b64encode(png.getvalue()).decode()}


def _parsed_object(node: dict[str, Any], rows: int, cols: int) -> ParsedObject:
    top, left, bottom, right = node["box"]
    require(0 <= top < bottom <= rows and 0 <= left < right <= cols, "an object's box is not in the picture")
    with Image.open(io.BytesIO(base64.b64decode(node["png"])), formats=["png"]) as png:
        if png.size != (right - left, bottom - top):
            raise ValueError("an object's picture is not the size of its box")
        pixels = np.asarray(png.convert("RGBA"))
    fields = {name: value for name, value in _with_tuples(node).items() if name != "png"}
    check_fields(ParsedObject, fields.items(), {})
    return ParsedObject(**fields, mask=pixels[..., 3] > 0, rendering=pixels[..., :3])


def _region(node: dict[str, Any], palette: Palette) -> Region:
    check_fields(Region, _with_tuples(node).items(), {})
    region, (cells, channels) = Region(**_with_tuples(node)), palette.means.shape
    require(region.model in MODELS, f"there is no region model {region.model!r}")
    shapes = {
        "uniform": {"mean": (channels,), "covariance": (channels, channels)},
        "cluttered": {"histogram": (cells,)},
        "textured": {"histogram": (cells,), "grain": (N_GRAINS,)},
        "shaded": {"surface": (N_TERMS, channels), "covariance": (channels, channels)},
    }
    for name, shape in shapes[region.model].items():
        values = np.array(region.parameters[name])
        fits = values.shape == shape and values.dtype.kind in "iuf" and (abs(values) < 1e12).all()
        if fits and name == "covariance":
            fits = np.allclose(values, values.T, atol=0.01) and np.linalg.eigvalsh(values).min() >= 0
        require(
            fits and (name != "histogram" or values.min() >= 0),
            f"a {region.model} region has an impossible {name}",
        )
    return region


def _n_pixels(graph: dict[str, Any]) -> int:
    boxes = (node["box"] for node in graph["objects"])
    objects = sum(abs(float(bottom - top) * float(right - left)) for top, left, bottom, right in boxes)
    return (
        math.prod(checked_size(graph["shape"])) + round(objects) + sum(map(_n_pixels, graph["alternatives"]))
    )


def _with_tuples(node: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in node.items()}


def from_dict(graph: dict[str, Any]) -> Parse:
    """The parse of a graph that was read from JSON."""
    if graph["format"] != FORMAT:
        raise ValueError("it holds something else")
    if graph["version"] > VERSION:
        raise ValueError(f"it has the newer format version {graph['version']}; upgrade abm_jax")
    require(
        _n_pixels(graph) <= MAX_PIXELS, f"its maps are over the limit of {MAX_PIXELS // 10**6} megapixels"
    )
    (rows, cols), runs = checked_size(graph["shape"]), graph["runs"]
    palette = Palette(*(np.array(graph["palette"][name], float) for name in ("means", "covariances")))
    check_fields(Palette, vars(palette).items(), {})
    require(
        palette.means.shape[1] in (1, 3) and abs(palette.means).max() < 1e3, "its palette holds no colours"
    )
    regions = tuple(_region(node, palette) for node in graph["regions"])
    labels, lengths = np.array(runs["labels"]), np.array(runs["lengths"])
    are_runs = (
        labels.shape == lengths.shape and labels.dtype.kind == lengths.dtype.kind == "i" and lengths.min() > 0
    )
    require(
        are_runs and sum(runs["lengths"]) == rows * cols and set(runs["labels"]) == set(range(len(regions))),
        "its label map does not match its shape and regions",
    )
    odds = {
        name: np.array(graph[name], float) for name in ("log_odds_against_regions", "log_odds_against_patch")
    }
    trace = np.array(graph["trace"], float).reshape(-1, 2)
    numbers: dict[str, Any] = odds | {"energy": graph["energy"], "trace": trace}
    check_fields(Parse, numbers.items(), {}, ("candidates", "stages"))
    return Parse(
        regions=regions,
        objects=tuple(_parsed_object(node, rows, cols) for node in graph["objects"]),
        region_labels=np.repeat(labels.astype(np.int32), lengths).reshape(rows, cols),
        original_shape=checked_size(graph["original_shape"]),
        palette=dataclasses.replace(palette, means=palette.means.astype(np.float32)),
        alternatives=tuple(map(from_dict, graph["alternatives"])),
        **numbers,
    )


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}, which is among an object's parameters")
    return value.tolist()


def save(parse: Parse, path: str | os.PathLike) -> None:
    """Write the graph, a line for each of its entries."""
    if Path(path).suffix.lower() != ".json":
        raise ValueError(f"a parse is saved as JSON; give a name ending in .json, not {path}")
    lines = (f'"{name}": {json.dumps(value, default=_plain)}' for name, value in to_dict(parse).items())
    write_text(path, "{" + ",\n ".join(lines) + "}\n")


def load(path: str | os.PathLike) -> Parse:
    """Open a parse that `Parse.save` wrote."""
    file = Path(path).expanduser()
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a parse")
    try:
        return from_dict(json.loads(file.read_bytes()))
    except KeyError as error:
        raise ValueError(f"cannot open {path} as a parse: it has no {error}") from None
    except Exception as error:  # damage shows as many kinds, from json, NumPy and Pillow
        raise ValueError(f"cannot open {path} as a parse: {error}") from None
