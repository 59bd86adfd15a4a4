import functools

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

import abm_jax as abm
from abm_jax.detection import filtered, scanning
from abm_jax.detection.pyramid import Pyramid
from abm_jax.detection.regions import Region

OUTLINE = np.array([(-32, -25), (-30, 28), (-14, 26), (-15, -4), (6, -6), (4, 18), (30, 2), (33, -27)])
BEST = {"threshold": -np.inf, "max_detections": 1}


def draw(shape, *objects):
    """An asymmetric polygon at each (centre, scale, angle, mirror, stretch), drawn four times as fine."""
    canvas = Image.new("F", (4 * shape[1], 4 * shape[0]))
    for centre, scale, angle_deg, flipped, stretch in objects:
        rows, cols = OUTLINE[:, 0] / stretch**0.5, OUTLINE[:, 1] * stretch**0.5 * (-1 if flipped else 1)
        points = scale * (cols - 1j * rows) * np.exp(1j * np.radians(angle_deg))  # y points up here
        xy = np.column_stack([centre[1] + points.real, centre[0] - points.imag])
        ImageDraw.Draw(canvas).polygon((4 * xy + 2).ravel().tolist(), fill=1)
    return np.asarray(canvas.reduce(4))


def scene(shape, *objects):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1)
    return draw(shape, *objects) + 0.15 * noise


@functools.cache
def learned(size=(90, 90)):
    return abm.learn(draw(size, ((np.array(size) - 1) / 2, 1, 0, False, 1)), n_elements=30)


@pytest.mark.parametrize("size", [(90, 90), (91, 85)])
@pytest.mark.parametrize("seed", range(6))
def test_a_planted_object_comes_back_with_its_pose(size, seed):
    rng, scales, angles = np.random.default_rng(seed), [0.8, 1, 1.25], [-22.5, 0, 22.5, 90]
    centre, pose = rng.uniform(70, 130, 2), (scales[seed % 3], angles[seed % 4], seed in (1, 2, 5), 1)
    photo = scene((201 + seed, 222), (centre, *pose))
    (found,) = abm.detect(photo, learned(size), scales=scales, angles_deg=angles, flip=True)
    assert found.pose == pose
    assert np.hypot(*(found.center - centre)) <= 2 * found.scale
    edges = ndimage.gaussian_gradient_magnitude(draw(photo.shape, (centre, *pose)), 1.5)
    on_edge = ndimage.map_coordinates(edges, [found.elements.rows, found.elements.cols]) > 0.05
    assert on_edge.mean() > 0.9


def test_stretch():
    photo = scene((200, 200), ((100, 90), 1, 22.5, False, 1.5))
    (found,) = abm.detect(photo, learned(), scales=1, angles_deg=[0, 22.5], stretches=[1 / 1.5, 1, 1.5])
    assert (found.stretch, found.angle_deg) == (1.5, 22.5)


@pytest.mark.parametrize("size", [(90, 90), (91, 85)])
def test_the_box_is_the_slice_that_was_pasted(size):
    photo = np.zeros((150, 170), np.float32)
    photo[23 : 23 + size[0], 40 : 40 + size[1]] = draw(size, ((np.array(size) - 1) / 2, 1, 0, False, 1))
    (found,) = abm.detect(photo, learned(size), scales=[1])
    assert found.box == (23, 40, 23 + size[0], 40 + size[1])


def test_each_of_several_objects_is_reported_once_even_at_the_edge():
    centres = [(34, 28), (60, 180), (200, 100), (215, 305)]
    photo = scene((250, 330), *((centre, 1.5 if centre[1] == 100 else 1, 0, False, 1) for centre in centres))
    found = abm.detect(photo, learned(), angles_deg=[-11.25, 0, 11.25], flip=True)
    assert [one.score for one in found] == sorted((one.score for one in found), reverse=True)
    np.testing.assert_allclose(sorted(one.center for one in found), centres, atol=5)


@pytest.mark.parametrize("photo", [np.zeros((200, 200)), scene((200, 200)), data.grass(), data.gravel()])
def test_nothing_is_found_where_nothing_is(photo, face_template):
    assert abm.detect(photo, face_template) == []
    assert len(abm.detect(photo, face_template, **BEST)) == 1


