"""Making figures, and turning them into files."""

import io
import os
from pathlib import Path
from typing import Any

import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase

from abm_jax.files import atomic_write

DPI = 110


class Figure(matplotlib.figure.Figure):
    """A Matplotlib figure that shows itself in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        return png_bytes(self)


def grid(
    n_panels: int = 1, *, n_cols: int = 8, panel_inches: tuple[float, float] = (3.0, 3.0)
) -> tuple[Figure, list[Axes]]:
    """A figure and its panels in reading order. Each panel is (height, width) inches."""
    n_cols = max(min(n_cols, n_panels), 1)
    n_rows = max(-(-n_panels // n_cols), 1)
    figure = Figure(
        figsize=(n_cols * panel_inches[1], n_rows * panel_inches[0]), dpi=DPI, layout="constrained"
    )
    return figure, [figure.add_subplot(n_rows, n_cols, index + 1) for index in range(n_panels)]


def png_bytes(figure: matplotlib.figure.Figure) -> bytes:
    """The figure as a PNG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def figure_format(path: str | os.PathLike) -> str:
    """The format that a name's suffix stands for; PNG if it has none."""
    name = Path(path).suffix[1:].lower() or "png"
    if name not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"a figure cannot be written as {path}; end its name in .png, .jpg, .pdf or .svg")
    return name


def save(figure: matplotlib.figure.Figure, path: str | os.PathLike, **options: Any) -> None:
    """Write a figure atomically, in the format that the name's suffix gives, with `savefig`'s options."""
    with atomic_write(path) as file:
        figure.savefig(file, format=figure_format(path), **options)
