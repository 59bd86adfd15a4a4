"""The sum-max browser."""

from typing import Any, NamedTuple

import ipywidgets
import numpy as np
from matplotlib.axes import Axes

from abm_jax.composition import Composite, Freedom, Part, Scene, Script
from abm_jax.core.poses import Pose
from abm_jax.detection.calibration import calibration_of
from abm_jax.detection.detect import detect
from abm_jax.detection.pyramid import Pyramid
from abm_jax.detection.results import Detections
from abm_jax.detection.space import SearchSpace
from abm_jax.detection.tiles import QUANTA
from abm_jax.images import Grey
from abm_jax.plot import panels, parts
from abm_jax.template import Template
from abm_jax.widgets.base import GalleryViewer
from abm_jax.widgets.canvas import (
    BAR_COLOR,
    IDLE_COLOR,
    INKS,
    MARGIN_PX,
    PICKED_INK,
    WIDTH_PX,
    Canvas,
    bars,
    fitted,
    headline,
    peak_map,
    y_range,
)
from abm_jax.widgets.controls import Gallery, NamedImages, set_range, slider

MAX_DETECTIONS = 10
_GAP_PX = 14


class Layers(NamedTuple):
    """All that the browser can show of one photograph, computed at once so that sliders only draw.

    Attributes:
        lower: For each scale, SUM1 and MAX1 as (2, orientations, rows, cols).
        upper: For each layer and part by name, and then for each (scale, flipped), the map.
        found: The best matches, however poor.
        threshold: The one that `detect` would apply.
    """

    lower: dict[float, np.ndarray]
    upper: dict[tuple[str, str], dict[tuple[float, bool], np.ndarray]]
    found: Detections
    threshold: float


def _parts_of(model: Template | Composite) -> tuple[Part, ...]:
    return model.parts if isinstance(model, Composite) else (Part(name="", template=model, center=(0, 0)),)


def _alone(part: Part) -> Composite:
    """A model whose SUM3 is the part's SUM2."""
    still = part.replace(center=(0, 0), joint=None, parent=None, freedom=Freedom(), name="alone")
    return Composite(parts=(still,), size=(1, 1), step_px=1)


def compute_layers(photo: Grey, model: Template | Composite, scales: Any, flip: bool) -> Layers:
    """Every layer's maps at every scale of a search."""
    config, space = model.config, SearchSpace.of(scales, flip=flip)
    found = detect(photo, model, scales=scales, flip=flip, max_detections=MAX_DETECTIONS, threshold=-np.inf)
    threshold = calibration_of(model).threshold_for(space.placements(photo.shape, model.size))
    layers, largest = Layers({}, {}, found, threshold), space.largest_scale(photo.shape, model.size)
    pyramid, scene = Pyramid(photo, config), Scene(photo, config)
    for scale in (scale for scale in space.scales_for(photo.shape, model.size) if scale <= largest):
        level = pyramid.level(scale)
        max1 = level.quantised_max1(level.region) * np.float32(config.saturation / QUANTA)
        layers.lower[scale] = np.array([level.sum1(level.region), max1], np.float16)
        for pose in (Pose(scale, flipped=pose.flipped) for pose in space.poses):
            maps = {
                ("SUM2", part.name): scene.maps(_alone(part), pose=pose).sum3 for part in _parts_of(model)
            }
            if isinstance(model, Composite):
                whole = scene.maps(model, pose=pose)
                maps |= {("MAX2", name): values for name, values in whole.max2.items()}
                maps["SUM3", ""] = whole.sum3
            for name, values in maps.items():
                layers.upper.setdefault(name, {})[scale, pose.flipped] = values
    return layers


