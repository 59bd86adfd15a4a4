"""Faces: a PCA pattern under smooth lighting, in a square from the eyebrows to the chin."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from abm_jax.images import Grey
from abm_jax.parsing.candidates import Candidate, gaussian_cost, parameter_cost
from abm_jax.parsing.objects import cascade, windows
from abm_jax.parsing.objects.cascade import Window
from abm_jax.parsing.objects.eigenfaces import LIGHTING_SIGMA_PX, N_COMPONENTS, SIDE_PX, Eigenspace, unlit
from abm_jax.parsing.objects.model import ObjectModel, noise_cost, pixel_box
from abm_jax.parsing.picture import Picture
from abm_jax.soundness import require

SIZE = (SIDE_PX, SIDE_PX)

# Shifts down and across in windows, scales, and anticlockwise turns in radians
_SHIFTS = (-0.04, 0, 0.04)
_POSES = np.array(
    list(itertools.product(_SHIFTS, _SHIFTS, (0.86, 0.98, 1.1), np.radians([-16, -8, 0, 8, 16])))
)
_COMPONENT_COUNTS = (10, 20, 40, 80, N_COMPONENTS)
_COARSE_AND_FINE = (40, N_COMPONENTS)
_MOST_HIDDEN = 0.25  # faces that touch both live; with more in common they are rivals
_N_LIGHTING_PARAMETERS = 2 * SIDE_PX**2 / (4 * math.pi * LIGHTING_SIGMA_PX**2)
# Pixels are not independent, so the likelihood ratio is tempered. It counts so many nats for each standard
# deviation that it has on look-alikes, and gives even odds so many of those above their mean.
_NATS_PER_DEVIATION, _EVEN_DEVIATIONS = 2.5, 3.5


@functools.cache
def _sample_points() -> Float[np.ndarray, "2 poses 20 20"]:
    """Where each pose puts the window's pixels in an example. Points are col + i row."""
    steps = (np.arange(SIDE_PX) + 0.5) / SIDE_PX - 0.5
    down, across, scale, angle = _POSES.T[..., None, None]
    points = (steps + 1j * steps[:, None]) * scale * np.exp(-1j * angle) + across + 1j * down
    return SIDE_PX * (2 * np.array([points.imag, points.real]) + cascade.CONTEXT) - 0.5


def posed(example: Grey) -> Float[np.ndarray, "poses 20 20"]:
    """The window of an example in every pose."""
    return ndimage.map_coordinates(
        ndimage.gaussian_filter(example, 0.5), _sample_points(), order=1, mode="nearest"
    )


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FaceModel(ObjectModel):
    """Finds and explains upright faces seen from the front. It comes from `train_faces`.

    Attributes:
        faces, look_alikes: PCA of faces, and of AdaBoost's false alarms.
        ratio_mean, ratio_spread: Of their log-likelihood ratio, on new false alarms.
    """

    faces: Eigenspace
    look_alikes: Eigenspace
    ratio_mean: float = 0.0
    ratio_spread: float = 25.0

    def check_relations(self) -> None:
        require(self.cascade.size == SIZE, f"the window of a face must be {SIZE}")
        require(self.ratio_spread > 0, "ratio_spread must be above 0")

    def log_ratios(self, patches: Float[np.ndarray, "*windows 20 20"]) -> Float[np.ndarray, "*windows"]:
        """How much likelier each window is as a face than as a look-alike."""
        patterns = unlit(patches)[0]
        ratios = [
            self.faces.log_density(patterns, n) - self.look_alikes.log_density(patterns, n)
            for n in _COARSE_AND_FINE
        ]
        return np.mean(ratios, axis=0)

    def explain(self, picture: Picture, found: Sequence[Window]) -> list[Candidate]:
        """A face for each window, in its likeliest pose."""
        photo, claimed, candidates = picture.grey / 255, np.zeros(picture.shape, bool), []
        for window in found:
            candidates.append(face := self._candidate(photo, window, claimed))
            claimed[face.window] |= face.mask & (face.over_clutter > 0)
        return candidates

    def _candidate(self, photo: Grey, window: Window, claimed: np.ndarray) -> Candidate:
        patches = posed(cascade.example(photo, window.box, SIZE))
        ratios = self.log_ratios(patches)
        (down, across, scale, angle), patch = _POSES[ratios.argmax()], patches[ratios.argmax()]
        height = window.box[2] - window.box[0]
        frame = windows.grown(window.box, scale) + height * np.array([down, across] * 2)
        (row, col), side = (frame[:2] + frame[2:]) / 2, scale * height
        top, left, bottom, right = box = pixel_box(frame, photo.shape)
        rows, cols = np.ogrid[top:bottom, left:right]
        points = (cols + 0.5 - col + 1j * (rows + 0.5 - row)) * np.exp(1j * angle) / side
        mask = abs(points.real) ** 3 + abs(points.imag) ** 3 <= 0.5**3
        if (behind := claimed[top:bottom, left:right])[mask].mean() < _MOST_HIDDEN:
            mask &= ~behind
        pixels, at = (
            255 * photo[top:bottom, left:right],
            SIDE_PX * (np.array([points.imag, points.real]) + 0.5) - 0.5,
        )

        pattern, brightness, contrast = unlit(patch)
        coefficients, fits = self.faces.coefficients(pattern), []
        for count in _COMPONENT_COUNTS:  # a small face cannot pay for many
            used, variances = coefficients[:count], self.faces.variances[:count]
            face = brightness + contrast * (self.faces.mean + used @ self.faces.components[:count]).reshape(
                SIZE
            )
            rendering = 255 * ndimage.map_coordinates(face, at, order=2, mode="nearest").clip(0, 1)
            residuals = (pixels - rendering)[mask]
            precision = (255 * contrast.mean() * side / SIDE_PX) ** 2 / (np.mean(residuals**2) + 1)
            prior = float(np.sum(used**2 / variances + np.log1p(variances * precision)) / 2)
            fits.append((gaussian_cost(residuals), prior, rendering, used / np.sqrt(variances)))
        _, prior, rendering, whitened = min(fits, key=lambda fit: fit[0] + fit[1])
        tones = np.searchsorted(np.quantile(rendering[mask], [0.25, 0.5, 0.75]), rendering[mask])
        deviations = (float(ratios.max()) - self.ratio_mean) / self.ratio_spread
        # A few faces are unlike any in training, so a poor fit counts for little more than an average one.
        evidence = float(np.logaddexp(_NATS_PER_DEVIATION * deviations, 0))
        evidence -= _NATS_PER_DEVIATION * _EVEN_DEVIATIONS
        return Candidate(
            kind="face",
            box=box,
            mask=mask,
            rendering=rendering,
            cost=noise_cost(pixels[mask], rendering[mask], tones),
            prior_cost=prior
            + math.log(photo.size * len(_POSES))
            + parameter_cost(_N_LIGHTING_PARAMETERS, mask.sum()),
            probability=window.probability,
            over_clutter=evidence + window.score,
            parameters={
                "angle_deg": round(math.degrees(angle), 1),
                "coefficients": whitened.astype(float).round(2).tolist(),
                "adaboost_prior": window.score,
            },
        )
