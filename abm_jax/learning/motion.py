"""A moving template: the velocity at which a clip's frames, shifted back, share the best sketch."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float

from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.filters import fast_fft_length
from abm_jax.core.poses import Pose
from abm_jax.detection.pyramid import to_photo
from abm_jax.detection.regions import Region, copy_overlap
from abm_jax.detection.results import Detection
from abm_jax.drawable import Drawable
from abm_jax.images import ImagesLike, checked_size, image_list, resize
from abm_jax.learning.framing import carried
from abm_jax.learning.supervised import checked_n_elements, sketch_maps
from abm_jax.learning.training_maps import TrainingMaps
from abm_jax.maps import deform_on
from abm_jax.parallel import thread_map
from abm_jax.progress import progress_bar
from abm_jax.saving import Savable
from abm_jax.template import Template
from abm_jax.video import is_video, video_frames

MAX_FRAMES = 300
MAX_VELOCITIES = 10_000
_WORKING_SIDE_PX = 256
_CELL = 4  # the first guess at the velocity is made on maps this much coarser
_LONGEST_LAG = 32
_STEP_PX = 2  # neighbouring velocities drift this far apart from the middle frame to the last

Velocity = tuple[float, float]


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MovingTemplate(Drawable, Savable):
    """A template that crosses a clip at a constant velocity.

    Attributes:
        template: What moves.
        velocity: (rows, cols) a frame, in the frames' own pixels.
        detections: The template as it deforms in each frame. `center` moves with the velocity.
        velocities, scores: Every velocity that was sketched, and its mean log-likelihood ratio a frame.
    """

    template: Template
    velocity: Velocity
    detections: tuple[Detection, ...]
    velocities: Float[np.ndarray, "tried 2"]
    scores: Float[np.ndarray, " tried"]

    def __post_init__(self) -> None:
        self.velocities.flags.writeable = self.scores.flags.writeable = False

    def __repr__(self) -> str:
        rows, cols = self.velocity
        return f"MovingTemplate({self.template}, velocity=({rows:.2f}, {cols:.2f}))"


def _clip(frames: Any, scale: float | None) -> tuple[Float[np.ndarray, "frames rows cols"], float]:
    """The frames, each shrunk as it arrives, and the factor by which they were."""
    small: list[np.ndarray] = []
    first_shape = None
    for frame in video_frames(frames) if is_video(frames) else image_list(frames):
        first_shape = first_shape or frame.shape
        if frame.shape != first_shape:
            raise ValueError(
                f"frame {len(small)} has the shape {frame.shape}, but the first has {first_shape}; "
                "give the frames of one clip"
            )
        if len(small) == MAX_FRAMES:
            raise ValueError(
                f"a constant velocity suits a short clip, of at most {MAX_FRAMES} frames; "
                "cut one out, as with abm.video_frames(path, start=…, stop=…)"
            )
        scale = scale or max(1.0, max(first_shape) / _WORKING_SIDE_PX)
        small.append(
            resize(frame, (max(round(len(frame) / scale), 1), max(round(frame.shape[1] / scale), 1)))
        )
    if len(small) < 3 or scale is None:
        raise ValueError(f"a moving template needs at least 3 frames, not {len(small)}")
    return np.stack(small), scale


def _guess_velocity(maps: Float[np.ndarray, "frames orientations rows cols"], step: float) -> np.ndarray:
    """The velocity along which the frames correlate best: one FFT screens them all."""
    from scipy import fft, ndimage

    count, _, rows, cols = maps.shape
    rows, cols = rows // _CELL, cols // _CELL
    shape = [fast_fft_length(2 * side) for side in (count, rows, cols)]

    def power(orientation: int) -> np.ndarray:
        cells = maps[:, orientation, : rows * _CELL, : cols * _CELL].reshape(count, rows, _CELL, cols, _CELL)
        coarse = cells.sum(axis=2).sum(axis=3)
        return abs(fft.rfftn(coarse - coarse.mean(), shape)) ** 2

    correlation = fft.fftshift(fft.irfftn(sum(thread_map(power, range(maps.shape[1]))), shape), axes=(1, 2))
    # An object that is in half of the frames crosses the picture in no fewer than those.
    reach = [int(2 * side * _CELL / count / step) for side in (rows, cols)]
    grid = np.mgrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1].reshape(2, -1) * step
    origin = np.array(shape[1:])[:, None] // 2
    total = sum(
        ndimage.map_coordinates(correlation[lag], origin + grid * lag / _CELL, order=1)
        for lag in range(1, min(count, _LONGEST_LAG))
    )
    return grid[:, np.argmax(total)]


def _gains(template: Template) -> Float[np.ndarray, " elements"]:
    """What each element adds to the mean score of the frames that taught it."""
    return template.weights * template.mean_responses - template.log_z


def _box_around(template: Template, size: tuple[int, int] | None) -> Region:
    """The box of `size` that holds most of a template's score, or else the one that holds its strokes."""
    from scipy import signal

    if size is None:
        rows, cols = template.rows.tolist(), template.cols.tolist()
        bounds = Region(min(rows), min(cols), max(rows) + 1, max(cols) + 1)
        return bounds.grown(template.config.filter_radius).clipped_to(Region(0, 0, *template.size))
    gains = np.zeros(template.size)
    np.add.at(gains, (template.rows, template.cols), _gains(template))
    # Favouring the box's middle centres the object where several boxes would hold it.
    held = signal.fftconvolve(gains, np.outer(*(2 + np.hanning(side) for side in size)), mode="valid")
    top, left = divmod(int(held.argmax()), held.shape[1])
    return Region(top, left, top + size[0], left + size[1])


