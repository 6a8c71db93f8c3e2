import numpy as np
from support.conformance import at_sizes, conformance
from support.dtypes import FLOATS, rounded
from support.expectations import EPSILON, Near, sum_error

LARGE_ROWS = [(1, 70001), (37, 2049), (700, 65)]
# Longer than a GPU keeps in registers; and enough rows for each thread to take several packs.
DENSE_ROWS = [(2, 16648), (257, 328)]
# Squares of the second overflow f16; the third makes eps matter.
SCALES = (1, 300, 1e-3)


def normalized(x, weight, eps):
    width = x.shape[-1]
    mean_square = np.sum(x * x, axis=-1, keepdims=True) / width
    value = x / np.sqrt(mean_square + np.float32(eps)) * (1 if weight is None else weight)
    return Near(value, (sum_error(width, 0.5) + 3 * EPSILON) * abs(value))


def rms_norm(a):
    return {"out": normalized(a.input, a.weight, getattr(a, "eps", 1e-6))}


def check_rms_norm(case, shape):
    case.check(
        rms_norm,
        input=case.input(shape, scale=case.choice(SCALES)),
        weight=case.input(shape[-1:], case.choice((case.dtype, *FLOATS))),
        **({"eps": case.choice((1e-5, 0.5, 0.0))} if case.flag() else {}),
        out=case.output(shape),
    )


@conformance("rms_norm")
def test_rms_norm(case):
    check_rms_norm(case, case.shape(min_rank=1))


@at_sizes("rms_norm", LARGE_ROWS, dense=DENSE_ROWS)
def test_rms_norm_large(case, *shape):
    check_rms_norm(case, shape)


def fused_add_rms_norm(a):
    total = rounded(a.input + a.residual, a.dtype)
    return {"residual": total, "input": normalized(total, a.weight, a.epsilon)}


def check_fused_add_rms_norm(case, shape):
    scale = case.choice(SCALES)
    case.check(
        fused_add_rms_norm,
        input=case.in_place(shape, scale=scale),
        residual=case.in_place(shape, scale=scale),
        weight=case.maybe(case.input(shape[-1:], case.choice((case.dtype, *FLOATS)))),
        epsilon=case.choice((1e-6, 0.5, 0.0)),
    )


@conformance("fused_add_rms_norm")
def test_fused_add_rms_norm(case):
    check_fused_add_rms_norm(case, case.shape(min_rank=1))


@at_sizes("fused_add_rms_norm", LARGE_ROWS, dense=DENSE_ROWS)
def test_fused_add_rms_norm_large(case, *shape):
    check_fused_add_rms_norm(case, shape)


def add_rms_norm(a):
    total = rounded(a.input + a.residual, a.dtype)
    eps = getattr(a, "eps", None)
    return {"residual_out": total, "out": normalized(total, a.weight, 1e-6 if eps is None else eps)}


def check_add_rms_norm(case, shape):
    scale = case.choice(SCALES)
    case.check(
        add_rms_norm,
        input=case.input(shape, scale=scale),
        residual=case.input(shape, scale=scale),
        weight=case.input(shape[-1:], case.choice((case.dtype, *FLOATS))),
        **case.choice(({}, {"eps": None}, {"eps": 0.5}, {"eps": 0.0})),
        out=case.output(shape),
        residual_out=case.output(shape),
    )


@conformance("add_rms_norm")
def test_add_rms_norm(case):
    check_add_rms_norm(case, case.shape(min_rank=1))


@at_sizes("add_rms_norm", LARGE_ROWS[1:], dense=DENSE_ROWS)
def test_add_rms_norm_large(case, *shape):
    check_add_rms_norm(case, shape)


def layer_norm(a):
    width = a.input.shape[-1]
    centred = a.input - a.input.sum(axis=-1, keepdims=True) / width
    variance = np.sum(centred**2, axis=-1, keepdims=True) / width
    deviation = np.sqrt(variance + np.float32(getattr(a, "eps", 1e-5)))
    weight, bias = 1 if a.weight is None else a.weight, 0 if a.bias is None else a.bias
    # An error in the mean shifts every value, and adds its square to the variance.
    shift = sum_error(width, abs(a.input).sum(axis=-1, keepdims=True) / width) / deviation
    scaled = centred / deviation * weight
    relative = sum_error(width, 0.5) + 4 * EPSILON + shift**2
    error = shift * abs(weight) + relative * abs(scaled) + EPSILON * abs(bias)
    return {"out": Near(scaled + bias, error)}


def check_layer_norm(case, shape):
    def parameter():
        return case.maybe(case.input(shape[-1:], case.choice((case.dtype, *FLOATS)), finite=True))

    # Far from 0, a variance taken as the mean square less the squared mean is noise.
    far = case.tensor(case.rng.standard_normal(shape) + 200)
    case.check(
        layer_norm,
        input=case.choice((far, *[case.input(shape, scale=case.choice(SCALES))] * 2)),
        weight=parameter(),
        bias=parameter(),
        **({"eps": case.choice((1e-6, 0.5))} if case.flag() else {}),
        out=case.output(shape),
    )


@conformance("layer_norm")
def test_layer_norm(case):
    check_layer_norm(case, case.shape(min_rank=1))


@at_sizes("layer_norm", LARGE_ROWS, dense=DENSE_ROWS)
def test_layer_norm_large(case, *shape):
    check_layer_norm(case, shape)
