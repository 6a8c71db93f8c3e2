from .model import Operator, flag, integer, output, tensor, text

_COS_SIN_CACHE = tensor(
    "cos_sin_cache", "`[max_position, R]`, in any float dtype: R/2 cosines, then R/2 sines."
)
_IS_NEOX = flag("is_neox", "Pair `i` is `(i, i + R/2)` if set, else `(2i, 2i + 1)`.")
_KEY = tensor("key", "Float `[T, Hk, Dh]`.")
_VALUE = tensor("value", "The shape and dtype of `key`.")
_SLOT_MAPPING = tensor(
    "slot_mapping",
    "int64 or int32 `[T]`, or shorter. Token `t` goes to block `slot // BS`, offset `slot % BS`; "
    "a negative slot is skipped.",
)
_K_SCALE = tensor("k_scale", "f32, one element or `[Hk]`.")
_V_SCALE = tensor("v_scale", "As `k_scale`.")
_KV_CACHE_DTYPE = text(
    "kv_cache_dtype",
    '`"auto"` stores values unchanged. `"fp8"`, `"fp8_e4m3"` and `"fp8_e5m2"` store '
    "`value / scale`, saturated, as fp8 bits in uint8 caches.",
)

OPERATORS = [
    Operator(
        "rotary_embedding",
        """
        Rotates `query` and `key` in place, as in vLLM: each pair `(x, y)` becomes
        `(x cos - y sin, y cos + x sin)`. Only R elements of each head change.
        """,
        tensor("positions", "int64 or int32 `[T]` or `[B, S]`; values in `[0, max_position)`."),
        output("query", "Float; the shape of `positions`, then `[H * Dh]` or `[H, Dh]`."),
        output("key", "As `query`, with Hk heads; Hk divides H.", optional=True),
        _COS_SIN_CACHE,
        integer("head_size", "Dh."),
        _IS_NEOX,
        integer("rope_dim_offset", "Where in a head the R elements start.", default=0),
        flag("inverse", "Negates the sine.", default=False),
        indexed=True,
    ),
    Operator(
        "reshape_and_cache_flash",
        "Writes keys and values into the paged caches that the attention operators read.",
        _KEY,
        _VALUE,
        _SLOT_MAPPING,
        _K_SCALE,
        _V_SCALE,
        _KV_CACHE_DTYPE,
        output("key_cache", "`[NB, BS, Hk, Dh]`."),
        output("value_cache", "The shape and dtype of `key_cache`."),
        indexed=True,
    ),
    Operator(
        "rotate_and_cache",
        """
        `rotary_embedding` of `query` and `key`, in place, and then `reshape_and_cache_flash` of
        `key` and `value`, in one call.
        """,
        tensor("positions", "int64 or int32 `[T]`; values in `[0, max_position)`."),
        output("query", "Float `[T, H, Dh]`."),
        output("key", "`[T, Hk, Dh]`, in the dtype of `query`. Hk divides H."),
        _VALUE,
        _COS_SIN_CACHE,
        _IS_NEOX,
        _SLOT_MAPPING,
        output("key_cache", "`[NB, BS, Hk, Dh]`, in the dtype of `key`."),
        output("value_cache", "The shape and dtype of `key_cache`."),
        indexed=True,
    ),
    Operator(
        "reshape_and_cache",
        "Writes keys and values into caches with the layout of vLLM's PagedAttention.",
        _KEY,
        _VALUE,
        output("key_cache", "`[NB, Hk, Dh/x, BS, x]`."),
        output("value_cache", "`[NB, Hk, Dh, BS]`, in the dtype of `key_cache`."),
        _SLOT_MAPPING,
        _K_SCALE,
        _V_SCALE,
        _KV_CACHE_DTYPE,
        indexed=True,
    ),
]
