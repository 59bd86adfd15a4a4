import numpy as np
import pytest
from skimage import data

import abm_jax as abm


@pytest.mark.parametrize(("orientation", "direction"), [(0, (1, 0)), (4, (1, -1)), (8, (0, 1))])
def test_a_bar_lies_along_the_edge_that_its_filter_likes(face_template, orientation, direction):
    rows, cols = np.indices((80, 80)) - 40
    edge = (cols * direction[1] - rows * direction[0] > 0).astype(np.float32)
    assert np.asarray(abm.sum1(edge))[:, 40, 40].argmax() == orientation

    one = face_template.select(slice(1)).replace(orientations=[orientation], rows=[30], cols=[50])
    outline = abm.plot.template(one).collections[0].get_paths()[0].vertices[:-1]
    np.testing.assert_allclose(outline.mean(axis=0), (50, 30), atol=1e-6)
    along = np.linalg.svd(outline - (50, 30))[2][0]
    assert abs(along @ direction) == pytest.approx(np.hypot(*direction))


def test_stronger_elements_are_darker(face_template):
    opacity = abm.plot.template(face_template).collections[0].get_facecolor()[:, 3]
    assert (np.diff(opacity) < 0).all()


def test_photographs_can_be_hidden(faces, face_template):
    found = abm.detect(data.astronaut()[:250, 100:350], face_template)
    for show in (True, False):
        figures = [
            abm.plot.pairs(faces[:3], face_template, show_photos=show),
            abm.plot.detections(found, show_photo=show),
        ]
        assert [any(ax.images for ax in figure.axes) for figure in figures] == [show, show]


def test_results_and_maps_draw_themselves(faces, face_template):
    found = abm.detect(faces[0], face_template, threshold=-np.inf, max_detections=1)
    maps = [abm.plot.maps(abm.sum1(faces[0])[::4]), abm.plot.sum_max(faces[0], face_template)]
    for shown in [face_template, found, found[0], abm.plot.detections(found, title=r"$\bad{$.png"), *maps]:
        assert shown._repr_png_().startswith(b"\x89PNG")
        assert len(repr(shown)) < 200


def test_images_are_titled_by_name_in_the_letters_that_the_font_has(faces, face_template):
    names = ["e\u0301te\u0301 森.jpg", "a_very_long_name_0123.jpg"]
    figure = abm.plot.pairs(faces[:2], face_template, names=names)
    assert {"été ?.jpg", "a_ve…_0123.jpg"} < {ax.get_title() for ax in figure.axes}
    assert abm.plot.png_bytes(figure)  # a missing letter would warn
