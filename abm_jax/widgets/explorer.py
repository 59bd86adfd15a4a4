"""The deformation explorer."""

from typing import Any

import ipywidgets
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from abm_jax.core.elements import Elements
from abm_jax.core.filters import normalised_energy
from abm_jax.core.poses import Pose
from abm_jax.detection.results import Strokes
from abm_jax.images import Grey
from abm_jax.plot import panels
from abm_jax.template import Template
from abm_jax.widgets import deformation
from abm_jax.widgets.base import GalleryViewer
from abm_jax.widgets.canvas import (
    BAR_COLOR,
    INKS,
    PICKED,
    PICKED_INK,
    TEXT_COLOR,
    Canvas,
    bars,
    fitted,
    headline,
    mark,
    whole_ticks,
    y_range,
)
from abm_jax.widgets.controls import Gallery, NamedImages, row, slider
from abm_jax.widgets.deformation import Energy, Fit

_ACTIVE, _RIGID = panels.COLORS[:2]
_ACTIVE_INK, _RIGID_INK = INKS[:2]
_SEARCHED_SIDE_PX = 1024
_MAX_HOTSPOTS = 120
_DIM = 0.3


class DeformationExplorer(GalleryViewer):
    """A template held rigid and let deform, side by side, over an image that sliders turn, stretch and bend.

    Args:
        template: From `learn` or `load`.
        images: Crops or photographs: anything that `load_images` takes, or a dict of them by name. In a
            photograph the object is found once; from then on only the elements may follow it.
    """

    def __init__(self, template: Template, images: NamedImages) -> None:
        if not isinstance(template, Template):
            raise TypeError(
                f"the explorer needs a Template, not {type(template).__name__}; "
                "of a model with layers or parts, give one of those"
            )
        self.template, config = template, template.config
        (rows, cols), margin = template.size, max(template.size) // 4
        self._corner = np.array([margin, margin + max(rows - cols, 0) // 2])  # no view is taller than wide
        self._shape = (rows + 2 * margin, cols + 2 * int(self._corner[1]))
        self._widest = config.replace(
            max_shift=min(max(2 * config.max_shift, 8), 24),
            max_turn=max(min(3, (config.n_orientations - 1) // 2), config.max_turn),
        )
        self._filtered: tuple[Any, Grey, Energy] | None = None
        gallery = Gallery(images, lambda photo: deformation.locate(photo, template), _SEARCHED_SIDE_PX)
        groups = self._groups(gallery)
        super().__init__(self._lay_out(), groups, gallery)
        self._initial = {name: self[name] for name in self.controls if name not in ("image", "mirror")}

        homes = template.select(slice(_MAX_HOTSPOTS))
        places = self.canvas.percent(self._plain, homes.rows, homes.cols).tolist()
        self._spots = self._hotspots(places, "element", range(1, len(homes) + 1))

    def _groups(self, gallery: Gallery) -> dict[str, dict[str, Any]]:
        config, count, widest = self.template.config, len(self.template), self._widest
        mirror = ipywidgets.Checkbox(description="mirror", indent=False)
        level, step_deg = config.saturation, 180 / config.n_orientations
        return {
            "The image": {
                "image": gallery.row,
                "down_px": slider("down (px)", 0, -12, 12),
                "right_px": slider("right (px)", 0, -12, 12),
                "mirror": row(mirror, self._button("Reset", self.reset, icon="undo"), control=mirror),
            },
            "Deform the image": {
                "angle_deg": slider("rotate (°)", 0, -45, 45),
                "scale": slider("scale", 1, 0.7, 1.4, 0.01),
                "stretch": slider("stretch", 1, 0.6, 1.6, 0.01, hint="Width against height"),
                "warp_px": slider("warp (px)", 0, 0, 10, 0.25, hint="Bend the image smoothly"),
            },
            "The model": {
                "max_shift": slider(
                    "shift range", config.max_shift, 0, widest.max_shift, hint="Pixels along the normal"
                ),
                "max_turn": slider(
                    "turn range", config.max_turn, 0, widest.max_turn, hint=f"Steps of {step_deg:g}°"
                ),
                "n_elements": slider("elements", count, 1, count, hint="Keep the first so many"),
                "saturation": slider(
                    "saturation", level, max(level / 6, 0.1), min(2 * level, 100), level / 12,
                    hint="The most that one edge can respond",
                ),
            },
            "Look closer": {
                "morph": slider("morph", 1, 0, 1, 0.05, hint="From the template to the sketch"),
                "element": slider("pick element", 1, 1, count, hint="Or click it in the template"),
            },
        }  # fmt: skip

    def _lay_out(self) -> Canvas:
        height = fitted(self._shape, 292, 292)[1]
        lower = round(height) + 62
        canvas, widest = Canvas(lower + 166), self._widest
        self._plain, self._rigid, self._active = (
            canvas.panel(8 + 306 * index, 28, 292, height, title, framed=not index)
            for index, title in enumerate(
                ["Template: click a stroke", "Held rigid", "Active: strokes may move"]
            )
        )
        self._close_up = canvas.panel(8, lower, 150, 150, "Its allowed moves")
        turns = np.arange(-widest.max_turn, widest.max_turn + 1)
        self._table = canvas.chart(
            218, lower, 290, 130, "Response at each move",
            xlim=(-widest.max_shift - 0.5, widest.max_shift + 0.5), ylim=(turns[0] - 0.5, turns[-1] + 0.5),
            xticks=np.arange(-2, 3) * (widest.max_shift // 2), yticks=turns,
            yticklabels=[f"{180 * turn / widest.n_orientations:.0f}°".replace("-", "−") for turn in turns],
            xlabel="shift along the normal (pixels)", ylabel="turn",
        )  # fmt: skip
        count = len(self.template)
        self._gains = canvas.chart(
            562, lower, 350, 130, "What each element adds to the score",
            xlim=(0.3, count + 0.7), xticks=whole_ticks(1, count),
            xlabel="element",
        )  # fmt: skip
        return canvas

    def reset(self) -> None:
        """Put every slider back where it started."""
        self.set(**self._initial, mirror=self.gallery.current.flipped)

    def _image_changed(self) -> None:
        self.set(mirror=self.gallery.current.flipped)

    def _changed(self, name: str) -> None:
        super()._changed(name)
        if name == "n_elements":
            self.controls["element"].max = self["n_elements"]
            for index, spot in enumerate(self._spots):
                spot.disabled = index >= self["n_elements"]

    def _image_and_energy(self) -> tuple[Grey, Energy]:
        pose = Pose(self["scale"], float(self["angle_deg"]), self["mirror"], self["stretch"])
        change = (pose, (self["down_px"], self["right_px"]), self["warp_px"])
        if self._filtered is None or self._filtered[0] != (self["image"], change):
            image = deformation.view(self.gallery.current, self._shape, *change)
            energy = np.asarray(normalised_energy(image, self.template.config))
            self._filtered = ((self["image"], change), image, energy)
        return self._filtered[1:]

    def _draw(self) -> str:
        image, energy = self._image_and_energy()
        model = deformation.with_saturation(
            self.template.select(slice(self["n_elements"])), self["saturation"]
        )
        model = model.replace(
            config=model.config.replace(max_shift=self["max_shift"], max_turn=self["max_turn"])
        )
        fit, picked = Fit.of(energy, model, self._corner), self["element"] - 1
        rigid, active = fit.gains(fit.rigid), fit.gains(fit.active)

        panels.template(model, ax=self._plain)
        (top, left), (rows, cols) = self._corner + 0.5, self._shape
        self._plain.set(xlim=(-left, cols - left), ylim=(rows - top, -top))
        mark(self._plain, model.elements, picked, model.config, PICKED_INK)
        self._draw_sketch(self._rigid, image, fit.rigid, _RIGID)
        self._draw_sketch(self._active, image, fit.morphed(self["morph"]), _ACTIVE)
        headline(self._rigid, f"score {rigid.sum():.1f}", _RIGID_INK)
        headline(self._active, f"score {active.sum():.1f}", _ACTIVE_INK)
        shift, turn = self._draw_moves(image, energy, fit)
        self._draw_gains(rigid, active)

        self.numbers = {
            "rigid_score": float(rigid.sum()),
            "active_score": float(active.sum()),
            "shift_px": shift,
            "turn_deg": 180 * turn / model.config.n_orientations,
            "rigid_response": float(fit.rigid.responses[picked]),
            "active_response": float(fit.active.responses[picked]),
            "gain": float(active[picked]),
        }
        share = (
            f", or {active[picked] / active.sum():.0%} of it"
            if min(active[picked], active.sum() - 1) > 0
            else ""
        )
        return (
            "The rigid score is {rigid_score:.1f} and the active score {active_score:.1f}. Element {number} "
            "responds {rigid_response:.2f} at home, and {active_response:.2f} after a shift of {shift_px} px "
            "and a turn of {turn_deg:g}°. It adds {gain:.2f} to the active score{share}."
        ).format(**self.numbers, number=picked + 1, share=share)

    def _draw_sketch(self, ax: Axes, image: Grey, strokes: Strokes, color: str) -> None:
        config = self.template.config
        panels.image(image, ax=ax, dim=_DIM)
        panels.strokes(ax, strokes, 0.25 + 0.75 * strokes.responses / self["saturation"], config, color=color)
        mark(ax, strokes, self["element"] - 1, config, PICKED)

    def _draw_moves(self, image: Grey, energy: Energy, fit: Fit) -> tuple[int, int]:
        """Draw the picked element's moves twice, in the image and as a table. Return the winning move."""
        config, widest, picked = fit.template.config, self._widest, self["element"] - 1
        home = Elements(*(np.asarray(values[picked]) for values in fit.rigid[:3]))
        allowed = deformation.move_table(energy, home, config)
        wins = np.all([table == own[picked] for table, own in zip(allowed[:3], fit.active, strict=False)], 0)
        moves = np.argwhere(wins) - (config.max_turn, config.max_shift)
        turn, shift = moves[abs(moves[:, 1]).argmin()].tolist()  # two shifts may round to one pixel

        ax, reach = self._close_up, config.filter_radius + widest.max_shift
        panels.image(image, ax=ax, dim=_DIM)
        ax.set(xlim=(home.cols - reach, home.cols + reach), ylim=(home.rows + reach, home.rows - reach))
        every = Strokes(*(table.ravel() for table in allowed))
        panels.strokes(ax, every, np.full(wins.size, 0.7 / wins.size**0.5), config, color="white")
        mark(ax, fit.rigid, picked, config, _RIGID)
        mark(ax, fit.active, picked, config, PICKED)

        responses = deformation.move_table(
            energy, home, widest.replace(saturation=config.saturation)
        ).responses
        limits = (*self._table.get_xlim(), *self._table.get_ylim())
        shades = panels.heat_colors(responses / config.saturation)
        turns, shifts = np.indices(responses.shape) - np.reshape(
            (widest.max_turn, widest.max_shift), (2, 1, 1)
        )
        barred = (abs(turns) > config.max_turn) | (abs(shifts) > config.max_shift)
        shades[barred] = 0.78 + 0.2 * shades[barred].mean(axis=1, keepdims=True)
        self._table.imshow(shades, extent=limits, origin="lower", aspect="auto", interpolation="nearest")
        (left, bottom) = corner = (-config.max_shift - 0.5, -config.max_turn - 0.5)
        self._table.add_artist(Rectangle(corner, -2 * left, -2 * bottom, fill=False, edgecolor=TEXT_COLOR))
        self._table.add_artist(Rectangle((-0.5, -0.5), 1, 1, fill=False, edgecolor=_RIGID, linewidth=1.5))
        self._table.plot(shift, turn, "o", color=PICKED_INK, markeredgecolor="white", markersize=8)
        headline(self._table, f"best {fit.active.responses[picked]:.2f}", PICKED_INK)
        return shift, turn

    def _draw_gains(self, rigid: np.ndarray, active: np.ndarray) -> None:
        ax, model = self._gains, deformation.with_saturation(self.template, self["saturation"])
        # The limits do not depend on the image, so the bars keep their scale as it moves. A sure element
        # that misses loses far more than any gains, and its bar is cut off.
        ends = np.array([[0.0], [self["saturation"]]]) * model.weights - model.log_z
        top = max(ends.max(), 0.1)
        y_range(ax, np.clip(ends.min(), -top, -0.1), top, "+.1f")
        numbers, picked = np.arange(1, len(active) + 1), self["element"]
        bars(ax, numbers, active, np.where(numbers == picked, PICKED_INK, BAR_COLOR).tolist())
        bars(ax, numbers, rigid, _RIGID_INK, width=0.3)
        headline(ax, f"{active[picked - 1]:+.2f}", PICKED_INK)
