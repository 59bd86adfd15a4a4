"""The paper's variants of the model: other transforms of the response, normalisations and scores.

`response_maps` filters aligned crops once. Every variant is then a transform of those maps:

    raw = response_maps(images)
    maps = raw.threshold(16)
    scores = maps[:43].correlate(40).score(maps)
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from abm_jax.core import filters
from abm_jax.core.background import Background, fit_weights, histogram
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.pooling import trace_back
from abm_jax.drawable import Drawable
from abm_jax.images import ImagesLike, load_images, resize
from abm_jax.learning.adaptive import own_background, score_against
from abm_jax.learning.correlation import correlate_maps, score_maps, square_roots
from abm_jax.learning.supervised import checked_n_elements
from abm_jax.learning.training_maps import MAX_MAP_BYTES, TrainingMaps
from abm_jax.parallel import aligned_zeros, thread_map
from abm_jax.photographs import background_photographs
from abm_jax.template import Template

_CROPS_PER_PHOTO = 12
_SAMPLES_PER_CROP = 4096
_WHITENING_KNOTS = 1024


@jax.jit
def _window_normalised(image: Float[np.ndarray, "rows cols"], config: Config) -> Array:
    energy = filters.gabor_energy(image, config)
    return energy * filters.inverse_normaliser(energy.mean().reshape(1, 1), 0.0, config)


_NORMALISED = {"local": filters.normalised_energy, "window": _window_normalised}
_saturate = jax.jit(filters.saturate)


@jax.jit
def _look_up(values: Array, table: Float[np.ndarray, " knots"], top: float) -> Array:
    """A table with knots evenly spaced in √value from 0 to `top`, which needs no search."""
    position = jnp.sqrt(jnp.minimum(values / top, 1)) * (len(table) - 1)
    return jax.scipy.ndimage.map_coordinates(table, [position], order=1, mode="nearest")


def map_each(function: Callable[[Any], Any], items: np.ndarray) -> np.ndarray:
    """`function` of each item, on all cores, written straight into one array."""
    first = np.asarray(function(items[0]))
    if len(items) * first.nbytes > MAX_MAP_BYTES:
        raise ValueError(f"the maps would pass the limit of {MAX_MAP_BYTES >> 30} GiB; give a smaller size")
    results = aligned_zeros((len(items), *first.shape))
    results[0] = first
    thread_map(lambda index: np.copyto(results[index], function(items[index])), range(1, len(items)))
    return results


@functools.lru_cache(maxsize=16)
def _natural_responses(size: tuple[int, int], config: Config, normalisation: str) -> np.ndarray:
    """A sample of r from crops of the bundled photographs, treated just as the crops to be scored are."""
    rng, crops = np.random.default_rng(0), []
    for photo in background_photographs():
        zoom = max(1.0, *np.divide(size, photo.shape))
        photo = resize(photo, np.ceil(zoom * np.array(photo.shape)).astype(int))
        corners = rng.integers(np.subtract(photo.shape, size) + 1, size=(_CROPS_PER_PHOTO, 2))
        crops += [photo[top : top + size[0], left : left + size[1]] for top, left in corners]
    picked = rng.integers(config.n_orientations * size[0] * size[1], size=_SAMPLES_PER_CROP)
    normalised = _NORMALISED[normalisation]
    return map_each(lambda crop: np.ravel(normalised(crop, config))[picked], np.array(crops)).ravel()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ResponseMaps:
    """The responses of aligned crops under some transform. Indexing selects images.

    Attributes:
        values: The maps, which take the place of SUM1.
        natural: A sample of the same responses on natural photographs, which stands for q.
        config: The filters and the elements' freedom. Its saturation plays no part.
        recipe: The normalisation and the transforms so far, in words.
    """

    values: Float[np.ndarray, "images orientations rows cols"]
    natural: Float[np.ndarray, " samples"]
    config: Config
    recipe: str

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: Any) -> "ResponseMaps":
        return dataclasses.replace(self, values=self.values[np.atleast_1d(np.arange(len(self))[which])])

    def __repr__(self) -> str:
        return f"ResponseMaps({len(self)} images, {self.recipe})"

    def _transformed(self, name: str, transform: Callable[[Any], Any]) -> "ResponseMaps":
        natural = np.asarray(transform(self.natural))
        return ResponseMaps(map_each(transform, self.values), natural, self.config, f"{self.recipe}, {name}")

    def sigmoid(self, saturation: float = DEFAULT_CONFIG.saturation) -> "ResponseMaps":
        """h = ξ·tanh(r/ξ), the transform of SUM1."""
        level = self.config.replace(saturation=saturation).saturation
        return self._transformed(f"sigmoid {level:g}", lambda values: _saturate(values, level))

    def threshold(self, ceiling: float = 16.0) -> "ResponseMaps":
        """h = min(r, ceiling)."""
        if not ceiling > 0:
            raise ValueError(f"ceiling must be above 0, not {ceiling}")
        return self._transformed(f"threshold {ceiling:g}", lambda values: np.minimum(values, float(ceiling)))

    def whitened(self) -> "ResponseMaps":
        """h = −log P(R > r) on natural photographs, on which h is then exponential with mean 1."""
        ordered = np.sort(self.natural)
        knots = np.linspace(0, 1, _WHITENING_KNOTS) ** 2 * ordered[-1]
        # The greatest sample counts itself, which bounds h by the log of the number of samples.
        as_great = np.maximum(len(ordered) - np.searchsorted(ordered, knots), 1)
        table = np.log(len(ordered) / as_great).astype(np.float32)
        return self._transformed("whitened", lambda values: _look_up(values, table, ordered[-1]))

    def _training_maps(self) -> TrainingMaps:
        maps = TrainingMaps(len(self), (self.values.shape[2], self.values.shape[3]), self.config)
        maps.sum1[:] = self.values
        return maps

    def learn(self, n_elements: int = 50) -> "Variant":
        """The template that maximises the likelihood ratio of these maps against natural photographs."""
        # The two scores select alike, each on its own maps; only the weights differ.
        selected = correlate_maps(self._training_maps(), np.ones(len(self)), _checked_count(n_elements))
        background = Background(*map(np.asarray, histogram(self.natural, self.natural.max())))
        weights, log_z = fit_weights(background, selected.mean_responses)
        return Variant(selected.replace(weights=weights, log_z=log_z), self.recipe, correlation=False)

    def correlate(self, n_elements: int = 50) -> "Variant":
        """The template that maximises the active correlation with these maps."""
        roots = square_roots(self._training_maps())
        template = correlate_maps(roots, np.ones(len(self)), _checked_count(n_elements))
        return Variant(template, self.recipe, correlation=True)

    @functools.cached_property
    def own_backgrounds(self) -> list[Background]:
        """Each image's adaptive background."""
        ceiling = float(max(self.values.max(), self.natural.max()))
        return thread_map(lambda maps: own_background(maps, ceiling), self.values)


