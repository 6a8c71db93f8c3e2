"""Runs the seeded cases of `infini selftest`. As a program, writes the reference's results."""

import io
import itertools
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infini import ops, rt

from . import selftest_models
from .selftest_calls import CALLS, PAGED_CALLS, Shape

# Rows and width: less than a vector, a few vectors, and enough for blocks and threads.
_SIZES = ((3, 8), (37, 64), (150, 104))
# A fourth, for `PAGED_CALLS`: past one block.
_PAGED_SIZE = (131, 32)
# As a share of an output's largest value. Integers must be equal.
_TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
_CPU = rt.Device("cpu")


class Result(TypedDict):
    operator: str
    slot: int
    dtype: str
    # The largest among the finite differences.
    error: float
    failure: str | None


class _Maker:
    def __init__(self, device: rt.Device, slot: int, dtype: str, seed: Shape) -> None:
        self.dtype = dtype
        self.written: list[rt.Tensor] = []
        self._device = device
        self._slot = slot
        self._random = np.random.default_rng(seed)

    def tensor(
        self, values: ArrayLike, dtype: str | None = None, *, host: bool = False
    ) -> rt.Tensor:
        converted = rt.Tensor.from_dlpack(np.array(values)).to(_CPU, dtype or self.dtype)
        return converted if host else converted.to(self._device)

    def input(self, shape: Shape, dtype: str | None = None) -> rt.Tensor:
        dtype = dtype or self.dtype
        if dtype in _TOLERANCES:
            return self.tensor(self._random.standard_normal(shape), dtype)
        return self.tensor(
            self._random.integers(*(0, 2) if dtype == "bool" else (-128, 128), shape), dtype
        )

    def in_place(self, shape: Shape, dtype: str | None = None) -> rt.Tensor:
        self.written.append(self.input(shape, dtype))
        return self.written[-1]

    def output(self, shape: Shape, dtype: str | None = None) -> rt.Tensor:
        poison = np.nan if (dtype or self.dtype) in _TOLERANCES else 99
        self.written.append(self.tensor(np.full(shape, poison), dtype))
        return self.written[-1]

    def packed_output(self, shape: Shape, format: str) -> rt.Tensor:
        rows, columns = shape
        size = ops.packed_shape(
            rows, columns, format, self._device, implementation_index=self._slot
        )
        return self.output(size, "uint8")

    def packed(self, weight: rt.Tensor, format: str) -> rt.Tensor:
        out = self.packed_output(weight.shape, format)
        ops.pack_weight(weight, format, out)
        rt.synchronize(self._device)  # Before `weight` is freed.
        return self.written.pop()

    def packed_experts(self, weights: list[rt.Tensor], format: str) -> rt.Tensor:
        return self.tensor([_values(self.packed(weight, format)) for weight in weights], "uint8")

    def unpacked(self, packed: rt.Tensor, format: str, shape: Shape) -> rt.Tensor:
        out = self.output(shape, "float32")
        rows = self.tensor(np.arange(shape[0]), "int32")
        ops.packed_embedding(rows, packed, format, out)
        rt.synchronize(self._device)
        return out


def _run(
    operator: str, device: rt.Device, slot: int, dtype: str, size: tuple[int, int]
) -> dict[str, rt.Tensor] | None:
    """The outputs by name, or None if the slot declines the call."""
    maker = _Maker(device, slot, dtype, size)
    try:
        arguments = (PAGED_CALLS if size == _PAGED_SIZE else CALLS)[operator](maker, *size)
        if operator == "cast":
            arguments["out"] = maker.output(size, "float16" if dtype == "float32" else "float32")
        if operator == "top_k_top_p_sampling_from_logits":
            # Each platform has random numbers of its own, so only one token may be left to draw.
            arguments["top_k"] = maker.tensor([1, 1], "int32", host=True)
            arguments["logits"] = maker.tensor(np.eye(*size, 2) * 0.5)
        getattr(ops, operator)(**arguments, implementation_index=slot)
        if operator == "pack_weight":
            # Each slot has a layout of its own, so the weights that it holds are compared.
            held = arguments["packed"], arguments["format"], arguments["weight"].shape
            arguments["packed"] = maker.unpacked(*held)
    except NotImplementedError:
        return None
    rt.synchronize(device)
    return {name: x for name, x in arguments.items() if any(x is y for y in maker.written)}


