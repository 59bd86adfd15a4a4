"""A photograph's filtered maps, and a composite model matched against them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # which imports ndimage on first use
from jaxtyping import Float, UInt16

from abm_jax.composition.layout import Layout
from abm_jax.composition.passes import Choice, Page, Passes
from abm_jax.composition.results import CompositeDetection, SumMaxMaps
from abm_jax.core import pooling
from abm_jax.core.background import log_likelihood_ratio
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.elements import Elements, joined
from abm_jax.core.poses import Pose, anchor_to_centre
from abm_jax.detection.pyramid import Pyramid, level_region, to_photo
from abm_jax.detection.regions import Region, copy_overlap
from abm_jax.detection.results import Detection, Strokes
from abm_jax.detection.scanning import Peaks
from abm_jax.detection.search import Match, search
from abm_jax.detection.space import SearchSpace
from abm_jax.detection.tiles import QUANTA, quantise
from abm_jax.images import ImageLike, load_image
from abm_jax.parallel import one_core_jit, round_up, thread_map

if TYPE_CHECKING:
    from abm_jax.composition.model import Composite
    from abm_jax.composition.script import Script

_PAGE_SIDE = 1020  # a larger level is searched in pieces, which bounds the memory
_MAX_KEPT_PX = 16_000_000  # 1 GB of maps
_UPRIGHT = Pose()

_max1 = one_core_jit(pooling.max1)

Maps = UInt16[np.ndarray, "orientations rows cols"]


class Scene:
    """A photograph that keeps its SUM1 and MAX1 maps, so that each further match costs no filtering.

    The maps take 64 bytes for each pixel of each scale that has been used.
    """

    def __init__(self, photo: ImageLike, config: Config = DEFAULT_CONFIG, *, keep: bool = True) -> None:
        self.photo, self.config, self.keep = load_image(photo), config, keep
        self._pyramid = Pyramid(self.photo, config)
        self._kept: dict[float, tuple[Maps, Maps]] = {}

    def __repr__(self) -> str:
        return f"Scene({self.photo.shape[0]}×{self.photo.shape[1]}, maps at {len(self._kept)} scales)"

    def level(self, scale: float) -> Region:
        """The pixels of the maps at a scale."""
        return level_region(self.photo.shape, scale)

    def _whole(self, scale: float) -> tuple[Maps, Maps] | None:
        """SUM1 and MAX1 of a whole level, if they are kept."""
        if scale not in self._kept:
            pixels = sum(np.prod(self.level(each).shape) for each in [*self._kept, scale])
            if not self.keep or pixels > _MAX_KEPT_PX:
                return None
            level = self._pyramid.level(scale)
            sum1 = np.asarray(quantise(level.sum1(level.region), self.config))
            self._kept[scale] = sum1, level.quantised_max1(level.region)
        return self._kept[scale]

    def sum1(self, scale: float, region: Region) -> Float[np.ndarray, "orientations rows cols"]:
        """SUM1 in a region of a level; 0 outside the photograph."""
        if not (whole := self._whole(scale)):
            return self._pyramid.sum1(scale, region)
        maps = np.zeros((self.config.n_orientations, *region.shape), np.float32)
        copy_overlap(whole[0], self.level(scale), maps, region)
        maps *= np.float32(self.config.saturation / QUANTA)
        return maps

    def fill(self, scale: float, pages: Iterable[Page]) -> Iterator[Page]:
        """Yield the pages of a level, each filled when its turn comes."""
        whole, covered = self._whole(scale), self.level(scale)
        level = None if whole else self._pyramid.level(scale)
        for page in pages:
            region = covered if whole else page.region.clipped_to(covered)
            yield page.fill(whole[1] if whole else level.quantised_max1(region), region)  # type: ignore[union-attr]

    def fill_around(self, scale: float, page: Page) -> tuple[np.ndarray, Region]:
        """Fill one small page, and return SUM1 there, in units of saturation / `QUANTA`, with its region."""
        if whole := self._whole(scale):
            page.fill(whole[1], self.level(scale))
            return whole[0], self.level(scale)
        region = page.region.grown(self.config.max_shift).clipped_to(self.level(scale))
        # One size of square serves every match of a model, and so compiles once.
        side = round_up(max(page.region.shape) + 2 * self.config.max_shift, 128)
        square = Region(region.top, region.left, region.top + side, region.left + side)
        sum1 = np.zeros((self.config.n_orientations, side, side), np.uint16)
        sum1[region.index_in(square)] = quantise(self._pyramid.sum1(scale, region), self.config)
        page.fill(np.asarray(_max1(sum1, self.config))[region.index_in(square)], region)
        return sum1, square

    def best(
        self, model: "Composite | Script", *, scales: Any = None, angles_deg: Any = 0, flip: bool = False
    ) -> CompositeDetection:
        """The model's best match, however poor. The options are those of `abm.detect`."""
        space = SearchSpace.of(scales, angles_deg, flip)
        matcher = CompositeMatcher(self, model.composite, space.poses)
        return matcher.trace(search(matcher, space, limit=1)[0])

    def maps(self, model: "Composite | Script", *, pose: Pose = _UPRIGHT) -> SumMaxMaps:
        """The parts' MAX2 and the model's SUM3 in one pose. A match's `pose` gives its own maps."""
        SearchSpace.of(pose.scale, pose.angle_deg, pose.flipped, pose.stretch).scales_for(
            self.photo.shape, model.size
        )
        composite = model.composite
        matcher = CompositeMatcher(self, composite, [pose._replace(scale=1.0)])
        (page,) = self.fill(pose.scale, [Page(self.level(pose.scale), matcher.layouts, self.config)])
        passes = Passes(page, matcher.layouts[0])
        sum3 = passes.sum3
        row, col = composite.step_px * np.array(np.unravel_index(sum3.argmax(), sum3.shape))
        return SumMaxMaps(
            max2={part.name: max2 for part, max2 in zip(composite.parts, passes.max2(), strict=True)},
            sum3=sum3,
            step_px=composite.step_px * pose.scale,
            best=matcher.trace(Match(float(sum3.max()), int(row), int(col), pose)),
            photo=self.photo,
        )


