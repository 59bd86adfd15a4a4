"""The shape-script editor."""

import cmath
import dataclasses
import itertools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ipywidgets
import numpy as np
from matplotlib.patches import Polygon

from abm_jax.composition import MOTIFS, Scene, Script, Shape, motif
from abm_jax.composition.results import CompositeDetection
from abm_jax.core.poses import Pose
from abm_jax.detection.space import SearchSpace
from abm_jax.images import Grey
from abm_jax.plot import panels, parts
from abm_jax.widgets.base import GalleryViewer
from abm_jax.widgets.canvas import (
    FAINT_COLOR,
    INKS,
    PICKED_INK,
    TEXT_COLOR,
    Canvas,
    bars,
    headline,
    peak_map,
    y_range,
)
from abm_jax.widgets.controls import Gallery, NamedImages, row, set_range, slider
from abm_jax.widgets.stamps import stamp, words

_GEOMETRY = ("row", "col", "angle_deg", "length_px")
_FIELDS = ("name", "motif", "parent", "width_px", "max_shift_px")
_LONGEST_PX, _ROOM_PX = 120, 18
_MAX_LABELS = 8
_FIRST = Shape("body", "ellipse", start=(0, 0), end=(0, 60), width_px=40)


def _geometry(shape: Shape) -> dict[str, float]:
    return dict(zip(_GEOMETRY, [*shape.start, shape.angle_deg, shape.length_px], strict=True))


def placed(
    script: Script, name: str, *, row: float, col: float, angle_deg: float, length_px: float
) -> Script:
    """The script with one shape laid anew from (row, col). What hangs from it stays attached."""
    # As row + i·col, a point turns by one multiplication.
    old_start, old_end = complex(*script[name].start), complex(*script[name].end)
    start, axis = complex(row, col), cmath.rect(length_px, math.radians(angle_deg + 90))

    def ends(first: complex, last: complex) -> dict[str, Any]:
        return {key: (round(z.real, 3), round(z.imag, 3)) for key, z in [("start", first), ("end", last)]}

    def followed(shape: Shape) -> Shape:
        if shape.name == name:
            return dataclasses.replace(shape, **ends(start, start + axis))
        child = shape
        while child.parent not in (None, name):
            child = script[child.parent]
        if child.parent is None:
            return shape
        joint = complex(*child.start)
        along = (joint - old_start) / (old_end - old_start)
        step = start + axis * complex(along.real, along.imag * script[name].length_px / length_px) - joint
        return dataclasses.replace(shape, **ends(complex(*shape.start) + step, complex(*shape.end) + step))

    return dataclasses.replace(script, shapes=[followed(shape) for shape in script.shapes])


