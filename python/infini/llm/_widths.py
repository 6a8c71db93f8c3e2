"""Which matrices `quantize="int4"` gives more bits. It depends on the model's shape alone."""

from collections.abc import Iterator
from dataclasses import replace

from ._files.stored import Rounding, StoredTensor
from ._specs.layers import Attention, GatedDelta, LatentAttention, Layer, Mlp
from ._specs.parts import Weight
from ._specs.stack import Stack

# For a weight, on average. It leaves a little of 5 for the zeros that pad a matrix.
_MOST_BITS = 4.99
_SCALE_BITS = 0.5
# The platforms whose products take only int4 and int8.
EVEN_ONLY = {"ascend"}


def _wishes(stack: Stack, head: Weight) -> Iterator[tuple[list[Weight], int]]:
    """Matrices and their bits, in the order of what a further bit gains there."""
    layers = [branch.layer for branch in stack.branches]
    attentions = [layer for layer in layers if isinstance(layer, Attention)]
    values = [weight for layer in layers for weight in _values_of(layer)]
    keys = [layer.key.weight for layer in attentions if layer.key]
    queries = [layer.query.weight for layer in attentions]
    downs = [layer.down.weight for layer in layers if isinstance(layer, Mlp)]
    yield values, 6
    yield [head], 5
    yield keys, 5
    yield values, 8
    # These write the few huge values of the residual, and take them away again.
    yield downs[:4] + downs[-1:], 6
    yield [head], 6
    yield queries, 5


def _values_of(layer: Layer) -> list[Weight]:
    """They are small, and every later token meets their errors in the cache or the state."""
    if isinstance(layer, Attention) and layer.value:
        return [layer.value.weight]
    if isinstance(layer, LatentAttention):
        return [layer.latent.weight]
    return [layer.a.weight, layer.b.weight] if isinstance(layer, GatedDelta) else []


def widen(stack: Stack, tensors: dict[str, StoredTensor], platform: str) -> None:
    """A wish is granted if all of its matrices can have it."""
    is_even_only = platform in EVEN_ONLY
    tied = stack.head.name not in tensors or not tensors[stack.head.name].has_values
    matrices = [each for each in stack.tensors.values() if len(each.shape) > 1]
    count = sum(each.size for each in matrices) - tied * stack.head.size
    spare = (_MOST_BITS - _SCALE_BITS - 4) * count
    chosen: dict[Weight, int] = {}
    for weights, wished in _wishes(stack, stack.embedding if tied else stack.head):
        bits = 8 if is_even_only else wished
        narrower = {each for each in weights if chosen.get(each, 4) < bits}
        cost = sum((bits - chosen.get(each, 4)) * each.size for each in narrower)
        if cost <= spare:
            chosen |= dict.fromkeys(narrower, bits)
            spare -= cost
    narrowest = "int4" if is_even_only else "bell4"
    for name, tensor in tensors.items():
        tensors[name] = replace(tensor, roundings=(Rounding(0, tensor.rows, narrowest),))
    for weight, bits in chosen.items():
        tensor = tensors[weight.name]
        rounding = Rounding(weight.first_row, weight.rows, f"int{bits}")
        tensors[weight.name] = replace(tensor, roundings=(*tensor.roundings, rounding))
