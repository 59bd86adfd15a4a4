"""Sets that need no network: those inside scikit-image and scikit-learn, generated ones, a user's folder."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path

from abm_jax.datasets import generated
from abm_jax.datasets.annotations import colour, plain
from abm_jax.datasets.dataset import Entry, Source, unpacked
from abm_jax.datasets.generated import CREDIT, SCENE, SHAPE_CLASSES, Recipe
from abm_jax.image_files import images_among, subfolders

_PHOTOGRAPHS = {
    ("skimage", "data"): "astronaut.png brick.png camera.png chelsea.png coffee.png coins.png grass.png "
    "gravel.png horse.png motorcycle_left.png motorcycle_right.png page.png rocket.jpg text.png",
    ("sklearn", "datasets/images"): "china.jpg flower.jpg",
}
_SPLITS = {"train", "test", "val", "validation"}


def _file_entry(path: Path, name: str, label: str, split: str = "") -> Entry:
    return Entry(name, label, split, partial(plain, path), read_colour=partial(colour, path))


def _photographs() -> list[Entry]:
    paths = [
        Path(str(files(package)), folder, name)
        for (package, folder), names in _PHOTOGRAPHS.items()
        for name in names.split()
    ]
    return [_file_entry(path, path.name, path.stem) for path in paths]


def _lfw() -> list[Entry]:
    from skimage.data import lfw_subset

    return unpacked("lfw", lfw_subset(), ["face"] * 100 + ["non-face"] * 100)


def _digits() -> list[Entry]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return unpacked("digits", digits.images / 16, [str(digit) for digit in digits.target])


def _train_and_test(name: str, labels: tuple[str, ...], count: int, recipe: Recipe) -> list[Entry]:
    return [
        entry
        for split in ("train", "test")
        for entry in generated.entries(name, labels, count, recipe, split=split)
    ]


def folder_entries(folder: Path) -> list[Entry]:
    """Sub-folders are labels, except that those named train, test, val or validation are splits."""

    def walk(here: Path, label: str, split: str) -> Iterator[Entry]:
        for path in images_among(here.iterdir()):
            name = path.relative_to(folder).as_posix()
            yield _file_entry(path, name, label or folder.resolve().name, split)
        for child in subfolders(here):
            if not split and child.name.lower() in _SPLITS:
                yield from walk(child, label, child.name.lower())
            else:
                yield from walk(child, label or child.name, split)

    entries = list(walk(folder, "", ""))
    if not entries:
        raise ValueError(f"neither the folder {folder} nor its sub-folders hold images")
    return entries


BUILT_IN = {
    "photographs": Source(
        "16 free pictures, each its own class",
        "the sample images of scikit-image and scikit-learn",
        _photographs,
    ),
    "lfw": Source(
        "100 faces and 100 non-faces of 25×25", "Labeled Faces in the Wild, through scikit-image", _lfw
    ),
    "digits": Source(
        "1,797 handwritten digits of 8×8", "Alpaydin and Kaynak, UCI, through scikit-learn", _digits
    ),
    "shapes": Source(
        "8 classes of aligned, deformed shapes of 80×80; 40 + 40 each",
        CREDIT,
        partial(_train_and_test, "shapes", SHAPE_CLASSES, 40, Recipe()),
    ),
    "shape-scenes": Source(
        "those shapes at unknown place and scale in 160×200; 10 + 10 each",
        CREDIT,
        partial(_train_and_test, "shape-scenes", SHAPE_CLASSES, 10, SCENE),
    ),
    "clutter": Source(
        "their backgrounds alone, 80×80; 100 + 100",
        CREDIT,
        partial(_train_and_test, "clutter", ("clutter",), 100, Recipe(n_objects=0)),
    ),
}
