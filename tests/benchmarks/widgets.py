"""Time each widget's sliders on 150×150 images: python tests/benchmarks/widgets.py [--browser]

The time runs from a slider's new value to the finished JPEG. With --browser it runs, in JupyterLab and
Chromium, from a key press on the slider to the frame that shows the new picture. The target for each
slider's median is 100 ms on 2 cores. The exit status is 1 if one is over, or if a move compiles.
"""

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
}
PRESS_AND_WAIT = """(widget, [name, key]) => new Promise(resolve => {
    const start = performance.now(), painted = () => resolve(performance.now() - start);
    widget.querySelector(".abm-picture").onload = () => requestAnimationFrame(painted);
    const handle = widget.querySelector(`.abm-control-${name} .noUi-handle`);
    handle.dispatchEvent(new KeyboardEvent("keydown", {key}));
    setTimeout(resolve, 2000, null);  // at the end of its track, a slider stays where it is
})"""


def build():
    """The five widgets. The explorer's view of a 100×100 template is 150×150."""
    template = abm.learn(datasets.shapes("horse", n_per_class=24, size_px=100), n_elements=50)
    scenes = datasets.shape_scenes("horse", n_per_class=1, size=(150, 150), frame_px=100)
    crops = datasets.shapes(["horse", "duck", "mug"], n_per_class=8, size_px=150)
    clusters = abm.cluster(crops, n_clusters=3, start="random", n_starts=1, n_iterations=4)
    return {
        "explorer": abm.widgets.DeformationExplorer(template, scenes),
        "player": abm.widgets.PursuitPlayer(crops),
        "browser": abm.widgets.SumMaxBrowser(composition.split(template), scenes),
        "viewer": abm.widgets.EMViewer(clusters, crops),
        "editor": abm.widgets.ScriptEditor(composition.egret_script(), scenes),
    }


def sweep(control):
    """Positions along the whole slider, each unlike the one before."""
    if hasattr(control, "options"):
        values = [value for _, value in control.options]
    else:
        values = list(dict.fromkeys(map(type(control.value), np.linspace(control.min, control.max, MOVES))))
    return np.resize(values[::-1] if values[0] == control.value else values, MOVES).tolist()


def in_kernel():
    widgets, compiled = build(), []
    jax.monitoring.register_event_duration_secs_listener(lambda event, _, **__: compiled.append(event))
    for kind, widget in widgets.items():
        for name in SLIDERS[kind].split():
            control, start, times = widget.controls[name], widget[name], []
            for value in sweep(control):
                began = time.perf_counter()
                control.value = value
                times.append(1000 * (time.perf_counter() - began))
                assert not widget.message, widget.message
            control.value = start
            yield kind, name, times
    if count := sum(event.endswith("jaxpr_to_mlir_module_duration") for event in compiled):
        sys.exit(f"the moves compiled {count} programs")
    print("no move compiled")


def in_browser():
    import nbformat

    root = Path(__file__).resolve().parents[2]
    sys.path.insert(0, str(root))
    from tests.browser.lab import jupyter_lab, run_all

    sources = [f"import runpy; widgets = runpy.run_path({str(Path(__file__).resolve())!r})['build']()"]
    sources += [f"widgets[{kind!r}]" for kind in SLIDERS]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        nbformat.write(notebook, Path(folder, "widgets.ipynb"))
        with jupyter_lab(Path(folder), Path(home)) as lab, lab.notebook("widgets.ipynb") as page:
            widgets = run_all(page)
            for index, kind in enumerate(SLIDERS):
                widget = widgets.nth(index)
                widget.scroll_into_view_if_needed()
                for name in SLIDERS[kind].split():
                    keys = np.resize(["ArrowLeft", "ArrowRight"], MOVES + 1).tolist()
                    times = [widget.evaluate(PRESS_AND_WAIT, [name, key]) for key in keys]
                    yield kind, name, [np.inf if ms is None else ms for ms in times[1:]]


def main(options):
    slowest = 0
    for kind, name, times in in_browser() if "--browser" in options else in_kernel():
        slowest = max(slowest, np.median(times))
        print(f"{kind:9}{name:12} median {np.median(times):4.0f} ms, longest {max(times):4.0f} ms")
    print(f"the slowest median is {slowest:.0f} ms of {LIMIT_MS}")
    return 0 if slowest <= LIMIT_MS else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
