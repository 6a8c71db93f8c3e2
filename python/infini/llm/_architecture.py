"""A model in the decoder's terms, which no longer depend on its family."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Architecture:
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context: int
    norm_epsilon: float
    # One for each rotated pair, which may cover only the start of a head.
    rotary_frequencies: list[float]
    # Pairs are neighbours, not half the rotated width apart.
    rotary_interleaved: bool
    tied_head: bool
    # The roles of the projections that have a bias.
    biased: frozenset[str]

    def layer_shapes(self) -> dict[str, Shape]:
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        return {
            "attention_norm": (self.width,),
            "query": (queries, self.width),
            "key": (keys, self.width),
            "value": (keys, self.width),
            "query_norm": (self.head_size,),
            "key_norm": (self.head_size,),
            "output": (self.width, queries),
            "attention_output_norm": (self.width,),
            "mlp_norm": (self.width,),
            "gate": (self.mlp_width, self.width),
            "up": (self.mlp_width, self.width),
            "down": (self.width, self.mlp_width),
            "mlp_output_norm": (self.width,),
        }


@dataclass(frozen=True)
class TensorNames:
    """What a family calls each of its roles, less `.weight` or `.bias`.

    Roles with the same name are fused: their rows follow one another, in the order of `layer`.
    """

    embedding: str
    final_norm: str
    head: str
    layer_prefix: str
    layer: Mapping[str, str]

    def tensors(self, model: Architecture) -> Iterator[tuple[str, dict[str, Shape]]]:
        """The name of every tensor, with the role and shape of each of its parts."""
        yield f"{self.embedding}.weight", {"embedding": (model.vocabulary, model.width)}
        shapes = model.layer_shapes()
        for index in range(model.layers):
            parts: dict[str, dict[str, Shape]] = defaultdict(dict)
            for role, suffix in self.layer.items():
                name = f"{self.layer_prefix}.{index}.{suffix}"
                parts[f"{name}.weight"][f"{index}.{role}"] = shapes[role]
                if role in model.biased:
                    parts[f"{name}.bias"][f"{index}.{role}.bias"] = shapes[role][:1]
            yield from parts.items()
        yield f"{self.final_norm}.weight", {"final_norm": (model.width,)}
        yield f"{self.head}.weight", {"head": (model.vocabulary, model.width)}

    def count_weights(self, model: Architecture) -> int:
        """Without the biases."""
        shapes = model.layer_shapes()
        layer = sum(math.prod(shapes[role]) for role in self.layer)
        vocabularies = 1 if model.tied_head else 2
        return model.layers * layer + (vocabularies * model.vocabulary + 1) * model.width