def test_the_astronauts_face(face_template):
    (found,) = abm.detect(data.astronaut(), face_template)
    np.testing.assert_allclose(found.center, (120, 226), atol=8)


def test_the_pyramid_does_not_alias():
    """Stripes too fine for a level must vanish from it, not come back as coarser ones."""
    stripes = np.cos(np.arange(400) * 2.6) * np.ones((400, 1), np.float32)
    assert (
        Pyramid(stripes.astype(np.float32), abm.Config())
        ._resample(4.0, Region(0, 0, *np.array(stripes.shape) // 4))[:, 5:-5]
        .std()
        < 0.02
    )


@pytest.mark.parametrize("pose", [abm.Pose(), abm.Pose(1.0, 135.0, True, 1.3)])
def test_the_scan_finds_each_cells_maximum_across_pages(pose, face_template, monkeypatch):
    monkeypatch.setattr(scanning, "_PAGE_SIDE", 256)
    monkeypatch.setattr(filtered, "MAX_KEPT_ENERGY_PX", 0)
    photo = abm.load_image(data.camera())[:331, :289]
    sum2 = np.asarray(abm.sum2(abm.max1(abm.sum1(photo)), face_template, pose=pose))
    peaks = scanning.scan(Pyramid(photo, abm.Config()).level(1.0), scanning.prepare(face_template, [pose]))
    cells = np.pad(sum2, [(0, 5), (0, 7)], constant_values=-np.inf).reshape(42, 8, 37, 8).max(axis=(1, 3))
    assert len(peaks.scores) == cells.size
    np.testing.assert_allclose(peaks.scores, cells[peaks.rows // 8, peaks.cols // 8], atol=0.1)
    np.testing.assert_allclose(peaks.scores, sum2[peaks.rows, peaks.cols], atol=0.1)


def test_other_sizes_templates_and_poses_compile_nothing(face_template, compilations, rng):
    other = learned((91, 85))
    abm.detect(data.camera()[:200, :200], face_template, scales=[1])
    compilations.clear()
    for rows, cols in rng.integers(100, 400, size=(50, 2)):
        abm.detect(data.camera()[:rows, :cols], face_template, scales=[1.2], **BEST)
    abm.detect(data.camera()[:150], other.select(slice(17)), angles_deg=[0, 30, 60], flip=True)
    assert not compilations
    abm.sum1(np.zeros((33, 37)))
    assert compilations


def test_the_default_threshold_follows_the_template_and_the_search(face_template):
    def threshold(side, template=face_template, **search):
        return abm.detect(np.zeros((side, side)), template, scales=[1], **search).threshold

    assert threshold(100, face_template.select(slice(10))) < threshold(100) < threshold(300)
    assert threshold(300) < threshold(300, flip=True)


@pytest.mark.parametrize(("rate", "alarms"), [(0.02, 0), (0.5, 6), (2, 24)])
def test_calibrate_gives_the_rate_asked_for(face_template, rate, alarms):
    negatives = list(abm.datasets.clutter(12, size=(200, 200)))
    calibrated = abm.calibrate(face_template, negatives, false_alarms_per_image=rate, scales=[1])
    assert sum(len(abm.detect(photo, calibrated, scales=[1])) for photo in negatives) == alarms
    assert face_template.calibration is None


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((40, 400), {}, "smaller than the template"),
        ((70, 70), {"scales": [1]}, "smaller than the template"),
        ((99, 99), {"scales": [0]}, "scales"),
        ((99, 99), {"scales": []}, "scales"),
        ((99, 99), {"angles_deg": [np.nan]}, "angles_deg"),
        ((99, 99), {"angles_deg": np.arange(0, 360, 0.01)}, "at most"),
        ((99, 99), {"max_detections": 0}, "max_detections"),
        ((2000, 2000), {"scales": [0.05]}, "megapixels"),
    ],
)
def test_an_impossible_search_is_named(face_template, shape, options, cause):
    with pytest.raises(ValueError, match=cause):
        abm.detect(np.zeros(shape, np.float32), face_template, **options)


def test_blank_negatives_are_refused(face_template):
    with pytest.raises(ValueError, match="blank"):
        abm.calibrate(face_template, np.zeros((3, 200, 200)))
