import numpy as np
import pytest
from support.case import Case
from support.conformance import at_sizes, conformance, skip_unless_served
from support.coverage import castable
from support.dtypes import ALL, FLOATS, INDICES, INTEGERS, is_float, rounded
from support.expectations import EPSILON, Near, Satisfies, sum_error


def converted(values, source, target):
    """PyTorch rounds a double to 16 bits once. Rounding to an odd f32 on the way does the same."""
    if source != "float64" or target not in ("float16", "bfloat16"):
        return values
    single = values.astype(np.float32)
    toward_zero = np.where(abs(single) > abs(values), np.nextafter(single, 0), single)
    return np.asarray(toward_zero.view(np.uint32) | (single != values)).view(np.float32)


def cast(a):
    return {"out": converted(a.input, a.dtype, a.dtypes["out"])}


def copy(a):
    return {"out": np.broadcast_to(converted(a.src, a.dtype, a.dtypes["out"]), a.out.shape)}


def convertible(case, shape, target):
    """An input whose conversion to `target` is defined: a float must fit an integer type."""
    if is_float(case.dtype) and target in INTEGERS:
        limits = np.iinfo(target)
        low, high = max(limits.min / 2, -6e4), min(limits.max / 2, 6e4)
        return case.tensor(case.rng.uniform(low, high, shape))
    return case.input(shape, scale=case.choice((1, 1e-6, 4e4)))


@pytest.mark.parametrize("dtype", ALL)
def test_cast_to_every_dtype(device, dtype):
    skip_unless_served("cast", device, dtype)
    for target in castable(device, ALL):
        case = Case("cast", device, dtype, target, "rows")
        source = convertible(case, (3, 67), target)
        source[0, 0] = 0
        case.check(cast, input=source, out=case.output((3, 67), target))


@conformance("cast", ALL, effort=0.3)
def test_cast(case):
    shape, target = case.shape(), case.choice(castable(case.device, (*FLOATS, *ALL)))
    case.check(cast, input=convertible(case, shape, target), out=case.output(shape, target))


@at_sizes("cast", [(70001,), (301, 257)], dense=[(16387,)])
def test_cast_large(case, *shape):
    case.check(cast, input=case.input(shape), out=case.output(shape, case.choice(FLOATS)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_cast_widens_every_value_and_narrows_every_tie(device, dtype):
    skip_unless_served("cast", device, dtype)
    case = Case("cast", device, dtype)
    every = case.input((2**16,))
    every.stored().view(np.uint16)[:] = np.arange(2**16)
    case.check(cast, input=every, out=case.output(every.shape, "float32"))

    values = every.values()
    ties = (values[:-1] / 2 + values[1:] / 2).astype(np.float32)
    around = np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    case = Case("cast", device, "float32")
    case.check(cast, input=case.tensor(around), out=case.output(around.shape, dtype))


@pytest.mark.parametrize(("target", "ulp"), [("float16", 2.0**-10), ("bfloat16", 2.0**-7)])
def test_cast_rounds_a_double_once(device, target, ulp):
    skip_unless_served("cast", device, "float64")
    case = Case("cast", device, "float64")
    beside_ties = case.tensor(1 + ulp * np.array([0.5 + 2**-30, 1.5 - 2**-30]))
    expected = {"out": np.full(2, 1 + ulp)}
    case.check(lambda _: expected, input=beside_ties, out=case.output((2,), target))


@pytest.mark.parametrize("target", INTEGERS)
def test_cast_of_floats_beyond_an_integer_type_spares_their_neighbours(device, target):
    skip_unless_served("cast", device, "float32")
    skip_unless_served("cast", device, target)
    case = Case("cast", device, "float32")
    values = np.tile([np.nan, 7.9, np.inf, 7.9, -np.inf, 7.9, 1e30, 7.9], 5)
    expected = {"out": Satisfies(lambda out: (out == 7) | (values != 7.9))}
    case.check(lambda _: expected, input=case.tensor(values), out=case.output((40,), target))


def check_copy(case, shape, target):
    source = convertible(case, case.broadcastable(shape), target)
    case.check(copy, src=source, non_blocking=case.flag(), out=case.output(shape, target))


@conformance("copy", ALL, effort=0.3)
def test_copy(case):
    targets = castable(case.device, ALL)
    converts = case.flag() and case.dtype in targets
    check_copy(case, case.shape(), case.choice(targets) if converts else case.dtype)


@at_sizes("copy", [(70001,), (301, 257), (5, 33, 7, 65)], ("uint8", "bfloat16", "float64"))
def test_copy_large(case, *shape):
    check_copy(case, shape, case.dtype)


@pytest.mark.parametrize("dtype", ["float16", "uint32"])
def test_copy_takes_ten_scrambled_axes(device, dtype):
    """The vendors' libraries describe eight."""
    case = Case("copy", device, dtype, layout="any")
    source = case.input((2,) * 10)
    reversed_axes = Case("copy", device, dtype).output(source.shape)
    reversed_axes.strides = reversed_axes.strides[::-1]
    case.check(copy, src=source, non_blocking=True, out=reversed_axes)


def embedding(a):
    if getattr(a, "max_norm", None) is None:
        return {"out": a.weight[a.input]}
    width = a.weight.shape[1]
    norms = np.linalg.norm(a.weight, a.norm_type, axis=1, keepdims=True) if width else 0
    shrinks = np.isin(np.arange(len(a.weight)), a.input)[:, None] & (norms > a.max_norm)
    weight = np.where(shrinks, a.weight * np.divide(a.max_norm, norms), a.weight)
    # PyTorch adds 1e-7 to the norm that it divides by.
    relative = 2 * sum_error(width, 1) + 4 * EPSILON + np.divide(1e-7, norms)
    error = shrinks * relative * abs(weight)
    return {"weight": Near(weight, error), "out": Near(weight[a.input], error[a.input])}


def check_embedding(case, shape, vocabulary, width):
    padding_idx = case.choice((0, -vocabulary, vocabulary - 1))
    flags = {"scale_grad_by_freq": case.flag(), "sparse": case.flag()}
    norm = {
        "max_norm": case.choice((1.0, None, 0.0, rounded(width**0.5, "float32").item())),
        "norm_type": case.choice((2.0, 1.0, 3.0, 0.5, np.inf)),
    }
    long_form = {"padding_idx": case.maybe(padding_idx), **norm, **flags}
    options = case.choice(({}, long_form, {"padding_idx": padding_idx, **flags}, long_form))
    rescales = options.get("max_norm") is not None
    case.check(
        embedding,
        input=case.tensor(case.rng.integers(vocabulary, size=shape), case.choice(INDICES)),
        weight=case.input((vocabulary, width), finite=rescales, written=rescales),
        **options,
        out=case.output((*shape, width)),
    )


@conformance("embedding")
def test_embedding(case):
    shape = case.counts(case.choice((1, 2, 0, 3)))
    check_embedding(case, shape, case.choice((1, 2, 5, 40)), *case.lengths(1))


@at_sizes("embedding", [(300, 50, 257), (9, 50000, 3)], dense=[(9, 5, 2056)])
def test_embedding_large(case, tokens, vocabulary, width):
    check_embedding(case, (tokens,), vocabulary, width)