def _values(tensor: rt.Tensor) -> NDArray[Any]:
    return tensor.to(_CPU).to(_CPU, "float32" if tensor.dtype == "bfloat16" else None).numpy()


def _key(operator: str, dtype: str, size: Shape, output: str) -> str:
    return f"{operator} {dtype} {size} {output}"


def _write_reference() -> None:
    arrays: dict[str, Any] = {
        _key(operator, dtype, size, name): _values(tensor)
        for operator, dtype in itertools.product(CALLS, rt.capabilities(_CPU).dtypes)
        for size, outputs in _runs(operator, _CPU, 0, dtype)
        for name, tensor in outputs.items()
    }
    archive = io.BytesIO()
    arrays |= selftest_models.reference(sys.argv[1])
    np.savez(archive, **arrays)
    # Under PYTHONUNBUFFERED, `sys.stdout.buffer` is raw, and a signal cuts its write short.
    with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.write(archive.getbuffer())


def _runs(
    operator: str, device: rt.Device, slot: int, dtype: str
) -> Iterator[tuple[Shape, dict[str, rt.Tensor]]]:
    for size in (*_SIZES, _PAGED_SIZE) if operator in PAGED_CALLS else _SIZES:
        try:
            outputs = _run(operator, device, slot, dtype, size)
        except TypeError:  # The operator does not take the dtype.
            return
        if outputs:
            yield size, outputs


def reference_results(instruction_set: str, platform: str) -> Mapping[str, NDArray[Any]]:
    """From another process, since a process keeps to one instruction set."""
    environment = os.environ | {"INFINI_CPU_ISA": instruction_set}
    command = [sys.executable, "-m", __name__, platform]
    process = subprocess.run(command, env=environment, capture_output=True, check=False)
    if process.returncode != 0:
        reason = process.stderr.decode(errors="replace").strip().rpartition("\n")[-1]
        raise RuntimeError(f"the reference ended with status {process.returncode}: {reason}")
    return dict(np.load(io.BytesIO(process.stdout)))


def _judge(result: Result, where: str, tensor: rt.Tensor, expected: NDArray[Any]) -> None:
    actual = _values(tensor)
    if np.array_equal(actual, expected):
        return
    difference = abs(actual.astype(float) - expected.astype(float))
    error = float(difference.max() / (abs(expected.astype(float)).max() or 1))
    tolerance = 0.0
    if tensor.dtype in _TOLERANCES:
        tolerance = max(_TOLERANCES[tensor.dtype], _TOLERANCES.get(result["dtype"], 0))
    if not np.isfinite(error):
        result["failure"] = f"{where} is not finite"
        return
    result["error"] = max(result["error"], error)
    if error > tolerance or tolerance == 0:
        result["failure"] = f"{where} is off by {error:.1e}, where {tolerance:g} is allowed"


def compare(device: rt.Device, reference: Mapping[str, NDArray[Any]]) -> Iterator[Result]:
    """A result for each operator, slot and dtype that `device` serves, and the CPU does too."""
    for operator in CALLS:
        plan = getattr(ops, "".join(map(str.capitalize, operator.split("_"))))
        slots = plan.active_implementation_indices(device)
        for slot, dtype in itertools.product(slots, rt.capabilities(device).dtypes):
            result = Result(operator=operator, slot=slot, dtype=dtype, error=0.0, failure=None)
            compared = False
            try:
                for size, outputs in _runs(operator, device, slot, dtype):
                    for name, tensor in outputs.items():
                        expected = reference.get(_key(operator, dtype, size, name))
                        if expected is not None:
                            _judge(result, f"{name} {list(tensor.shape)}", tensor, expected)
                            compared = True
            except (RuntimeError, ValueError) as error:
                result["failure"] = str(error) or type(error).__name__
            if compared or result["failure"]:
                yield result


if __name__ == "__main__":
    _write_reference()
