"""Where each weight of a stack lies among a file's tensors. Its role there gives the name."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._specs import layers
from .._specs.parts import Linear, Norm, Shape, Weight
from .._specs.stack import Stack
from .container import Container
from .header import FLOATS, Entry
from .rotation import FACTORS

_MIXERS = layers.Attention | layers.LatentAttention | layers.GatedDelta
_Order = NDArray[np.integer]


class Piece(NamedTuple):
    """Consecutive weights of a tensor in the file, and what the converter did to them."""

    entry: Entry
    start: int
    shape: Shape
    # For each of our rows or columns, the file's.
    rows: _Order | None = None
    columns: _Order | None = None
    is_transposed: bool = False
    added: float = 0
    # The file has `-exp` of each.
    is_decay: bool = False


def find_pieces(file: Container, stack: Stack, pairs_rows: bool) -> dict[str, list[Piece]]:
    """By our tensor's name, in the order of its rows. A bias may have none."""
    finder = _Finder(file, pairs_rows)
    count = finder.stack(stack)
    for name in file.entries.keys() - finder.used - {*FACTORS}:
        scope, _, rest = name.partition(".")
        number = rest.partition(".")[0][:9]
        if not (scope == "blk" and number.isdecimal() and count <= int(number) < _blocks(file)):
            raise NotImplementedError(f"{file.origin}: the tensor {name} is not supported")
    return {name: [found[row] for row in sorted(found)] for name, found in finder.found.items()}


def _blocks(file: Container) -> int:
    """With those for drafting."""
    return int(file.keys[f"{file.keys['general.architecture']}.block_count"])


