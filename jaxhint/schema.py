"""Typed records for what users write, with errors that name the place and the cause."""

import os
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from jaxhint.errors import InputError, unknown

_LONGEST_LIST = 1_000_000  # past every limit, so a vast range is refused without being listed


def builtin(value: Any) -> Any:
    """numpy's numbers and arrays, ranges and paths, as Python's numbers, lists and strings."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return list(map(builtin, value[:_LONGEST_LIST]))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _whole(value: Any) -> Any:
    value = builtin(value)
    # TOML reads 5e5 as a float.
    return int(value) if isinstance(value, float) and value.is_integer() else value


Whole = Annotated[int, Field(strict=True), BeforeValidator(_whole)]
Natural = Annotated[Whole, Field(ge=0, lt=2**31)]
Count = Annotated[Whole, Field(ge=1, lt=2**31)]
Real = Annotated[float, Field(strict=True, allow_inf_nan=False), BeforeValidator(builtin)]
Weight = Annotated[Real, Field(ge=0)]
Positive = Annotated[Real, Field(gt=0)]
Fraction = Annotated[Real, Field(ge=0, le=1)]

_TRACED = object()
_T = TypeVar("_T")
# Marks a setting in which the members of a wave may differ. Any other fixes a compiled program.
Traced = Annotated[_T, _TRACED]


class Record(BaseModel):
    """Frozen and hashable, so a record can be a static argument of `jax.jit`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", str(key), cls.model_fields)
        return values

    @classmethod
    def traced(cls) -> list[str]:
        """The dotted names of the `Traced` fields, here and in the tables within."""
        names = []
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Record):
                names += [f"{name}.{inner}" for inner in field.default.traced()]
            elif _TRACED in field.metadata:
                names.append(name)
        return names

    @classmethod
    def parse(cls, values: Any, source: str = "") -> Self:
        """Validate `values`, or raise a one-line `InputError` that starts with `source`."""
        try:
            return cls.model_validate(values)
        except ValidationError as errors:
            error = errors.errors()[0]
            place = ".".join(str(p + 1 if isinstance(p, int) else p) for p in error["loc"])
            if error["type"] == "value_error":
                cause = str(error["ctx"]["error"])
            elif error["type"] == "missing":
                cause = "is required"
            else:
                message = error["msg"].removeprefix("Input ")
                cause = f"{message}, not {error['input']!r:.80}"
            raise InputError(": ".join(filter(None, (source, place, cause)))) from None
