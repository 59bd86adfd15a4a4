"""The research sets, as a table. None may be redistributed, so each is downloaded on first use."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from abm_jax.datasets import annotations, download
from abm_jax.datasets.dataset import Entry, Sample, Source, unpacked
from abm_jax.image_files import natural_order
from abm_jax.video import video_frames

# Test images of the animal faces that repeat a training image.
_REPEATS = {
    "BearHead_test/bearfrontal0041.jpg",
    "ChickenHead_test/chickenside0021.jpg",
    "ChickenHead_test/chickenside0099.jpg",
    "DeerHead_test/0000000060.jpg",
    "ElephantHead_test/0000000090.jpg",
    "LionHead_test/lionlh101.jpg",
    "MouseHead_test/mousefrontal0074.jpg",
    "RabbitHead_test/rabbitfrontalfrontal0008.jpg",
    "RabbitHead_test/rabbitfrontalfrontal0099.jpg",
    "SheepHead_test/sheepfrontal0021.jpg",
    "SheepHead_test/sheepfrontal0098.jpg",
}


def _listed(
    pattern: str,
    label: str,
    split: str = "",
    read: Callable[..., Sample] = annotations.plain,
    annotation: str | None = None,
) -> list[Entry]:
    """An entry for each file that matches `pattern`. The other strings may refer to its groups."""
    entries = []
    for name in sorted(filter(re.compile(pattern).fullmatch, download.manifest()), key=natural_order):
        expand = partial(re.sub, f"^{pattern}$", string=name)
        files = (name,) if annotation is None else (name, _spelt_as_in_manifest(expand(annotation)))
        paths = [download.data_folder() / file for file in files]
        colour = partial(annotations.colour, paths[0])
        entries.append(
            Entry(name, expand(label).lower(), expand(split), partial(read, *paths), files, colour)
        )
    return entries


def _spelt_as_in_manifest(name: str) -> str:
    """ETHZ ends its annotations' names with the class in lower case."""
    return re.sub(r"_[A-Za-z]+\.groundtruth$", lambda match: match[0].lower(), name)


def _animal_faces() -> list[Entry]:
    entries = _listed(r"animal-faces/(\w+)Head/.+", r"\1", "train")
    entries += _listed(r"animal-faces/(\w+)Head_test/.+", r"\1", "test")
    return [entry for entry in entries if entry.id.removeprefix("animal-faces/") not in _REPEATS]


def _uiuc_cars() -> list[Entry]:
    truth = "uiuc-cars/trueLocations{}.txt"
    return [
        *_listed(r"uiuc-cars/TrainImages/pos.+", "car", "train"),
        *_listed(r"uiuc-cars/TrainImages/neg.+", "background", "train"),
        *_listed(r"uiuc-cars/TestImages/.+", "car", "test", annotations.uiuc, truth.format("")),
        *_listed(
            r"uiuc-cars/TestImages_Scale/.+", "car", "test-scale", annotations.uiuc, truth.format("_Scale")
        ),
    ]


def _silhouettes() -> list[Entry]:
    name = "caltech/silhouettes/caltech101_silhouettes_28.mat"
    content = annotations.read_mat(*download.fetch_files([name]))
    labels = [label.lower() for label in content["classnames"][content["Y"] - 1]]
    return unpacked(name, content["X"].reshape(-1, 28, 28).transpose(0, 2, 1) == 0, labels)


def _binary_horses() -> list[Entry]:
    entries = []
    for split, stem, count in [("train", "training", 328), ("test", "eslami_test", 14)]:
        name = f"horses/binary32/weizmann_horses_{stem}_{count}x1024_binary.h5"
        # The hash pins the file, whose one uncompressed array lies at its end: no HDF5 library is needed.
        content = download.fetch_files([name])[0].read_bytes()[-count * 1024 * 4 :]
        shapes = np.frombuffer(content, "<f4").reshape(count, 32, 32) > 0.5
        entries += unpacked(name, shapes, ["horse"] * count, split)
    return entries


def _running() -> list[Entry]:
    name = "running/video.avi"
    frames = np.stack(list(video_frames(*download.fetch_files([name]))))
    return unpacked(name, frames, ["runner"] * len(frames))


_ETHZ = "Ferrari, Tuytelaars and Van Gool, ECCV 2006"
_HORSES = "Borenstein and Ullman, ECCV 2002"
_AUTHORS = "very probably Wu, Si, Gong and Zhu, IJCV 2010"

