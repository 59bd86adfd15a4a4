"""The settings of the model."""

import dataclasses
import numbers
from typing import cast

import jax

_DEFAULT_SCALE = 0.7
_FOLLOW_SCALE = -1_000_000  # stands for "not given", so that the fields stay plain integers

# name: (type, least, most)
_RANGES = {
    "scale": (float, 0.35, 4.0),
    "n_orientations": (int, 2, 64),
    "saturation": (float, 0.1, 100.0),
    "max_shift": (int, 0, 24),
    "max_turn": (int, 0, 8),
    "overlap": (float, 0.001, 1.0),
    "window_radius": (int, 1, 256),
    "floor": (float, 0.0, 1.0),
}


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """How images are filtered and how far elements may move. The defaults are the authors'.

    Attributes:
        scale: Size of the Gabor filters; 0.7 gives 17×17 pixels.
        n_orientations: Number of orientations over half a circle.
        saturation: The level ξ at which responses saturate.
        max_shift: Pixels that an element may shift along its normal. 3 at scale 0.7, and in proportion.
        max_turn: Orientation steps that an element may turn either way.
        overlap: Squared correlation ε from which one element explains another away.
        window_radius: Half size in pixels of the normalisation window; round(30 · scale) unless given.
        floor: The least local energy, as a share of the image's greatest.
    """

    scale: float = _DEFAULT_SCALE
    n_orientations: int = 16
    saturation: float = 6.0
    max_shift: int = _FOLLOW_SCALE
    max_turn: int = 1
    overlap: float = 0.1
    window_radius: int = _FOLLOW_SCALE
    floor: float = 0.01

    def __post_init__(self) -> None:
        at_default_scale = {"max_shift": 3, "window_radius": 21}
        for name, (kind, least, most) in _RANGES.items():
            value = getattr(self, name)
            if name in at_default_scale and value == _FOLLOW_SCALE:
                value = round(at_default_scale[name] * self.scale / _DEFAULT_SCALE)
            if not (
                isinstance(value, numbers.Real)
                and least <= cast(float, value) <= most
                and kind(value) == value
            ):
                number = "a whole number" if kind is int else "a number"
                raise ValueError(f"{name} must be {number} from {least} to {most}, not {value!r}")
            object.__setattr__(self, name, kind(value))
        if 2 * self.max_turn >= self.n_orientations:
            raise ValueError(
                f"max_turn={self.max_turn} lets an element take all {self.n_orientations} orientations; "
                "lower max_turn or raise n_orientations"
            )

    @property
    def filter_radius(self) -> int:
        """Half size of a Gabor filter, in pixels."""
        return round(12 * self.scale)

    def replace(self, **changes: float) -> "Config":
        """A copy with some settings changed, and all the others as they are."""
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        usual = Config()
        changed = [name for name in _RANGES if getattr(self, name) != getattr(usual, name)]
        return f"Config({', '.join(f'{name}={getattr(self, name)}' for name in changed)})"


DEFAULT_CONFIG = Config()
