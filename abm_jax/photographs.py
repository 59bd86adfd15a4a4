"""The free photographs that come with scikit-image and scikit-learn, as the default background."""

import functools
import importlib.util
from pathlib import Path

from abm_jax.images import Grey, load_image
from abm_jax.parallel import thread_map

# Natural scenes and objects. The astronaut is left out: the demo searches it.
_FILES = {
    "skimage": [
        "data/camera.png",
        "data/chelsea.png",
        "data/coffee.png",
        "data/motorcycle_left.png",
        "data/rocket.jpg",
    ],
    "sklearn": ["datasets/images/china.jpg", "datasets/images/flower.jpg"],
}


def _folder(package: str) -> Path:
    """Where a package lies. Importing scikit-learn to ask would take a second."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"the background photographs come with {package}, which is not installed")
    return Path(spec.origin).parent


def _load(files: dict[str, list[str]]) -> tuple[Grey, ...]:
    paths = [_folder(package) / name for package, names in files.items() for name in names]
    return tuple(thread_map(load_image, paths))


@functools.cache
def background_photographs() -> tuple[Grey, ...]:
    """Seven grey photographs, 1.8 megapixels in all."""
    return _load(_FILES)


@functools.cache
def texture_photographs() -> tuple[Grey, ...]:
    """Brick, grass and gravel. The other photographs alone are smoother than scenes outdoors are."""
    return _load({"skimage": ["data/brick.png", "data/grass.png", "data/gravel.png"]})
