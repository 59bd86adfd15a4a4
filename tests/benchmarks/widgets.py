"""Time the six widgets: python tests/benchmarks/widgets.py [--browser] [--large] [NAME ...]

Each is built twice, the first time with compiling, and then its sliders move. The images are 150×150.
--large takes ten times the images, or scenes of ten times the pixels, and sets no target.

The time runs from a slider's new value to the finished JPEG. With --browser it runs, in JupyterLab and
Chromium, from a key press on the slider to the frame that shows the new picture. The target for each
slider's median is 100 ms on 2 cores. The exit status is 1 if one is over, or if a move compiles.
"""

import functools
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import abm_jax as abm
from abm_jax import composition, datasets

LIMIT_MS, MOVES = 100, 15
SLIDERS = {
    "explorer": "angle_deg scale stretch warp_px max_shift max_turn n_elements saturation morph element",
    "player": "step first_image",
    "browser": "orientation scale threshold",
    "viewer": "iteration page",
    "editor": "row angle_deg length_px width_px scale",
    "completer": "sweep",
}
PRESS_AND_WAIT = """(widget, [name, key]) => new Promise(resolve => {
    const start = performance.now(), painted = () => resolve(performance.now() - start);
    widget.querySelector(".abm-picture").onload = () => requestAnimationFrame(painted);
    const handle = widget.querySelector(`.abm-control-${name} .noUi-handle`);
    handle.dispatchEvent(new KeyboardEvent("keydown", {key}));
    setTimeout(resolve, 2000, null);  // at the end of its track, a slider stays where it is
})"""


def builders(times=1):
    """For each widget, a function that prepares the input and returns the call that builds it."""
    side = round(150 * times**0.5)
    scenes = datasets.shape_scenes("horse", n_per_class=1, size=(side, side), frame_px=100)

    @functools.cache
    def template():  # the explorer's view of it is 150×150
        return abm.learn(datasets.shapes("horse", n_per_class=24, size_px=100), n_elements=50)

    @functools.cache
    def crops():
        return datasets.shapes(["horse", "duck", "mug"], n_per_class=8 * times, size_px=150)

    def clusters():
        return abm.cluster(crops(), n_clusters=3, start="random", n_starts=1, n_iterations=4)

    def machine():  # the time of a sweep depends on its size, and not on its training
        shapes = abm.shape.load_masks(datasets.walkers(40), size=(2 * round(16 * times**0.5),) * 2)
        return abm.shape.train_machine(shapes, n_updates=(20, 5, 5), progress=False), shapes

    def completer(*given):  # with no pixel free, the sweeps would change no picture
        widget = abm.widgets.ShapeCompleter(*given)
        widget.erase_all()
        return widget

    call, widgets = functools.partial, abm.widgets
    return {
        "explorer": lambda: call(widgets.DeformationExplorer, template(), scenes),
        "player": lambda: call(widgets.PursuitPlayer, crops()),
        "browser": lambda: call(widgets.SumMaxBrowser, composition.split(template()), scenes),
        "viewer": lambda: call(widgets.EMViewer, clusters(), crops()),
        "editor": lambda: call(widgets.ScriptEditor, composition.egret_script(), scenes),
        "completer": lambda: call(completer, *machine()),
    }


def sweep(control):
    """Positions along the whole slider, each unlike the one before."""
    if hasattr(control, "options"):
        values = [value for _, value in control.options]
    else:
        values = list(dict.fromkeys(map(type(control.value), np.linspace(control.min, control.max, MOVES))))
    return np.resize(values[::-1] if values[0] == control.value else values, MOVES).tolist()


def milliseconds(action, *arguments):
    began = time.perf_counter()
    result = action(*arguments)
    return 1000 * (time.perf_counter() - began), result


def moves(kind, widget):
    for name in SLIDERS[kind].split():
        control, start = widget.controls[name], widget[name]
        yield name, [milliseconds(setattr, control, "value", value)[0] for value in sweep(control)]
        assert not widget.message, widget.message
        control.value = start
    if kind == "completer":
        yield "a click", [milliseconds(cell.click)[0] for cell in list(widget.cells.values())[::17]]


def in_kernel(kinds, times):
    prepare, compiled, count = builders(times), [], 0
    jax.monitoring.register_event_duration_secs_listener(lambda event, _, **__: compiled.append(event))
    for kind in kinds:
        build = prepare[kind]()
        (first, _), (later, widget) = milliseconds(build), milliseconds(build)
        print(f"{kind:10}{'built':12} first {first:5.0f} ms, later {later:6.0f} ms")
        compiled.clear()
        for name, spans in moves(kind, widget):
            yield kind, name, spans
        count += sum(event.endswith("jaxpr_to_mlir_module_duration") for event in compiled)
    if count:
        sys.exit(f"the moves compiled {count} programs")
    print("no move compiled")


def in_browser(kinds, times):
    import nbformat

    root = Path(__file__).resolve().parents[2]
    sys.path.insert(0, str(root))
    from tests.browser.lab import jupyter_lab, run_all

    sources = [f"import runpy; make = runpy.run_path({str(Path(__file__).resolve())!r})['builders']({times})"]
    sources += [f"widgets = [make[kind]()() for kind in {kinds}]"]
    sources += [f"widgets[{index}]" for index in range(len(kinds))]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        nbformat.write(notebook, Path(folder, "widgets.ipynb"))
        with jupyter_lab(Path(folder), Path(home)) as lab, lab.notebook("widgets.ipynb") as page:
            widgets = run_all(page)
            for index, kind in enumerate(kinds):
                widget = widgets.nth(index)
                widget.scroll_into_view_if_needed()
                for name in SLIDERS[kind].split():
                    keys = np.resize(["ArrowLeft", "ArrowRight"], MOVES + 1).tolist()
                    spans = [widget.evaluate(PRESS_AND_WAIT, [name, key]) for key in keys]
                    yield kind, name, [np.inf if ms is None else ms for ms in spans[1:]]


def main(options):
    kinds, large = [word for word in options if word[0] != "-"] or list(SLIDERS), "--large" in options
    measure, slowest = in_browser if "--browser" in options else in_kernel, 0
    for kind, name, times in measure(kinds, 10 if large else 1):
        slowest = max(slowest, np.median(times))
        print(f"{kind:10}{name:12} median {np.median(times):4.0f} ms, longest {max(times):4.0f} ms")
    print(f"the slowest median is {slowest:.0f} ms of {LIMIT_MS}")
    return 0 if large or slowest <= LIMIT_MS else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
