"""Models as versioned `.npz` files: arrays, and one JSON header that says how they fit together."""

import dataclasses
import importlib
import json
import os
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from abm_jax.files import atomic_write

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2**30
_PARSE_MARK, _HEAD_BYTES = b'"abm_jax parse"', 4096  # a parse opens with that, unless it was rearranged

# All that a file may name. The modules are imported when a file needs them, which is the one place
# where loading reaches down to the packages below it.
_KINDS = {
    "Appearance": "abm_jax.shape.appearance",
    "FactoredModel": "abm_jax.shape.factored",
    "MaskLayers": "abm_jax.shape.layers",
    "PartsModel": "abm_jax.shape.parts",
    "Segmentation": "abm_jax.shape.segmentation",
    "Alignment": "abm_jax.learning.alignment",
    "BagOfWords": "abm_jax.texture.words",
    "Alphabet": "abm_jax.parsing.objects.outlines",
    "BoostedTemplate": "abm_jax.learning.boosted_template",
    "Calibration": "abm_jax.template",
    "ChiSquareNeighbours": "abm_jax.texture.distances",
    "ChiSquareSVM": "abm_jax.texture.distances",
    "Cascade": "abm_jax.parsing.objects.cascade",
    "Classifier": "abm_jax.recognition.classifier",
    "CloseUps": "abm_jax.learning.close_ups",
    "Clustering": "abm_jax.learning.clustering",
    "Codebook": "abm_jax.learning.codebook",
    "Composite": "abm_jax.composition.model",
    "CompositeDetection": "abm_jax.composition.results",
    "Config": "abm_jax.core.config",
    "Detection": "abm_jax.detection.results",
    "Detector": "abm_jax.recognition.detector",
    "Dictionary": "abm_jax.learning.dictionary",
    "Eigenspace": "abm_jax.parsing.objects.eigenfaces",
    "Embedding": "abm_jax.recognition.kernels",
    "Exemplars": "abm_jax.recognition.kernels",
    "Frame": "abm_jax.texture.frame",
    "FaceModel": "abm_jax.parsing.objects.faces",
    "Freedom": "abm_jax.composition.parts",
    "GaussianClasses": "abm_jax.texture.merging",
    "GaussianPyramid": "abm_jax.texture.pyramids",
    "Hierarchy": "abm_jax.composition.hierarchy",
    "LaplacianPyramid": "abm_jax.texture.pyramids",
    "Layout": "abm_jax.recognition.features",
    "LocalTemplates": "abm_jax.learning.local",
    "Matches": "abm_jax.learning.matches",
    "MovingTemplate": "abm_jax.learning.motion",
    "MultiScaleDetection": "abm_jax.detection.layers",
    "MultiScaleTemplate": "abm_jax.multiscale",
    "Part": "abm_jax.composition.parts",
    "Pose": "abm_jax.core.poses",
    "Proposer": "abm_jax.recognition.detector",
    "SearchSpace": "abm_jax.detection.space",
    "ShapeMachine": "abm_jax.shape.machine",
    "Shapes": "abm_jax.shape.machine",
    "Sketchability": "abm_jax.texture.sketchability",
    "SteerablePyramid": "abm_jax.texture.steerable",
    "Step": "abm_jax.learning.engine",
    "Stimulus": "abm_jax.texture.julesz",
    "Strokes": "abm_jax.detection.results",
    "Stumps": "abm_jax.learning.boosting",
    "Synthesis": "abm_jax.learning.synthesis",
    "Template": "abm_jax.template",
    "TextureClassifier": "abm_jax.texture.classifier",
    "TextureSample": "abm_jax.texture.samples",
    "TextModel": "abm_jax.parsing.objects.text",
    "Tuning": "abm_jax.learning.tuning",
    "Weights": "abm_jax.shape.gibbs",
    "WordMerger": "abm_jax.texture.merging",
}


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if isinstance(value, tuple) else value.saved_fields()  # type: ignore[attr-defined]


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """The value as JSON, with its arrays moved into `arrays`."""
    kind = type(value).__name__
    if kind in _KINDS:
        inner = {key: _encode(field, f"{name}{key}.", arrays) for key, field in _fields(value).items()}
        return {"kind": kind, "fields": inner}
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__array__"):
        arrays[name.removesuffix(".")] = np.asarray(value)
        return {"array": name.removesuffix(".")}
    if isinstance(value, tuple | list):
        return [_encode(item, f"{name}{index}.", arrays) for index, item in enumerate(value)]
    return value


def _decode(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if value["kind"] not in _KINDS:
        raise ValueError(f"this version knows no model of the kind {value['kind']!r}")
    kind = getattr(importlib.import_module(_KINDS[value["kind"]]), value["kind"])
    build = getattr(kind, "from_saved_fields", kind)
    return build(**{name: _decode(field, arrays) for name, field in value["fields"].items()})


def save(model: Any, path: str | os.PathLike) -> None:
    """Write a model to exactly `path`. An earlier file there stays whole until the new one is complete."""
    if Path(path).suffix.lower() == ".mat":
        importlib.import_module("abm_jax.matlab").save_matlab(model, path)
        return
    arrays: dict[str, Any] = {}
    header = {"format": "abm_jax", "version": FORMAT_VERSION, "model": _encode(model, "", arrays)}
    with atomic_write(path) as file:
        np.savez_compressed(file, allow_pickle=False, header=json.dumps(header), **arrays)


class Savable:
    """A result that `load` opens again. Its class and those of its fields must be listed in `_KINDS`."""

    def save(self, path: str | os.PathLike) -> None:
        """Write the result to a file that `abm.load` opens."""
        save(self, path)


def _from_archive(file: BinaryIO) -> Any:
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")
        header = json.loads(str(arrays["header"]))
        if header["version"] > FORMAT_VERSION:
            raise ValueError(f"it has the newer format version {header['version']}; upgrade abm_jax")
        model = _decode(header["model"], arrays)
    if type(model).__name__ not in _KINDS:
        raise ValueError("it holds no model")
    return model


def load(path: str | os.PathLike) -> Any:
    """Open whatever a `save` method wrote: an archive, a `.json` script or parse, or a `.mat` template."""
    suffix = Path(path).suffix.lower()
    with Path(path).expanduser().open("rb") as file:
        head = file.read(_HEAD_BYTES)
        is_archive = head.startswith(b"PK")  # `save` writes one under any name
        if suffix == ".json" and not is_archive:
            if _PARSE_MARK in head or _PARSE_MARK in head + file.read(MAX_UNPACKED_BYTES // 4):
                return importlib.import_module("abm_jax.parsing").load(path)
            return importlib.import_module("abm_jax.composition.script").Script.load(path)
        if suffix == ".mat" and not is_archive:
            return importlib.import_module("abm_jax.matlab").load_matlab(path)
        try:
            if not is_archive:
                raise ValueError("it is not a saved .npz, a .json script or a .mat template")
            return _from_archive(file)
        except Exception as error:  # damage shows as any of a dozen kinds, from zipfile, zlib and NumPy
            raise ValueError(f"cannot open {path} as an abm_jax model: {error}") from error