RESEARCH = {
    "animal-faces": Source(
        "heads of 20 classes; train and test", "LHI; Si and Zhu, PAMI 2012", _animal_faces, "animal-faces/"
    ),
    "head-shoulder": Source(
        "131 positives and 166 negatives of 85×127",
        _AUTHORS,
        lambda: (
            _listed("head-shoulder/posAll/.+", "positive") + _listed("head-shoulder/negAll/.+", "negative")
        ),
        "head-shoulder/",
    ),
    "background": Source(
        "a rural and an urban photograph",
        _AUTHORS,
        lambda: _listed("background/2.jpg", "rural") + _listed("background/3.jpg", "urban"),
        "background/",
    ),
    "uiuc-cars": Source(
        "side views of cars; training crops, test scenes with boxes",
        "Agarwal, Awan and Roth, PAMI 2004",
        _uiuc_cars,
        "uiuc-cars/",
    ),
    "ethz-shapes": Source(
        "255 photographs of 5 classes, with boxes",
        _ETHZ,
        lambda: _listed(
            r"(ethz-shapes/(\w+)/.+)\.jpg", r"\2", read=annotations.ethz, annotation=r"\1_\2.groundtruth"
        ),
        "ethz-shapes/",
    ),
    "ethz-drawings": Source(
        "a drawing of each ETHZ class",
        _ETHZ,
        lambda: _listed(r"ethz-shapes/models/(\w+)\.tif", r"\1s"),
        "ethz-shapes/models/",
    ),
    "horses": Source(
        "328 photographs, with masks and boxes",
        _HORSES,
        lambda: _listed(
            "horses/rgb/(.+)", "horse", read=annotations.figure_ground, annotation=r"horses/figure_ground/\1"
        ),
        ("horses/rgb/", "horses/figure_ground/"),
    ),
    "horses-binary32": Source("328 + 14 horse shapes of 32×32", _HORSES, _binary_horses, "horses/binary32/"),
    "caltech": Source(
        "airplanes, butterflies and cars, with boxes and masks",
        "Fei-Fei, Fergus and Perona, 2004",
        lambda: _listed(
            r"(caltech/(\w+))/image_(\d+)\.jpg", r"\2", "", annotations.contours, r"\1/annotation_\3.mat"
        ),
        ("caltech/airplanes/", "caltech/butterfly/", "caltech/car_side/"),
    ),
    "caltech-silhouettes": Source(
        "8,671 shapes of 28×28 in 101 classes", "Marlin et al., 2010", _silhouettes, "caltech/silhouettes/"
    ),
    "bicycles": Source(
        "112 photographs, with boxes and masks",
        "SYSU-Shapes; Lin, Wang, Yang and Lai",
        lambda: _listed(
            r"bicycles/images/(.+)\.jpg", "bicycle", "", annotations.contours, r"bicycles/annotations/\1.mat"
        ),
        "bicycles/",
    ),
    "egrets": Source(
        "100 photographs, with model-labelled boxes",
        "probably Lazebnik, Schmid and Ponce, ICCV 2005",
        lambda: _listed("egrets/.+", "egret", read=annotations.egret),
        "egrets/",
    ),
    "buildings": Source(
        "3 photographs with repeating patterns",
        "Zhangzhang Si's codebook demo",
        lambda: _listed("buildings/.+", "building"),
        "buildings/",
    ),
    "running": Source("42 frames of a runner; still camera", "Blank et al., ICCV 2005", _running, "running/"),
    "muybridge": Source(
        "13 frames of a galloping horse",
        "after Eadweard Muybridge",
        lambda: _listed("muybridge/.+", "horse"),
        "muybridge/",
    ),
    "bsds": Source(
        "30 + 50 photographs, with people's segmentations",
        "Arbeláez, Maire, Fowlkes and Malik, PAMI 2011",
        lambda: _listed(
            r"bsds/images/((\w+)/\d+)\.jpg",
            "scene",
            r"\2",
            annotations.segmentations,
            r"bsds/groundTruth/\1.mat",
        ),
        "bsds/",
    ),
    "scenes": Source(
        "15 classes of 50 scenes; good negatives",
        "Lazebnik, Schmid and Ponce, CVPR 2006",
        lambda: _listed(r"scenes/(\w+)/.+", r"\1"),
        "scenes/",
    ),
    "kth-tips": Source(
        "10 materials, 36 images each",
        "Fritz, Hayman, Caputo and Eklundh, 2004",
        lambda: _listed(r"kth-tips/(\w+)/.+", r"\1"),
        "kth-tips/",
    ),
    "textures": Source(
        "6 textures of 256×256",
        "Portilla and Simoncelli, IJCV 2000",
        lambda: _listed(r"textures/(.+)\.pgm", r"\1"),
        "textures/",
    ),
    "pedestrians": Source(
        "113 people, with maps of body parts",
        "Wang et al., ACCV 2007; labels probably Bo and Fowlkes, CVPR 2011",
        lambda: _listed("pedestrians/.+", "pedestrian", read=annotations.pedestrian),
        "pedestrians/",
    ),
    "faces": Source(
        "810 training faces of 19×19; 24 test photographs with boxes",
        "MIT CBCL; Rowley, Baluja and Kanade, 1998",
        lambda: (
            _listed("faces/cbcl/.+", "face", "train")
            + _listed(
                "(faces/scenes)/test_jpg/.+",
                "face",
                "test",
                annotations.cmu_faces,
                r"\1/ground_truth_bboxes.txt",
            )
        ),
        "faces/",
    ),
    "text": Source(
        "44 photographs, with word boxes",
        "Lucas et al., ICDAR 2003",
        lambda: _listed("text/.+/.+", "text", read=annotations.words, annotation="text/locations.xml"),
        "text/",
    ),
}
