"""What all widgets share: controls above, one picture, a line of numbers, and room for a message."""

import html
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import ipywidgets
import PIL.Image
from IPython.display import display

from abm_jax.widgets.canvas import Canvas
from abm_jax.widgets.controls import Gallery, styled

_STYLE = f"<style>{files(__package__).joinpath('style.css').read_text()}</style>"


class Viewer(ipywidgets.VBox):
    """A picture that follows its controls. A subclass lays out a `Canvas`, and draws on it in `_draw`.

    Attributes:
        controls: The sliders, boxes and menus by name.
        numbers: What the picture shows, by name.
        message: The error or note that the widget shows, if any.
    """

    def __init__(self, canvas: Canvas, groups: Mapping[str, Mapping[str, Any]]) -> None:
        """`groups` holds, under each heading, a column of controls by name."""
        self.canvas = canvas
        self.numbers: dict[str, Any] = {}
        self.controls: dict[str, Any] = {}
        self.message, self._busy = "", False
        self._picture = styled(ipywidgets.Image(format="jpeg"), "abm-picture")
        self._stage = styled(ipywidgets.Box([self._picture]), "abm-stage")
        self._readout = styled(ipywidgets.HTML(), "abm-readout")
        self._message = styled(ipywidgets.HTML(), "abm-message")
        columns = [self._column(heading, members) for heading, members in groups.items()]
        style = styled(ipywidgets.HTML(_STYLE), "abm-style")
        header = styled(ipywidgets.HBox(columns), "abm-controls")
        super().__init__([style, header, self._message, self._stage, self._readout])
        self.add_class("abm-widget")
        with self._one_change():
            self._changed("")

    def _column(self, heading: str, members: Mapping[str, Any]) -> ipywidgets.VBox:
        for name, member in members.items():
            control = getattr(member, "control", member)  # a row may hold buttons beside its control
            if control.has_trait("value"):
                self.controls[name] = control
                control.observe(self._handler(self._changed, name), "value")
            styled(member, f"abm-control-{name}")
        title = styled(ipywidgets.Label(heading), "abm-heading")
        return styled(ipywidgets.VBox([title, *members.values()]), "abm-column")

    def _draw(self) -> str:
        """Add this frame's artists to the panels, set `numbers`, and return a sentence about them."""
        raise NotImplementedError

    def _changed(self, name: str) -> None:
        """Bring other controls into line with the one that has just changed; at the start, with none."""

    def _refresh(self) -> None:
        with self.canvas.frame():
            sentence = self._draw()
        # JPEG takes a fifth of the time of PNG. The browser keeps the old picture until this one is ready.
        buffer = io.BytesIO()
        self.canvas.picture().save(buffer, "JPEG", quality=93, subsampling=0)
        self._picture.value = buffer.getvalue()
        self._readout.value = html.escape(sentence)

    @contextmanager
    def _one_change(self) -> Iterator[None]:
        """Draw once at the end, however many controls the block moves."""
        outermost, self._busy = not self._busy, True
        try:
            yield
        finally:
            if outermost:
                self._busy = False
                self._refresh()

    def _handler(self, action: Callable[..., Any], *arguments: Any) -> Callable[[Any], None]:
        """A callback that acts and draws. A notebook hides a callback's errors, so they become a message."""

        def handle(_event: Any) -> None:
            if self._busy:
                action(*arguments)
                return
            try:
                self._say("")
                with self._one_change():
                    action(*arguments)
            except (ValueError, OSError) as error:
                self._say(str(error), kind="error")

        return handle

    def _say(self, text: str, *, kind: str = "note") -> None:
        self.message = text
        self._message.value = (
            f'<div class="abm-{kind}" role="alert">{html.escape(text)}</div>' if text else ""
        )

    def _button(self, label: str, action: Callable[[], Any], **options: Any) -> ipywidgets.Button:
        button = ipywidgets.Button(description=label, **options)
        button.on_click(self._handler(action))
        return button

    def _hotspots(self, places: Sequence[Sequence[float]], name: str, values: Sequence[Any]) -> list[Any]:
        """Invisible buttons over the picture, at places in per cent. Each gives a control its own value."""
        spots = []
        for (left, top), value in zip(places, values, strict=True):
            spot = ipywidgets.Button(tooltip=f"{name} {value}", layout={"left": f"{left}%", "top": f"{top}%"})
            spot.on_click(self._handler(setattr, self.controls[name], "value", value))
            spots.append(styled(spot, "abm-hotspot"))
        self._stage.children = (*self._stage.children, *spots)
        return spots

    def __getitem__(self, name: str) -> Any:
        """The value of a control."""
        return self.controls[name].value

    def set(self, **values: Any) -> None:
        """Move controls by name, and draw once. A slider stops at its ends."""
        if unknown := values.keys() - self.controls.keys():
            raise ValueError(f"there is no control {min(unknown)!r}; there are {', '.join(self.controls)}")
        with self._one_change():
            for name, value in values.items():
                self.controls[name].value = value

    def snapshot(self) -> PIL.Image.Image:
        """The picture as it stands, without the controls."""
        return self.canvas.picture()

    def _ipython_display_(self) -> None:
        # A saved notebook keeps no live widget, so a still follows it. The style sheet hides that meanwhile.
        display(self._repr_mimebundle_(), raw=True)
        buffer = io.BytesIO()
        self.snapshot().save(buffer, "PNG")
        display({"image/png": buffer.getvalue(), "text/plain": repr(self)}, raw=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({html.unescape(self._readout.value)})"


class GalleryViewer(Viewer):
    """A viewer whose control `image` is the menu of a gallery."""

    def __init__(self, canvas: Canvas, groups: Mapping[str, Mapping[str, Any]], gallery: Gallery) -> None:
        self.gallery, self._on_show = gallery, None
        gallery.upload.observe(self._handler(gallery.take_upload), "value")
        super().__init__(canvas, groups)

    def _changed(self, name: str) -> None:
        if name == "image":
            self.gallery.follow_menu()
        if self._on_show is not self.gallery.current:
            self._on_show = self.gallery.current
            self._image_changed()

    def _image_changed(self) -> None:
        """Fit the controls to the gallery's current picture."""
