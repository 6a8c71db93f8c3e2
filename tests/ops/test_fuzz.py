"""Whatever the arguments, a call succeeds or is refused cleanly, and stays inside its tensors."""

import multiprocessing
import random
import resource
from dataclasses import replace

import numpy as np
import pytest
from support.coverage import ATEN_SLOT, served
from support.dtypes import ALL, INTEGERS
from support.plain_calls import PLAIN_CALLS, plain_call
from support.tensors import Tensor, map_tensors, tensors_of

ROUNDS = {False: 100, True: 1500}
EXTENTS = (0, 1, 2, 3, 7, 16, 33)
WHOLE = (0, 1, -1, 2, -2, 3, 5, 8, 2**31 - 1, 2**31, -(2**31), 2**32, 2**63 - 1, -(2**63))
REAL = (0.0, -0.0, -1.0, 0.5, 1e-45, 3e38, 1e308, -1e308, np.inf, -np.inf, np.nan)
# They reduce an axis that nothing else need match, so a huge one is a valid and very long job.
REDUCTIONS = ("argmax", "sample", "top_k_top_p_sampling_from_logits", "moe_sum")


class Mutator:
    def __init__(self, case, seed):
        self.case = case
        self.choice = random.Random(f"{case.operator} {seed}").choice

    def remade(self, tensor, shape=None, dtype=None, values=None):
        shape = tensor.shape if shape is None else shape
        values = np.resize(tensor.values() if values is None else values, shape)
        return self.case.tensor(values, dtype or tensor.dtype, written=tensor.written)

    def one_tensor(self, arguments, change):
        chosen = self.choice(list(tensors_of(arguments).values()) or [None])
        return map_tensors(lambda x: change(x) if x is chosen else x, arguments)

    def some_extent(self, arguments):
        return self.choice([n for x in tensors_of(arguments).values() for n in x.shape] or [0])

    def rank(self, arguments):
        def change(x):
            shapes = ((), x.shape[1:], x.shape[:-1], (1, *x.shape), (*x.shape, 2), x.shape[::-1])
            return self.remade(x, self.choice(shapes))

        if self.choice((False, True)):
            return self.one_tensor(arguments, change)
        cut = self.choice((slice(0), slice(1, None), slice(-1)))
        return map_tensors(lambda x: self.remade(x, x.shape[cut]), arguments)

    def extent(self, arguments):
        """Changed in every tensor alike, the call often stays valid and reaches its kernel."""
        old, new = self.some_extent(arguments), self.choice(EXTENTS)

        def change(x):
            return self.remade(x, [new if n == old else n for n in x.shape])

        if self.choice((False, False, True)):
            return self.one_tensor(arguments, change)
        return map_tensors(change, arguments)

    def dtype(self, arguments):
        dtype = self.choice(ALL)
        if self.choice((False, True)):
            return self.one_tensor(arguments, lambda x: self.remade(x, dtype=dtype))
        return map_tensors(
            lambda x: self.remade(x, dtype=dtype) if x.dtype == self.case.dtype else x, arguments
        )

    def values(self, arguments):
        def change(x):
            odd = np.array(self.choice(WHOLE if x.dtype in (*INTEGERS, "bool") else REAL))
            values = x.values()
            replaced = self.case.rng.random(x.shape) < self.choice((0.3, 1))
            return self.remade(x, values=np.where(replaced, odd.astype(values.dtype), values))

        return self.one_tensor(arguments, change)

    def attribute(self, arguments):
        name = self.choice([n for n, x in arguments.items() if not isinstance(x, Tensor)] or [""])
        options = {
            bool: (False, True),
            int: (*WHOLE, 2**64),
            float: REAL,
            str: ("", "fp8", "fp8_e5m2", "tanh", "top_k_first", "float32", "\0"),
            tuple: ((), (self.choice(WHOLE), self.choice(WHOLE))),
            list: ([], [None]),
        }.get(type(arguments.get(name)), (*WHOLE, *REAL, *ALL))
        return arguments | {name: self.choice(options)} if name else arguments

    def omission(self, arguments):
        return arguments | {self.choice(list(arguments)): None}

    def huge(self, arguments):
        """Broadcast, so that it takes no memory: in one tensor, or in all of an empty job."""

        def stretched(x, old, new):
            shape = tuple(new if n == old else n for n in x.shape)
            strides = (0 if n == old else s for n, s in zip(x.shape, x.strides, strict=True))
            return replace(x, shape=shape, strides=tuple(strides)) if old else x

        old = self.some_extent(arguments)
        written = [x for x in tensors_of(arguments).values() if x.written]
        if all(0 in x.shape or (old > 0 and old in x.shape) for x in written):
            return map_tensors(lambda x: stretched(x, old, 2**36), arguments)
        if self.case.operator in REDUCTIONS:
            return arguments
        new = self.choice((2**31, 2**40, 2**62, 2**63 - 1))
        return self.one_tensor(arguments, lambda x: stretched(x, old, new))

    def mutated(self, arguments):
        kinds = (
            self.rank,
            self.dtype,
            self.omission,
            *[self.extent, self.values, self.attribute] * 2,
        )
        for _ in range(self.choice((1, 1, 2, 3))):
            arguments = self.choice(kinds)(arguments)
        if arguments.get("max_norm") is not None and arguments["weight"] is not None:
            arguments = arguments | {"weight": replace(arguments["weight"], written=True)}
        return self.huge(arguments) if self.choice((False, False, False, True)) else arguments


def fuzz(operator, slot, rounds, last_call):
    # Processor time, which a busy machine does not use up. It ends a call that never would.
    resource.setrlimit(resource.RLIMIT_CPU, (5 + rounds // 100,) * 2)
    case, plain = plain_call(operator, "cpu")
    refusals = []
    for seed in range(rounds):
        arguments = Mutator(case, seed).mutated(plain)
        last_call.value = repr(arguments).encode()
        try:
            case.run(arguments, slot)
        except (TypeError, ValueError, NotImplementedError) as error:
            if not str(error).startswith(f"{operator}: "):
                raise
            refusals.append(error)
    assert 0 < len(refusals) < rounds


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize("operator", PLAIN_CALLS)
@pytest.mark.parametrize("slot", [0, pytest.param(ATEN_SLOT, marks=pytest.mark.full)])
def test_mutated_calls(operator, slot, pytestconfig):
    """In a process of its own, so that a crash is a failure that shows the call."""
    if ("cpu", operator, slot) not in {entry[:3] for entry in served()}:
        pytest.skip(f"{operator} has no slot {slot} here")
    # PyTorch's threads do not survive a fork.
    context = multiprocessing.get_context("spawn" if slot == ATEN_SLOT else "fork")
    last_call = context.RawArray("c", 2**14)
    rounds = ROUNDS[pytestconfig.getoption("full")]
    process = context.Process(target=fuzz, args=(operator, slot, rounds, last_call))
    process.start()
    process.join()
    assert process.exitcode == 0, last_call.value.decode()