def _checked_count(n_elements: Any) -> int:
    count = checked_n_elements(n_elements)
    if count == "auto":
        raise ValueError('only abm.learn knows n_elements="auto"; give a number')
    return count


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Variant(Drawable):
    """A template whose weights hold for one recipe of `ResponseMaps` alone, and so not for `abm.detect`."""

    template: Template
    recipe: str
    correlation: bool

    def score(
        self, maps: ResponseMaps, *, adaptive: bool = False, per_orientation: bool = True
    ) -> Float[np.ndarray, " images"]:
        """Each image's log-likelihood ratio or active correlation. For the options, see `adaptive_score`."""
        template = self.template
        if (maps.recipe, maps.config, maps.values.shape[2:]) != (self.recipe, template.config, template.size):
            raise ValueError(
                f"the template needs maps of {template.size} made by '{self.recipe}' with {template.config}, "
                f"not of {maps.values.shape[2:]} by '{maps.recipe}' with {maps.config}"
            )
        if self.correlation:
            if adaptive:
                raise ValueError("active correlation has no background to adapt; use learn, not correlate")
            return np.sqrt(trace_back(maps.values, template.elements, maps.config)[1]) @ template.weights
        if adaptive:
            score = functools.partial(score_against, template=template, per_orientation=per_orientation)
            return np.array(list(map(score, maps.values, maps.own_backgrounds)))
        return score_maps(maps.values, template)

    def __repr__(self) -> str:
        score = "active correlation" if self.correlation else "likelihood ratio"
        return f"Variant({len(self.template)} elements, {self.recipe}, {score})"


def response_maps(
    images: ImagesLike,
    *,
    config: Config = DEFAULT_CONFIG,
    normalisation: Literal["local", "window"] = "local",
    size: tuple[int, int] | None = None,
) -> ResponseMaps:
    """The response r of aligned crops: Gabor energy over its mean, before any transform.

    The mean is "local", as in SUM1, or over the template's whole "window", as in the journal paper.
    """
    if normalisation not in _NORMALISED:
        raise ValueError(f'normalisation must be "local" or "window", not {normalisation!r}')
    crops = load_images(images, size=size)
    values = map_each(lambda crop: _NORMALISED[normalisation](crop, config), crops)
    return ResponseMaps(
        values, _natural_responses(crops.shape[1:], config, normalisation), config, normalisation
    )
