"""The pursuit player."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from matplotlib.colors import to_rgb

from abm_jax.core import pursuit
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import Elements
from abm_jax.core.inhibition import WORD_BITS, inhibition
from abm_jax.images import ImagesLike, load_images
from abm_jax.learning.engine import checked_count
from abm_jax.learning.training_maps import TrainingMaps
from abm_jax.parallel import one_core_jit
from abm_jax.plot import panels
from abm_jax.widgets.base import Viewer
from abm_jax.widgets.canvas import (
    BAR_COLOR,
    IDLE_COLOR,
    PICKED,
    PICKED_INK,
    Canvas,
    bars,
    fitted,
    headline,
    mark,
    ring,
    whole_ticks,
)
from abm_jax.widgets.controls import playable, slider
from abm_jax.widgets.strip import Strip

MAX_STEPS = 500
_SHOWN = 6

_start = one_core_jit(pursuit.start, static_argnames="n_images")
_step = one_core_jit(functools.partial(pursuit.step, lazy=False))


class Recording(NamedTuple):
    """A shared sketch, step by step.

    Attributes:
        pooled: The mean MAX1 from which each step chose, at each pixel's best orientation.
        erased_at: The step, from 0, that explained each SUM1 response away; `MAX_STEPS` if none did.
    """

    picks: pursuit.Pick
    pooled: Float[np.ndarray, "steps rows cols"]
    erased_at: Int[np.ndarray, "images orientations rows cols"]


def record(maps: TrainingMaps, n_steps: int) -> Recording:
    """Take the steps that `learn` takes, until there are `n_steps` or nothing is left."""
    config, count, (rows, cols) = maps.config, len(maps.sum1), maps.size
    weights = (np.arange(len(maps.padded)) < count).astype(np.float32) / count
    pooled = pursuit.pool_images(maps.padded, weights, config)
    state = _start(pooled, np.ones(maps.size, bool), n_images=len(weights), config=config)
    radius = inhibition(config).radius
    inside = np.s_[:count, :, radius : radius + rows, radius : radius + cols]
    picks: list[pursuit.Pick] = []
    chosen_from, erased_at = [], np.full(maps.sum1.shape, MAX_STEPS, np.int16)
    while len(picks) < n_steps and (best := np.asarray(state.pooled).max(axis=0)).any():
        before = np.asarray(state.standing)[inside]
        state, pick = _step(maps.padded, weights, state, config)
        cleared = before ^ np.asarray(state.standing)[inside]
        image, word, row, col = where = np.nonzero(cleared)
        which, bit = np.nonzero(cleared[where][:, None] >> np.arange(WORD_BITS) & 1)
        erased_at[image[which], word[which] * WORD_BITS + bit, row[which], col[which]] = len(picks)
        picks.append(pick)
        chosen_from.append(best)
    if not picks:
        raise ValueError("the training images are blank: they have no edges to sketch")
    stacked = jax.tree.map(lambda *steps: np.stack(steps), *picks)
    used = jax.tree.map(lambda values: values[:, :count] if values.ndim == 2 else values, stacked)
    return Recording(used, np.stack(chosen_from), erased_at)


class PursuitPlayer(Viewer):
    """The shared sketch algorithm, one element at a time.

    Args:
        images, n_elements, config, size: As for `learn`, which selects the same elements.
    """

    def __init__(
        self,
        images: ImagesLike,
        *,
        n_elements: int = 50,
        config: Config = DEFAULT_CONFIG,
        size: tuple[int, int] | None = None,
    ) -> None:
        n_elements = checked_count(n_elements, "n_elements", most=MAX_STEPS)
        self._crops = load_images(images, size=size)
        self._maps = TrainingMaps.from_images(self._crops, config)
        self.recording = record(self._maps, n_elements)
        n_steps, last_first = len(self.recording.pooled), max(len(self._crops) - _SHOWN, 0)
        groups = {
            "The pursuit": {"step": playable(slider("element", 1, 1, n_steps), interval_ms=600)},
            "The images shown": {"first_image": slider("from image", 0, 0, last_first)},
        }
        super().__init__(self._lay_out(n_steps), groups)

    def _lay_out(self, n_steps: int) -> Canvas:
        strip = self._strip = Strip(_SHOWN, self._maps.size)
        box = fitted(self._maps.size, 246, 220)
        height, pitch = max(round(box[1]), 110), max(box[0], 200) + 20
        canvas, saturation = Canvas(height + 2 * strip.height_px + 110), self._maps.config.saturation
        self._pooled = canvas.panel(8, 28, *box, "Pooled MAX1: take its peak")
        self._template = canvas.panel(8 + pitch, 28, *box, "The template so far", framed=True)
        self._responses = canvas.chart(
            2 * pitch + 44, 28, 868 - 2 * pitch, height - 30, "Mean response of each element",
            xlim=(0.3, n_steps + 0.7), xticks=whole_ticks(1, n_steps), xlabel="element",
            ylim=(0, saturation), yticks=np.linspace(0, saturation, 4), ylabel="mean MAX1",
        )  # fmt: skip
        self._sketches = strip.panel(
            canvas, height + 66, "Each image moves the element to an edge of its own"
        )
        title = "What is left of SUM1; pink is what this element explains away"
        self._left = strip.panel(canvas, height + strip.height_px + 102, title)
        return canvas

    def _draw(self) -> str:
        (picks, pooled, _), config, step = self.recording, self._maps.config, self["step"] - 1
        so_far = Elements(*(values[: step + 1] for values in picks.element))
        means, numbers = np.asarray(picks.mean_response), np.arange(1, len(pooled) + 1)
        orientation, row, col = (int(values[step]) for values in picks.element)

        panels.heat_map(pooled[step], ax=self._pooled, limits=(0, means[0]), colorbar=False)
        ring(self._pooled, row, col)
        panels.frame(self._template, self._maps.size)
        panels.strokes(self._template, so_far, (means[: step + 1] / means[0]) ** 2, config)
        mark(self._template, so_far, step, config, PICKED_INK)
        colors = np.select([numbers <= step, numbers > step + 1], [BAR_COLOR, IDLE_COLOR], PICKED_INK)
        bars(self._responses, numbers, means, colors.tolist())
        headline(self._responses, f"{means[step]:.2f}", PICKED_INK)
        shown = range(self["first_image"], min(self["first_image"] + _SHOWN, len(self._crops)))
        erased = self._draw_images(shown, step)

        self.numbers = {
            "orientation": orientation,
            "row": row,
            "col": col,
            "mean_response": float(means[step]),
            "responses": picks.responses[step, shown].tolist(),
            "explained_share": erased,
        }
        responses = ", ".join(f"{response:.1f}" for response in picks.responses[step, shown])
        return (
            f"Element {step + 1} lies at row {row}, column {col} and "
            f"{180 * orientation / config.n_orientations:g}°. Its mean response is {means[step]:.2f}; "
            f"in images {shown[0]} to {shown[-1]} it responds {responses}. "
            f"So far {erased:.1%} of their SUM1 is explained away."
        )

    def _draw_images(self, shown: range, step: int) -> float:
        """Draw the two rows of images, and return the share of their SUM1 that is gone."""
        strip, picks, config = self._strip, self.recording.picks, self._maps.config
        strip.show(self._sketches, [strip.photo(self._crops[index]) for index in shown])
        for cell, index in enumerate(shown):
            strengths = np.asarray(picks.responses[: step + 1, index]) / config.saturation
            strengths[step] = 1
            for part, color in [(slice(step), panels.COLORS[0]), (slice(step, step + 1), PICKED)]:
                own = Elements(*(values[part, index] for values in picks.deformed))
                strip.strokes(
                    self._sketches, cell, self._maps.size, own, strengths[part], config, color=color
                )

        images = slice(shown.start, shown.stop)
        sum1, erased_at = self._maps.sum1[images], self.recording.erased_at[images]
        left, gone = sum1 * (erased_at > step), sum1 * (erased_at == step)
        thumbnails = []
        for maps in np.stack([left.max(axis=1), gone.max(axis=1)], axis=1) / config.saturation:
            grey, pink = (strip.thumbnail(plane)[..., None] for plane in maps)
            thumbnails.append(0.75 * grey * (1 - pink) + pink * np.array(to_rgb(PICKED)))
        strip.show(self._left, thumbnails)
        return 1 - float(left.sum() / (sum1.sum() or 1))