class ScriptEditor(GalleryViewer):
    """Add, move, turn and stretch the motifs of a shape script, and see its match in a photograph.

    Args:
        script: A `Script`, the path of one, or None to start from an ellipse.
        photos: Anything that `load_images` takes, or a dict of photographs by name.
        max_side_px: A larger photograph is shrunk to this first.

    Attributes:
        script: The script as it now stands.
        match: Its best match at the chosen scale.
    """

    match: CompositeDetection

    def __init__(
        self, script: Script | str | os.PathLike | None, photos: NamedImages, *, max_side_px: int = 400
    ) -> None:
        self._own_files, self._syncing, file_name = set(), False, "script.json"
        if isinstance(script, str | os.PathLike):
            file_name, script = os.fspath(script), Script.load(script)
            self._own_files.add(Path(file_name).expanduser().resolve())
        if not isinstance(script, Script | None):
            raise TypeError(
                f"the editor needs a Script, the path of one, or None, not {type(script).__name__}"
            )
        self.script: Script = script or Script([_FIRST])
        self._longest = max(_LONGEST_PX, *(max(s.length_px, s.width_px) for s in self.script.shapes))
        for length in np.arange(self._longest, 10, -64):  # compiles every size that the sliders can reach
            motif("line", length_px=length, config=self.script.config)
        middle = np.add(self.script.origin, np.divide(self.script.size, 2))
        self._board = middle + np.array([[-1], [1]]) * (max(self.script.size) / 2 + _ROOM_PX)
        gallery = Gallery(photos, self._scene, max_side_px)
        super().__init__(self._lay_out(), self._groups(gallery, file_name), gallery)

    def _scales(self, photo: Grey) -> list[float]:
        return SearchSpace.of().scales_for(photo.shape, self.script.size)

    def _scene(self, photo: Grey) -> Scene:
        self._scales(photo)  # refuses a photograph that is too small
        return Scene(photo, self.script.config)

    def _groups(self, gallery: Gallery, file_name: str) -> dict[str, dict[str, Any]]:
        mirror = ipywidgets.Checkbox(description="mirror", indent=False)
        part, new_motif = ipywidgets.Dropdown(description="part"), ipywidgets.Dropdown(options=MOTIFS)
        file = ipywidgets.Text(file_name, placeholder="the file to write")
        find = self._button(
            "Find scale", self._find, icon="search", tooltip="Search all scales, and the mirror"
        )
        return {
            "The photograph and the script": {
                "image": gallery.row,
                "scale": ipywidgets.SelectionSlider(description="scale", options=[1.0]),
                "mirror": row(mirror, find, control=mirror),
                "new_motif": row(
                    new_motif, self._button("Add motif", self.add, icon="plus"), control=new_motif
                ),
                "file": row(file, self._button("Save script", self.save, icon="save"), control=file),
            },
            "Choose a part": {
                "part": row(part, self._button("Remove", self.remove, icon="trash"), control=part),
                "name": ipywidgets.Text(description="name", continuous_update=False),
                "motif": ipywidgets.Dropdown(description="motif", options=MOTIFS),
                "parent": ipywidgets.Dropdown(description="hangs from"),
                "max_shift_px": slider("may shift (px)", 0, 0, 30, 1.0),
            },
            "Move, turn and stretch it": {
                "row": slider("down (px)", 0, 0, 1, 1.0),
                "col": slider("right (px)", 0, 0, 1, 1.0),
                "angle_deg": slider("turn (°)", 0, -180, 180, 1.0),
                "length_px": slider("length (px)", 10, 9, self._longest, 1.0),
                "width_px": slider("width (px)", 10, 0, self._longest, 1.0),
            },
        }

    def _lay_out(self) -> Canvas:
        canvas = Canvas(336)
        self._drawing = canvas.panel(8, 28, 300, 300, "The script", framed=True)
        self._photo = canvas.panel(322, 28, 390, 300, "Its best match")
        self._sum3 = canvas.panel(726, 28, 186, 150, "SUM3")
        self._scores = canvas.chart(752, 214, 160, 114, "Part scores")
        return canvas

    @contextmanager
    def _following(self) -> Iterator[None]:
        """Within the block the controls follow the script, and not the other way round."""
        self._syncing = True
        try:
            yield
        finally:
            self._syncing = False

    def _select(self, name: str) -> None:
        """Set the controls to one part of the script."""
        shape, names = self.script[name], [shape.name for shape in self.script.shapes]
        with self._one_change(), self._following():
            parents = [("nothing", ""), *((other, other) for other in names if other != name)]
            for menu, options in [(self.controls["part"], names), (self.controls["parent"], parents)]:
                if list(menu.options) != options:
                    menu.options = options
            for axis, ends, now in zip(["row", "col"], self._board.T, shape.start, strict=True):
                set_range(self.controls[axis], math.floor(min(ends[0], now)), math.ceil(max(ends[1], now)))
            fields = {field: getattr(shape, field) for field in _FIELDS}
            fields |= {"max_shift_px": max(shape.max_shift_px), "parent": shape.parent or ""}
            self.set(part=name, **_geometry(shape), **fields)

    def _image_changed(self) -> None:
        self._select(self["part"] or self.script.shapes[0].name)
        self._find()

    def _find(self) -> None:
        scene = self.gallery.current
        scales, best = self._scales(scene.photo), scene.best(self.script, flip=True)
        self.controls["scale"].options = [(f"{scale:.2f}", scale) for scale in scales]
        self.set(scale=best.scale, mirror=best.flipped)

    def _changed(self, name: str) -> None:
        super()._changed(name)
        if self._syncing:
            return
        part = self["part"]
        if name in _GEOMETRY:
            self.script = placed(self.script, part, **_geometry(self.script[part]) | {name: self[name]})
        elif name in _FIELDS:
            value = (self[name] or None) if name == "parent" else self[name]
            try:
                self.script = self.script.change(part, **{name: value})
            except ValueError:
                self._select(part)
                raise
        if name in ("part", "name"):
            self._select(self[name])

    def add(self) -> None:
        """Hang the motif that the menu `new_motif` names from the end of the chosen part."""
        kind, parent = self["new_motif"], self.script[self["part"]]
        taken = {shape.name for shape in self.script.shapes}
        name = next(name for number in itertools.count(1) if (name := f"{kind} {number}") not in taken)
        end = (parent.end[0], parent.end[1] + 30)
        self.script = self.script.add(name, kind, start=parent.end, end=end, width_px=16, parent=parent.name)
        self._select(name)

    def remove(self) -> None:
        """Remove the chosen part. What hung from it hangs from its parent."""
        if len(self.script.shapes) == 1:
            raise ValueError("a script needs one part at least; add another before you remove this one")
        self.script = self.script.remove(self["part"])
        self._select(self.script.shapes[-1].name)

    def save(self) -> None:
        """Write the script to the file that the box `file` names. A file from elsewhere is not replaced."""
        if not (name := self["file"].strip()):
            raise ValueError("give the script a file name, such as script.json")
        path = Path(name).expanduser().resolve()
        if path.exists() and path not in self._own_files:
            raise FileExistsError(f"{name} exists already; choose another name")
        self.script.save(path)
        self._own_files.add(path)
        self._say(f"Saved {name}. Script.load and abm detect open it.")

    def _draw(self) -> str:
        scene, script, part = self.gallery.current, self.script, self["part"]
        # A script that has grown past the photograph is matched at the largest scale that still fits.
        fits = SearchSpace.of().largest_scale(scene.photo.shape, script.size)
        scales = [scale for _, scale in self.controls["scale"].options]
        scale = max(scale for scale in [fits / 1.001, *scales] if scale <= min(self["scale"], fits))
        maps = scene.maps(script, pose=Pose(scale, flipped=self["mirror"]))
        self.match, scores = maps.best, {name: fit.score for name, fit in maps.best.parts.items()}

        self._draw_script(script[part])
        panels.overlay(scene.photo, maps.best, ax=self._photo, boxes=False)
        outline = maps.best.parts[part].corners[:, ::-1]
        self._photo.add_artist(Polygon(outline, fill=False, edgecolor="white", linestyle=":", linewidth=0.8))
        headline(self._photo, f"score {maps.best.score:.1f}", PICKED_INK)
        peak_map(self._sum3, maps.sum3, maps.sum3.max())
        heights = np.array(list(scores.values()))
        self._scores.set_xlim(-0.6, max(len(heights), 3) - 0.4)
        y_range(self._scores, min(np.floor(heights.min()), 0), max(np.ceil(heights.max()), 1), ".0f")
        colors = [panels.part_color(index, panels.COLORS) for index in range(len(heights))]
        bars(self._scores, np.arange(len(heights)), heights, colors)
        for index, name in enumerate(scores if len(scores) <= _MAX_LABELS else ()):
            foot = self._scores.transData.transform((index, self._scores.get_ylim()[0]))
            stamp(self._scores, np.rot90(words(f" {name:.16}", TEXT_COLOR)), foot, anchor=(0.5, 0), zorder=3)

        self.numbers = {"score": maps.best.score, "part_scores": scores}
        listed = ", ".join(f"{name} ({score:.1f})" for name, score in scores.items())
        return f"At scale {scale:.2f} the best match scores {maps.best.score:.1f}: {listed}."

    def _draw_script(self, chosen: Shape) -> None:
        ax, origin = self._drawing, np.array(self.script.origin)
        parts(self.script, ax=ax, names=False, palette=INKS)
        ax.add_artist(Polygon((chosen.corners - origin)[:, ::-1], fill=False, ec=FAINT_COLOR, ls=":"))
        ax.plot(*(chosen.start - origin)[::-1], "o", color=TEXT_COLOR, markeredgecolor="white", markersize=8)
        # The board stays still, and grows only when a part leaves it.
        first, last = self._board - origin
        spare = max(first.max(), (self.script.size - last).max(), 0)
        (top, left), (bottom, right) = first - spare, last + spare
        ax.set(xlim=(left, right), ylim=(bottom, top))
