"""Our kernels and collectives for PyTorch's users.

Importing this registers `torch.ops.infini` and the `torch.distributed` backend "infini".
"""

import torch.distributed as _dist

from ._accelerate import accelerate
from ._library import register_operators as _register_operators
from ._process_group import ProcessGroupInfini as _ProcessGroupInfini

__all__ = ["accelerate"]

_register_operators()
_dist.Backend.register_backend("infini", _ProcessGroupInfini, devices=["cpu"])