class SumMaxBrowser(GalleryViewer):
    """The maps of every layer, by orientation, scale and part, and the detections above a threshold.

    Args:
        model: A template, or a composite model or script, which adds MAX2 and SUM3.
        photos: Anything that `load_images` takes, or a dict of photographs by name.
        scales, flip: As for `detect`.
        max_side_px: A larger photograph is shrunk to this first.
    """

    def __init__(
        self,
        model: Template | Composite | Script,
        photos: NamedImages,
        *,
        scales: Any = None,
        flip: bool = False,
        max_side_px: int = 400,
    ) -> None:
        if not isinstance(model, Template | Composite | Script):
            raise TypeError(f"the browser needs a Template, Composite or Script, not {type(model).__name__}")
        self.model = own = model.composite if isinstance(model, Script) else model
        gallery = Gallery(photos, lambda photo: compute_layers(photo, own, scales, flip), max_side_px)
        count = own.config.n_orientations
        angles = [(f"{180 * index / count:.4g}°", index) for index in range(count)]
        maps = {
            "orientation": ipywidgets.SelectionSlider(description="orientation", options=angles),
            "scale": ipywidgets.SelectionSlider(description="scale", options=[1.0]),
        }
        upper = {}
        if isinstance(own, Composite):
            upper["part"] = ipywidgets.Dropdown(description="part", options=[part.name for part in own.parts])
        if flip:
            upper["mirror"] = ipywidgets.Checkbox(description="mirror the model", indent=False)
        groups = {
            "The photograph": {"image": gallery.row, "threshold": slider("threshold", 0, 0, 1, 0.5)},
            "The maps": maps,
            **({"The model": upper} if upper else {}),
        }
        super().__init__(self._lay_out(gallery.current.found.photo.shape), groups, gallery)

    def _lay_out(self, shape: tuple[int, ...]) -> Canvas:
        upper = ["SUM2", "MAX2", "SUM3"] if isinstance(self.model, Composite) else ["SUM2"]
        names = ["SUM1", "MAX1", *upper, "Detections", "The model", "Best scores"]
        n_cols = len(names) // 2
        pitch = (WIDTH_PX - 2 * MARGIN_PX + _GAP_PX) / n_cols
        width = pitch - _GAP_PX
        height = max(round(fitted(shape, width, width)[1]), 130)
        canvas = Canvas(2 * height + 72)
        places = [
            (MARGIN_PX + index % n_cols * pitch, 28 + index // n_cols * (height + 36)) for index in range(8)
        ]
        self._axes = {
            name: canvas.panel(*place, width, height, name)
            for name, place in zip(names[:-1], places, strict=False)
        }
        left, top = places[len(names) - 1]
        self._scores = canvas.chart(
            left + 30, top, width - 30, height - 30, names[-1],
            xlim=(0.4, MAX_DETECTIONS + 0.6), xticks=range(1, MAX_DETECTIONS + 1), xlabel="match",
        )  # fmt: skip
        if isinstance(self.model, Composite):
            parts(self.model, ax=self._axes["The model"], names=False, palette=INKS)
        else:
            panels.template(self.model, ax=self._axes["The model"])
        self._axes["The model"].set(frame_on=True, anchor="NW")
        return canvas

    def _image_changed(self) -> None:
        layers, best = self.gallery.current, self.gallery.current.found[0]
        scores = [layers.threshold, 0, *(found.score for found in layers.found)]
        set_range(self.controls["threshold"], np.floor(min(scores)), np.ceil(1.1 * max(scores) + 1))
        scales = list(layers.lower)
        self.controls["scale"].options = [(f"{scale:.2f}", scale) for scale in scales]
        self.set(threshold=layers.threshold, scale=min(scales, key=lambda scale: abs(scale - best.scale)))
        if "mirror" in self.controls:
            self.set(mirror=best.flipped)

    def _draw(self) -> str:
        layers, scale, config = self.gallery.current, self["scale"], self.model.config
        part = self["part"] if "part" in self.controls else ""
        flipped = "mirror" in self.controls and self["mirror"]
        self.numbers = {}
        for name, maps in zip(["SUM1", "MAX1"], layers.lower[scale], strict=True):
            plane = maps[self["orientation"]].astype(np.float32)
            panels.heat_map(plane, ax=self._axes[name], limits=(0, config.saturation), colorbar=False)
            self.numbers[f"mean_{name.lower()}"] = float(plane.mean())
            headline(self._axes[name], f"mean {plane.mean():.2f}")
        peaks = {}
        for name, owner in [("SUM2", part), ("MAX2", part), ("SUM3", "")]:
            if name in self._axes:
                every = layers.upper[name, owner]
                # All scales share their brightest colour, so the object's own scale stands out.
                peaks[name] = peak_map(
                    self._axes[name], every[scale, flipped], max(map(np.max, every.values()))
                )
        kept = self._draw_detections(self._axes["Detections"], layers.found)
        self.numbers |= {f"peak_{name.lower()}": peak for name, peak in peaks.items()} | {"scores": kept}

        whose = f" for {part}" if part else ""
        return (
            f"At {self.controls['orientation'].label} and scale {scale:.2f}, moving lifts the "
            f"mean response from {self.numbers['mean_sum1']:.2f} to {self.numbers['mean_max1']:.2f}. "
            f"The peaks{whose}: "
            f"{', '.join(f'{name} {peak:.1f}' for name, peak in peaks.items())}. Over all scales, "
            f"{len(kept)} of the best {len(layers.found)} matches reach {self['threshold']:.1f}; "
            f"the model's own threshold is {layers.threshold:.1f}."
        )

    def _draw_detections(self, ax: Axes, found: Detections) -> list[float]:
        threshold, scores = self["threshold"], np.array([each.score for each in found])
        passed = scores >= threshold
        panels.overlay(found.photo, found[: passed.sum()], ax=ax)
        headline(ax, f"{passed.sum()} found", PICKED_INK)
        y_range(self._scores, self.controls["threshold"].min, self.controls["threshold"].max, ".0f")
        bars(
            self._scores, 1 + np.arange(len(scores)), scores, np.where(passed, BAR_COLOR, IDLE_COLOR).tolist()
        )
        self._scores.plot(self._scores.get_xlim(), [threshold] * 2, color=PICKED_INK)
        headline(self._scores, f"≥ {threshold:.1f}", PICKED_INK)
        return scores[passed].tolist()
