"""What a caller has switched on in PyTorch does not reach a call in the ATen slot."""

import infini.ops
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Refuse(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        raise AssertionError(f"the mode saw {func}")


@pytest.mark.parametrize(
    "context",
    [lambda: torch.autocast("cpu"), torch.inference_mode, Refuse],
    ids=["autocast", "inference", "mode"],
)
def test_a_product_keeps_its_precision(context):
    # Exact in float32, but not in the bfloat16 of autocast.
    a, b, out = torch.full((2, 2), 1025.0), torch.eye(2), torch.empty(2, 2)
    with context():
        infini.ops.matmul(a, b, out, implementation_index=8)
    assert torch.equal(out, a)


def test_pytorchs_state_survives_an_error():
    x = torch.ones(2)
    with torch.autocast("cpu"):
        with pytest.raises(NotImplementedError, match="bitwise_not") as caught:
            infini.ops.bitwise_not(x, x)
        assert torch.is_grad_enabled()
        assert torch.is_autocast_enabled("cpu")
    assert "\n" not in str(caught.value)
