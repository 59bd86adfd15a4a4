"""The EM viewer."""

import functools

import numpy as np
from matplotlib.lines import Line2D

from abm_jax.core.elements import Elements
from abm_jax.core.poses import Pose, anchor_to_centre, corner_offsets, place
from abm_jax.images import ImagesLike, image_list, load_images
from abm_jax.learning.alignment import Alignment
from abm_jax.learning.clustering import Clustering
from abm_jax.learning.engine import Step
from abm_jax.learning.matches import Matches
from abm_jax.multiscale import AnyTemplate, MultiScaleTemplate
from abm_jax.plot import panels
from abm_jax.plot.clustering import legible
from abm_jax.template import Template
from abm_jax.widgets.base import Viewer
from abm_jax.widgets.canvas import FAINT_COLOR, INKS, PICKED_INK, Canvas, bars, headline, whole_ticks
from abm_jax.widgets.controls import playable, slider
from abm_jax.widgets.strip import Strip

_ON_WHITE = (*INKS, "#6d4bd1", "#1f5fd1", "#7a7f0a", "#8a5a44", "#b4231f", "#0b7a5c", "#555b66")
_ON_GREY = (*panels.COLORS, "#bda6ff", "#8ab8ff", "#dfe56b", "#e0b8a2", "#ff7b73", "#6ff0c8", "#ffffff")
_MAX_TEMPLATES = len(_ON_WHITE)
_PER_ROW, _ROWS = 6, 2


def _shown(template: AnyTemplate) -> Template:
    return legible(template.layers[0] if isinstance(template, MultiScaleTemplate) else template)


def _posed(template: Template, center: np.ndarray, pose: Pose) -> Elements:
    """The template's elements, undeformed, in the pixels of an image."""
    size, count = template.size, template.config.n_orientations
    orientations, *offsets = place(template.elements, size, pose._replace(scale=1.0), count)
    rows, cols = (center + (np.column_stack(offsets) - anchor_to_centre(size)) * pose.scale).T
    return Elements(orientations, rows, cols)


