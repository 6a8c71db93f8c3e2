"""ATen's function schemas, as the installed PyTorch declares them."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

_DECLARATIONS = "include/ATen/RegistrationDeclarations.h"
_FUNCTIONS = "torchgen/packaged/ATen/native/native_functions.yaml"

_SCHEMA = re.compile(r"(?:aten::)?(\w+)(?:\.(\w+))?\((.*)\) -> (.*)")
_ALIAS = re.compile(r"\([^)]*\)")
_LENGTH = re.compile(r"\[\d+\]")
_COMMA_OUTSIDE_BRACKETS = re.compile(r", (?![^\[]*\])")


@dataclass(frozen=True)
class Argument:
    name: str
    # Without alias marks or list lengths: "Tensor", "int[]?".
    type: str
    written: bool
    # Written and keyword-only, which is how ATen marks an output.
    is_output: bool


@dataclass(frozen=True)
class Schema:
    name: str
    overload: str
    arguments: tuple[Argument, ...]
    returns: tuple[str, ...]
    returns_view: bool
    # PyTorch's build derives it from a sibling; nobody declared it.
    is_derived: bool = False

    def __str__(self) -> str:
        return f"{self.name}.{self.overload}" if self.overload else self.name

    @property
    def in_place(self) -> bool:
        return self.name.endswith("_") and not self.name.endswith("__")

    @property
    def inputs(self) -> tuple[Argument, ...]:
        return tuple(argument for argument in self.arguments if not argument.is_output)

    @property
    def outputs(self) -> tuple[Argument, ...]:
        return tuple(argument for argument in self.arguments if argument.is_output)


def _plain(text: str) -> str:
    return _LENGTH.sub("[]", _ALIAS.sub("", text))


def parse(text: str) -> Schema:
    match = _SCHEMA.fullmatch(text)
    if match is None:
        raise ValueError(f"expected an ATen schema, but got {text!r}")
    name, overload, declared, returned = match.groups("")
    arguments = []
    keyword_only = False
    for item in filter(None, _COMMA_OUTSIDE_BRACKETS.split(declared)):
        if item == "*":
            keyword_only = True
            continue
        marked_type, _, argument = item.partition("=")[0].rpartition(" ")
        written = "!" in marked_type
        arguments.append(Argument(argument, _plain(marked_type), written, written and keyword_only))
    results = _plain(returned.removeprefix("(")).removesuffix(")").split(", ")
    returns = tuple(result.split()[0] for result in results if result)
    returns_view = re.search(r"Tensor\(\w+\)", returned) is not None
    return Schema(name, overload, tuple(arguments), returns, returns_view)


def read(torch_folder: Path) -> list[Schema]:
    """From the header in which PyTorch lists each schema for the authors of backends."""
    declarations = (torch_folder / _DECLARATIONS).read_text(encoding="utf-8")
    functions = (torch_folder.parent / _FUNCTIONS).read_text(encoding="utf-8")
    derived = set(re.findall(r"[\w.]+", " ".join(re.findall(r"(?m)^ +autogen:(.*)", functions))))
    notes = re.findall(r'// (\{"schema".*\})', declarations)
    parsed = (parse(json.loads(note)["schema"]) for note in notes)
    return [replace(schema, is_derived=str(schema) in derived) for schema in parsed]
