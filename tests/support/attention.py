"""The reference for attention over one sequence, and the parts of random cases."""

import numpy as np

from support.expectations import EPSILON, ROUNDINGS, Near, sum_error

HEAD_SIZES = (8, 1, 3, 16, 17, 40, 64, 72)


def weight_rounding(a, rows, *head_sizes):
    """What NVIDIA's tensor cores may do to the weights, with `rows` queries for each key head."""
    fits = rows > 4 and all(size % 8 == 0 and size <= 256 for size in head_sizes)
    on_tensor_cores = fits and getattr(a, "device", None) == "nvidia"
    return ROUNDINGS.get(a.dtype, (0, 0)) if on_tensor_cores else (0, 0)


def visible(queries, keys, causal=False, window_size=(-1, -1)):
    """Which keys each query sees, and how far after the query each is."""
    ahead = np.arange(keys) - (np.arange(queries)[:, None] + keys - queries)
    left, right = window_size
    mask = ((left < 0) | (ahead >= -left)) & ((right < 0) | (ahead <= right))
    return mask & ((not causal) | (ahead <= 0)), ahead


def attend(a, sequence, q, k, v, q_error=None):
    """The output `[Lq, H, Dh]` and log-sum-exp `[H, Lq]`, under the options in `a`."""
    queries, heads, head_size = q.shape
    rows = getattr(a, "max_seqlen_q", queries) * heads // k.shape[1]
    window_size = getattr(a, "window_size", (-1, -1))
    mask, ahead = visible(queries, len(k), getattr(a, "causal", False), window_size)
    k, v = (np.repeat(x, heads // x.shape[1], axis=1).transpose(1, 0, 2) for x in (k, v))
    bias = 0
    if getattr(a, "alibi_slopes", None) is not None:
        slopes = a.alibi_slopes if a.alibi_slopes.ndim == 1 else a.alibi_slopes[sequence]
        bias = -slopes[:, None, None] * abs(ahead)
    q_error = 0 if q_error is None else q_error.transpose(1, 0, 2)
    options = getattr(a, "softmax_scale", None), getattr(a, "softcap", 0), q_error
    rounding = weight_rounding(a, rows, head_size)
    out, lse = attend_masked(q.transpose(1, 0, 2), k, v, mask, bias, *options, rounding)
    return Near(out.value.transpose(1, 0, 2), out.error.transpose(1, 0, 2)), lse


def attend_masked(q, k, v, mask, bias, scale, softcap=0, q_error=0, rounding=(0, 0)):
    """The output `[..., Lq, Dv]` and log-sum-exp `[..., Lq]`; `bias` is added to the scores."""
    keys, head_size = k.shape[-2:]
    v = np.where(mask.any(axis=-2)[..., None], v, 0)
    scale = max(head_size, 1) ** -0.5 if scale is None else scale
    scores = scale * q @ k.mT
    q_slack = sum_error(head_size, abs(q)) + q_error
    score_error = abs(scale) * q_slack @ abs(k).mT
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
        score_error += 2 * EPSILON * softcap
    scores = scores + bias
    score_error = np.where(mask, score_error + 4 * EPSILON * (1 + abs(scores)), 0)

    has_key = mask.any(axis=-1, keepdims=True)
    scores = np.where(mask, scores, -np.inf)
    peak = np.where(has_key, scores.max(axis=-1, keepdims=True, initial=-np.inf), 0)
    weights = np.exp(scores - peak)
    total = np.where(has_key, weights.sum(axis=-1, keepdims=True), np.inf)
    weights /= total
    lse = peak + np.log(total)

    # An error `e` in a score is a factor `exp(e)` in its weight, and a share of that in the total.
    weight_error = weights * np.expm1(np.minimum(score_error, 1))
    total_error = weight_error.sum(axis=-1, keepdims=True) + sum_error(keys, 1)
    weight_error += weights * (total_error + sum_error(keys, 1)) + mask * 2.0**-125
    weight_error += np.maximum(weights * rounding[0], mask * rounding[1] / total)
    return (
        Near(weights @ v, weight_error @ abs(v)),
        Near(lse[..., 0], (total_error + 2 * EPSILON * abs(lse))[..., 0]),
    )


def joined(parts, join, axis=0):
    return Near(join([x.value for x in parts], axis), join([x.error for x in parts], axis))


def places(block_table, block_size, sequence, positions):
    return block_table[sequence, positions // block_size], positions % block_size


def random_block_table(case, lengths):
    """A table that covers `lengths`, and the number and size of the blocks."""
    block_size = case.choice((16, 1, 5, 256 if max(lengths) > 100 else 3))
    needed = -(-np.array(lengths) // block_size)
    table = np.zeros((len(lengths), max(needed) + 1), int)
    # Entries past a sequence's end are not its concern, whatever they hold.
    table[...] = case.choice((0, -1, 10**6))
    blocks = sum(needed) + 1
    table[np.arange(table.shape[1]) < needed[:, None]] = case.rng.permutation(blocks)[1:]
    return table, blocks, block_size


def random_keys_and_values(case, shape, sequences, options):
    """NaN wherever no query looks. `sequences` holds (query count, index of the keys)."""
    k, v = np.full((2, *shape), np.nan, np.float32)
    for queries, index in sequences:
        masking = {name: options[name] for name in ("causal", "window_size") if name in options}
        seen = visible(queries, len(index[0]), **masking)[0].any(axis=0)
        index = tuple(axis[seen] for axis in index)
        k[index], v[index] = case.rng.standard_normal((2, seen.sum(), *shape[-2:]), np.float32)
        if case.non_finite and seen.any():
            # Only the queries that see this key may become NaN.
            unlucky = case.rng.integers(seen.sum())
            k[(*(axis[unlucky] for axis in index), 0, 0)] = np.nan
    return k, v


def random_heads(case):
    return case.choice((1, 2, 3)), case.choice((1, 2, 3, 5)), case.choice(HEAD_SIZES)
