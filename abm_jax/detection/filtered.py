"""SUM1 and MAX1 of an image of any size, in bounded memory, from programs that compile once for all."""

import math
import weakref
from collections.abc import Callable

import numpy as np
from jaxtyping import Array, Float, UInt16

from abm_jax.core import filters
from abm_jax.core.config import Config
from abm_jax.detection import tiles
from abm_jax.detection.regions import Framed, Region
from abm_jax.detection.sheets import Sheet, lay_out
from abm_jax.images import Grey
from abm_jax.parallel import one_core_jit, thread_map

# A larger image is filtered twice, for its normaliser and for its maps, instead of keeping its energy.
MAX_KEPT_ENERGY_PX = 7_000_000

_local_mean = one_core_jit(filters.valid_local_mean)


class FilteredImage:
    """The maps of a standardised image, computed sheet by sheet for whichever region is asked for.

    The normaliser's floor depends on the whole image, so making one takes a first pass over it.
    For a piece of a larger image, pass that image's `greatest_energy`.
    """

    def __init__(self, image: Grey, config: Config, greatest_energy: float | None = None) -> None:
        self.config, self.region = config, Region(0, 0, *image.shape)
        self._margin, self._tile = config.filter_radius + config.max_shift, tiles.tile_shape(config)
        self._sheets = lay_out(self.region, tiles.sheet_shape(config), self._margin)
        self._image = Framed.mirrored(image, self._margin)
        self._kept_energy: dict[int, Array] = {}
        weakref.finalize(self, tiles.give_back, self._kept_energy.values())
        self._local_mean = self._smoothed(self._mean_energy())
        self.greatest_energy = float(
            self._local_mean.at(self.region).max() if greatest_energy is None else greatest_energy
        )

    def _filter(self, sheet: Sheet) -> tuple[Array, Array]:
        spare, pixels = tiles.spare_energy(self.config), sheet.gather(self._image, self._margin)
        return tiles.filter_sheet(spare, pixels, sheet.tiles(self._tile[1]), self.config)

    def _mean_energy(self) -> Grey:
        out = Framed(np.empty(self.region.shape, np.float32), self.region)

        def fill(index: int) -> None:
            energy, mean = self._filter(self._sheets[index])
            self._sheets[index].scatter(np.asarray(mean), out)
            if math.prod(self.region.shape) <= MAX_KEPT_ENERGY_PX:
                self._kept_energy[index] = energy
            else:
                tiles.give_back([energy])

        thread_map(fill, range(len(self._sheets)))
        return out.values

    def _smoothed(self, mean_energy: Grey) -> Framed:
        radius, frame = self.config.window_radius, self.region.grown(self.config.max_shift)
        source, out = Framed.mirrored(mean_energy, radius), Framed(np.empty(frame.shape, np.float32), frame)
        out.fill_outside(self.region, np.inf)  # which makes the responses there 0

        def fill(sheet: Sheet) -> None:
            sheet.scatter(np.asarray(_local_mean(sheet.gather(source, radius), self.config)), out)

        thread_map(fill, lay_out(self.region, (2 * self._tile[0], 3 * self._tile[1]), radius))
        return out

    def _assemble(self, program: Callable[..., Array], out: Framed) -> None:
        config, greatest = self.config, np.float32(self.greatest_energy)
        wanted = {index: sheet.within(out.frame) for index, sheet in enumerate(self._sheets)}

        def fill(index: int) -> None:
            sheet = wanted[index]
            energy = self._kept_energy[index] if self._kept_energy else self._filter(sheet)[0]
            local_mean = sheet.gather(self._local_mean, config.max_shift)
            spare = tiles.spare_maps(config, out.values.dtype.type)
            maps = program(spare, energy, local_mean, greatest, sheet.tiles(self._tile[1]), config)
            sheet.scatter(np.asarray(maps), out)
            tiles.give_back([maps] if self._kept_energy else [maps, energy])

        thread_map(fill, [index for index, sheet in wanted.items() if sheet.pieces])

    def sum1(self, region: Region) -> Float[np.ndarray, "orientations rows cols"]:
        """SUM1 in a region; 0 outside the image."""
        out = np.zeros((self.config.n_orientations, *region.shape), np.float32)
        self._assemble(tiles.sum1, Framed(out, region))
        return out

    def write_max1(self, out: UInt16[np.ndarray, "orientations rows cols"], region: Region) -> None:
        """Write quantised MAX1 into an array that covers a region, leaving what lies outside the image."""
        self._assemble(tiles.max1, Framed(out, region))

    def quantised_max1(self, region: Region) -> UInt16[np.ndarray, "orientations rows cols"]:
        """MAX1 in a region, in units of saturation / `tiles.QUANTA`; 0 outside the image."""
        out = np.zeros((self.config.n_orientations, *region.shape), np.uint16)
        self.write_max1(out, region)
        return out
