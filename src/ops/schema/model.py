"""The vocabulary in which operators are declared."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import starmap


class Type(Enum):
    """The values name `FieldType` in field_type.h."""

    TENSOR = "kTensor"
    TENSOR_LIST = "kTensorList"
    INTEGER = "kInteger"
    INTEGERS = "kIntegers"
    REAL = "kReal"
    SCALAR = "kScalar"
    FLAG = "kFlag"
    TEXT = "kText"
    DATA_TYPE = "kDataType"


Default = bool | int | float | str | tuple[int, ...] | None


@dataclass(frozen=True)
class Field:
    """A member of the argument struct that checks and kernels receive."""

    type: Type
    name: str
    doc: str
    # Its value where a call gives none.
    default: Default = None
    # Checks and kernels can see that a call gave none.
    optional: bool = False
    written: bool = False
    # Names an optional field: the tensor is written only in calls that give that one.
    written_with: str | None = None
    # The tensor may be on the CPU whatever the call's device.
    host: bool = False
    # Kernels cope when this input is the very same view as an output.
    in_place: bool = False
    # The type in the C++ API, where it is narrower than the field's.
    cpp_type: str | None = None

    @property
    def holds_tensors(self) -> bool:
        return self.type in (Type.TENSOR, Type.TENSOR_LIST)


tensor = partial(Field, Type.TENSOR)
output = partial(Field, Type.TENSOR, written=True)
tensor_list = partial(Field, Type.TENSOR_LIST)
integer = partial(Field, Type.INTEGER)
integers = partial(Field, Type.INTEGERS)
real = partial(Field, Type.REAL)
scalar = partial(Field, Type.SCALAR)
flag = partial(Field, Type.FLAG)
text = partial(Field, Type.TEXT)
data_type = partial(Field, Type.DATA_TYPE)


@dataclass(frozen=True)
class Parameter:
    name: str
    field: Field
    may_be_none: bool

    @property
    def may_be_omitted(self) -> bool:
        return self.may_be_none or self.field.default is not None

    @property
    def default(self) -> Default:
        return None if self.may_be_none else self.field.default

    def __str__(self) -> str:
        return f"{self.name}={self.default!r}" if self.may_be_omitted else self.name


@dataclass(frozen=True)
class Overload:
    # What follows the operator's name under `torch.ops.infini`, and so in exported programs.
    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return ", ".join(map(str, self.parameters))


class Operator:
    """An operator's name, meaning, fields and overloads.

    An overload lists its parameters: `name?` may be None or left out, `name` may be left out if its
    field has a default, and `name:field` fills a field of another name. `overloads` holds them by
    name. Without it there is one, "default", of all the fields in order.

    `indexed` operators have a `CheckIndices` for the indices held in their tensors, and
    `allocating` ones a `DescribeOutput`, which gives C++ the form that returns its result.
    """

    def __init__(
        self,
        name: str,
        doc: str,
        *fields: Field,
        overloads: Mapping[str, str] | None = None,
        indexed: bool = False,
        allocating: bool = False,
    ) -> None:
        self.name = name
        self.class_name = "".join(piece.capitalize() for piece in name.split("_"))
        self.doc = inspect.cleandoc(doc)
        self.fields = fields
        self.indexed = indexed
        self.allocating = allocating
        everything = ", ".join(field.name + "?" * field.optional for field in fields)
        self.overloads = sorted(
            starmap(self._parse_overload, (overloads or {"default": everything}).items()),
            key=lambda overload: sum(p.field.holds_tensors for p in overload.parameters),
        )

    def _parse_overload(self, overload_name: str, listing: str) -> Overload:
        fields = {field.name: field for field in self.fields}
        parameters = []
        for word in listing.split(", "):
            name, _, field_name = word.removesuffix("?").partition(":")
            field = fields[field_name or name]
            parameters.append(Parameter(name, field, word.endswith("?")))
        return Overload(overload_name, tuple(parameters))
