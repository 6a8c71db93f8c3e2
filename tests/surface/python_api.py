"""Python's modules, names and signatures, and the schemas of `torch.ops.infini`."""

import ast
import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

import infini

# Special methods that Python calls, and those that other libraries call with keywords.
_PROTOCOLS = re.compile(r"__(call|enter|exit|iter|next|len|getitem|eq|hash|reduce|str)__")
_WITH_SIGNATURE = ("__init__", "__array__", "__dlpack__", "__dlpack_device__")
# Users get these from a call, and cannot construct them.
_MADE_BY_US = ("Capabilities", "Communicator", "Generation", "Model")


def _listing(definition):
    """Annotations are left out, since their spelling follows Python's version."""
    arguments = definition.args
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return re.sub(r"^(self|cls)\b(, )?(/(, )?)?", "", ast.unparse(arguments))


def _listings(function):
    if type(function).__module__ == "nanobind":
        signatures = re.findall(rf"^{function.__name__}\(.*", function.__doc__, re.M)
        return [_listing(ast.parse(f"def {each}: ...").body[0]) for each in signatures]
    if inspect.isbuiltin(function):  # An operator.
        return re.findall(rf"^{function.__name__}\((.*)\) -> None$", function.__doc__, re.M)
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return [_listing(ast.parse(f"def f{inspect.Signature(bare)}: ...").body[0])]


def _function(name, function):
    listings = _listings(function)
    assert listings, f"{name} states no signature"
    return [f"{name}({listing})" for listing in listings]


def _class(name, kind):
    yield f"class {name}"
    own = {member for base in kind.__mro__[:-1] for member in vars(base)}
    for member in sorted(own):
        if member == "__init__" and kind.__name__ in _MADE_BY_US:
            continue
        value = getattr(kind, member, None)
        if _PROTOCOLS.fullmatch(member):
            yield f"{name}.{member}"
        elif member in _WITH_SIGNATURE or not member.startswith("_"):
            yield from _describe(f"{name}.{member}", value)


def _describe(name, value):
    if inspect.isclass(value):
        return _class(name, value)
    return _function(name, value) if callable(value) else [name]


def _submodules(module):
    found = pkgutil.iter_modules(getattr(module, "__path__", []))
    return sorted({each.name for each in found if not each.name.startswith("_")})


def _module(module_name):
    yield f"import {module_name}"
    module = importlib.import_module(module_name)
    submodules = _submodules(module)
    names = {name for name in dir(module) if not name.startswith("_")}
    names -= set(infini._core.aten_names() if module is infini.ops else ())
    for name in sorted((names | set(module.__all__)) - {*submodules}):
        yield from _describe(f"{module_name}.{name}", getattr(module, name))
    for name in submodules:
        yield from _module(f"{module_name}.{name}")


def lines():
    return list(_module("infini"))


def torch_schemas():
    """From the table that `infini.torch` registers."""
    entries = json.loads(Path(infini.get_prefix(), "_torch_schemas.json").read_bytes())
    return sorted("torch.ops.infini.{operator}.{overload}{signature}".format(**x) for x in entries)
