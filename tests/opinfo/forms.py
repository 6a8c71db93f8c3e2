"""How `infini.ops` spells ATen's overloads, worked out without the generator."""

import functools
from dataclasses import dataclass

import torch

LEFT_OUT = {"Generator", "MemoryFormat", "Layout", "Device"}

# By ATen's overload.
OWN_ORDER = {
    "histogram.bin_ct_out": "input bins weight range density hist bin_edges",
    "index_fill.int_Scalar_out": "input index value dim out",
    "index_fill_.int_Scalar": "input index value dim out",
    "multi_margin_loss.out": "input target p margin weight reduction out",
    "rrelu_with_noise.out": "input lower upper training out noise",
    "scatter.value_out": "input index value dim out",
    "scatter.value_reduce_out": "input index value dim reduce out",
    "scatter_.value": "input index value dim out",
    "scatter_.value_reduce": "input index value dim reduce out",
    "searchsorted.Scalar_out": "sorted_sequence input out_int32 right side sorter out",
    "searchsorted.Tensor_out": "sorted_sequence input out_int32 right side sorter out",
}


def public_name(aten_name):
    name = aten_name.removesuffix("_")
    return "internal" + name if name.startswith("_") else name


def overloads_of(name):
    """Every overload in ATen that would go by this name."""
    base = name.removeprefix("internal") if name.startswith("internal_") else name
    packets = (getattr(torch.ops.aten, each, None) for each in (base, base + "_"))
    return [getattr(p, each) for p in packets if p is not None for each in p.overloads()]


def spelled(parameter):
    return "input" if parameter.name == "self" else parameter.name


def _kind(parameter):
    return str(parameter.real_type).removeprefix("Optional[").removesuffix("]")


def _written(parameter):
    return parameter.alias_info is not None and parameter.alias_info.is_write


def is_left_out(parameter):
    return _kind(parameter) in LEFT_OUT


@functools.cache
def inputs_of(overload):
    """Equal for the functional, in-place and out variants of one overload."""
    parameters = overload._schema.arguments
    # An `out` tensor stands in for the options of the tensor that would be allocated.
    options = ("dtype", "pin_memory") if any(p.name == "layout" for p in parameters) else ()
    return tuple(
        (spelled(p), str(p.type))
        for p in parameters
        if not (p.is_out or is_left_out(p) or p.name in options)
    )


@dataclass(frozen=True)
class Form:
    overload: torch._ops.OpOverload

    @property
    def name(self):
        return self.overload.__name__

    @property
    def parameters(self):
        return [p for p in self.overload._schema.arguments if not is_left_out(p)]

    @property
    def outputs(self):
        """Empty for an in-place form."""
        return [spelled(p) for p in self.parameters if p.is_out]

    @property
    def order(self):
        if self.name in OWN_ORDER:
            return OWN_ORDER[self.name].split()
        first, *others = self.parameters
        others.sort(key=lambda p: (_written(p), "Tensor" not in _kind(p)))
        return list(map(spelled, [first, *others]))

    @property
    def types(self):
        by_name = {spelled(p): str(p.type) for p in self.parameters}
        return [by_name[name] for name in self.order if name in by_name]


def _admitted(overload):
    parameters = overload._schema.arguments
    written = list(filter(_written, parameters))
    is_helper = overload.__name__.startswith("_") or "_backward" in overload.__name__
    return (
        overload._schema.overload_name
        and not (is_helper and torch.Tag.generated in overload.tags)
        and torch._C._dispatch_has_kernel(overload.name())
        and written
        and all(_kind(p) == "Tensor" for p in written)
        and _kind(parameters[0]) in ("Tensor", "List[Tensor")
    )


@functools.cache
def forms_of(name):
    return [Form(overload) for overload in overloads_of(name) if _admitted(overload)]


@functools.cache
def functional_twin(name, form):
    """The overload that returns what this form writes to its outputs, if there is one."""
    for overload in overloads_of(name):
        parameters = overload._schema.arguments
        returns = not (_written(parameters[0]) or parameters[-1].is_out) if parameters else False
        in_dispatcher = torch._C._dispatch_has_kernel(overload.name())
        if returns and in_dispatcher and inputs_of(overload) == inputs_of(form.overload):
            return overload
    return None
