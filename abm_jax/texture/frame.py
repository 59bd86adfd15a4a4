"""FRAME: the Markov random field of greatest entropy whose filter histograms are a texture's."""

import dataclasses
import functools

import jax
import numpy as np
from jaxtyping import Float
from scipy import fft

from abm_jax.core.config import Config
from abm_jax.core.filters import gabor_bank
from abm_jax.drawable import Drawable
from abm_jax.images import Grey, ImageLike, checked_size, load_image
from abm_jax.learning.engine import checked_count
from abm_jax.parallel import round_up
from abm_jax.progress import progress_bar
from abm_jax.saving import Savable
from abm_jax.soundness import Sound, require
from abm_jax.texture import banks, langevin
from abm_jax.texture.langevin import N_BINS, Field

MIN_SIDE_PX, MAX_SIDE_PX = 32, 1024
_RADIUS_PX = 12
_MEASURED_PX = 256  # of a larger texture, the middle is enough for its histograms
_RATE, _TETHER = 0.03, 6.0
_FILTER_BUCKET = 4


@functools.cache
def candidate_filters() -> dict[str, Float[np.ndarray, "side side"]]:
    """The filters on offer, by name: intensity, differences, Laplacians, and the active basis's Gabors."""
    margin = banks.RADIUS_PX - _RADIUS_PX
    found = {
        "intensity": np.array([[1.0]]),
        "difference down": np.array([[0, 0, 0], [0, -1.0, 0], [0, 1, 0]]),
        "difference across": np.array([[0, 0, 0], [0, -1.0, 1], [0, 0, 0]]),
    }
    for sigma in (0.7, 1.4, 2.8):
        kernel = banks.laplacian(sigma)[margin:-margin, margin:-margin]
        found[f"Laplacian {sigma}"] = kernel - kernel.mean()
    for scale in (0.35, 0.6, 1.0):
        for turn, pair in enumerate(gabor_bank(Config(scale=scale, n_orientations=6))):
            found |= {f"cosine {scale}, {30 * turn}°": pair.real, f"sine {scale}, {30 * turn}°": pair.imag}
    return {name: np.pad(kernel, _RADIUS_PX - len(kernel) // 2) for name, kernel in found.items()}


def _spectra(kernels: Float[np.ndarray, "filters side side"], size: tuple[int, ...]) -> np.ndarray:
    return fft.rfft2(kernels.astype(np.float32), size)


def _torus_responses(image: Grey, kernels: Float[np.ndarray, "filters side side"]) -> np.ndarray:
    """The first `side` − 1 rows and columns are those where a filter wraps around the image."""
    return fft.irfft2(fft.rfft2(image) * _spectra(kernels, image.shape), image.shape)


def _torus_histograms(image: Grey, kernels: Float[np.ndarray, "filters side side"]) -> np.ndarray:
    return np.asarray(langevin.soft_histograms(_torus_responses(image, kernels)))


def _run(
    image: Grey, field: Field, observed: np.ndarray, n_steps: int, seed: int, *, rate: float, tether: float
) -> tuple[Grey, np.ndarray]:
    """`langevin.run`, with filters of zeros added so that several counts share one program."""

    def padded(values: np.ndarray) -> np.ndarray:
        spare = round_up(len(values), _FILTER_BUCKET) - len(values)
        return np.pad(values, [(0, spare)] + [(0, 0)] * (values.ndim - 1))

    settings = np.float32(rate), np.float32(tether), np.int32(n_steps), jax.random.key(seed)
    image, weights = langevin.run(image, *jax.tree.map(padded, (field, observed)), *settings)
    return np.asarray(image), np.asarray(weights)[: len(observed)]


def _calmed(image: Grey, kernels: np.ndarray, n_known: int) -> Grey:
    """An image of the first `n_known` filters, changed as the rest would change it if all were Gaussian.

    A chain that starts with responses far out of range would spend its steps on coming back.
    """
    powers = abs(_spectra(kernels, image.shape)) ** 2
    gain = np.sqrt(langevin.precision(powers[:n_known]) / langevin.precision(powers))
    return fft.irfft2(fft.rfft2(image) * gain, image.shape)


def _noise(size: tuple[int, ...], rng: np.random.Generator) -> Grey:
    return langevin.REFERENCE_DEVIATION * rng.standard_normal(size, np.float32)


def _checked_size(size: tuple[int, int]) -> tuple[int, int]:
    if not MIN_SIDE_PX <= min(size := checked_size(size)) <= max(size) <= MAX_SIDE_PX:
        raise ValueError(f"each side of size must be from {MIN_SIDE_PX} to {MAX_SIDE_PX}, not {size}")
    return size


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Frame(Drawable, Savable, Sound):
    """A texture model p(I) ∝ exp(−Σ_k ⟨λ_k, H_k(I)⟩) q(I), where q is white noise.

    Attributes:
        names, kernels: The filters in the order of selection, scaled to the texture.
        weights: λ, for each filter and bin.
        observed: The texture's histograms.
        stages: The chain's image with the first 0, 1, 2 … filters. Each tiles without a seam.
        errors: For each stage and each of `candidate_filters`, the share of the histogram that is misplaced.
        mean, deviation, grey_range: The texture's grey levels. Images are clipped to the range.
    """

    names: tuple[str, ...]
    kernels: Float[np.ndarray, "filters side side"]
    weights: Float[np.ndarray, "filters bins"]
    observed: Float[np.ndarray, "filters bins"]
    stages: Float[np.ndarray, "stages rows cols"]
    errors: Float[np.ndarray, "stages candidates"]
    mean: float
    deviation: float
    grey_range: tuple[float, float]

    def __post_init__(self) -> None:
        for values in (self.kernels, self.weights, self.observed, self.stages, self.errors):
            values.flags.writeable = False

    def check_relations(self) -> None:
        require(
            len(self.stages) == len(self.names) + 1 == len(self.kernels) + 1,
            "each filter needs a name and a stage",
        )
        require(self.weights.shape[1] == N_BINS, f"a histogram must have {N_BINS} bins")
        require(self.deviation > 0, "the deviation must be above 0")

    def __repr__(self) -> str:
        return f"Frame({len(self.names)} filters, histograms off by {self.errors[-1].mean():.1%})"

    def histograms(self, image: ImageLike) -> Float[np.ndarray, "filters bins"]:
        """The histograms of the model's filters on an image that tiles, to hold against `observed`."""
        grey = load_image(image)
        _checked_size((grey.shape[0], grey.shape[1]))
        return _torus_histograms((grey - self.mean) / self.deviation, self.kernels)

    def sample(
        self,
        size: tuple[int, int] | None = None,
        *,
        n_steps: int = 1000,
        tethered: bool = True,
        seed: int = 0,
    ) -> Grey:
        """A new image that tiles without a seam, by a chain that starts from noise, with λ fixed.

        Unless it is `tethered` by a penalty on its histograms' error, the chain follows λ alone, and may
        settle in a phase with other histograms.
        """
        checked_count(n_steps, "n_steps", 1, 100_000)
        shape, rng = (
            self.stages.shape[1:] if size is None else _checked_size(size),
            np.random.default_rng(seed),
        )
        start, field = (
            _calmed(_noise(shape, rng), self.kernels, 0),
            Field(_spectra(self.kernels, shape), self.weights),
        )
        image, _ = _run(
            start, field, self.observed, n_steps, int(rng.integers(2**31)), rate=0, tether=_TETHER * tethered
        )
        return (self.mean + self.deviation * image).clip(*self.grey_range)


def _measured(texture: ImageLike) -> Grey:
    grey = load_image(texture)
    if min(grey.shape) < MIN_SIDE_PX:
        raise ValueError(
            f"the texture is {grey.shape[0]}×{grey.shape[1]}; FRAME needs {MIN_SIDE_PX} pixels a side"
        )
    top, left = (max(side - _MEASURED_PX, 0) // 2 for side in grey.shape)
    grey = grey[top : top + _MEASURED_PX, left : left + _MEASURED_PX]
    if not np.ptp(grey):
        raise ValueError("the texture is flat: there is nothing to model")
    return grey


def learn_frame(
    texture: ImageLike,
    *,
    n_filters: int = 12,
    size: tuple[int, int] = (64, 64),
    n_steps: int = 250,
    seed: int = 0,
    progress: bool = False,
) -> Frame:
    """Fit FRAME by filter pursuit: add the filter whose histogram the model gets most wrong, and refit λ.

    Args:
        texture: A grey texture, whose features should be no larger than the filters: about 20 pixels.
        n_filters: How many to select. The first is always the intensity.
        size: Of the image that is sampled while learning.
        n_steps: Langevin steps after each new filter.
        seed: The same seed gives the same model.
        progress: Whether long work shows a bar on the terminal.
    """
    names, kernels = list(candidate_filters()), np.array(list(candidate_filters().values()))
    checked_count(n_filters, "n_filters", 1, len(names))
    checked_count(n_steps, "n_steps", 1, 100_000)
    grey, rng = _measured(texture), np.random.default_rng(seed)
    mean, deviation = float(grey.mean(dtype=float)), float(grey.std(dtype=float))
    responses = _torus_responses((grey - mean) / deviation, kernels)[:, 2 * _RADIUS_PX :, 2 * _RADIUS_PX :]
    # Stripes leave some filters silent, and those must not become infinitely sharp.
    spreads = np.maximum(np.sqrt((responses**2).mean(axis=(1, 2), keepdims=True)), 0.02)
    kernels = (kernels / spreads).astype(np.float32)
    observed = np.asarray(langevin.soft_histograms(responses / spreads))

    def misplaced(image: Grey) -> np.ndarray:
        return abs(_torus_histograms(image, kernels) - observed).sum(axis=1) / 2

    stages = [_noise(_checked_size(size), rng)]
    errors, weights = [misplaced(stages[0])], np.zeros((0, N_BINS), np.float32)
    chosen: list[int] = []
    with progress_bar(n_filters, "pursuing", "filter", shown=progress) as bar:
        for _ in range(n_filters):
            worst = next(int(index) for index in np.argsort(-errors[-1]) if index not in chosen)
            chosen.append(worst if chosen else names.index("intensity"))
            image, weights = (
                _calmed(stages[-1], kernels[chosen], len(weights)),
                np.pad(weights, [(0, 1), (0, 0)]),
            )
            # The last λ is kept, so it gets a second, slower round in which to settle.
            for rate in [_RATE, _RATE / 3][: 1 + (len(chosen) == n_filters)]:
                field, draw = Field(_spectra(kernels[chosen], image.shape), weights), int(rng.integers(2**31))
                image, weights = _run(
                    image, field, observed[chosen], n_steps, draw, rate=rate, tether=_TETHER
                )
            stages.append(image)
            errors.append(misplaced(image))
            bar.update()
    return Frame(
        names=tuple(names[index] for index in chosen),
        kernels=kernels[chosen],
        weights=weights,
        observed=observed[chosen],
        stages=(mean + deviation * np.array(stages)).clip(grey.min(), grey.max()),
        errors=np.array(errors),
        mean=mean,
        deviation=deviation,
        grey_range=(float(grey.min()), float(grey.max())),
    )
