"""Learning with the images shared out over JAX devices. No image's maps ever leave their device."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float

from abm_jax.core import filters, pursuit
from abm_jax.core.config import Config
from abm_jax.core.elements import AnyArray
from abm_jax.core.pooling import pad_for_moves
from abm_jax.learning.training_maps import check_room, image_capacity

_AXIS = "images"
_SHARED_OUT, _SAME = PartitionSpec(_AXIS), PartitionSpec()
_FILTERED_TOGETHER = 8


@functools.partial(jax.jit, static_argnames="mesh")
def _filter(images: Array, inside: Array, config: Config, mesh: Mesh) -> Array:
    def one(pair: tuple[Array, Array]) -> AnyArray:
        return pad_for_moves(filters.sum1(pair[0], config) * pair[1], config)

    own = functools.partial(lax.map, one, batch_size=_FILTERED_TOGETHER)
    return jax.shard_map(own, mesh=mesh, in_specs=_SHARED_OUT, out_specs=_SHARED_OUT, check_vma=False)(
        (images, inside)
    )


@functools.partial(jax.jit, static_argnames=("capacity", "mesh"))
def _pursue(
    padded: Array, shares: Array, limits: tuple, config: Config, capacity: int, mesh: Mesh
) -> tuple[pursuit.Pick, Array]:
    def own(padded: Array, shares: Array, limits: tuple) -> tuple[pursuit.Pick, Array]:
        pooled = lax.psum(pursuit.pool_images(padded, shares, config), _AXIS)
        return pursuit.pursue(padded, shares, pooled, *limits, config, capacity=capacity, axis_name=_AXIS)

    by_image = PartitionSpec(None, _AXIS)
    picks = pursuit.Pick(_SAME, _SAME, by_image, by_image)  # type: ignore[arg-type]
    specs = (_SHARED_OUT, _SHARED_OUT, _SAME)
    return jax.shard_map(own, mesh=mesh, in_specs=specs, out_specs=(picks, _SAME), check_vma=False)(
        padded, shares, limits
    )


class ShardedMaps:
    """As `TrainingMaps`, but each device filters, keeps and sketches its own share of the images."""

    def __init__(
        self,
        images: Float[np.ndarray, "images rows cols"],
        inside: Bool[np.ndarray, "#images rows cols"] | None,
        config: Config,
        devices: Sequence[jax.Device],
    ) -> None:
        if not len(devices) or not all(isinstance(device, jax.Device) for device in devices):
            raise ValueError(f"devices must be some of jax.devices(), not {devices!r}")
        self.config, self.size = config, (images.shape[1], images.shape[2])
        self._mesh = Mesh(np.array(list(dict.fromkeys(devices))), (_AXIS,))
        each = image_capacity(-(-len(images) // self._mesh.size))
        check_room(each, self.size, config)
        spare = [(0, each * self._mesh.size - len(images)), (0, 0), (0, 0)]
        inside = np.broadcast_to(True if inside is None else inside, images.shape)
        shared_out = jax.device_put(
            [np.pad(values, spare) for values in (images, inside)], NamedSharding(self._mesh, _SHARED_OUT)
        )
        self.padded = _filter(*shared_out, config, self._mesh)

    def pursue(
        self, shares: Float[np.ndarray, " capacity"], limits: tuple, capacity: int
    ) -> tuple[pursuit.Pick, Array]:
        """As `TrainingMaps.pursue`."""
        return _pursue(self.padded, shares, limits, self.config, capacity, self._mesh)
