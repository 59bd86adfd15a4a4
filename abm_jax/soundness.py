"""Refusing a file whose fields do not fit together, by the annotations of the class that it names."""

import dataclasses
import functools
import numbers
import sys
import types
import typing
from collections.abc import Callable, Container, Iterable
from typing import Any, ClassVar, Self

import numpy as np

_DTYPE_KINDS = {
    "Bool": "biu",
    "Int": "iu",
    "UInt8": "iu",
    "Float": "iuf",
    "Float32": "iuf",
    "Inexact": "iufc",
}

hints_of: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


def require(holds: Any, problem: str) -> None:
    """Raise the `problem` unless everything in `holds` is true."""
    if not np.all(holds):
        raise ValueError(problem)


class Sound:
    """A dataclass that is checked when it is read from a file."""

    may_be_empty: ClassVar[tuple[str, ...]] = ()  # the axes whose length can be 0

    @classmethod
    def from_saved_fields(cls, **fields: Any) -> Self:
        """The object with these fields, if they are as annotated and `check_relations` passes."""
        check_fields(cls, fields.items(), {}, cls.may_be_empty)
        (built := cls(**fields)).check_relations()
        return built

    def check_relations(self) -> None:
        """`require` what the annotations cannot say."""


def check_fields(
    kind: type, fields: Iterable[tuple[str, Any]], lengths: dict[str, int], may_be_empty: Container[str] = ()
) -> None:
    """Check the values' types and shapes. Axes of one name have one length, which `lengths` collects."""
    for name, value in fields:
        _check(value, hints_of(kind).get(name, Any), f"{kind.__name__}.{name}", lengths, may_be_empty)


def _check(value: Any, hint: Any, name: str, lengths: dict[str, int], may_be_empty: Container[str]) -> None:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):  # optional, or an array of either NumPy or JAX
        if value is not None or types.NoneType not in parts:
            _check(value, parts[0], name, lengths, may_be_empty)
    elif hasattr(hint, "dim_str"):
        _check_array(value, hint, name, lengths, may_be_empty)
    elif hint is float:
        is_finite = isinstance(value, numbers.Real) and abs(value) <= sys.float_info.max  # type: ignore[operator]
        require(is_finite, f"{name} must be a finite number")
    elif hint is not Any:
        require(isinstance(value, origin), f"{name} must be of type {origin.__name__}")
        if origin is tuple:
            parts = parts[:1] * len(value) if parts[-1] is ... else parts
            require(len(value) == len(parts), f"{name} must have {len(parts)} entries")
            for index, (item, part) in enumerate(zip(value, parts, strict=True)):
                _check(item, part, f"{name}[{index}]", lengths, may_be_empty)
        elif isinstance(value, tuple):
            check_fields(hint, value._asdict().items(), lengths, may_be_empty)  # type: ignore[attr-defined]
        elif dataclasses.is_dataclass(value) and not isinstance(value, Sound):
            check_fields(hint, vars(value).items(), {})


def _check_array(
    value: Any, hint: Any, name: str, lengths: dict[str, int], may_be_empty: Container[str]
) -> None:
    axes, kinds = hint.dim_str.removesuffix("...").split(), _DTYPE_KINDS.get(hint.dtype.__name__, "biufUS")
    is_array = isinstance(value, np.ndarray) and value.dtype.kind in kinds
    require(is_array, f"{name} must be an array of type {hint.dtype.__name__}")
    problem = f"{name} has the shape {value.shape}, which does not fit its axes ({hint.dim_str.strip()})"
    require(value.ndim >= len(axes) if hint.dim_str.endswith("...") else value.ndim == len(axes), problem)
    for axis, length in zip(axes, value.shape, strict=False):
        wanted = (
            int(axis) if axis.isdigit() else length if axis[0] == "_" else lengths.setdefault(axis, length)
        )
        require(length == wanted, f"{problem}: {axis} should be {wanted}")
        require(length or axis in may_be_empty, f"{name} is empty")
    require(value.dtype.kind in "US" or np.isfinite(value), f"{name} holds NaN or infinite values")