class EMViewer(Viewer):
    """The templates, poses and memberships at each iteration of an unsupervised learner.

    Args:
        result: From `cluster`, `align` or `learn_with_shifts`.
        images: Those from which it was learned. If `learn_with_shifts` fitted them into a size, so must you.
    """

    def __init__(self, result: Clustering | Alignment, images: ImagesLike) -> None:
        if not isinstance(result, Clustering | Alignment):
            raise TypeError(f"the EM viewer needs a result of cluster or align, not {type(result).__name__}")
        self.result, last = result, result.history[-1]
        self._size = last.templates[0].size
        if isinstance(result, Clustering):
            self._images, self._owners = list(load_images(images, size=self._size)), result.originals
        else:
            self._images, self._owners = image_list(images), np.arange(len(result.detections))
        if len(self._images) != len(self._owners):
            raise ValueError(
                f"give the {len(self._owners)} images that were learned from, not {len(self._images)}"
            )
        if len(last.templates) > _MAX_TEMPLATES:
            raise ValueError(
                f"the EM viewer has room for {_MAX_TEMPLATES} clusters, not {len(last.templates)}"
            )

        self._order = np.argsort(self._table(last, "weights").argmax(axis=0), kind="stable")
        self._n_pages = -(-len(self._images) // (_PER_ROW * _ROWS))
        self._photo = functools.lru_cache(64)(lambda index: self._strip.photo(self._images[index]))
        groups = {
            "The learning": {"iteration": playable(slider("iteration", 0, 0, len(result.history) - 1), 900)},
            "The images shown": {"page": slider("page", 1, 1, self._n_pages)},
        }
        super().__init__(self._lay_out(), groups)

    def _table(self, step: Step, field: str) -> np.ndarray:
        """A field of the matches, as (templates, images)."""
        return getattr(step.matches, field).reshape(len(step.templates), -1)[:, self._owners]

    def _lay_out(self) -> Canvas:
        history, count = self.result.history, len(self._images)
        n_templates = len(history[0].templates)
        self._shelf = Strip(max(n_templates, 6), self._size, 130)
        self._strip = Strip(
            _PER_ROW, np.median([image.shape for image in self._images], axis=0).tolist(), 120
        )
        charts = self._shelf.height_px + 64
        photos, n_rows = charts + 146, min(-(-count // _PER_ROW), _ROWS)
        canvas = Canvas(photos + n_rows * (self._strip.height_px + 6) + 2)
        self._templates = self._shelf.panel(canvas, 28, "M-step: each template is sketched from its images")
        titles = ["E-step: each image takes the template and the pose that score best", ""]
        self._rows = [
            self._strip.panel(canvas, photos + index * (self._strip.height_px + 6), titles[index])
            for index in range(n_rows)
        ]

        along = {"xlim": (-0.5, count - 0.5), "xlabel": "images by final cluster; ▼ are shown below"}
        if n_templates > 1:
            self._members = canvas.chart(
                44, charts, 530, 84, "Memberships", ylim=(0, 1), yticks=[0, 1], **along
            )
        else:
            scores = np.array([step.matches.scores for step in history])
            ends = [min(np.floor(scores.min()), 0), max(np.ceil(scores.max()), 1)]
            along["xlabel"] = "images; ▼ are shown below"
            self._members = canvas.chart(44, charts, 530, 84, "Scores", ylim=ends, yticks=ends, **along)
        self._trace = np.array(self.result.log_likelihoods) / len(np.unique(self._owners))
        ends = [np.floor(self._trace.min()), np.floor(self._trace.max()) + 1]
        self._likelihood = canvas.chart(
            640, charts, 272, 84, "Log-likelihood per image",
            xlim=(-0.4, len(history) - 0.6), xticks=whole_ticks(0, len(history) - 1), xlabel="iteration",
            ylim=np.add(ends, np.ptp(ends) * np.array([-0.1, 0.1])), yticks=ends,
        )  # fmt: skip
        self._likelihood.plot(self._trace, ".-", color=FAINT_COLOR, linewidth=1)
        return canvas

    def _own_matches(self, step: Step) -> Matches:
        """Each image's match with its most probable template."""
        labels, count = (
            self._table(step, "weights").argmax(axis=0),
            len(step.matches.images) // len(step.templates),
        )
        return step.matches.select(labels * count + self._owners)

    def _draw(self) -> str:
        iteration = self["iteration"]
        step = self.result.history[iteration]
        matches, earlier = (
            self._own_matches(step),
            self._own_matches(self.result.history[max(iteration - 1, 0)]),
        )
        sizes = np.bincount(matches.templates, minlength=len(step.templates))
        places = np.arange(self["page"] - 1, len(self._order), self._n_pages)  # a page samples every cluster
        templates = list(map(_shown, step.templates))
        self._draw_templates(templates)
        self._draw_members(step, places)
        self._draw_poses(templates, matches, self._order[places])
        self._likelihood.plot(iteration, self._trace[iteration], "o", color=PICKED_INK, markersize=8)
        headline(self._likelihood, f"{self._trace[iteration]:.1f}", PICKED_INK)

        switched = matches.templates != earlier.templates
        moved = (np.array(matches[4:]) != np.array(earlier[4:])).any(axis=0) & ~switched
        self.numbers = {
            "log_likelihood": float(self._trace[iteration]),
            "sizes": sizes.tolist(),
            "n_switched": int(switched.sum()),
            "n_moved": int(moved.sum()),
        }
        sentence = (
            f"Iteration {iteration}: the log-likelihood ratio is {self._trace[iteration]:.1f} per image."
        )
        if len(sizes) > 1:
            sentence += f" The clusters hold {', '.join(map(str, sizes))} images."
        if iteration:
            changes = f"{switched.sum()} changed cluster and " if len(sizes) > 1 else ""
            sentence += f" Of {len(moved)} images, {changes}{moved.sum()} took another position or pose."
        return sentence

    def _draw_templates(self, templates: list[Template]) -> None:
        shelf = self._shelf
        shelf.show(self._templates, [shelf.thumbnail(np.ones(self._size))[..., None] * 0.96] * len(templates))
        for cell, template in enumerate(templates):
            color, strengths = _ON_WHITE[cell], panels.strengths(template)
            shelf.strokes(
                self._templates, cell, self._size, template.elements, strengths, template.config, color=color
            )

    def _draw_members(self, step: Step, shown: np.ndarray) -> None:
        ax, places = self._members, np.arange(len(self._order))
        heights = self._table(step, "weights" if len(step.templates) > 1 else "scores")[:, self._order]
        colors = np.resize(_ON_WHITE, len(heights)).repeat(len(places))
        visible = abs(heights) > 0.005
        bottoms = (heights.cumsum(axis=0) - heights)[visible]
        width = 0.85 if len(places) < 130 else 1
        bars(
            ax,
            np.nonzero(visible)[1],
            heights[visible],
            colors[visible.ravel()].tolist(),
            width=width,
            bottoms=bottoms,
        )
        ax.plot(
            shown, np.full(len(shown), 0.07), "v", c="black", mec="white", transform=ax.get_xaxis_transform()
        )

    def _draw_poses(self, templates: list[Template], matches: Matches, shown: np.ndarray) -> None:
        strip, centers = self._strip, matches.centers(self._size)
        for row, ax in enumerate(self._rows):
            images = shown[row * _PER_ROW : (row + 1) * _PER_ROW].tolist()
            strip.show(ax, [self._photo(index) for index in images])
            for cell, index in enumerate(images):
                label, pose = matches.templates[index], matches.match(index).pose
                template, shape = templates[label], self._images[index].shape
                elements, color = _posed(template, centers[index], pose), _ON_GREY[label]
                strengths = panels.strengths(template)
                strip.strokes(
                    ax, cell, shape, elements, strengths, template.config, color=color, scale=pose.scale
                )
                box = strip.points(cell, shape, centers[index] + corner_offsets(self._size, pose))
                outline = Line2D(*box[[0, 1, 2, 3, 0]].T, color=color, linewidth=1)
                strip.confine(ax, ax.add_artist(outline), cell, shape)
