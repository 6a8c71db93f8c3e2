"""ProcessGroup's short forms: a bare tensor, and an op, root or timeout in place of options."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch import Tensor

from ._lanes import Work

Method = Callable[..., Work]
Arguments = tuple[Any, ...]

_SUM = dist.ReduceOp(dist.ReduceOp.SUM)


@dataclass
class Options:
    """Those of a direct call that gives none."""

    reduceOp: Any  # noqa: N815
    rootRank: int  # noqa: N815
    timeout: timedelta
    asyncOp: bool = True  # noqa: N815


def _options(timeout: timedelta | None, root: int = 0, op: Any = _SUM) -> Options:
    op = op if type(op) is dist.ReduceOp else dist.ReduceOp(op)
    return Options(op, root, timeout or timedelta(0))


DEFAULTS = _options(None)


def or_short(expand: Callable[..., Arguments]) -> Callable[[Method], Method]:
    """A call without options goes through `expand`, which gives the method's arguments."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def dispatch(self: object, *args: Any, **kwargs: Any) -> Work:
            if (args and hasattr(args[-1], "asyncOp")) or "opts" in kwargs:
                return method(self, *args, **kwargs)
            if "tensors" in kwargs:
                kwargs["tensor"] = kwargs.pop("tensors")
            return method(self, *expand(*args, **kwargs))

        return dispatch

    return decorate


def _listed(tensor: Any) -> Any:
    return [tensor] if isinstance(tensor, Tensor) else tensor


def _nested(tensors: Any) -> Any:
    return [tensors] if len(tensors) and isinstance(tensors[0], Tensor) else tensors


def allreduce(tensor: Any, op: Any = _SUM, timeout: timedelta | None = None) -> Arguments:
    return _listed(tensor), _options(timeout, op=op)


def reduce(
    tensor: Any, root: int = 0, op: Any = _SUM, timeout: timedelta | None = None
) -> Arguments:
    return _listed(tensor), _options(timeout, root, op)


def broadcast(tensor: Any, root: int = 0, timeout: timedelta | None = None) -> Arguments:
    return _listed(tensor), _options(timeout, root)


def allgather(
    output_tensors: Any, input_tensor: Any, timeout: timedelta | None = None
) -> Arguments:
    return gather(output_tensors, input_tensor, timeout=timeout)


def gather(
    output_tensors: Any, input_tensor: Any, root: int = 0, timeout: timedelta | None = None
) -> Arguments:
    return _nested(output_tensors), _listed(input_tensor), _options(timeout, root)


def scatter(
    output_tensor: Any, input_tensors: Any, root: int = 0, timeout: timedelta | None = None
) -> Arguments:
    return _listed(output_tensor), _nested(input_tensors), _options(timeout, root)


def reduce_scatter(
    output: Any, input: Any, op: Any = _SUM, timeout: timedelta | None = None
) -> Arguments:
    return _listed(output), _nested(input), _options(timeout, op=op)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: list[int],
    input_split_sizes: list[int],
    timeout: timedelta | None = None,
) -> Arguments:
    return output, input, output_split_sizes, input_split_sizes, _options(timeout)


def barrier(timeout: timedelta | None = None) -> Arguments:
    return (_options(timeout),)