def _without_ones(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


class _Finder:
    def __init__(self, file: Container, pairs_rows: bool) -> None:
        self._file, self._pairs_rows = file, pairs_rows
        # What the names of the current layer start with.
        self._at = ""
        self.used: set[str] = set()
        # By our name and the first row.
        self.found: dict[str, dict[int, Piece]] = defaultdict(dict)

    def stack(self, stack: Stack) -> int:
        """Returns the count of layers."""
        self._whole(stack.embedding, "token_embd.weight")
        if not stack.tied_head:
            self._whole(stack.head, "output.weight")
        if isinstance(stack.final_reader, Norm):
            self._norm(stack.final_reader, "output_norm")
        else:
            self._streams(stack.final_reader, "output_hc")
        if (inputs := stack.layer_inputs) is not None:
            self._whole(inputs.table, "per_layer_token_embd.weight")
            self._linear(inputs.projection, "per_layer_model_proj")
            self._norm(inputs.norm, "per_layer_proj_norm")
        count = 0
        for branch in stack.branches:
            if isinstance(branch.layer, layers.Ngrams):  # They come before their layer's mixer.
                self._ngrams(branch.layer, f"blk.{count}.")
                continue
            count += isinstance(branch.layer, _MIXERS)
            self._at = f"blk.{count - 1}."
            self._branch(branch)
        return count

    def _branch(self, branch: layers.Branch, last_norm: str = "post_ffw_norm") -> None:
        layer, side = branch.layer, "ffn"
        first_norm = "ffn_norm" if self._has("ffn_norm.weight") else "post_attention_norm"
        if isinstance(layer, _MIXERS):
            side, first_norm, last_norm = "attn", "attn_norm", "post_attention_norm"
        match layer:
            case layers.Attention():
                self._attention(layer)
            case layers.LatentAttention():
                self._latent_attention(layer)
            case layers.GatedDelta():
                self._gated_delta(layer)
            case layers.Mlp():
                self._mlp(layer)
            case layers.Experts():
                self._experts(layer)
            case layers.Sum():
                for number, term in enumerate(layer.terms, 1):
                    self._branch(term, f"post_ffw_norm_{number}")
            case layers.InputGate():
                self._linear(layer.gate, "inp_gate")
                self._linear(layer.output, "proj")
                last_norm = "post_norm"
        if isinstance(branch.reader, layers.Mixer):
            self._streams(branch.reader, f"hc_{side}")
        else:
            self._norm(branch.reader, first_norm)
        self._norm(branch.output_norm, last_norm)
        self._whole(branch.residual_scale, "layer_output_scale.weight")

    def _attention(self, layer: layers.Attention) -> None:
        query, key, value = layer.query, layer.key, layer.value
        if key is None or value is None:
            # It reads another layer's cache, but may still have these.
            spare = ("attn_k.weight", "attn_v.weight", "attn_k_norm.weight")
            self.used |= {self._at + name for name in spare}
            others = 2 * layer.kv_heads * layer.head_size
            self._fusable({"attn_q": query}, "attn_qkv", others)
        else:
            values = {} if value is key else {"attn_v": value}
            self._fusable({"attn_q": query, "attn_k": key} | values, "attn_qkv")
        for linear in (query, key) if self._pairs_rows and key is not None else ():
            pairs = np.arange(linear.weight.rows).reshape(-1, layer.head_size // 2, 2)
            for weight in (linear.weight, linear.bias):
                self._note(weight, rows=pairs.swapaxes(1, 2).ravel())
        self._linear(layer.output, "attn_output")
        self._norm(layer.query_norm, "attn_q_norm")
        self._norm(layer.key_norm, "attn_k_norm")
        self._whole(layer.sinks, "attn_sinks.weight")
        if (indexer := layer.indexer) is not None:
            both, size = indexer.projection.weight, indexer.key_norm.weight.rows
            rows = both.rows - size
            self._whole(Weight(both.name, (rows, both.columns)), "indexer.q_proj.weight")
            self._whole(Weight(both.name, (size, both.columns), rows), "indexer.k_proj.weight")
            self._norm(indexer.query_norm, "indexer.q_norm")
            self._norm(indexer.key_norm, "indexer.k_norm")

    def _latent_attention(self, layer: layers.LatentAttention) -> None:
        self._linear(layer.query_down, "attn_q_a")
        self._norm(layer.query_norm, "attn_q_a_norm")
        self._linear(layer.query, "attn_q_b" if layer.query_down else "attn_q")
        self._linear(layer.latent, "attn_kv_a_mqa")
        self._norm(layer.latent_norm, "attn_kv_a_norm")
        self._linear(layer.output, "attn_output")
        keys, values = (
            [linear.weight for linear in each] for each in (layer.into_latent, layer.out_of_latent)
        )
        if self._has("attn_k_b.weight"):
            self._series([keys], "attn_k_b.weight")
            self._series([values], "attn_v_b.weight")
            self.used.add(f"{self._at}attn_kv_b.weight")
            return
        # Earlier files have the checkpoint's own tensor.
        (latent, plain), rows = keys[0].shape, layer.plain_size + values[0].rows
        entry = self._entry("attn_kv_b.weight", (len(keys) * rows, latent), latent)
        for head, (key, value) in enumerate(zip(keys, values, strict=True)):
            start = head * rows * latent
            self.found[key.name][0] = Piece(entry, start, (plain, latent), is_transposed=True)
            self._place(value, entry, start + key.size)

    def _gated_delta(self, layer: layers.GatedDelta) -> None:
        inputs = {"attn_qkv": layer.query_key_value, "attn_gate": layer.gate}
        self._fusable(inputs, "attn_qkv_gate")
        self._fusable({"ssm_beta": layer.b, "ssm_alpha": layer.a}, "ssm_beta_alpha")
        self._whole(layer.convolution, "ssm_conv1d.weight")
        self._whole(layer.a_log, "ssm_a")
        self._note(layer.a_log, is_decay=True)
        self._whole(layer.dt_bias, "ssm_dt.bias")
        self._norm(layer.norm, "ssm_norm")
        self._linear(layer.output, "ssm_out")
        if layer.key_heads == layer.value_heads:
            return
        # In the file, the value heads of one key head are not neighbours, but take turns.
        heads = np.arange(layer.value_heads).reshape(-1, layer.key_heads).T.ravel()
        channels = (heads[:, None] * layer.value_size + np.arange(layer.value_size)).ravel()
        before = 2 * layer.key_heads * layer.key_size
        for weight in (layer.query_key_value.weight, layer.convolution):
            self._note(weight, rows=np.concatenate([np.arange(before), before + channels]))
        for weight in (layer.a.weight, layer.b.weight, layer.a_log, layer.dt_bias):
            self._note(weight, rows=heads)
        self._note(layer.gate.weight, rows=channels)
        self._note(layer.output.weight, columns=channels)

    def _mlp(self, layer: layers.Mlp, kind: str = "") -> None:
        gate, up = f"ffn_gate{kind}", f"ffn_up{kind}"
        is_fused = not self._has(f"{gate}.weight")
        self._fusable({gate: layer.gate, up: layer.up}, up if is_fused else "")
        self._linear(layer.down, f"ffn_down{kind}")

    def _experts(self, layer: layers.Experts) -> None:
        router = layer.router
        self._linear(router.scores, "ffn_gate_inp")
        self._whole(router.choice_bias, "exp_probs_b.bias")
        self._whole(router.expert_scales, "ffn_down_exps.scale")
        self._whole(router.norm.weight if router.norm else None, "ffn_gate_inp.scale")
        self._norm(layer.norm, "pre_ffw_norm_2")
        is_fused = self._has("ffn_gate_up_exps.weight")
        for roles in ("gate_up", "down") if is_fused else ("gate", "up", "down"):
            linears = [[getattr(mlp, role) for mlp in layer.experts] for role in roles.split("_")]
            for part in ("weight", "bias") if linears[0][0].bias else ("weight",):
                weights = [[getattr(linear, part) for linear in each] for each in linears]
                self._series(weights, f"ffn_{roles}_exps.{part}")
        if layer.shared is not None:
            self._mlp(layer.shared, "_shexp")
        self._linear(layer.shared_gate, "ffn_gate_inp_shexp")

    def _streams(self, mixer: layers.Mixer, stem: str) -> None:
        self._norm(mixer.norm, f"{stem}_norm")
        injection = {f"{stem}_inject": mixer.injection} if mixer.injection else {}
        self._fusable({f"{stem}_down": mixer.down} | injection, f"{stem}_down_inject")
        self._linear(mixer.up, f"{stem}_up")

    def _ngrams(self, layer: layers.Ngrams, at: str) -> None:
        self._at = ""
        self._whole(layer.table, "per_layer_token_embd.weight")
        self._at = at
        self._linear(layer.key, "ple_key")
        self._linear(layer.value, "ple_value")
        self._norm(layer.key_norm, "ple_norm_key")
        self._norm(layer.query_norm, "ple_norm_query")
        self._norm(layer.convolution_norm, "ple_norm_conv")
        self._whole(layer.convolution, "ple_conv1d.weight")

    def _norm(self, norm: Norm | None, stem: str) -> None:
        if norm is not None:
            self._whole(norm.weight, f"{stem}.weight")
            self._note(norm.weight, added=norm.offset)

    def _linear(self, linear: Linear | None, stem: str) -> None:
        if linear is not None:
            self._fusable({stem: linear})

    def _fusable(self, linears: dict[str, Linear], fused: str = "", other_rows: int = 0) -> None:
        """Each is a tensor of its own, or their rows follow one another in one."""
        for part in ("weight", "bias"):
            weights = {f"{stem}.{part}": getattr(each, part) for stem, each in linears.items()}
            if (first := next(iter(weights.values()))) is None:
                continue
            if self._has(f"{fused}.{part}"):
                rows, start = sum(each.rows for each in weights.values()) + other_rows, 0
                entry = self._entry(f"{fused}.{part}", (rows, *first.shape[1:]), first.columns)
                for weight in weights.values():
                    self._place(weight, entry, start)
                    start += weight.size
                continue
            for name, weight in weights.items():
                # A family has biases for a group of projections, and a file may for only some.
                if part == "bias" and not self._has(name):
                    self.found[weight.name] = {}
                else:
                    self._whole(weight, name)

    def _series(self, kinds: Sequence[Sequence[Weight]], name: str) -> None:
        """The tensor has a slab for each expert or head, which holds one weight of each kind."""
        first = kinds[0][0]
        shape = len(kinds[0]), len(kinds) * first.rows, *first.shape[1:]
        entry = self._entry(name, shape, first.columns)
        for kind, weights in enumerate(kinds):
            for slab, weight in enumerate(weights):
                self._place(weight, entry, (slab * len(kinds) + kind) * first.size)

    def _whole(self, weight: Weight | None, name: str) -> None:
        if weight is not None:
            self._place(weight, self._entry(name, weight.shape, weight.columns), 0)

    def _place(self, weight: Weight, entry: Entry, start: int) -> None:
        self.found[weight.name][weight.first_row] = Piece(entry, start, weight.shape)

    def _note(self, weight: Weight | None, **changes: object) -> None:
        if weight is not None and (found := self.found[weight.name]):
            found[weight.first_row] = found[weight.first_row]._replace(**changes)  # type: ignore[arg-type]

    def _has(self, name: str) -> bool:
        return self._at + name in self._file

    def _entry(self, name: str, shape: Shape, columns: int) -> Entry:
        entry, origin = self._file.entry(self._at + name), self._file.origin
        # ggml's tools drop the outer axes of one.
        if _without_ones(entry.shape) != _without_ones(shape):
            raise ValueError(
                f"{origin}: {entry.name} must have shape {list(shape)} according to the file's "
                f"keys, but has {list(entry.shape)}"
            )
        if entry.type not in FLOATS and (columns == 1 or entry.shape[-1] != columns):
            raise NotImplementedError(
                f"{origin}: {entry.name} is stored as {entry.type.upper()}, but only a matrix may "
                "be quantised"
            )
        self.used.add(entry.name)
        return entry
