"""What every loader returns, and the lazy entries that let it read only what was asked for."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float32, Int, Shaped
from PIL import Image

from abm_jax.images import Colour, Grey, load_colour, load_image, load_images, resize, resize_colour


class ObjectPose(NamedTuple):
    """How a generated shape was placed: scaled, mirrored left to right, turned, then moved to `center`."""

    center: tuple[float, float]  # (row, col); the first pixel's centre is (0, 0)
    scale: float
    angle_deg: float  # anticlockwise on screen
    flipped: bool


@dataclass(frozen=True, eq=False)
class Sample:
    """One image with all that is known about it."""

    image: Grey = field(repr=False)
    boxes: Int[np.ndarray, "objects 4"] = field(default_factory=lambda: np.empty((0, 4), int), repr=False)
    mask: Shaped[np.ndarray, "*annotators rows cols"] | None = field(default=None, repr=False)
    poses: tuple[ObjectPose, ...] = ()
    id: str = ""
    label: str = ""
    split: str = ""
    colour: Colour | None = field(default=None, repr=False)  # the same picture, if loaded with colour=True

    def __post_init__(self) -> None:
        object.__setattr__(self, "boxes", np.round(self.boxes).astype(int).reshape(-1, 4))
        for array in (self.image, self.boxes, self.mask, self.colour):
            if array is not None:
                array.flags.writeable = False

    def shrunk(self, max_side_px: int) -> "Sample":
        """The sample with no side over `max_side_px`; boxes, mask and poses follow."""
        zoom = max_side_px / max(self.image.shape)
        if zoom >= 1:
            return self
        rows, cols = (max(1, round(side * zoom)) for side in self.image.shape)
        zooms = np.divide((rows, cols), self.image.shape)
        mask_rows, mask_cols = (
            ((np.arange(side) + 0.5) / by).astype(int) for side, by in zip((rows, cols), zooms, strict=True)
        )
        return replace(
            self,
            image=resize(self.image, (rows, cols)),
            colour=None if self.colour is None else resize_colour(self.colour, (rows, cols)),
            boxes=self.boxes * np.tile(zooms, 2),
            mask=None if self.mask is None else self.mask[..., mask_rows[:, None], mask_cols],
            poses=tuple(
                pose._replace(center=tuple(np.add(pose.center, 0.5) * zooms - 0.5), scale=pose.scale * zoom)
                for pose in self.poses
            ),
        )


class Entry(NamedTuple):
    """A sample not yet read, and the research files that reading it needs."""

    id: str
    label: str
    split: str
    read: Callable[[], Sample]
    files: tuple[str, ...] = ()
    read_colour: Callable[[], Colour] | None = None

    def load(self, *, colour: bool = False) -> Sample:
        sample = replace(self.read(), id=self.id, label=self.label, split=self.split)
        return replace(sample, colour=self.read_colour()) if colour and self.read_colour else sample


def unpacked(name: str, images: np.ndarray, labels: list[str], split: str = "") -> list[Entry]:
    """Entries for the images of one array. A boolean image is its own mask."""

    def read(image: np.ndarray) -> Sample:
        return Sample(load_image(image), mask=image if image.dtype == bool else None)

    pairs = enumerate(zip(images, labels, strict=True))
    return [Entry(f"{name}#{index}", label, split, partial(read, image)) for index, (image, label) in pairs]


class Source(NamedTuple):
    """A named set. `prefix` starts the paths of all its files, and is empty for a built-in set."""

    description: str
    credit: str
    entries: Callable[[], list[Entry]]
    prefix: str | tuple[str, ...] = ""


Labelled = TypeVar("Labelled", Entry, Sample)


def choose(
    items: Sequence[Labelled], classes: str | Iterable[str] | None, split: str | None, limit: int | None
) -> list[Labelled]:
    """Keep one split, the given classes in the order given, and the first `limit` of each class."""
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")
    if split is not None:
        splits = sorted({item.split for item in items} - {""})
        if split not in splits:
            raise ValueError(f"there is no split {split!r}; the set has {', '.join(splits) or 'no splits'}")
        items = [item for item in items if item.split == split]
    if classes is not None:
        wanted = [classes] if isinstance(classes, str) else list(dict.fromkeys(map(str, classes)))
        labels = sorted({item.label for item in items})
        if not wanted or not set(wanted) <= set(labels):
            raise ValueError(f"cannot select the classes {wanted}; choose among {', '.join(labels)}")
        items = [item for label in wanted for item in items if item.label == label]
    counts: Counter[str] = Counter()
    chosen = []
    for item in items:
        counts[item.label] += 1
        if limit is None or counts[item.label] <= limit:
            chosen.append(item)
    return chosen


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images with their labels, splits, boxes, masks and credit.

    It is a sequence of images, so it goes wherever a list of images does. Indexing by a slice, indices or a
    boolean array gives a smaller `Dataset`.
    """

    name: str
    samples: tuple[Sample, ...]
    credit: str = ""
    third_party: bool = False  # its photographs may not be republished

    @property
    def images(self) -> list[Grey]:
        """Grey float32 images, each at its own size."""
        return [sample.image for sample in self.samples]

    @property
    def colours(self) -> list[Colour]:
        """The images as red, green and blue. The channels are equal unless `load` was given `colour=True`."""
        return [
            load_colour(sample.image) if sample.colour is None else sample.colour for sample in self.samples
        ]

    @property
    def labels(self) -> Shaped[np.ndarray, " n"]:
        """Each image's class, as a string."""
        return np.array([sample.label for sample in self.samples])

    @property
    def splits(self) -> Shaped[np.ndarray, " n"]:
        """Each image's split, such as "train"; empty where the set has none."""
        return np.array([sample.split for sample in self.samples])

    @property
    def ids(self) -> list[str]:
        """Each image's file name, or its place in a generated set."""
        return [sample.id for sample in self.samples]

    @property
    def boxes(self) -> list[Int[np.ndarray, "_ 4"]]:
        """Per image, rows of (top, left, bottom, right) as slice bounds. A box may overhang its image."""
        return [sample.boxes for sample in self.samples]

    @property
    def masks(self) -> list[np.ndarray | None]:
        """Per image, its mask or label map, or None."""
        return [sample.mask for sample in self.samples]

    @property
    def poses(self) -> list[tuple[ObjectPose, ...]]:
        """Per image of a generated set, one pose for each box."""
        return [sample.poses for sample in self.samples]

    @property
    def classes(self) -> list[str]:
        """The distinct labels, in order of appearance."""
        return list(dict.fromkeys(sample.label for sample in self.samples))

    def select(
        self,
        classes: str | Iterable[str] | None = None,
        *,
        split: str | None = None,
        limit: int | None = None,
    ) -> "Dataset":
        """Keep some classes, one split, and at most `limit` images of each class."""
        return replace(self, samples=tuple(choose(self.samples, classes, split, limit)))

    def stack(
        self, size: tuple[int, int] | None = None, *, keep_aspect: bool = True
    ) -> Float32[np.ndarray, "n rows cols"]:
        """The images in one array, as `load_images` makes it."""
        return load_images(self.images, size=size, keep_aspect=keep_aspect)

    def crops(self, *, margin: float = 0.0) -> "Dataset":
        """One image for each box, grown on every side by `margin` times its size and cut at the border."""
        crops = []
        for sample in self.samples:
            for index, box in enumerate(sample.boxes):
                growth = np.round(margin * (box[2:] - box[:2])).astype(int)
                start, stop = np.maximum(box[:2] - growth, 0), box[2:] + growth
                window = np.s_[..., start[0] : stop[0], start[1] : stop[1]]
                mask = None if sample.mask is None else sample.mask[window]
                colour = None if sample.colour is None else sample.colour[window[1:]]
                crop = Sample(sample.image[window], box - np.tile(start, 2), mask, colour=colour)
                crops.append(replace(crop, id=f"{sample.id}#{index}", label=sample.label, split=sample.split))
        if not crops:
            raise ValueError(f"these images of {self.name} have no boxes to crop")
        return replace(self, samples=tuple(crops))

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Grey]:
        return iter(self.images)

    def __getitem__(self, index: Any) -> Any:
        picked = np.arange(len(self))[index]
        if picked.ndim == 0:
            return self.samples[picked].image
        return replace(self, samples=tuple(self.samples[i] for i in picked))

    def __repr__(self) -> str:
        classes = ", ".join(self.classes) if len(self.classes) <= 4 else f"{len(self.classes)} classes"
        return f"Dataset({self.name!r}, {len(self)} images, {classes})"

    def _repr_png_(self) -> bytes | None:
        """A strip of thumbnails. Third-party photographs stay out, lest a saved notebook republish them."""
        if self.third_party or not self.samples:
            return None
        shown = self[np.linspace(0, len(self) - 1, min(len(self), 10), dtype=int)].stack((80, 80))
        strip = np.hstack([np.pad(image.clip(0, 1), 2, constant_values=1) for image in shown])
        file = io.BytesIO()
        Image.fromarray((255 * strip).astype(np.uint8)).save(file, "PNG")
        return file.getvalue()
