"""One call of an operator: makes its tensors, runs it in every slot and judges the results."""

import contextlib
import random
from types import SimpleNamespace

import infini.ops
import numpy as np

from support.coverage import ATEN_SLOT, COMPOSED_SLOT, serving_slots
from support.dtypes import encode, is_float, storage
from support.expectations import assert_meets
from support.queued import QueuedUpload
from support.standin import Standin
from support.tensors import (
    Tensor,
    Upload,
    dense_strides,
    map_tensors,
    overlay,
    random_strides,
    tensors_of,
)

# Around the widths of vectors, simplest first.
LENGTHS = (1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 67, 130, 0)
COUNTS = (1, 2, 3, 4, 5, 2, 3, 7, 0)
_OVERLAP_CHANCE = {"dense": 0, "rows": 0.2, "any": 0.5}
_SPECIAL_VALUES = (np.nan, np.inf, -np.inf, 0.0, -0.0)


class Case:
    """`layout` is "dense", "rows" (padded and misaligned) or "any".

    Sizes come from `choose`, if given. Options, values, strides and aliasing follow from them and
    `seed`, which spreads a few examples over the options more evenly than Hypothesis does.
    Weights are packed for `slot`.
    """

    def __init__(self, operator, device, dtype, seed=0, layout="dense", choose=None, slot=None):
        self.operator = operator
        self.device = device
        self.dtype = dtype
        self.slot = slot
        self._layout = layout
        self._random = random.Random(f"{operator} {dtype} {seed}")
        self.rng = np.random.default_rng(self._random.getrandbits(64))
        self.choice = self._random.choice
        self._choose = choose or self.choice
        self.non_finite = choose is not None and self._random.random() < 0.25

    def flag(self):
        return self.choice((False, True))

    def maybe(self, value):
        return value if self.flag() else None

    def counts(self, n):
        return tuple(self._size(COUNTS) for _ in range(n))

    def lengths(self, n):
        return tuple(self._size(LENGTHS) for _ in range(n))

    def shape(self, min_rank=0):
        rank = self.choice([rank for rank in (1, 2, 3, 2, 4, 0) if rank >= min_rank])
        return (*self.counts(rank - 1), *self.lengths(1)) if rank else ()

    def broadcastable(self, shape):
        """A shape that broadcasts to `shape`."""
        if not self.flag():
            return shape
        kept = shape[self.choice(range(len(shape) + 1)) :]
        return tuple(1 if self.flag() else length for length in kept)

    def tensor(self, values, dtype=None, **roles):
        """An input that holds `values`."""
        tensor = self._allocate(np.shape(values), dtype, **roles)
        tensor[...] = values
        return tensor

    def input(self, shape, dtype=None, scale=1.0, finite=False, **roles):
        """Random values: normal ones for floats, and any at all for integers."""
        dtype = dtype or self.dtype
        may_repeat = self._layout == "any" and not roles.get("written")
        repeats = [may_repeat and 1 < n < 32 and self._random.random() < 0.1 for n in shape]
        distinct = [1 if repeat else n for n, repeat in zip(shape, repeats, strict=True)]
        tensor = self._allocate(distinct, dtype, **roles)
        tensor.stored()[...] = self._random_elements(distinct, dtype, scale, finite)
        tensor.shape = tuple(shape)
        tensor.strides = tuple(0 if r else s for s, r in zip(tensor.strides, repeats, strict=True))
        return tensor

    def in_place(self, shape, dtype=None, **options):
        return self.input(shape, dtype, written=True, **options)

    def output(self, shape, dtype=None):
        return self._allocate(shape, dtype, read=False, written=True)

    def packed_output(self, shape, format):
        """Room for a packed weight of that shape."""
        size = infini.ops.packed_shape(*shape, format, self.device, implementation_index=self.slot)
        return Tensor.allocate(size, dense_strides(size), "uint8", read=False, written=True)

    def packed(self, weight, format):
        """An input that holds the tensor `weight`, packed."""
        out = self.packed_output(weight.shape, format)
        upload = Upload({"weight": weight, "packed": out}, self.device)
        infini.ops.pack_weight(**upload.arguments, format=format)
        packed = Tensor.allocate(out.shape, out.strides, "uint8")
        packed[...] = upload.outputs()["packed"]
        return packed

    def packed_experts(self, weights, format):
        """The same for a list of them, along a new first axis."""
        each = np.stack([self.packed(weight, format).stored() for weight in weights])
        packed = Tensor.allocate(each.shape, dense_strides(each.shape), "uint8")
        packed[...] = each
        return packed

    def check(self, reference, **arguments):
        """Compares each slot's outputs with `reference(a)`, a dict of expectations by name.

        `a` has each argument's value by name, the case's `device` and `dtype`, and the tensors'
        `dtypes`.
        Give the arguments in the signature's order.
        """
        if self._random.random() < _OVERLAP_CHANCE[self._layout]:
            self._overlap_an_input_and_an_output(arguments)
        values = map_tensors(Tensor.values, arguments)
        dtypes = {name: x.dtype for name, x in tensors_of(arguments).items()}
        facts = {"device": self.device, "dtype": self.dtype, "dtypes": dtypes}
        expected = reference(SimpleNamespace(**values | facts))
        for slot, outputs in self.results(**arguments).items():
            with self._describing(arguments, slot):
                for name, actual in outputs.items():
                    assert_meets(name, actual, expected[name], arguments[name].dtype)

    def results(self, **arguments):
        """The outputs by slot. The default (None) must take the call; a higher one may decline."""
        results = {None: self.run_strictly(arguments, None)}
        slots = serving_slots(self.device, self.operator, self.dtype)
        # On a device, the default would hide that a vendor's library refuses the first slot's call.
        for slot in slots[1:] if self.device == "cpu" or len(slots) == 1 else slots:
            try:
                results[slot] = self.run_strictly(arguments, slot)
            except NotImplementedError as declined:
                # The CPU has every primitive, so of these calls a composition may decline only
                # writing fp8, and weights that are packed for the native kernels.
                has_cause = "fp8" in str(declined) or ("packed" in arguments and self.slot != slot)
                if (self.device, slot) == ("cpu", COMPOSED_SLOT) and not has_cause:
                    raise
                if (self.device, slot) == ("cpu", ATEN_SLOT) or "is refused by" in str(declined):
                    raise
        return results

    def run(self, arguments, slot=None):
        """The outputs of one slot. Nothing else may change, and on an error nothing at all."""
        upload = Upload(arguments, self.device)
        with self._describing(arguments, slot):
            try:
                self._call(upload, implementation_index=slot)
            except Exception:
                upload.assert_untouched()
                raise
            return upload.outputs()

    def _run_queued(self, arguments, slot, failing=contextlib.nullcontext):
        with QueuedUpload(arguments, self.device) as upload, self._describing(arguments, slot):
            try:
                with failing():
                    self._call(upload, implementation_index=slot, stream=upload.stream)
            except (NotImplementedError, TypeError, ValueError):
                upload.assert_untouched()
                raise
            upload.reuse_host_tensors()
            return upload.outputs()

    def run_strictly(self, arguments, slot):
        """As `run`, but on a busy stream. A stand-in first fails each new call of the vendor's."""
        if self.device == "cpu":
            return self.run(arguments, slot)
        first = serving_slots(self.device, self.operator, self.dtype)[:1]
        # A composition's calls are those of the native kernels, many times over.
        if not Standin.current or COMPOSED_SLOT in (first if slot is None else [slot]):
            return self._run_queued(arguments, slot)
        state = self._random.getstate()

        def run(failing):
            self._random.setstate(state)
            return self._run_queued(arguments, slot, failing)

        return Standin.current.fail_each_new_site(run)

    def _call(self, upload, **options):
        function = getattr(infini.ops, self.operator)
        if self._layout == "dense":
            function(**upload.arguments, **options)
        elif self._random.random() < 0.5:
            function(*upload.arguments.values(), **options)
        else:
            given = {name: x for name, x in upload.arguments.items() if x is not None}
            function(**given, **options)

    @contextlib.contextmanager
    def _describing(self, arguments, slot):
        try:
            yield
        except AssertionError as error:
            listing = "".join(f"\n  {name}={value!r}" for name, value in arguments.items())
            raise AssertionError(f"{error}\nin {self.operator}, slot {slot}:{listing}") from None

    def _size(self, sizes):
        size = self._choose(sizes)
        self._random.seed(self._random.getrandbits(64) + size)
        return size

    def _allocate(self, shape, dtype, **roles):
        dtype = dtype or self.dtype
        if self._layout == "dense" or self._random.random() < 0.25:
            return Tensor.allocate(shape, dense_strides(shape), dtype, **roles)
        strides = random_strides(shape, self._random, scrambled=self._layout == "any")
        return Tensor.allocate(shape, strides, dtype, self._random.randrange(4), **roles)

    def _random_elements(self, shape, dtype, scale, finite):
        if dtype == "bool":
            return self.rng.integers(2, size=shape)
        if not is_float(dtype):
            limits = np.iinfo(dtype)
            return self.rng.integers(limits.min, limits.max, shape, storage(dtype), endpoint=True)
        values = self.rng.standard_normal(shape, np.float64 if dtype == "float64" else np.float32)
        values *= scale
        if self.non_finite and not finite and values.size:
            count = self._random.randrange(4)
            places = self.rng.integers(values.size, size=count)
            values.flat[places] = self.rng.choice(_SPECIAL_VALUES, count)
        return encode(values, dtype)

    def _overlap_an_input_and_an_output(self, arguments):
        # Packed weights must stay aligned.
        tensors = [x for name, x in tensors_of(arguments).items() if name != "packed"]
        alone = [x for x in tensors if sum(x.memory is y.memory for y in tensors) == 1]
        pairs = [
            (source, target)
            for source in alone
            for target in alone
            if target.written and not source.written and not source.host
            # The target's own values must remain numbers of an ordinary size.
            if not target.read or target.dtype == source.dtype
        ]
        if not pairs:
            return
        source, target = self._random.choice(pairs)
        is_alike = (source.shape, source.itemsize) == (target.shape, target.itemsize)
        is_exact = is_alike and self._random.random() < 0.6
        overlay(source, target, None if is_exact else self._random.randint(-3, 3))
