"""The explore notebooks in real JupyterLab. Screenshots go to out/screenshots."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from abm_jax.composition import Script
from abm_jax.reproduce.project import Project, read_notebook
from abm_jax.reproduce.runner import run_notebooks
from tests.browser.lab import command, jupyter_lab, run_all

pytestmark = pytest.mark.browser

SCREENSHOTS = Path(__file__).parents[2] / "out" / "screenshots"
NOTEBOOKS = Project().select(["explore"])
PIXELS = """async img => {
    const canvas = new OffscreenCanvas(img.naturalWidth, img.naturalHeight).getContext("2d");
    canvas.drawImage(img, 0, 0);
    const {data} = canvas.getImageData(0, 0, img.naturalWidth, img.naturalHeight);
    return new Uint32Array(await crypto.subtle.digest("SHA-256", data)).join();
}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebooks")
    for path in NOTEBOOKS:
        shutil.copy(path, folder)
    with jupyter_lab(folder, tmp_path_factory.mktemp("home")) as lab:
        yield lab


class Widget:
    """What a user sees of a widget, and does to it."""

    def __init__(self, root):
        self.root, self.page = root, root.page
        self.picture, self.readout = root.locator(".abm-picture"), root.locator(".abm-readout")
        self.message = root.get_by_role("alert")

    def control(self, name):
        return self.root.locator(f".abm-control-{name}")

    def press(self, label):
        self.root.get_by_role("button", name=label).click()

    def slide(self, name, share):
        """Click a slider's track at a share of its length."""
        track = self.control(name).locator(".noUi-base")
        # A slider ignores clicks while its handle still glides to the last one.
        expect(self.control(name).locator(".noUi-state-tap")).to_have_count(0)
        box = track.bounding_box()
        track.click(position={"x": 1 + share * (box["width"] - 2), "y": box["height"] / 2}, force=True)

    def upload(self, name, content):
        with self.page.expect_file_chooser() as chooser:
            self.press("Upload")
        chooser.value.set_files({"name": name, "mimeType": "image/png", "buffer": content})

    def numbers(self):
        return [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", self.readout.inner_text())]

    def pixels(self):
        self.page.wait_for_function("img => img.complete", arg=self.picture.element_handle())
        return self.picture.evaluate(PIXELS)

    @contextmanager
    def changes(self):
        """The block must change both the picture and the numbers. The picture is always sent first."""
        pixels, numbers, text = self.pixels(), self.numbers(), self.readout.inner_text()
        yield
        expect(self.readout).not_to_have_text(text)
        assert self.numbers() != numbers
        assert self.pixels() != pixels

    def screenshot(self, name):
        self.root.screenshot(path=SCREENSHOTS / f"{name}.png")


@contextmanager
def first_widget(lab, name):
    with lab.notebook(f"explore_{name}.ipynb") as page:
        widget = Widget(run_all(page).first)
        try:
            yield widget
        finally:
            widget.screenshot(name)


@pytest.fixture(scope="class")
def explorer(lab):
    with first_widget(lab, "deformation") as widget:
        yield widget


class TestExplorer:
    def test_a_turn_costs_the_rigid_template_more_than_the_active_one(self, explorer):
        rigid, active = explorer.numbers()[:2]
        with explorer.changes():
            explorer.slide("angle_deg", 0.61)
        assert rigid - explorer.numbers()[0] > active - explorer.numbers()[1]

    def test_without_freedom_the_scores_agree_and_reset_restores_it(self, explorer):
        for name in ("max_shift", "max_turn"):
            with explorer.changes():
                explorer.slide(name, 0)
        assert explorer.numbers()[0] == explorer.numbers()[1]
        with explorer.changes():
            explorer.press("Reset")
        assert explorer.numbers()[0] < explorer.numbers()[1]

    def test_clicking_a_stroke_picks_it(self, explorer):
        with explorer.changes():
            explorer.root.locator(".abm-hotspot").last.click()
        expect(explorer.readout).to_contain_text("Element 40 ")

    def test_dragging_never_blanks_or_moves_the_picture(self, explorer):
        explorer.picture.evaluate("""img => {
            window.seen = new Set();
            const look = () => {
                const {top, height} = img.getBoundingClientRect();
                seen.add([img.isConnected, top, height].join());
                requestAnimationFrame(look);
            };
            look();
        }""")
        handle, mouse = (
            explorer.control("warp_px").locator(".noUi-handle").bounding_box(),
            explorer.page.mouse,
        )
        x, y = handle["x"] + handle["width"] / 2, handle["y"] + handle["height"] / 2
        mouse.move(x, y)
        mouse.down()
        for step in range(1, 6):
            with explorer.changes():
                mouse.move(x + 15 * step, y)
        mouse.up()
        assert explorer.page.evaluate("seen.size") == 1
        expect(explorer.root.locator("img")).to_have_count(1)

    def test_uploads_good_and_bad_keep_their_names_as_text(self, explorer):
        name, pixels = "<b>ears & $all$.png", explorer.pixels()
        explorer.upload(name, b"not a picture")
        expect(explorer.message).to_contain_text(f"{name} is corrupt")
        assert explorer.pixels() == pixels
        explorer.screenshot("bad_upload")
        with explorer.changes():
            explorer.upload(name, explorer.picture.screenshot())
        expect(explorer.message).to_have_count(0)
        expect(explorer.control("image").locator("option:checked")).to_have_text(name)
        expect(explorer.root.locator("b")).to_have_count(0)
        with explorer.changes():
            explorer.control("image").locator("select").select_option(index=0)


def test_the_pursuit_player_steps_and_plays(lab):
    with first_widget(lab, "pursuit") as player:
        with player.changes():
            player.slide("first_image", 1)
        with player.changes():
            player.slide("step", 0.95)
        player.root.locator(".widget-play button").first.click()
        expect(player.readout).to_contain_text("Element 60 ")


def test_the_sum_max_browser_follows_orientation_scale_part_and_threshold(lab):
    with first_widget(lab, "sum_max") as browser:
        expect(browser.readout).to_contain_text("2 of the best")
        with browser.changes():
            browser.slide("threshold", 1)
        expect(browser.readout).to_contain_text("0 of the best")
        for name, share in [("threshold", 0.5), ("orientation", 0.53), ("scale", 0)]:
            with browser.changes():
                browser.slide(name, share)
        with browser.changes():
            browser.control("part").locator("select").select_option("right")


def test_the_script_editor_turns_adds_and_saves(lab):
    with first_widget(lab, "shape_script") as editor:
        with editor.changes():
            editor.slide("length_px", 0.3)
        with editor.changes():
            editor.press("Add motif")
        with editor.changes():
            editor.slide("angle_deg", 0.75)
        editor.press("Save script")
        expect(editor.message).to_contain_text("Saved script.json")
    script = Script.load(lab.folder / "script.json")
    assert [shape.name for shape in script.shapes] == ["body", "neck", "head", "beak", "ellipse 1"]
    assert script["body"].length_px < 50
    assert script["ellipse 1"].angle_deg == pytest.approx(90, abs=10)


def test_the_em_viewer_steps_and_leaves_a_still_when_saved(lab):
    still = ".jp-RenderedImage img"
    with first_widget(lab, "em") as viewer:
        with viewer.changes():
            viewer.slide("iteration", 0)
        expect(viewer.page.locator(still)).to_have_count(1)
        expect(viewer.page.locator(still)).to_be_hidden()
        command(viewer.page, "docmanager:save")
    with lab.notebook("explore_em.ipynb") as page:
        expect(page.locator(still)).to_be_visible()
        page.screenshot(path=SCREENSHOTS / "saved.png")


def test_the_shape_completer_erases_fixes_plays_and_restores(lab):
    with first_widget(lab, "completion") as completer:
        with completer.changes():
            completer.press("Restore")
        expect(completer.readout).to_contain_text("All 576 pixels are held")
        board = completer.picture.bounding_box()
        with completer.changes():  # by position, so the cells must lie over the picture where they should
            completer.picture.click(
                position={"x": 0.015 * board["width"], "y": 0.1 * board["height"]}, force=True
            )
        expect(completer.readout).to_contain_text("36 of 576 pixels are free")
        with completer.changes():
            completer.press("Erase all")
        completer.control("tool").locator("select").select_option("fix as object")
        with completer.changes():
            completer.root.get_by_title("row 10, column 12").click()
        expect(completer.readout).to_contain_text("476 of 576 pixels are free")
        with completer.changes():
            completer.slide("sweep", 0.95)
        completer.root.locator(".widget-play button").first.click()
        expect(completer.readout).to_contain_text("After 400 sweeps")
        with completer.changes():
            completer.press("Restore")
        completer.control("tool").locator("select").select_option("erase")
        for place in ("row 18, column 6", "row 18, column 16"):
            with completer.changes():
                completer.root.get_by_title(place).click()


def stills(notebook):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code" and "abm.widgets." in cell.source]
    return [sum("image/png" in output.get("data", {}) for output in cell.outputs) for cell in cells]


def test_papermill_finishes_with_a_still_for_each_widget(tmp_path):
    parameters = {"profile": "quick", "show_photos": True}
    runs = list(run_notebooks(NOTEBOOKS, tmp_path, parameters=parameters, jobs=2))
    assert {run.name: run.error for run in runs if run.error} == {}
    assert len(runs) == 6
    for run in runs:
        assert set(stills(nbformat.read(run.executed, 4))) == set(stills(read_notebook(run.source))) == {1}
