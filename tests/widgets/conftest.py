"""Small widgets that share their compiled shapes. None of these tests needs a kernel."""

import datetime
import io

import numpy as np
import pytest
from PIL import Image

import abm_jax as abm
from abm_jax import datasets
from abm_jax.composition import Script, Shape
from abm_jax.template import Calibration


@pytest.fixture(scope="session")
def horses():
    return datasets.shapes("horse", n_per_class=8).stack((80, 80))


@pytest.fixture(scope="session")
def horse(horses):
    return abm.learn(horses, n_elements=30)


@pytest.fixture(scope="session")
def herd():
    return datasets.shape_scenes("horse", n_per_class=2, size=(120, 200), n_objects=2, scale_range=(1, 1))


@pytest.fixture(scope="session")
def halves(horse):
    model = abm.composition.split(horse, max_shift_px=4)
    return model.replace(calibration=Calibration(threshold=20, placements=1e5, tail_scale=1))


@pytest.fixture(scope="session")
def clustered():
    images = datasets.shapes(["horse", "mug"], n_per_class=8)
    return abm.cluster(images, n_clusters=2, n_elements=20, start="random", n_starts=1), images


@pytest.fixture(scope="session")
def duck():
    return Script(
        [
            Shape("body", "ellipse", start=(18, -25), end=(18, 35), width_px=32),
            Shape("neck", "parallel", start=(6, -14), end=(-14, -14), width_px=14, parent="body"),
            Shape("head", "ellipse", start=(-23, -4), end=(-23, -28), width_px=22, parent="neck"),
        ]
    )


@pytest.fixture(scope="session")
def pond():
    return datasets.shape_scenes("duck", n_per_class=2, size=(130, 150), frame_px=100, scale_range=(1, 1))


@pytest.fixture
def explorer(horse, horses):
    return abm.widgets.DeformationExplorer(horse, horses)


@pytest.fixture
def player(horses):
    return abm.widgets.PursuitPlayer(horses, n_elements=30)


@pytest.fixture
def browser(halves, herd):
    return abm.widgets.SumMaxBrowser(halves, herd, scales=[0.8, 1], flip=True)


@pytest.fixture
def viewer(clustered):
    return abm.widgets.EMViewer(*clustered)


@pytest.fixture
def editor(duck, pond):
    return abm.widgets.ScriptEditor(duck, pond)


@pytest.fixture
def upload():
    """Hand a widget a file, or an image as a PNG file, as the browser does."""

    def send(widget, name, content):
        if isinstance(content, np.ndarray):
            buffer = io.BytesIO()
            Image.fromarray((255 * content.clip(0, 1)).astype(np.uint8)).save(buffer, "PNG")
            content = buffer.getvalue()
        file = {"name": name, "type": "", "size": len(content), "content": memoryview(content)}
        widget.gallery.upload.value = ({**file, "last_modified": datetime.datetime.now(datetime.UTC)},)

    return send
