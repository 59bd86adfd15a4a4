import numpy as np
import pytest

import abm_jax as abm
from abm_jax import datasets, plot

VELOCITY = (-1.0, 4.0)


@pytest.fixture(scope="module")
def clip():
    return datasets.shape_clip("duck", velocity=VELOCITY, n_frames=12, size=(80, 120), frame_px=56)


@pytest.fixture(scope="module")
def moving(clip):
    return abm.learn_motion(clip)


def test_velocity_and_place_are_found(clip, moving):
    np.testing.assert_allclose(moving.velocity, VELOCITY, atol=0.3)
    for found, mask in zip(moving.detections, clip.masks, strict=True):
        strokes = np.column_stack([found.elements.rows, found.elements.cols])
        distances = np.linalg.norm(strokes[:, None] - np.argwhere(mask), axis=2).min(axis=1)
        assert np.mean(distances < 4) > 0.9


def test_shrunk_frames_give_results_in_their_own_pixels(clip, moving):
    large = [abm.images.resize(frame, (160, 240)) for frame in clip]
    result = abm.learn_motion(large, scale=2, size=(60, 60), velocities=[(0, 0), (-2, 8), (2, -8)])
    assert result.velocity == (-2, 8) and result.template.size == (60, 60)
    assert result.scores[1] > 3 * max(result.scores[0], result.scores[2])
    np.testing.assert_allclose(
        result.detections[0].center, 2 * np.add(clip.poses[0][0].center, 0.25), atol=12
    )


def test_a_still_background_wins_unless_it_is_removed(clip):
    options = {"velocities": [(0, 0), VELOCITY], "n_elements": 60}
    assert abm.learn_motion(clip, **options).velocity == VELOCITY
    assert abm.learn_motion(clip, still_camera=False, **options).velocity == (0, 0)


def test_a_video_file_gives_what_its_frames_give(clip, moving, tmp_path):
    av = pytest.importorskip("av")
    with av.open(tmp_path / "duck.mkv", "w") as video:
        stream = video.add_stream("ffv1", width=120, height=80, pix_fmt="gray")
        for frame in clip:
            video.mux(
                stream.encode(av.VideoFrame.from_ndarray((255 * frame).round().astype(np.uint8), "gray"))
            )
        video.mux(stream.encode())
    np.testing.assert_allclose(
        list(abm.video_frames(tmp_path / "duck.mkv", start=2, stop=4)), clip[2:4].images, atol=0.01
    )
    np.testing.assert_allclose(abm.learn_motion(tmp_path / "duck.mkv").velocity, VELOCITY, atol=0.3)
    (tmp_path / "broken.mp4").write_text("no video")
    with pytest.raises(ValueError, match=r"cannot read .*broken\.mp4 as a video"):
        abm.learn_motion(tmp_path / "broken.mp4")


def test_it_saves_and_draws(clip, moving, tmp_path):
    moving.save(tmp_path / "duck.npz")
    loaded = abm.load(tmp_path / "duck.npz")
    assert plot.png_bytes(loaded.figure()) == plot.png_bytes(moving.figure())
    assert plot.located(clip, loaded, max_images=3).axes[-1].get_title() == "frame 11"


@pytest.mark.parametrize(
    ("choose", "options", "message"),
    [
        (lambda frames: frames[:2], {}, "at least 3 frames"),
        (lambda frames: [frames[0]] * 12, {}, "nothing moves"),
        (lambda frames: [*frames, frames[0][1:]], {}, "frame 12 has the shape"),
        (lambda frames: [frames[0]] * 301, {}, "at most 300 frames"),
        (list, {"velocities": [1, 2, 3]}, "pairs"),
        (list, {"size": (90, 90)}, "smaller than"),
    ],
)
def test_what_is_no_clip_is_refused(clip, choose, options, message):
    with pytest.raises(ValueError, match=message):
        abm.learn_motion(choose(clip), **options)