class CompositeMatcher:
    """A composite model set to work on one photograph, as `detection.search` needs it."""

    def __init__(self, scene: Scene, model: "Composite", poses: Sequence[Pose]) -> None:
        if scene.config != model.config:
            raise ValueError(
                f"the scene was filtered with {scene.config}, but the model needs {model.config}"
            )
        self.scene, self.model, self.poses = scene, model, list(poses)
        self.shape, self.size = scene.photo.shape, model.size
        self.layouts = [model.layout(pose) for pose in poses]

    def scan(self, scale: float, threshold: float) -> Peaks:
        """The local maxima of SUM3 over a level that reach the threshold."""
        step, level = self.model.step_px, self.scene.level(scale)
        pieces = [piece.clipped_to(level) for piece in level.split(*[round_up(_PAGE_SIDE, step)] * 2)]
        pages = (Page(piece, self.layouts, self.model.config) for piece in pieces)

        def peaks_on(piece: Region, page: Page) -> Peaks:
            sums = np.array(thread_map(lambda layout: Passes(page, layout).sum3, self.layouts))
            best = sums.max(axis=0)
            rows, cols = np.nonzero(best >= np.maximum(scipy.ndimage.maximum_filter(best, 3), threshold))
            poses = sums[:, rows, cols].argmax(axis=0)
            return Peaks(best[rows, cols], piece.top + step * rows, piece.left + step * cols, poses)

        return joined(list(map(peaks_on, pieces, self.scene.fill(scale, pages))))

    def trace(self, match: Match) -> CompositeDetection:
        """Place the parts, and then their elements, with the box at a match."""
        model, scale, anchor = self.model, match.pose.scale, np.array([match.row, match.col])
        layout = self.layouts[self.poses.index(match.pose._replace(scale=1.0))]
        page = Page(Region(*anchor.tolist(), *(anchor + 1).tolist()), [layout], model.config)
        sum1, covered = self.scene.fill_around(scale, page)
        choices = Passes(page, layout).trace_back((0, 0))
        fits = tuple(
            self._fit(layout, index, choice._replace(joint=anchor + choice.joint), scale, sum1, covered)
            for index, choice in enumerate(choices)
        )
        # Parts that all shift one way score as the box would if it went with them, so it does.
        drift = np.mean([choices[index].shift for index in layout.nodes[-1].children], axis=0)
        row, col = to_photo(anchor + drift + anchor_to_centre(model.size), scale).tolist()
        return CompositeDetection(
            score=sum(fit.score for fit in fits) - sum(choice.cost for choice in choices),
            center=(row, col),
            **match.pose._asdict(),
            elements=joined(fit.elements for fit in fits),
            template=model,
            fits=fits,
        )

    def _fit(
        self, layout: Layout, index: int, choice: Choice, scale: float, sum1: np.ndarray, covered: Region
    ) -> Detection:
        node, template, config = layout.nodes[index], self.model.parts[index].template, self.model.config
        orientations, rows, cols = (values[choice.version] for values in node.offsets)
        home = Elements(orientations, rows + choice.joint[0], cols + choice.joint[1])
        elements = Elements(orientations, home.rows - covered.top, home.cols - covered.left)
        deformed, responses = pooling.trace_back(sum1, elements, config)
        # Where an element's home is outside the level, MAX1 is 0 and it stays where it is.
        inside = pooling.read(np.broadcast_to(1, (len(sum1), *self.scene.level(scale).shape)), home) > 0
        orientations, rows, cols = np.where(inside, deformed, elements)
        responses = np.where(inside, responses * np.float32(config.saturation / QUANTA), 0)
        pose = Pose(*(values[choice.version].item() for values in node.poses))
        row, col = to_photo(choice.joint + node.centers[choice.version], scale).tolist()
        rows, cols = to_photo(np.array([rows + covered.top, cols + covered.left], float), scale)
        return Detection(
            score=float(log_likelihood_ratio(responses, template.weights, template.log_z)),
            center=(row, col),
            **pose._replace(scale=pose.scale * scale)._asdict(),
            elements=Strokes(orientations, rows, cols, responses),
            template=template,
        )
