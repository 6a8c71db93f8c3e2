"""Plausible arguments for the overloads that have no sample. Not all of them are valid."""

import torch

from .forms import spelled

INDEX_NAMES = ("indices", "index", "target", "offs", "zero_point")


def _guess(parameter, rank):
    kind = str(parameter.real_type).removeprefix("Optional[")
    is_index = any(word in parameter.name for word in INDEX_NAMES)
    tensor = torch.ones((2,) * rank, dtype=torch.int64 if is_index else torch.float32)
    if kind.startswith("List[bool"):
        return [True] * parameter.N
    if kind.startswith("List["):
        return [tensor, tensor] if "Tensor" in kind else [1] * (parameter.N or 1)
    if kind.startswith("Tensor"):
        return tensor
    if kind.startswith("ScalarType"):
        return torch.float32
    if parameter.default_value is not None:
        return parameter.default_value
    return {"bool": False, "float": 0.5, "str": ""}.get(kind.removesuffix("]"), 1)


def guessed_samples(name, form):
    for rank in range(1, 6):
        values = {spelled(p): _guess(p, rank) for p in form.parameters}
        outputs = {each: values.pop(each).clone() for each in form.outputs}
        yield name, values, outputs
