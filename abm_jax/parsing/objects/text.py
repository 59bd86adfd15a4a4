"""Text: AdaBoost finds lines, binarisation finds blots in them, and outline templates explain those."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from abm_jax.detection.suppression import areas, intersections
from abm_jax.evaluation import iou
from abm_jax.images import Grey
from abm_jax.parsing.candidates import Candidate, parameter_cost
from abm_jax.parsing.objects import windows
from abm_jax.parsing.objects.binarisation import Blot, blots
from abm_jax.parsing.objects.cascade import Window
from abm_jax.parsing.objects.model import ObjectModel, noise_cost, onto_pixels, pixel_box
from abm_jax.parsing.objects.outlines import Alphabet
from abm_jax.parsing.picture import Picture
from abm_jax.parsing.regions import surface_terms
from abm_jax.soundness import require

SIZE = (16, 30)
LINE = (0.75, 1.0)  # the share of a window that its line of text fills

_SAME_BLOT_IOU = 0.8
_RIM = 3  # the pixels of paper around a blot that count towards its two tones
_LEAST_PIXELS = 10
_DEPTHS_PX = (1.1, 1.5, 2.5, 4)
_OUTCLASSED_NATS = 2.0
_TEMPER = 0.25  # neighbouring points of an edge stray together
# A letter's log-odds against a look-alike: a logistic regression on the blots of the training photographs
_PER_LENGTH, _PER_SHAPE_NAT, _PER_TONE_NAT, _BIAS = 1.0, -0.02, 8.6, -7.9
_PER_WINDOW_LOG_ODDS = 0.5
_SUPPORT = (-4.0, 2.0)  # the least and most that a neighbour adds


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


def _worth_trying(letters: list[Candidate]) -> list[Candidate]:
    """Drop those that mostly coincide with a much likelier one: holes, fragments and merged letters."""
    boxes, odds = (
        np.reshape([each.box for each in letters], (-1, 4)),
        np.array([each.over_clutter for each in letters]),
    )
    kept: list[int] = []
    for index in np.argsort(-odds):
        coincide = intersections(boxes[index], boxes[kept]) > 0.6 * np.minimum(
            areas(boxes[index]), areas(boxes[kept])
        )
        if not (odds[kept][coincide] > odds[index] + _OUTCLASSED_NATS).any():
            kept.append(index)
    return [letters[index] for index in kept]


def _with_neighbours(letters: list[Candidate]) -> list[Candidate]:
    """Letters come in rows: each gains the evidence of the best one beside it, and loses if there is none."""
    top, left, bottom, right = np.reshape([letter.box for letter in letters], (-1, 4)).T
    heights, is_dark = bottom - top, np.array([letter.parameters["is_dark"] for letter in letters])
    evidence = np.array([letter.over_clutter - letter.parameters["adaboost_prior"] for letter in letters])
    supported = []
    for k, letter in enumerate(letters):
        gap, taller = np.maximum(left - right[k], left[k] - right), np.maximum(heights, heights[k])
        level = np.minimum(bottom, bottom[k]) - np.maximum(top, top[k]) > taller / 2
        beside = level & (is_dark == is_dark[k]) & (gap > -0.15 * taller) & (gap < taller)
        beside[k] = False
        support = min(evidence[beside].max(initial=_SUPPORT[0]), _SUPPORT[1])
        supported.append(dataclasses.replace(letter, over_clutter=float(letter.over_clutter + support)))
    return supported


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TextModel(ObjectModel):
    """Finds level lines of print, and explains their letters by the `alphabet`; from `train_text`."""

    alphabet: Alphabet

    def check_relations(self) -> None:
        require(self.cascade.size == SIZE, f"the window of text must be {SIZE}")

    def explain(self, picture: Picture, found: Sequence[Window]) -> list[Candidate]:
        """A letter for each distinct blot. It belongs to the best window that shows it."""
        photo, candidates = picture.grey / 255, []
        seen = {is_dark: np.empty((0, 4)) for is_dark in (False, True)}
        for window in found:
            for blot in blots(photo, lines(window.box)):
                if iou(blot.box, seen[blot.is_dark]).max(initial=0) <= _SAME_BLOT_IOU:
                    seen[blot.is_dark] = np.vstack([seen[blot.is_dark], blot.box])
                    candidates.append(self._candidate(photo, blot, window))
        return _with_neighbours(_worth_trying([candidate for candidate in candidates if candidate]))

    def _candidate(self, photo: Grey, blot: Blot, window: Window) -> Candidate | None:
        top, left, bottom, right = box = pixel_box(blot.box, photo.shape)
        if (bottom - top) * (right - left) < _LEAST_PIXELS:
            return None
        step = (blot.box[2] - blot.box[0]) / len(blot.mask)
        rimmed = blot.box + _RIM * step * np.array([-1, -1, 1, 1])
        cover = onto_pixels(np.pad(blot.mask, _RIM).astype(np.float32), rimmed, box)
        pixels = 255 * photo[top:bottom, left:right]
        # The photograph may be finer than the blot, so its own pixels settle the edge.
        mask = (cover > 0.15) & ((pixels < 255 * blot.threshold) == blot.is_dark)
        if mask.sum() < _LEAST_PIXELS:
            return None

        # The ink has quadratic shading, and a tone of its own at each depth, since the lens blurs the edge.
        rings = np.searchsorted(_DEPTHS_PX, ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1])
        terms = np.hstack(
            [
                surface_terms(np.arange(mask.size), mask.shape)[:, 1:],
                np.eye(len(_DEPTHS_PX) + 1)[rings.ravel()],
            ]
        )
        shading, _, n_terms, _ = np.linalg.lstsq(terms[mask.ravel()], pixels[mask], rcond=1e-4)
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
            cost=noise_cost(pixels[mask], rendering[mask], rings[mask]),
            prior_cost=prior + parameter_cost(n_terms, mask.sum()),
            probability=window.probability,
            over_clutter=evidence + _PER_WINDOW_LOG_ODDS * window.score,
            parameters={
                "character": fit.character,
                "font": fit.font,
                "is_dark": blot.is_dark,
                "control_points": (fit.outline * step + blot.box[:2] - 0.5).round(1).tolist(),
                "adaboost_prior": _PER_WINDOW_LOG_ODDS * window.score,
            },
        )
