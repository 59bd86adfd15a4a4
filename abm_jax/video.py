"""Frames from a video file."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from abm_jax.image_files import IMAGE_SUFFIXES, PathLike
from abm_jax.images import Grey, load_image


def is_video(source: object) -> bool:
    """Whether this is the path of one file that may hold several frames."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    return path.is_file() and path.suffix.lower() not in IMAGE_SUFFIXES - {".gif"}


def video_frames(path: PathLike, *, start: int = 0, stop: int | None = None) -> Iterator[Grey]:
    """The frames `start:stop` of a video or animated GIF, upright and grey, one at a time."""
    try:
        import av
    except ImportError:
        raise ValueError(f"to read the video {path}, pip install 'abm-jax[video]'") from None
    with Path(path).expanduser().open("rb") as file:
        try:
            with av.open(file, mode="r") as video:
                if not video.streams.video:
                    raise ValueError(f"{path} holds no pictures")
                for frame in itertools.islice(video.decode(video=0), start, stop):
                    yield load_image(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))
        except av.FFmpegError as error:
            raise ValueError(f"cannot read {path} as a video: {error.strerror}") from error
