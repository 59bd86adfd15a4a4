"""Reading COCO JSON and Pascal VOC XML."""

import itertools
import json
import operator
import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

MAX_ANNOTATION_BYTES = 2**30


class Annotated(NamedTuple):
    """What a file says of one image. `objects` holds (category, (top, left, bottom, right))."""

    name: str
    id: Any
    shape: tuple[int, int] | None
    objects: list[tuple[str, tuple[float, float, float, float]]]
    has_crowd_of: frozenset[str] = frozenset()


def _parts(name: str | Path) -> tuple[str, ...]:
    """A file name's folders and stem, without regard to case, suffix or the kind of slash."""
    path = PureWindowsPath(str(name).strip().casefold())
    return (*path.parent.parts, path.stem)


class Annotations:
    """The annotated images of a COCO file, or of Pascal VOC files, found by a photograph's path."""

    def __init__(self, source: str | os.PathLike | Sequence[str | os.PathLike]) -> None:
        paths = [
            Path(path).expanduser()
            for path in ([source] if isinstance(source, str | os.PathLike) else source)
        ]
        files = [file for path in paths for file in (_xml_files(path) if path.is_dir() else [path])]
        self.category_ids: dict[str, Any] = {}
        self._by_stem: dict[str, list[Annotated]] = {}
        for file in files:
            if file.stat().st_size > MAX_ANNOTATION_BYTES:
                raise ValueError(f"{file} is past the limit of {MAX_ANNOTATION_BYTES >> 30} GiB")
            is_voc = file.suffix.lower() == ".xml"
            try:
                images = [_read_voc(file)] if is_voc else self._read_coco(file)
            except (
                LookupError,
                TypeError,
                ValueError,
                AttributeError,
                OverflowError,
                RecursionError,
                ElementTree.ParseError,
            ) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else error
                raise ValueError(
                    f"cannot read {file} as {'Pascal VOC XML' if is_voc else 'COCO JSON'}: {cause}"
                ) from error
            for image in images:
                self._by_stem.setdefault(_parts(image.name)[-1], []).append(image)
                self.category_ids |= {
                    name: None for name, _ in image.objects if name not in self.category_ids
                }

    def _read_coco(self, file: Path) -> list[Annotated]:
        content = json.loads(file.read_bytes())
        names = {category["id"]: str(category["name"]) for category in content.get("categories", [])}
        images = {
            image["id"]: Annotated(
                image["file_name"], image["id"], _shape(image.get("height"), image.get("width")), []
            )
            for image in content["images"]
        }
        for entry in content.get("annotations", []):
            if entry["image_id"] not in images:
                raise ValueError(f"an annotation names the unknown image {entry['image_id']!r}")
            image, category = images[entry["image_id"]], entry.get("category_id", 1)
            name = names.setdefault(category, str(category))
            left, top, width, height = map(_coordinate, entry["bbox"])
            if entry.get("iscrowd"):
                images[image.id] = image._replace(has_crowd_of=image.has_crowd_of | {name})
            else:
                image.objects.append((name, (top, left, top + height, left + width)))
        self.category_ids |= {name: number for number, name in names.items()}
        return list(images.values())

    def category(self, label: str | None) -> str:
        """The category that `label` names, or the only one."""
        used = {name for images in self._by_stem.values() for image in images for name, _ in image.objects}
        names = sorted(used if used and label is None else self.category_ids)
        chosen = (
            names
            if label is None
            else [label]
            if label in names
            else [name for name in names if name.casefold() == label.strip().casefold()]
        )
        if len(chosen) != 1:
            raise ValueError(f"give as the label one of the annotations' categories, which are {names}")
        return chosen[0]

    def find(self, photo: Path) -> Annotated | None:
        """The entry for a photograph. Among those of the same name, the folders and the suffix decide."""
        parts = _parts(photo.absolute())

        def agreement(image: Annotated) -> tuple[int, bool]:
            shared = list(itertools.takewhile(bool, map(operator.eq, parts[::-1], _parts(image.name)[::-1])))
            return len(shared), PureWindowsPath(image.name).suffix.lower() == photo.suffix.lower()

        images = sorted(self._by_stem.get(parts[-1], []), key=agreement, reverse=True)
        if len(images) > 1 and agreement(images[0]) == agreement(images[1]):
            raise ValueError(f"the annotations have more than one entry for {photo}")
        return images[0] if images else None


def _xml_files(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.iterdir() if file.suffix.lower() == ".xml" and file.name[0] != ".")
    if not files:
        raise ValueError(f"{folder} holds no .xml files; for COCO, give the .json file itself")
    return files


def _coordinate(value: Any) -> float:
    if not abs(float(value)) < 1e9:
        raise ValueError(f"{value!r:.30} is not a position in pixels")
    return float(value)


def _shape(height: Any, width: Any) -> tuple[int, int] | None:
    shape = round(float(height or 0)), round(float(width or 0))
    return shape if all(shape) else None


def _read_voc(file: Path) -> Annotated:
    root, objects = ElementTree.parse(file).getroot(), []
    for element in root.iter():
        element.tag = element.tag.lower()
    if root.tag != "annotation":
        raise ValueError(f"it starts with <{root.tag}>, not <annotation>")
    for entry in root.findall("object"):
        bounds = {bound.tag: bound.text or "" for bound in entry.findall("bndbox/*")}
        top, left, bottom, right = (_coordinate(bounds[key]) for key in ["ymin", "xmin", "ymax", "xmax"])
        # VOC counts from 1 and includes both ends.
        objects.append((entry.findtext("name", "").strip(), (top - 1, left - 1, bottom, right)))
    # The file's own name is what pairs it with an image; <filename> goes stale when files are renamed.
    return Annotated(
        str(file), file.stem, _shape(root.findtext("size/height"), root.findtext("size/width")), objects
    )
