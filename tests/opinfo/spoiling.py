"""Valid calls with one argument spoiled at a time. They may fail, but the process must live."""

import contextlib
import ctypes
import itertools
import math
import mmap
import os
import resource
import signal
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import torch
from infini import ops
from torch.utils._pytree import tree_map_only

INTEGERS = (0, -1, 7, 2**31 - 1, 2**40, -(2**40), 2**63 - 1, -(2**63))
REALS = (0.0, -1.0, 1e30, math.nan)
SPARE_MEMORY = 64 << 20
ROOM = 1 << 20


def described(arguments):
    return str(tree_map_only(torch.Tensor, lambda t: f"{t.dtype}{list(t.shape)}", arguments))


def _spoiled_tensors(tensor):
    shape, some = list(tensor.shape), tensor.flatten()[:1] if tensor.numel() else tensor.new_ones(1)
    shapes = [[], [0], [1], shape[1:], [2, *shape], [*shape, 2]]
    for axis, length in enumerate(shape):
        shapes += ([*shape[:axis], n, *shape[axis + 1 :]] for n in (0, 1, length * 9 + 1))
    yield from (some[0].expand(each) for each in shapes if each != shape)
    yield from (tensor.to(dtype) for dtype in (torch.uint8, torch.int64, torch.float64))
    if tensor.is_floating_point():
        yield from (torch.full_like(tensor, value) for value in (math.nan, math.inf, -1e4))
    elif tensor.dtype in (torch.int32, torch.int64):
        yield from (torch.full_like(tensor, value) for value in (-1, 10**9, -(10**9)))


def _spoiled(value):
    if isinstance(value, torch.Tensor):
        yield from _spoiled_tensors(value)
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from INTEGERS if isinstance(value, int) else REALS
    elif isinstance(value, list | tuple) and value:
        yield from ([], value[1:], [*value, *value])
        yield from ([*value[:-1], last] for last in _spoiled(value[-1]))
        if len(value) > 1:
            yield from ([first, *value[1:]] for first in _spoiled(value[0]))
            yield from ([each] * len(value) for each in INTEGERS if type(value[0]) is int)
    if value is not None:
        yield None


def spoiled_calls(samples):
    for name, inputs, outputs in samples:
        for parameter, value in inputs.items():
            for other in _spoiled(value):
                yield name, parameter, inputs | {parameter: other}, outputs


class _Fences:
    """Places tensors so that reading past their end is a crash."""

    def __init__(self, count=32):
        self.memory = mmap.mmap(-1, 2 * ROOM * count, flags=mmap.MAP_PRIVATE)
        self.bytes = torch.frombuffer(self.memory, dtype=torch.uint8)
        self.ends = itertools.cycle(range(ROOM, len(self.memory), 2 * ROOM))
        for end in itertools.islice(self.ends, count):
            fence = ctypes.c_void_p(self.bytes.data_ptr() + end)
            assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(ROOM), 0) == 0

    def place(self, tensor):
        if tensor.nbytes > ROOM:
            return tensor.contiguous()
        end = next(self.ends)
        placed = self.bytes[end - tensor.nbytes : end].view(tensor.dtype)
        return placed.view(tensor.shape).copy_(tensor)


def _make_calls(calls, first, progress, accepted, log):
    """A size that is valid but huge runs out of memory at once, or else out of time."""
    fences = _Fences()
    size = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE + SPARE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (size, size))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(log, 2)
    for progress[0] in range(first, len(calls)):
        name, _, inputs, outputs = calls[progress[0]]
        arguments = {key: _placed(fences, value) for key, value in inputs.items()}
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.25)
        with contextlib.suppress(Exception):
            getattr(ops, name)(**arguments, **outputs)
            accepted[0] += 1


def _placed(fences, value):
    if isinstance(value, list | tuple):
        return [_placed(fences, each) for each in value]
    return fences.place(value) if isinstance(value, torch.Tensor) else value


@dataclass
class Outcome:
    accepted: int = 0
    too_long: int = 0
    crashes: list = field(default_factory=list)


def make_in_children(calls):
    """A new child goes on after each call that ends one."""
    progress, accepted = (memoryview(mmap.mmap(-1, 8)).cast("q") for _ in range(2))
    outcome = Outcome()
    first = 0
    while first < len(calls):
        with tempfile.TemporaryFile() as log:
            if (child := os.fork()) == 0:
                _make_calls(calls, first, progress, accepted, log.fileno())
                os._exit(0)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            log.seek(0)
            last_words = log.read()[-500:].decode(errors="replace")
        name, parameter, inputs, _ = calls[progress[0]]
        if code == -signal.SIGVTALRM:
            outcome.too_long += 1
        elif code != 0:
            what = f"{name} ended with {code}, for its {parameter} in {described(inputs)}"
            outcome.crashes.append(f"{what}\n{last_words}")
        first = progress[0] + 1
    outcome.accepted = accepted[0]
    return outcome
