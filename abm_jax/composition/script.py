"""Shape scripts: an object written down as a few motifs, in Python or in JSON."""

import dataclasses
import functools
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from abm_jax.composition.model import Composite
from abm_jax.composition.motifs import checked_motif, motif, motif_points
from abm_jax.composition.parts import (
    MAX_PARTS,
    Freedom,
    Part,
    Point,
    checked_numbers,
    checked_point,
    parents_first,
)
from abm_jax.composition.scene import CompositeMatcher
from abm_jax.core.config import DEFAULT_CONFIG, Config
from abm_jax.core.poses import Pose, corner_offsets, pose_matrix
from abm_jax.drawable import Drawable
from abm_jax.files import write_text
from abm_jax.images import Grey

MAX_SCRIPT_BYTES = 2**20
_MARGIN_PX = 4


def _plain(value: Any) -> Any:
    """A value as JSON has it, with whole numbers written as such."""
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclasses.dataclass(frozen=True)
class Shape:
    """One line of a script: a motif laid from one point to another. Points are (row, col), from any origin.

    Attributes:
        name: What it stands for.
        motif: One of `MOTIFS`.
        start, end: The ends of its axis. An angle's tip is at `end`; an arc or a corner bulges to the left
            as one goes from `start` to `end`, and is centred on the axis.
        width_px: Its extent across the axis.
        parent: The name of the shape that it hangs from, at `start`. Without one it hangs from the
            object's box, at its middle.
        max_shift_px, angles_deg, scales, stretches, cost: Its `Freedom`, about the point at which it hangs.
        weight: How much its score counts.
    """

    name: str
    motif: str
    _: dataclasses.KW_ONLY
    start: Point
    end: Point
    width_px: float = 10
    parent: str | None = None
    max_shift_px: Any = 6
    angles_deg: Any = (-22.5, -11.25, 0, 11.25, 22.5)
    scales: Any = (0.8, 1, 1.25)
    stretches: Any = 1
    cost: float = 0.0
    weight: float = 1.0

    def __post_init__(self) -> None:
        try:
            vars(self).update(start=checked_point(self.start, "start"), end=checked_point(self.end, "end"))
            checked_motif(self.motif, self.length_px, self.width_px)
            (weight,) = checked_numbers(self.weight, "weight", 0.01, 100, counts=[1])
            vars(self).update(vars(self.freedom), weight=weight, width_px=float(np.ravel(self.width_px)[0]))
        except ValueError as error:
            raise ValueError(f"part {self.name!r:.60}: {error}") from None

    @classmethod
    def from_dict(cls, fields: Any) -> "Shape":
        """The shape that `to_dict` describes, or an error that names a missing or unknown field."""
        if not isinstance(fields, dict):
            raise ValueError(
                f'a part must be an object, such as {{"name": …, "motif": …}}, not {fields!r:.60}'
            )
        known = {field.name: field.default for field in dataclasses.fields(cls)}
        part = f"part {fields['name']!r:.60}" if "name" in fields else "a part"
        for name in fields.keys() - known.keys():
            raise ValueError(f"{part} has the unknown field {name!r:.60}; the fields are {', '.join(known)}")
        for name in (name for name, default in known.items() if default is dataclasses.MISSING):
            if name not in fields:
                raise ValueError(f"{part} lacks the field {name!r}")
        return cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        """The fields that differ from their defaults, ready for JSON."""
        usual = Shape("", "line", start=(0, 0), end=(0, 10))
        required = ("name", "motif", "start", "end")
        fields = {
            name: _plain(value)
            for name, value in dataclasses.asdict(self).items()
            if name in required or value != getattr(usual, name)
        }
        if len(set(fields.get("max_shift_px", ()))) == 1:
            fields["max_shift_px"] = fields["max_shift_px"][0]
        return fields

    @property
    def freedom(self) -> Freedom:
        """How it may move."""
        return Freedom(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Freedom)})

    @property
    def length_px(self) -> float:
        """From `start` to `end`."""
        return math.dist(self.start, self.end)

    @property
    def center(self) -> Point:
        """Halfway from `start` to `end`."""
        return (self.start[0] + self.end[0]) / 2, (self.start[1] + self.end[1]) / 2

    @property
    def angle_deg(self) -> float:
        """The direction from `start` to `end`: 0 is to the right and 90 is up."""
        return math.degrees(math.atan2(self.start[0] - self.end[0], self.end[1] - self.start[1]))

    @property
    def corners(self) -> np.ndarray:
        """The four corners of the motif's box."""
        length, width = checked_motif(self.motif, self.length_px, self.width_px)
        return self.center + np.asarray(corner_offsets((width, length), Pose(angle_deg=self.angle_deg)))

    @property
    def outline(self) -> np.ndarray:
        """Points on the motif's lines."""
        points = motif_points(self.motif, self.length_px, self.width_px)
        return self.center + points @ np.asarray(pose_matrix(Pose(angle_deg=self.angle_deg))).T

    def part(self, origin: Point, config: Config) -> Part:
        """The motif, learned and put in its place in a box whose first pixel is at `origin`."""
        template = motif(self.motif, length_px=self.length_px, width_px=self.width_px, config=config)
        return Part(
            name=self.name,
            template=template.replace(
                weights=self.weight * template.weights, log_z=self.weight * template.log_z
            ),
            center=tuple(np.subtract(self.center, origin)),
            pose=Pose(angle_deg=self.angle_deg),
            freedom=self.freedom,
            parent=self.parent,
            joint=tuple(np.subtract(self.center if self.parent is None else self.start, origin)),
        )


