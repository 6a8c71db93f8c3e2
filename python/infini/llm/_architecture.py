"""A model in the decoder's terms, which no longer depend on its family."""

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
    rotary_frequencies: list[float]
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
            "output": (self.width, queries),
            "mlp_norm": (self.width,),
            "gate": (self.mlp_width, self.width),
            "up": (self.mlp_width, self.width),
            "down": (self.width, self.mlp_width),
        }


@dataclass(frozen=True)
class TensorNames:
    """What a family calls each role, less `.weight` or `.bias`."""

    embedding: str
    final_norm: str
    head: str
    layer_prefix: str
    layer: Mapping[str, str]

    def tensors(self, model: Architecture) -> Iterator[tuple[str, str, Shape]]:
        """The role, name and shape of every tensor."""
        yield "embedding", f"{self.embedding}.weight", (model.vocabulary, model.width)
        for index in range(model.layers):
            for role, shape in model.layer_shapes().items():
                name = f"{self.layer_prefix}.{index}.{self.layer[role]}"
                yield f"{index}.{role}", f"{name}.weight", shape
                if role in model.biased:
                    yield f"{index}.{role}.bias", f"{name}.bias", shape[:1]
        yield "final_norm", f"{self.final_norm}.weight", (model.width,)
        yield "head", f"{self.head}.weight", (model.vocabulary, model.width)