def _checked_velocities(velocities: Any) -> Float[np.ndarray, "velocities 2"]:
    values = np.atleast_2d(np.asarray(velocities, float))
    if values.shape[1:] != (2,) or not 1 <= len(values) <= MAX_VELOCITIES or not (abs(values) < 1e6).all():
        raise ValueError(f"velocities must be 1 to {MAX_VELOCITIES} pairs of (rows, cols) a frame")
    return values


def learn_motion(
    frames: ImagesLike,
    *,
    size: tuple[int, int] | None = None,
    n_elements: int = 20,
    velocities: Any = None,
    still_camera: bool = True,
    scale: float | None = None,
    config: Config = DEFAULT_CONFIG,
    progress: bool = False,
) -> MovingTemplate:
    """Learn what moves through a clip, and its velocity. It must be in view in the middle frame.

    Args:
        frames: A video file, or a folder, list or array of 3 to 300 frames in order.
        size: The template's box; by default just large enough for its elements.
        n_elements: How many strokes.
        velocities: The (rows, cols) a frame to choose among. By default all directions and speeds are
            screened, and the best is refined.
        still_camera: Take each response's mean over time away, which removes whatever stands still.
            Say False if the camera follows the object.
        scale: The factor by which the frames are shrunk; by default, to at most 256 pixels a side.
        config: The filters and the elements' freedom.
        progress: Whether long work shows a bar on the terminal.
    """
    checked_n_elements(n_elements)
    size = None if size is None else checked_size(size)
    given = None if velocities is None else _checked_velocities(velocities)
    if scale is not None and not 0.1 <= scale <= 1000:
        raise ValueError(f"scale must lie from 0.1 to 1000, not {scale}")
    clip, scale = _clip(frames, scale)
    count, shape = len(clip), (clip.shape[1], clip.shape[2])
    if min(shape) <= 2 * config.filter_radius or (size and (size[0] > shape[0] or size[1] > shape[1])):
        raise ValueError(
            f"at scale {scale:g} the frames are {shape[0]}×{shape[1]}, smaller than the filters or the "
            "template; give a smaller scale or size"
        )
    maps = TrainingMaps.from_images(clip, config, progress=progress).sum1
    if still_camera:
        np.maximum(np.subtract(maps, maps.mean(axis=0), out=maps), 0, out=maps)
        if maps.max() < 1e-3:
            raise ValueError("nothing moves in these frames; for a still object, use abm.learn")

    whole, times = Region(0, 0, *shape), np.arange(count) - (count - 1) / 2
    shifted = TrainingMaps(count, shape, config)

    def shifts(velocity: Velocity) -> np.ndarray:
        return np.floor(np.outer(times, velocity) + 0.5).astype(int)

    def sketch_at(velocity: Velocity, allowed: np.ndarray | None = None) -> Template:
        shifted.sum1[:] = 0
        for source, target, shift in zip(maps, shifted.sum1, shifts(velocity), strict=True):
            copy_overlap(source, whole, target, Region(*np.add(whole, np.tile(shift, 2))))
        return sketch_maps(shifted, np.ones(count), n_elements, allowed=allowed)

    scores: dict[Velocity, float] = {}

    def best_of(candidates: np.ndarray) -> Velocity:
        new = [pair for pair in map(tuple, (candidates.round(9) + 0.0).tolist()) if pair not in scores]
        with progress_bar(len(new), "sketching", "velocity", shown=progress) as bar:
            for velocity in new:
                scores[velocity] = float(_gains(sketch_at(velocity)).sum())
                bar.update()
        return max(scores, key=scores.__getitem__)

    if given is None:
        step = _STEP_PX / times[-1]
        around = step * np.array([[0, 0], [0, 1], [0, -1], [1, 0], [-1, 0]])
        velocity = best_of(_guess_velocity(maps, step) + around)
        while (better := best_of(velocity + around)) != velocity:
            velocity = better
    else:
        velocity = best_of(given / scale)

    box = _box_around(sketch_at(velocity), size)
    allowed = np.zeros(shape, bool)
    allowed[box.index_in(whole)] = True
    template = sketch_at(velocity, allowed)
    template = template.replace(rows=template.rows - box.top, cols=template.cols - box.left, size=box.shape)
    centers = to_photo(shifts(velocity) + (np.add(box[:2], box[2:]) - 1) / 2, scale)
    found = [
        carried(deform_on(frame[box.index_in(whole)], template), center, Pose(scale), box.shape)
        for frame, center in zip(shifted.sum1, centers, strict=True)
    ]
    return MovingTemplate(
        template=template,
        velocity=(velocity[0] * scale, velocity[1] * scale),
        detections=tuple(found),
        velocities=np.array(list(scores)) * scale,
        scores=np.array(list(scores.values())),
    )
