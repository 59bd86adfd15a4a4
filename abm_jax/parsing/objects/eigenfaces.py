"""Probabilistic PCA of small windows, once their lighting is taken out."""

import dataclasses

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from abm_jax.soundness import Sound, require

SIDE_PX = 20
N_COMPONENTS = 160
LIGHTING_SIGMA_PX = 2.5

_BLUR = ndimage.gaussian_filter(np.eye(SIDE_PX, dtype=np.float32), (LIGHTING_SIGMA_PX, 0))
_DEGREES_OF_FREEDOM = 20  # Student's tails forgive a beard or glasses

Windows = Float[np.ndarray, "*windows 20 20"]
Vectors = Float[np.ndarray, "*windows 400"]


def _moments(patches: Windows) -> tuple[np.ndarray, np.ndarray]:
    return patches.mean(axis=(-2, -1), keepdims=True), patches.std(axis=(-2, -1), keepdims=True) + 0.01


def unlit(patches: Windows) -> tuple[Vectors, Windows, Windows]:
    """The pattern, and the smooth lighting for which window = brightness + contrast × pattern."""
    brightness = _BLUR @ patches @ _BLUR.T
    detail = patches - brightness
    contrast = np.sqrt(_BLUR @ detail**2 @ _BLUR.T + 0.03 * _moments(patches)[1] ** 2)
    mean, spread = _moments(detail / contrast)
    pattern = (detail / contrast - mean) / spread
    return pattern.reshape(*patches.shape[:-2], -1), brightness + mean * contrast, spread * contrast


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Eigenspace(Sound):
    """A mean, principal components with their variances, falling, and the variance in other directions."""

    mean: Float[np.ndarray, " 400"]
    components: Float[np.ndarray, "components 400"]
    variances: Float[np.ndarray, " components"]
    noise: float

    @classmethod
    def fit(cls, patterns: Vectors) -> "Eigenspace":
        """The maximum-likelihood model of Tipping and Bishop."""
        mean = patterns.mean(axis=0)
        variances, directions = np.linalg.eigh((patterns - mean).T @ (patterns - mean) / len(patterns))
        variances = np.maximum(variances[::-1], 1e-3)
        components = np.ascontiguousarray(directions.T[::-1][:N_COMPONENTS])
        return cls(mean, components, variances[:N_COMPONENTS], float(variances[N_COMPONENTS:].mean()))

    def check_relations(self) -> None:
        require(len(self.components) == N_COMPONENTS, f"an eigenspace must have {N_COMPONENTS} components")
        require(np.append(self.variances, self.noise) > 0, "an eigenspace's variances must be above 0")

    def __repr__(self) -> str:
        return f"Eigenspace({len(self.components)} components)"

    def coefficients(self, patterns: Vectors) -> Float[np.ndarray, "*windows components"]:
        """The patterns along each component."""
        return (patterns - self.mean) @ self.components.T

    def log_density(self, patterns: Vectors, count: int) -> Float[np.ndarray, "*windows"]:
        """Under Student's t with the first `count` components, up to a constant."""
        size, variances = len(self.mean), self.variances[:count]
        noise = (self.variances[count:].sum() + (size - len(self.variances)) * self.noise) / (size - count)
        squares = ((patterns - self.mean) @ self.components[:count].T) ** 2
        beyond = ((patterns - self.mean) ** 2).sum(axis=-1) - squares.sum(axis=-1)
        distance = (squares / variances).sum(axis=-1) + beyond / noise
        log_volume = np.log(variances).sum() + (size - count) * np.log(noise)
        return -(log_volume + (_DEGREES_OF_FREEDOM + size) * np.log1p(distance / _DEGREES_OF_FREEDOM)) / 2
