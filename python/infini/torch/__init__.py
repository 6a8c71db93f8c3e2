"""Importing this registers the `torch.distributed` backend "infini"."""

import torch.distributed as _dist

from ._process_group import ProcessGroupInfini as _ProcessGroupInfini

__all__: list[str] = []

_dist.Backend.register_backend("infini", _ProcessGroupInfini, devices=["cpu"])
