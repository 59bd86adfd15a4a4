"""The parse graph as JSON: a scene, whose children are its regions and objects."""

import base64
import dataclasses
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from abm_jax.files import write_text
from abm_jax.images import checked_size
from abm_jax.parsing.cues import Palette
from abm_jax.parsing.regions import MODELS
from abm_jax.parsing.results import Parse, ParsedObject, Region

FORMAT, VERSION = "abm_jax parse", 1
MAX_BYTES = 2**28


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


def _parsed_object(node: dict[str, Any]) -> ParsedObject:
    top, left, bottom, right = node["box"]
    with Image.open(io.BytesIO(base64.b64decode(node["png"])), formats=["png"]) as png:
        if png.size != (right - left, bottom - top):
            raise ValueError("an object's picture is not the size of its box")
        pixels = np.asarray(png.convert("RGBA"))
    fields = {name: value for name, value in _with_tuples(node).items() if name != "png"}
    return ParsedObject(**fields, mask=pixels[..., 3] > 0, rendering=pixels[..., :3])


def _with_tuples(node: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in node.items()}


def from_dict(graph: dict[str, Any]) -> Parse:
    """The parse of a graph that was read from JSON."""
    if graph["format"] != FORMAT:
        raise ValueError("it holds something else")
    if graph["version"] > VERSION:
        raise ValueError(f"it has the newer format version {graph['version']}; upgrade abm_jax")
    (rows, cols), runs = checked_size(graph["shape"]), graph["runs"]
    regions = tuple(Region(**_with_tuples(node)) for node in graph["regions"])
    if sum(runs["lengths"]) != rows * cols or set(runs["labels"]) != set(range(len(regions))):
        raise ValueError("its label map does not match its shape and regions")
    if unknown := {region.model for region in regions} - set(MODELS):
        raise ValueError(f"there is no region model {unknown.pop()!r}")
    return Parse(
        regions=regions,
        objects=tuple(map(_parsed_object, graph["objects"])),
        region_labels=np.repeat(np.array(runs["labels"], np.int32), runs["lengths"]).reshape(rows, cols),
        original_shape=checked_size(graph["original_shape"]),
        palette=Palette(
            np.array(graph["palette"]["means"], np.float32), np.array(graph["palette"]["covariances"])
        ),
        energy=float(graph["energy"]),
        log_odds_against_regions=np.array(graph["log_odds_against_regions"], float),
        log_odds_against_patch=np.array(graph["log_odds_against_patch"], float),
        trace=np.array(graph["trace"], float).reshape(-1, 2),
        alternatives=tuple(map(from_dict, graph["alternatives"])),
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
    except (ValueError, TypeError, AttributeError, OSError, OverflowError, RecursionError) as error:
        raise ValueError(f"cannot open {path} as a parse: {error}") from None
