"""Readers for the research sets' own file formats. Each turns an image and its annotation into a Sample."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageDraw

from abm_jax.datasets.dataset import Sample
from abm_jax.images import Colour, load_colour, load_image, resize


def read_mat(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    return loadmat(path, simplify_cells=True)


def plain(image: Path) -> Sample:
    return Sample(load_image(image))


def colour(image: Path) -> Colour:
    return load_colour(read_mat(image)["img"] if image.suffix == ".mat" else image)


def uiuc(image: Path, locations: Path) -> Sample:
    """Lines of `n: (top,left) …` for windows of 40×100, or `(top,left,width)` for that shape scaled."""
    lines = dict(line.split(":") for line in locations.read_text().splitlines() if ":" in line)
    windows = re.findall(r"\((-?\d+),(-?\d+),?(\d*)\)", lines[image.stem.removeprefix("test-")])
    corners = [(int(top), int(left), int(width or 100)) for top, left, width in windows]
    boxes = [(top, left, top + 0.4 * width, left + width) for top, left, width in corners]
    return Sample(load_image(image), np.array(boxes))


def ethz(image: Path, groundtruth: Path) -> Sample:
    return Sample(load_image(image), _from_corners(groundtruth.read_text().split()))


def cmu_faces(image: Path, box_list: Path) -> Sample:
    rows = [line.split() for line in box_list.read_text().splitlines()]
    return Sample(load_image(image), _from_corners([row[1:] for row in rows if row[:1] == [image.name]]))


def egret(path: Path) -> Sample:
    """The set has no boxes, so these are our own, in percent of the photograph's sides."""
    image, lines = load_image(path), Path(__file__).with_name("egret_boxes.tsv").read_text().splitlines()
    percents = [line.split()[1:] for line in lines if line.startswith(path.name)]
    return Sample(image, np.array(percents, float) / 100 * np.tile(image.shape, 2))


def _from_corners(numbers: list[Any]) -> np.ndarray:
    """MATLAB's x1 y1 x2 y2, counted from 1 and inclusive, as slice bounds."""
    return np.array(numbers, float).reshape(-1, 4)[:, [1, 0, 3, 2]] - [1, 1, 0, 0]


def contours(image: Path, annotation: Path) -> Sample:
    """Caltech's format: a box as top, bottom, left, right, and an outline as (x, y) from its corner."""
    grey, content = load_image(image), read_mat(annotation)
    objects = content.get("object", content)
    mask, corners = Image.new("1", grey.shape[::-1]), []
    for item in objects if isinstance(objects, list) else [objects]:
        top, bottom, left, right = item["box_coord"].astype(int)
        corners.append((left, top, right, bottom))
        outline = item["obj_contour"].T + np.array([left - 1, top - 1])
        ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), fill=1)
    return Sample(grey, _from_corners(corners), np.asarray(mask) > 0)


def figure_ground(image: Path, figure: Path) -> Sample:
    grey = load_image(image)
    mask = resize(figure, (grey.shape[0], grey.shape[1])) >= 0.5
    return Sample(grey, _box_around(mask), mask)


def pedestrian(path: Path) -> Sample:
    content = read_mat(path)
    return Sample(load_image(content["img"]), _box_around(content["labels"] > 0), content["labels"])


def _box_around(mask: np.ndarray) -> np.ndarray:
    rows, cols = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return np.array([rows[0], cols[0], rows[-1] + 1, cols[-1] + 1])


def segmentations(image: Path, ground_truth: Path) -> Sample:
    by_person = [entry["Segmentation"] for entry in read_mat(ground_truth)["groundTruth"]]
    return Sample(load_image(image), mask=np.stack(by_person))


def words(image: Path, locations: Path) -> Sample:
    rectangles = ElementTree.parse(locations).iterfind(
        f"image[imageName='{image.parent.name}/{image.name}']/taggedRectangles/taggedRectangle"
    )
    sides = [[float(word.attrib[key]) for key in ("y", "x", "height", "width")] for word in rectangles]
    return Sample(load_image(image), np.array([(y, x, y + rows, x + cols) for y, x, rows, cols in sides]))
