"""Text: AdaBoost finds lines, binarisation finds blots in them, and outline templates explain those."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from abm_jax.evaluation import iou
from abm_jax.images import Grey
from abm_jax.parsing.candidates import Candidate, gaussian_cost
from abm_jax.parsing.objects import windows
from abm_jax.parsing.objects.binarisation import Blot, blots
from abm_jax.parsing.objects.cascade import Window
from abm_jax.parsing.objects.model import ObjectModel, onto_pixels, parameter_cost, pixel_box
from abm_jax.parsing.objects.outlines import Alphabet
from abm_jax.parsing.picture import Picture
from abm_jax.parsing.regions import surface_terms

SIZE = (16, 30)
LINE = (0.75, 1.0)  # the share of a window that its line of text fills

_SAME_BLOT_IOU = 0.8
_RIM = 3  # the pixels of paper around a blot that count towards its two tones
_LEAST_PIXELS = 10
_TEMPER = 0.25  # neighbouring points of an edge stray together
# A letter's log-odds against a look-alike: a logistic regression on the blots of the training photographs
_PER_LENGTH, _PER_SHAPE_NAT, _PER_TONE_NAT, _BIAS = 1.0, -0.02, 8.6, -7.9
_PER_WINDOW_LOG_ODDS = 0.5


def lines(boxes: Any) -> Float[np.ndarray, "*boxes 4"]:
    """The line of text in each window."""
    return windows.grown(boxes, LINE)


def _two_tone_gain(photo: Grey, blot: Blot, step: float) -> float:
    """The nats a pixel that are saved by telling a blot from the paper around it."""
    inked = np.pad(blot.mask, _RIM)
    around = windows.cut(photo, blot.box + _RIM * step * np.array([-1, -1, 1, 1]), inked.shape)
    near = ndimage.binary_dilation(inked, iterations=_RIM)
    tones, inked = around[near], inked[near]
    left = np.where(inked, tones - tones[inked].mean(), tones - tones[~inked].mean())
    return float(np.log((tones.var() + 1e-6) / (left.var() + 1e-6)) / 2)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TextModel(ObjectModel):
    """Finds level lines of print, and explains their letters by the `alphabet`; from `train_text`."""

    alphabet: Alphabet

    def explain(self, picture: Picture, found: Sequence[Window]) -> list[Candidate]:
        """A letter for each distinct blot. It belongs to the best window that shows it."""
        photo, candidates = picture.grey / 255, []
        seen = {is_dark: np.empty((0, 4)) for is_dark in (False, True)}
        for window in found:
            for blot in blots(photo, lines(window.box)):
                if iou(blot.box, seen[blot.is_dark]).max(initial=0) <= _SAME_BLOT_IOU:
                    seen[blot.is_dark] = np.vstack([seen[blot.is_dark], blot.box])
                    candidates.append(self._candidate(photo, blot, window))
        return [candidate for candidate in candidates if candidate]

    def _candidate(self, photo: Grey, blot: Blot, window: Window) -> Candidate | None:
        top, left, bottom, right = box = pixel_box(blot.box, photo.shape)
        if (bottom - top) * (right - left) < _LEAST_PIXELS:
            return None
        step = (blot.box[2] - blot.box[0]) / len(blot.mask)
        rimmed = blot.box + _RIM * step * np.array([-1, -1, 1, 1])
        inked = np.pad(blot.mask, _RIM).astype(np.float32)
        mask = onto_pixels(inked, rimmed, box) >= 0.5
        if mask.sum() < _LEAST_PIXELS:
            return None

        # The ink has quadratic shading, and fades into the paper as the lens blurs it.
        pixels = 255 * photo[top:bottom, left:right]
        blurred = [
            onto_pixels(ndimage.gaussian_filter(inked, sigma), rimmed, box).ravel() for sigma in (0.5, 1.5)
        ]
        terms = np.column_stack([surface_terms(np.arange(mask.size), mask.shape), *blurred])
        shading = np.linalg.lstsq(terms[mask.ravel()], pixels[mask], rcond=1e-4)[0]
        rendering = (terms @ shading).reshape(mask.shape).clip(0, 255)

        fit = self.alphabet.fit(blot.mask)
        shape_cost = fit.deformation_cost + fit.edge_cost
        evidence = _PER_LENGTH * fit.length + _PER_SHAPE_NAT * shape_cost + _BIAS
        evidence += _PER_TONE_NAT * _two_tone_gain(photo, blot, step)
        # A window fixes the line, which leaves the place along it and the template to be told.
        prior = math.log(photo.shape[1] * len(self.alphabet)) + _TEMPER * shape_cost
        return Candidate(
            kind="letter",
            box=box,
            mask=mask,
            rendering=rendering,
            cost=gaussian_cost((pixels - rendering)[mask]),
            prior_cost=prior + parameter_cost(len(shading), mask.sum()),
            probability=window.probability,
            over_clutter=evidence + _PER_WINDOW_LOG_ODDS * window.score,
            parameters={
                "character": fit.character,
                "font": fit.font,
                "control_points": (fit.outline * step + blot.box[:2] - 0.5).round(1).tolist(),
                "adaboost_prior": _PER_WINDOW_LOG_ODDS * window.score,
            },
        )
