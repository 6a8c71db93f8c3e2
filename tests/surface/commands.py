"""The command line: commands, flags, and the keys of what `--json` prints."""

import argparse
import importlib
import types
import typing

from infini._cli.commands import make_parser
from infini._cli.selftest_cases import Result
from infini._cli.selftest_models import ModelResult
from infini.llm._bench import Phase

# The commands import these only for type checkers.
_DEFERRED = {"Phase": Phase, "Result": Result, "ModelResult": ModelResult}


def _json_type(kind):
    if kind is types.NoneType:
        return "null"
    return "dict" if typing.is_typeddict(kind) else (typing.get_origin(kind) or kind).__name__


def _inside(path, kind):
    if typing.is_typeddict(kind):
        for key, member in typing.get_type_hints(kind, localns=_DEFERRED).items():
            yield from _keys(f"{path}.{key}", member)
    elif typing.get_origin(kind) is list:
        yield from _keys(f"{path}[]", *typing.get_args(kind))


def _keys(path, kind):
    is_union = typing.get_origin(kind) in (types.UnionType, typing.Union)
    kinds = typing.get_args(kind) if is_union else [kind]
    yield f"{path}: {' or '.join(map(_json_type, kinds))}"
    for each in kinds:
        yield from _inside(path, each)


def _values(action):
    """Each choice has a line, so that another one is an addition."""
    if action.nargs == 0:
        return [""]
    kinds = action.choices or [f"<{(action.type or str).__name__}>"]
    default = "" if action.default is None else f", by default {action.default}"
    return [f" {kind}{action.nargs or ''}{default}" for kind in kinds]


def _command(name, parser):
    required = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command, subparser in action.choices.items():
                yield from _command(f"{name} {command}", subparser)
            continue
        spellings = action.option_strings or [action.metavar or action.dest]
        yield from (f"{name} {flag}{value}" for flag in spellings for value in _values(action))
        # Versions of Python disagree about `required` for a list that may be empty.
        if action.required and action.nargs != "*":
            required.append(spellings[-1])
    yield f"{name} requires ({' '.join(sorted(required))})"
    if "--json" in parser._option_string_actions:
        module = importlib.import_module(f"infini._cli.{name.split()[-1]}")
        yield from _inside(f"{name} --json prints ", module.Report)


def lines():
    return list(_command("infini", make_parser()))
