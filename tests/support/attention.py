"""The reference for attention over one sequence."""

import numpy as np

from support.expectations import EPSILON, Near, sum_error


def visible(queries, keys, causal=False, window_size=(-1, -1)):
    """Which keys each query sees, and how far after the query each is."""
    ahead = np.arange(keys) - (np.arange(queries)[:, None] + keys - queries)
    left, right = window_size
    mask = ((left < 0) | (ahead >= -left)) & ((right < 0) | (ahead <= right))
    return mask & ((not causal) | (ahead <= 0)), ahead


def attend(a, sequence, q, k, v, q_error=None):
    """The output `[Lq, H, Dh]` and log-sum-exp `[H, Lq]`, under the options in `a`."""
    queries, heads, head_size = q.shape
    window_size = getattr(a, "window_size", (-1, -1))
    mask, ahead = visible(queries, len(k), getattr(a, "causal", False), window_size)
    q = q.transpose(1, 0, 2)
    k, v = (np.repeat(x, heads // x.shape[1], axis=1).transpose(1, 0, 2) for x in (k, v))
    v = np.where(mask.any(axis=0)[:, None], v, 0)

    scale = getattr(a, "softmax_scale", None)
    scale = head_size**-0.5 if scale is None else scale
    scores = scale * q @ k.mT
    q_slack = sum_error(head_size, abs(q)) + (0 if q_error is None else q_error.transpose(1, 0, 2))
    score_error = abs(scale) * q_slack @ abs(k).mT
    if softcap := getattr(a, "softcap", 0):
        scores = softcap * np.tanh(scores / softcap)
        score_error += 2 * EPSILON * softcap
    if getattr(a, "alibi_slopes", None) is not None:
        slopes = a.alibi_slopes if a.alibi_slopes.ndim == 1 else a.alibi_slopes[sequence]
        scores -= slopes[:, None, None] * abs(ahead)
    score_error = np.where(mask, score_error + 4 * EPSILON * (1 + abs(scores)), 0)

    has_key = mask.any(axis=1, keepdims=True)
    scores = np.where(mask, scores, -np.inf)
    peak = np.where(has_key, scores.max(axis=-1, keepdims=True, initial=-np.inf), 0)
    weights = np.exp(scores - peak)
    total = np.where(has_key, weights.sum(axis=-1, keepdims=True), np.inf)
    weights /= total
    lse = peak + np.log(total)

    # An error in a score is that relative error in its weight, and a share of it in the total.
    weight_error = weights * score_error
    total_error = weight_error.sum(axis=-1, keepdims=True) + sum_error(len(v[0]), 1)
    weight_error += weights * (total_error + sum_error(len(v[0]), 1)) + mask * 2.0**-125
    return (
        Near((weights @ v).transpose(1, 0, 2), (weight_error @ abs(v)).transpose(1, 0, 2)),
        Near(lse[..., 0], (total_error + 2 * EPSILON * abs(lse))[..., 0]),
    )
