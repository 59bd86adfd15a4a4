"""Sliders, rows of controls, and the menu of pictures that also takes uploads."""

import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import ipywidgets
import numpy as np

from abm_jax.image_files import image_paths
from abm_jax.images import Grey, ImageLike, ImagesLike, image_list, load_image, resize
from abm_jax.learning.engine import checked_count

NamedImages: TypeAlias = ImagesLike | Mapping[str, ImageLike]
Prepared = TypeVar("Prepared")

MAX_UPLOAD_BYTES = 100 * 2**20
# Jupyter's server drops a larger message before the kernel sees it, so no error can be shown.
_UPLOAD_HINT = "A picture of your own. Jupyter passes on up to 10 MiB, unless it is set to allow more"


def styled(widget: Any, name: str) -> Any:
    """The widget, with a class for `style.css`."""
    return widget.add_class(name)


def slider(label: str, value: float, least: float, most: float, step: float = 1, *, hint: str = "") -> Any:
    """A slider over whole numbers if `step` is an `int`. `hint` appears under the pointer."""
    options = {"description": label, "value": value, "min": least, "max": most, "step": step, "tooltip": hint}
    if isinstance(step, int):
        return ipywidgets.IntSlider(**options)
    return ipywidgets.FloatSlider(**options, readout_format=f".{len(f'{step:g}'.partition('.')[2][:2])}f")


def set_range(control: Any, least: float, most: float) -> None:
    """Give a slider other ends, in an order that keeps them apart."""
    control.max = max(most, control.max)
    control.min, control.max = least, most


def row(*members: Any, control: Any = None) -> ipywidgets.HBox:
    """Widgets side by side. The row's name will stand for `control`."""
    box = styled(ipywidgets.HBox(members), "abm-row")
    if control is not None:
        box.control = control
    return box


def playable(control: ipywidgets.IntSlider, interval_ms: int) -> ipywidgets.HBox:
    """A slider beside the buttons that play it."""
    play = ipywidgets.Play(
        **{name: getattr(control, name) for name in ("value", "min", "max", "step")},
        interval=interval_ms,
        show_repeat=False,
    )
    ipywidgets.jslink((control, "value"), (play, "value"))
    return row(control, play, control=control)


def shrunk(image: Grey, max_side_px: int) -> Grey:
    """The image with no side over `max_side_px`."""
    zoom = min(max_side_px / max(image.shape), 1)
    rows, cols = (max(round(side * zoom), 1) for side in image.shape)
    return resize(image, (rows, cols))


def _named(images: NamedImages) -> list[tuple[str, ImageLike]]:
    if isinstance(images, Mapping):
        return [(str(name), image) for name, image in images.items()]
    given = list(images) if isinstance(images, list | tuple) else [images]
    if all(isinstance(source, str | os.PathLike) for source in given):
        return [(path.name, path) for path in image_paths(given)]  # type: ignore[arg-type]
    loaded = image_list(images)
    labels = getattr(images, "labels", ["image"] * len(loaded))
    return [
        (f"{label} {index}", image) for index, (label, image) in enumerate(zip(labels, loaded, strict=True))
    ]


def read_upload(name: str, content: bytes | memoryview) -> Grey:
    """An uploaded picture. Its name appears in errors, and never in a path."""
    if len(content) > MAX_UPLOAD_BYTES:
        raise ValueError(f"{name} is over the limit of {MAX_UPLOAD_BYTES >> 20} MiB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "upload")
        path.write_bytes(content)
        try:
            return load_image(path)
        except ValueError as error:
            raise ValueError(str(error).replace(str(path), name)) from None


class Gallery(Generic[Prepared]):
    """A menu of pictures beside an upload button. Only the one on show is held as `prepare` returns it.

    Attributes:
        current: The prepared picture. One that cannot be read or prepared leaves it as it was.
    """

    def __init__(self, images: NamedImages, prepare: Callable[[Grey], Prepared], max_side_px: int) -> None:
        self._max_side_px = checked_count(max_side_px, "max_side_px", least=16, most=2048)
        self._entries, self._prepare, self._listing = _named(images), prepare, False
        if not self._entries:
            raise ValueError("no images were given")
        self._shown, self.current = 0, self._prepared(*self._entries[0])
        self.menu = ipywidgets.Dropdown(options=self._options())
        self.upload = ipywidgets.FileUpload(accept="image/*", description="Upload", tooltip=_UPLOAD_HINT)
        self.row = row(self.menu, self.upload, control=self.menu)

    def _options(self) -> list[tuple[str, int]]:
        return [(name, index) for index, (name, _) in enumerate(self._entries)]

    def _prepared(self, name: str, source: ImageLike) -> Prepared:
        image = shrunk(load_image(source), self._max_side_px)
        if np.ptp(image) == 0:
            raise ValueError(f"{name} is blank, so it has no edges to match")
        try:
            return self._prepare(image)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error

    def follow_menu(self) -> None:
        """Prepare the picture that the menu names."""
        if self._listing:
            return
        try:
            if self.menu.value != self._shown:
                self._shown, self.current = self.menu.value, self._prepared(*self._entries[self.menu.value])
        finally:
            self.menu.value = self._shown

    def take_upload(self) -> None:
        """Add the uploaded file to the menu, and choose it."""
        if not self.upload.value:
            return
        file, self.upload.value = self.upload.value[0], ()
        entry = file["name"], shrunk(read_upload(file["name"], file["content"]), self._max_side_px)
        self.current = self._prepared(*entry)
        self._entries.append(entry)
        self._shown = len(self._entries) - 1
        self._listing = True  # new options send the menu back to its first entry
        self.menu.options = self._options()
        self._listing, self.menu.value = False, self._shown
