"""From what `torch.distributed` accepts to what `infini.ccl` does."""

from collections.abc import Iterable, Sequence
from typing import Literal

import torch
import torch.distributed as dist
from torch import Tensor

Op = Literal["sum", "prod", "max", "min", "avg"]

NUMBERS = (
    *(torch.float32, torch.bfloat16, torch.float16, torch.float64),
    *(torch.int64, torch.int32, torch.int16, torch.int8),
    *(torch.uint64, torch.uint32, torch.uint16, torch.uint8),
)

# By hash, which is the kind's number: reading `ReduceOp.op` takes longer than a small collective.
_OPS: dict[int, Op] = {
    hash(dist.ReduceOp(dist.ReduceOp.SUM)): "sum",
    hash(dist.ReduceOp(dist.ReduceOp.PRODUCT)): "prod",
    hash(dist.ReduceOp(dist.ReduceOp.MAX)): "max",
    hash(dist.ReduceOp(dist.ReduceOp.MIN)): "min",
    hash(dist.ReduceOp(dist.ReduceOp.AVG)): "avg",
}
# A sum of bools is their "or", and a product their "and".
_BOOL_OPS: dict[Op, Op] = {"sum": "max", "prod": "min", "max": "max", "min": "min"}
_COMPLEX_OPS: dict[Op, Op] = {"sum": "sum", "avg": "avg"}


def refusal(what: str) -> NotImplementedError:
    return NotImplementedError(f"the infini backend cannot serve {what}")


def describe(count: int, dtype: torch.dtype) -> str:
    return f"{count} {str(dtype).removeprefix('torch.')}"


def check_same_dtype(output: Tensor, tensor: Tensor) -> None:
    if output.dtype != tensor.dtype and output.numel():
        raise TypeError(f"the output must be {tensor.dtype} like the input, but is {output.dtype}")


def check_tensors(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors:
        if not tensor.is_cpu:
            raise refusal(f"a tensor on {tensor.device}: it connects CPU ranks only")
        if tensor.layout is not torch.strided:
            raise refusal(f"a {tensor.layout} tensor: make it dense first")


def only(tensors: list[Tensor]) -> Tensor:
    if not isinstance(tensors, list):
        raise TypeError(f"tensors must be a list, but is {type(tensors).__name__}")
    if len(tensors) != 1:
        raise ValueError(f"the list must hold one tensor, but holds {len(tensors)}")
    return tensors[0]


def reduction(reduce_op: dist.ReduceOp, dtype: torch.dtype) -> Op:
    op = _OPS.get(hash(reduce_op))
    if op is None:
        raise refusal(f"ReduceOp.{reduce_op.op.name}: it has SUM, PRODUCT, MIN, MAX and AVG")
    if dtype in NUMBERS:
        return op
    served = _BOOL_OPS if dtype is torch.bool else _COMPLEX_OPS if dtype.is_complex else {}
    if op not in served:
        raise refusal(f"ReduceOp.{reduce_op.op.name} of {dtype}")
    return served[op]


def row_blocks(name: str, tensor: Tensor, sizes: Sequence[int], ranks: int) -> list[Tensor]:
    """A block of rows for each rank; equal ones if there are no sizes."""
    rows = len(tensor)
    if not sizes and rows % ranks:
        raise ValueError(f"{name} must have equal rows for each of {ranks} ranks, but has {rows}")
    sizes = list(sizes) or [rows // ranks] * ranks
    if len(sizes) != ranks or min(sizes) < 0 or sum(sizes) != rows:
        raise ValueError(
            f"{name}_split_sizes must share {rows} rows among {ranks} ranks, but is {sizes}"
        )
    return list(tensor.detach().split_with_sizes(sizes))


def _as_numbers(dense: Tensor) -> Tensor:
    if dense.dtype in NUMBERS:
        return dense
    if dense.is_complex():
        return torch.view_as_real(dense)
    return dense.as_strided((dense.numel(),), (1,)).view(torch.uint8)


def _is_dense(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def is_plain(tensor: Tensor) -> bool:
    """Whether `infini.ccl` can take it as it is."""
    return (
        tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.dtype in NUMBERS
        and tensor.is_contiguous()
        and not tensor.is_neg()
    )


def readable(tensor: Tensor) -> Tensor:
    """Its values as contiguous numbers, copied only if they must be."""
    if not _is_dense(tensor):
        tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
    return _as_numbers(tensor)


class Outputs:
    """Lends contiguous numbers in place of tensors, and on leaving copies back what it must."""

    def __init__(self) -> None:
        self._copies: list[tuple[Tensor, Tensor]] = []

    def __enter__(self) -> "Outputs":
        return self

    def writable(self, tensor: Tensor) -> Tensor:
        if _is_dense(tensor):
            return _as_numbers(tensor)
        dense = tensor.detach().clone(memory_format=torch.contiguous_format)
        self._copies.append((tensor, dense))
        return _as_numbers(dense)

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        if self._copies and error is None:
            # The one mode in which both parameters and inference tensors may be written.
            with torch.inference_mode():
                for tensor, dense in self._copies:
                    tensor.copy_(dense)
