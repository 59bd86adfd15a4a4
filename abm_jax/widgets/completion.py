"""The shape completer: erase or fix part of a shape, and a Shape Boltzmann Machine fills in the rest."""

from typing import Any

import ipywidgets
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from PIL import Image

from abm_jax.plot.boltzmann import blended, label_colors
from abm_jax.shape.machine import UNKNOWN, ShapeMachine, Shapes
from abm_jax.widgets.base import Viewer
from abm_jax.widgets.canvas import Canvas, fitted
from abm_jax.widgets.controls import playable, row, slider
from abm_jax.widgets.stamps import stamp

_N_CHAINS, _MOST_SWEEPS = 8, 400
_MOST_CELLS = 16  # along a side. Each is a widget, and the browser is slow to make many
_SIDE_PX = 288
_STRIDE = 5  # sweeps between the frames that are kept


class ShapeCompleter(Viewer):
    """Click a shape to erase or fix its pixels, and watch Gibbs chains complete it.

    Args:
        shapes: Shapes on the machine's grid to start from. By default, samples of the machine.

    Attributes:
        held: The label at which each pixel is held, or −1 where it is free.
        completions: The chains' `Shapes` at the sweep on show.
    """

    def __init__(self, machine: ShapeMachine, shapes: Any = None, *, seed: int = 0) -> None:
        if not isinstance(machine, ShapeMachine):
            raise TypeError(f"the completer takes a ShapeMachine, not {type(machine).__name__}")
        self.machine, self._seed = machine, seed
        self._shapes = (
            machine.sample(_N_CHAINS, seed=seed).likeliest if shapes is None else machine.checked(shapes)
        )
        self._frames: list[Shapes] = []
        self._cell_px = -(-max(machine.size) // _MOST_CELLS)
        super().__init__(self._lay_out(), self._groups())
        self._lay_cells()

    def _lay_out(self) -> Canvas:
        width, height = fitted(self.machine.size, _SIDE_PX, _SIDE_PX)
        canvas = Canvas(round(height) + 36)
        self._board = canvas.panel(8, 28, width, height, "Click to edit; blue is free")
        self._mean = canvas.panel(316, 28, width, height, f"The mean of {_N_CHAINS} chains")
        self._chains = canvas.panel(624, 28, width, height, "Four of them")
        return canvas

    def _groups(self) -> dict[str, dict[str, Any]]:
        names = (
            ["object"]
            if self.machine.n_labels == 2
            else [f"part {n}" for n in range(1, self.machine.n_labels)]
        )
        tools = [
            ("erase", UNKNOWN),
            *((f"fix as {name}", n) for n, name in enumerate(["background", *names])),
        ]
        shapes = [(f"shape {index}", index) for index in range(len(self._shapes))]
        sweep = slider("sweeps", 40, _STRIDE, _MOST_SWEEPS, _STRIDE, hint="How long the chains have run")
        return {
            "The shape": {
                "shape": ipywidgets.Dropdown(description="start from", options=shapes),
                "whole": row(
                    self._button("Restore", self.restore, icon="undo"),
                    self._button("Erase all", self.erase_all, icon="eraser"),
                ),
            },
            "The brush": {
                "tool": ipywidgets.Dropdown(description="a click will", options=tools),
                "brush": slider("width (cells)", 5, 1, 9, 2),
            },
            "The chains": {
                "sweep": playable(sweep, 150),
                "again": row(self._button("Draw again", self.draw_again, icon="random")),
            },
        }

    def _lay_cells(self) -> None:
        """Cover the board with invisible buttons, since a picture reports no clicks."""
        size, step = np.array(self.machine.size), self._cell_px
        self.cells = {}
        for top, left in np.ndindex(*-(-size // step)):
            first = step * np.array([top, left])
            corners = np.stack([first, np.minimum(first + step, size)]) - 0.5
            place, end = self.canvas.percent(self._board, *corners.T)
            sides = zip(["left", "top", "width", "height"], [*place, *(end - place)], strict=True)
            cell = ipywidgets.Button(
                tooltip=f"row {first[0]}, column {first[1]}",
                layout={side: f"{share:.3f}%" for side, share in sides},
                _dom_classes=["abm-hotspot", "abm-cell"],
            )
            cell.on_click(self._handler(self._click, top, left))
            self.cells[top, left] = cell
        self._stage.children = (*self._stage.children, *self.cells.values())

    def _click(self, top: int, left: int) -> None:
        reach = self["brush"] // 2
        first, last = np.array([top, left]) - reach, np.array([top, left]) + reach + 1
        self.paint((*self._cell_px * first, *self._cell_px * last), self["tool"])

    def _hold(self, held: np.ndarray) -> None:
        with self._one_change():
            self.held, self._frames = held, []

    def paint(self, box: tuple[int, int, int, int], label: int = UNKNOWN) -> None:
        """Hold the pixels of (top, left, bottom, right) at a label, or with −1 free them."""
        top, left, bottom, right = np.maximum(box, 0)
        if label not in range(UNKNOWN, self.machine.n_labels):
            raise ValueError(f"label must be from -1 to {self.machine.n_labels - 1}, not {label!r}")
        held = self.held.copy()
        held[top:bottom, left:right] = label
        self._hold(held)

    def restore(self) -> None:
        """Hold every pixel as the chosen shape has it."""
        self._hold(self._shapes[self["shape"]])

    def erase_all(self) -> None:
        """Free every pixel."""
        self._hold(np.full(self.machine.size, UNKNOWN))

    def draw_again(self) -> None:
        """Run the chains anew with other random numbers."""
        self._seed += 1
        self._hold(self.held)

    def _changed(self, name: str) -> None:
        if name in ("", "shape"):
            self.restore()

    def _draw(self) -> str:
        shown = max(self["sweep"] // _STRIDE, 1)
        while len(self._frames) < shown:
            start = self._frames[-1] if self._frames else None
            seed = self._seed * _MOST_SWEEPS + len(self._frames)
            self._frames.append(
                self.machine.complete(self.held, n=_N_CHAINS, n_sweeps=_STRIDE, start=start, seed=seed)
            )
        self.completions = self._frames[shown - 1]
        probabilities, free = self.completions.probabilities, self.held < 0

        _show(self._board, label_colors(self.held))
        _show(self._mean, blended(probabilities.mean(0)))
        four = np.pad(blended(probabilities[:4]), [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=1)
        _show(self._chains, np.vstack([np.hstack(list(four[:2])), np.hstack(list(four[2:]))]))

        drawn = self.completions.labels[:, free]
        self.numbers = {"free": int(free.sum()), "filled": float((drawn > 0).sum(1).mean())}
        if not free.any():
            return f"All {free.size} pixels are held. Click the shape to erase part of it."
        return (
            f"{self.numbers['free']} of {free.size} pixels are free. After {shown * _STRIDE} sweeps"
            f" the chains give {self.numbers['filled']:.1f} of them to the object, on average."
        )


def _show(ax: Axes, picture: np.ndarray) -> None:
    rows, cols = picture.shape[:2]
    colors = Image.fromarray((255 * picture).round().astype(np.uint8)).convert("RGBA")
    enlarged = colors.resize((round(ax.bbox.width), round(ax.bbox.height)), Image.Resampling.NEAREST)
    stamp(ax, np.array(enlarged), ax.bbox.min)
    ax.add_artist(Rectangle((-0.5, -0.5), cols, rows, fill=False, edgecolor="0.8", clip_on=False))
    ax.set(xlim=(-0.5, cols - 0.5), ylim=(rows - 0.5, -0.5))
