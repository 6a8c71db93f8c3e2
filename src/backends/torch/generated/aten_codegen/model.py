"""A generated operator, as the rules describe it and the emitters read it."""

from dataclasses import dataclass
from enum import Enum

from .schemas import Schema


class Type(Enum):
    """The values are those of `ops::detail::FieldType`."""

    TENSOR = "kTensor"
    TENSOR_LIST = "kTensorList"
    OPTIONAL_TENSORS = "kOptionalTensors"
    INTEGER = "kInteger"
    INTEGERS = "kIntegers"
    REAL = "kReal"
    REALS = "kReals"
    NUMBER = "kNumber"
    FLAG = "kFlag"
    FLAGS = "kFlags"
    TEXT = "kText"
    DATA_TYPE = "kDataType"


TENSOR_TYPES = (Type.TENSOR, Type.TENSOR_LIST, Type.OPTIONAL_TENSORS)


class Role(Enum):
    """The values are those of `ops::detail::AtenRole`."""

    READ = "kRead"
    UPDATED = "kUpdated"
    COPIED = "kCopied"
    OUTPUT = "kOutput"


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    optional: bool
    role: Role
    # Among the arguments of the ATen schema; an added `out` follows them.
    position: int

    def __str__(self) -> str:
        return self.name + "=None" * self.optional


@dataclass(frozen=True)
class Overload:
    schema: Schema
    # The schema that takes the same inputs and allocates the outputs, where there is one.
    functional: Schema | None
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return ", ".join(map(str, self.parameters))


@dataclass(frozen=True)
class Operator:
    name: str
    # In the order in which they are tried.
    overloads: tuple[Overload, ...]

    @property
    def class_name(self) -> str:
        return _capitalized(self.name)

    @property
    def cpp_name(self) -> tuple[str, str]:
        """The namespace inside `infini::ops`, which may be empty, and the class."""
        prefix, _, rest = self.name.partition("_")
        if prefix in ("internal", "special", "linalg", "fft") and rest:
            return prefix, _capitalized(rest)
        return "", self.class_name


def _capitalized(name: str) -> str:
    return "".join(piece.capitalize() for piece in name.split("_"))
