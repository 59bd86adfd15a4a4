"""What all five widgets promise."""

import gc
import html
import io

import ipywidgets
import numpy as np
import pytest
from matplotlib.artist import Artist
from PIL import Image

import abm_jax as abm
from abm_jax.widgets import base, controls

ALL = ["explorer", "player", "browser", "viewer", "editor"]
WITH_PHOTOS = ["explorer", "browser", "editor"]


def positions(control):
    """A slider's two ends, and where it stands."""
    if isinstance(control, ipywidgets.SelectionSlider):
        return [control.options[0][1], control.options[-1][1], control.value]
    return [control.min, control.max, control.value] if control.has_trait("max") else []


@pytest.mark.parametrize("kind", ALL)
def test_every_slider_changes_the_picture_and_none_compiles(kind, request, compilations):
    widget = request.getfixturevalue(kind)
    compilations.clear()
    sliders = {name: ends for name, control in widget.controls.items() if (ends := positions(control))}
    assert len(sliders) >= 2
    for name, values in sliders.items():
        pictures = set()
        for value in values:
            widget.controls[name].value = value
            pictures.add(widget._picture.value)
            assert not widget.message, name
        assert len(pictures) > 1, name
    assert not compilations


def test_nothing_piles_up_over_500_moves(explorer):
    def census():
        gc.collect()
        kinds = [type(each) for each in gc.get_objects()]
        return [sum(issubclass(kind, family) for kind in kinds) for family in (Artist, ipywidgets.Widget)]

    explorer.set(angle_deg=7)
    picture, before = explorer._picture.value, census()
    for move in range(500):
        explorer.set(angle_deg=move % 40)
    explorer.set(angle_deg=7)
    assert np.less_equal(census(), before).all()
    assert explorer._picture.value == picture


@pytest.mark.parametrize("kind", ALL)
def test_a_still_follows_the_widget_and_drawing_leaves_no_artist(kind, request, monkeypatch):
    widget, shown = request.getfixturevalue(kind), []
    artists = widget.canvas.figure.findobj()
    widget.set()
    assert widget.canvas.figure.findobj() == artists

    monkeypatch.setattr(base, "display", lambda bundle, raw: shown.append(bundle))
    widget._ipython_display_()
    live, still = shown
    assert "application/vnd.jupyter.widget-view+json" in live
    assert np.array_equal(Image.open(io.BytesIO(still["image/png"])), widget.snapshot())


@pytest.mark.parametrize("kind", WITH_PHOTOS)
def test_uploads_are_shown_or_refused_with_a_message(kind, request, upload, pond, monkeypatch):
    widget, name = request.getfixturevalue(kind), "<i>mine</i> & yours.png"
    picture, entries = widget._picture.value, len(widget.gallery.menu.options)
    buffer = io.BytesIO()
    widget.snapshot().save(buffer, "PNG")
    monkeypatch.setattr(controls, "MAX_UPLOAD_BYTES", 2**20)
    for content, reason in [
        (b"", "is corrupt"),
        (buffer.getvalue()[:999], "truncated"),
        (np.zeros((99, 99)), "is blank"),
        (bytes(2**20 + 1), "over the limit"),
    ]:
        upload(widget, name, content)
        assert name in widget.message and reason in widget.message
        assert html.escape(name) in widget._message.value
        assert (widget._picture.value, len(widget.gallery.menu.options)) == (picture, entries)

    upload(widget, name, pond[1])
    assert (widget.message, widget.gallery.menu.label) == ("", name)
    assert widget._picture.value != picture
    widget.controls["image"].value = 0
    assert widget._picture.value == picture


def test_a_photograph_smaller_than_the_model_is_refused_by_name(browser, upload, rng):
    upload(browser, "stamp.png", rng.random((20, 20)))
    assert browser.message.startswith("stamp.png: the photograph (20×20) is smaller")


def test_a_broken_file_in_a_folder_leaves_the_menu_where_it_was(horse, horses, tmp_path):
    Image.fromarray((255 * horses[0].clip(0, 1)).astype(np.uint8)).save(tmp_path / "a.png")
    (tmp_path / "b.png").write_text("not a picture")
    explorer = abm.widgets.DeformationExplorer(horse, tmp_path)
    explorer.gallery.menu.label = "b.png"
    assert "b.png is corrupt" in explorer.message
    assert explorer.gallery.menu.label == "a.png"


def test_mistakes_are_named(explorer, horse, horses, halves, clustered):
    widgets = abm.widgets
    for call, error, words in [
        (lambda: explorer.set(angle=3), ValueError, "no control 'angle'"),
        (lambda: widgets.DeformationExplorer(halves, horses), TypeError, "not Composite"),
        (lambda: widgets.DeformationExplorer(horse, []), ValueError, "no images"),
        (lambda: widgets.SumMaxBrowser(horses, horse), TypeError, "not ndarray"),
        (lambda: widgets.PursuitPlayer(horses, n_elements=501), ValueError, "n_elements"),
        (lambda: widgets.PursuitPlayer(0 * horses), ValueError, "blank"),
        (lambda: widgets.EMViewer(horse, horses), TypeError, "not Template"),
        (lambda: widgets.EMViewer(clustered[0], horses), ValueError, "give the 16 images"),
        (lambda: widgets.ScriptEditor(horse, horses), TypeError, "not Template"),
    ]:
        with pytest.raises(error, match=words):
            call()
