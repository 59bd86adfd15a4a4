"""Pictures of a parse, and of the chain that found it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int, UInt8
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle
from PIL import Image, ImageDraw
from skimage.segmentation import find_boundaries

from abm_jax.files import atomic_write
from abm_jax.parsing.atoms import enlarged
from abm_jax.parsing.candidates import Candidate
from abm_jax.parsing.picture import to_rgb
from abm_jax.parsing.regions import MODELS
from abm_jax.parsing.results import Parse, ParsedObject
from abm_jax.plot import panels
from abm_jax.plot.figures import figure_of
from abm_jax.plot.layout import Figure, grid

_MODEL_COLORS = (np.array(colormaps["Pastel1"].colors)[[1, 4, 2, 3, 0]] * 255).astype(np.uint8)  # type: ignore[attr-defined]
_OBJECT_COLOR = "#ff2a6d"
_LONGEST_SIDE_PX = 480
_MOST_NAMED = 6  # more names than this would hide the picture


def outlined(
    rgb: UInt8[np.ndarray, "rows cols 3"], labels: Int[np.ndarray, "rows cols"]
) -> UInt8[np.ndarray, "shown_rows shown_cols 3"]:
    """The picture at a size for showing, with boundaries that are dark on one side and light on the other."""
    zoom = _LONGEST_SIDE_PX / max(labels.shape)
    rows, cols = (max(round(side * zoom), 1) for side in labels.shape)
    shown, labels = np.array(Image.fromarray(rgb).resize((cols, rows))), enlarged(labels, (rows, cols))
    lines = find_boundaries(labels)
    shown[lines] = 20
    shown[
        (np.diff(labels, axis=0, append=labels[-1:]) != 0) | (np.diff(labels, append=labels[:, -1:]) != 0)
    ] = 255
    return shown


def _show(rgb: np.ndarray, shape: tuple[int, ...], ax: Axes | None, title: str | None) -> Axes:
    ax = panels.frame(ax, shape, title)
    ax.imshow(rgb, extent=(-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5))
    return ax


def draw_box(ax: Axes, box: Sequence[float], color: str) -> None:
    """The outline of the pixels [top:bottom, left:right]."""
    top, left, bottom, right = box
    ax.add_patch(Rectangle((left - 0.5, top - 0.5), right - left, bottom - top, ec=color, fill=False))


def regions(parse: Parse, *, ax: Axes | None = None, title: str | None = None) -> Axes:
    """Boundaries and objects on the photograph; on the regions' means if the parse does not hold it."""
    rgb = to_rgb(parse.history.picture.values) if parse.history else parse.synthesise(noise=False)
    ax = _show(outlined(rgb, parse.region_labels), rgb.shape, ax, title)
    halo = [patheffects.withStroke(linewidth=2, foreground="white")]
    for each in parse.objects:
        top, left, _, _ = each.box
        draw_box(ax, each.box, _OBJECT_COLOR)
        if len(parse.objects) <= _MOST_NAMED:
            ax.text(
                left, top, each.kind, size=7, va="bottom", path_effects=halo, parse_math=False, clip_on=True
            )
    return ax


def models(parse: Parse, *, ax: Axes | None = None, title: str | None = None) -> Axes:
    """The label map, coloured by the model that explains each pixel."""
    kinds = [MODELS.index(region.model) for region in parse.regions] + [len(MODELS)] * len(parse.objects)
    labels = parse.grid_labels
    ax = _show(outlined(_MODEL_COLORS[kinds][labels], labels), labels.shape, ax, title)
    keys = [Patch(fc=_MODEL_COLORS[k] / 255, label=[*MODELS, "object"][k]) for k in sorted(set(kinds))]
    ax.legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, fontsize=7, frameon=False)
    return ax


def energy_traces(
    traces: Mapping[str, Float[np.ndarray, "_ 2"]], *, ax: Axes | None = None, xlabel: str = "moves tried"
) -> Axes:
    """Energies against moves or seconds, above the least that any trace reaches."""
    ax = ax or grid(panel_inches=(2.8, 4.0))[1][0]
    least = min(trace[:, 1].min() for trace in traces.values())
    for name, trace in traces.items():
        ax.plot(trace[:, 0], (trace[:, 1] - least) / 1000, label=name)
    ax.set(xlabel=xlabel, ylabel="excess energy (1000 nats)")
    ax.set_yscale("symlog", linthresh=1)
    ax.set_ylim(bottom=-0.1)
    if len(traces) > 1:
        ax.legend(fontsize=8)
    return ax