@dataclasses.dataclass(frozen=True, repr=False)
class Script(Drawable):
    """An object as a few motifs. `detect`, `calibrate` and `score` take it as they take a template.

    >>> lollipop = Script([
    ...     Shape("sweet", "ellipse", start=(20, 0), end=(20, 40), width_px=40),
    ...     Shape("stick", "line", start=(40, 20), end=(90, 20), parent="sweet"),
    ... ])
    >>> lollipop.change("stick", end=(100, 30))
    Script(sweet, stick)

    Attributes:
        shapes: The parts. `script["stick"]` is the one of that name.
        step_px: SUM2 is computed at every so many pixels, and parts shift by multiples of that.
        config: The filters and the elements' freedom.
    """

    shapes: Sequence[Shape]
    _: dataclasses.KW_ONLY
    step_px: int = 3
    config: Config = DEFAULT_CONFIG

    def __post_init__(self) -> None:
        shapes = tuple(self.shapes)
        if not all(isinstance(shape, Shape) for shape in shapes):
            raise ValueError("a script is a list of Shape objects")
        parents_first([shape.name for shape in shapes], [shape.parent for shape in shapes])
        checked_numbers(self.step_px, "step_px", 1, 16, counts=[1])
        vars(self).update(shapes=shapes)

    def __getitem__(self, name: str) -> Shape:
        for shape in self.shapes:
            if shape.name == name:
                return shape
        raise KeyError(f"{self} has no part {name!r}")

    def add(self, name: str, motif: str, **fields: Any) -> "Script":
        """A copy with one more `Shape`."""
        shape = Shape.from_dict({"name": name, "motif": motif, **fields})
        return dataclasses.replace(self, shapes=[*self.shapes, shape])

    def change(self, name: str, /, **fields: Any) -> "Script":
        """A copy in which one shape has other fields. If it gets a new name, its children follow."""
        new = Shape.from_dict({**dataclasses.asdict(self[name]), **fields})
        return self._replaced(name, [new], new.name)

    def remove(self, name: str) -> "Script":
        """A copy without one shape. What hung from it hangs from its parent."""
        return self._replaced(name, [], self[name].parent)

    def _replaced(self, name: str, others: list[Shape], heir: str | None) -> "Script":
        shapes = []
        for shape in self.shapes:
            kept = dataclasses.replace(shape, parent=heir) if shape.parent == name else shape
            shapes += others if shape.name == name else [kept]
        return dataclasses.replace(self, shapes=shapes)

    @functools.cached_property
    def _bounds(self) -> np.ndarray:
        corners = np.concatenate([shape.outline for shape in self.shapes]).round(6)
        return np.array(
            [np.floor(corners.min(axis=0)) - _MARGIN_PX, np.ceil(corners.max(axis=0)) + _MARGIN_PX]
        )

    @property
    def origin(self) -> Point:
        """The script's own (row, col) of the first pixel of its box."""
        return float(self._bounds[0, 0]), float(self._bounds[0, 1])

    @property
    def size(self) -> tuple[int, int]:
        """The box around the shapes, as (rows, cols)."""
        rows, cols = self._bounds[1] - self._bounds[0] + 1
        return int(rows), int(cols)

    @functools.cached_property
    def composite(self) -> Composite:
        """The model that the script describes. Only motifs of a new size have to be learned."""
        parts = tuple(shape.part(self.origin, self.config) for shape in self.shapes)
        return Composite(parts=parts, size=self.size, step_px=self.step_px)

    # What `detect`, `calibrate` and `sketch` ask of a model.

    calibration = None

    @property
    def score_range(self) -> float:
        return self.composite.score_range

    def matcher(self, photo: Grey, poses: Sequence[Pose]) -> CompositeMatcher:
        return self.composite.matcher(photo, poses)

    def sketch(self, crops: np.ndarray) -> list:
        return self.composite.sketch(crops)

    def replace(self, **changes: Any) -> Composite:
        """The script's `composite`, with some fields changed."""
        return self.composite.replace(**changes)

    def to_json(self) -> str:
        """The script as JSON text, with one line for each part."""
        usual = vars(Config(scale=self.config.scale)) | {"scale": DEFAULT_CONFIG.scale}
        settings = {name: value for name, value in vars(self.config).items() if value != usual[name]}
        head = f'  "config": {json.dumps(settings)},\n' if settings else ""
        parts = ",\n".join(f"    {json.dumps(shape.to_dict(), ensure_ascii=False)}" for shape in self.shapes)
        return f'{{\n{head}  "step_px": {self.step_px},\n  "parts": [\n{parts}\n  ]\n}}\n'

    @classmethod
    def from_json(cls, text: str | bytes) -> "Script":
        """The script that JSON text describes: {"parts": [{"name": …, "motif": …, "start": …, "end": …}]}."""
        if len(text) > MAX_SCRIPT_BYTES:
            raise ValueError(f"a script has at most {MAX_SCRIPT_BYTES >> 20} MiB and {MAX_PARTS} parts")
        try:
            fields = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"the script is not valid JSON: {error}") from None
        if not isinstance(fields, dict) or not isinstance(fields.get("parts"), list):
            raise ValueError('the script lacks the field \'parts\', a list: {"parts": [{"name": …}, …]}')
        for name in fields.keys() - {"parts", "step_px", "config"}:
            raise ValueError(
                f"the script has the unknown field {name!r:.60}; its fields are parts, step_px, config"
            )
        try:
            config = Config(**fields.pop("config", {}))
        except TypeError:
            raise ValueError(
                f"config must be an object with some of {', '.join(vars(DEFAULT_CONFIG))}"
            ) from None
        return cls([Shape.from_dict(part) for part in fields.pop("parts")], config=config, **fields)

    def save(self, path: str | os.PathLike) -> None:
        """Write a file that `abm.load` opens: the script if the name ends in .json, else its `composite`."""
        if Path(path).suffix.lower() == ".json":
            write_text(path, self.to_json())
        else:
            self.composite.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Script":
        """Open a JSON script."""
        with Path(path).expanduser().open("rb") as file:
            text = file.read(MAX_SCRIPT_BYTES + 1)
        try:
            return cls.from_json(text)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{path}: {error}") from None

    def __repr__(self) -> str:
        return f"Script({', '.join(shape.name for shape in self.shapes)})"


def egret_script() -> Script:
    """The script of a standing egret that faces right."""
    return Script.load(Path(__file__).with_name("egret.json"))