def visit_frequencies(visits: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """For each kind of move, how often each state was visited against its exact probability."""
    figure, axes = grid(len(visits), panel_inches=(2.5, 2.3))
    for ax, (name, (exact, seen)) in zip(axes, visits.items(), strict=True):
        ax.loglog([1e-4, 1], [1e-4, 1], color="0.75", linewidth=1)
        ax.loglog(exact, seen, ".", markersize=4)
        ax.set(xlim=(1e-4, 1), ylim=(1e-4, 1), xlabel="exact posterior", aspect="equal")
        ax.set_title(name.replace("_", " "), fontsize=9)
    axes[0].set_ylabel("share of visits")
    return figure


def _panel_inches(parse: Parse) -> tuple[float, float]:
    rows, cols = parse.region_labels.shape
    return float(np.clip(3 * rows / cols, 2, 4)) + 0.7, 3.0


@figure_of.register
def overview(parse: Parse) -> Figure:
    """The regions and objects, their models, a picture drawn from them, and the energy."""
    figure, axes = grid(3 + bool(len(parse.trace)), panel_inches=_panel_inches(parse))
    regions(parse, ax=axes[0], title=f"regions: {len(parse.regions)}, objects: {len(parse.objects)}")
    models(parse, ax=axes[1], title="models")
    _show(parse.synthesise(), parse.region_labels.shape, axes[2], "synthesised from the parse")
    if len(parse.trace):
        energy_traces({"chain": parse.trace}, ax=axes[3])
    return figure


def alternatives(parse: Parse) -> Figure:
    """The best parse beside the other distinct ones, each region in its mean colours."""
    figure, axes = grid(1 + len(parse.alternatives), n_cols=4, panel_inches=_panel_inches(parse))
    for ax, each in zip(axes, (parse, *parse.alternatives), strict=True):
        title = "best" if each is parse else f"{each.energy - parse.energy:.0f} nats worse"
        _show(outlined(each.synthesise(noise=False), each.grid_labels), each.region_labels.shape, ax, title)
    return figure


def _boxes(frame: Image.Image, objects: Iterable[Candidate | ParsedObject], zoom: float) -> None:
    for top, left, bottom, right in (np.multiply(each.box, zoom) for each in objects):
        ImageDraw.Draw(frame).rectangle((left, top, right, bottom), outline=_OBJECT_COLOR, width=2)


def animate(parse: Parse, path: str | os.PathLike) -> None:
    """Write a GIF with a frame for each stage of the best chain, and a last one for the parse itself."""
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"the animation is a GIF; give a name ending in .gif, not {path}")
    if not parse.history:
        raise ValueError("only the result of `parse` holds its chain; a loaded or alternative parse does not")
    picture, atoms, states, candidates = parse.history
    rgb, n_atoms, frames = to_rgb(picture.values), int(atoms.max()) + 1, []

    def add(labels: np.ndarray, objects: Iterable[Candidate | ParsedObject], caption: str) -> None:
        shown = outlined(rgb, labels)
        frames.append(Image.fromarray(np.pad(shown, ((0, 16), (0, 0), (0, 0)), constant_values=255)))
        _boxes(frames[-1], objects, len(shown) / len(rgb))
        ImageDraw.Draw(frames[-1]).text((4, len(shown) + 2), caption, fill="black")

    for state, (done, energy) in zip(states, parse.trace, strict=True):
        living = [candidates[index] for index in state.alive]
        add(state.labels(n_atoms)[atoms], living, f"move {done:.0f}, energy {energy:.0f}")
    add(parse.region_labels, parse.objects, f"best parse, energy {parse.energy:.0f}")
    first, *rest = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    with atomic_write(path) as file:
        first.save(
            file, "gif", save_all=True, append_images=rest, duration=[200] * len(rest) + [2000], loop=0
        )
