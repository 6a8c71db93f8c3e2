"""Trains a small network with DistributedDataParallel.

torchrun --nproc-per-node 2 examples/ddp.py [--backend gloo]
"""

import argparse

import infini.torch  # noqa: F401  (registers the backend)
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def train(group: dist.ProcessGroup | None = None, steps: int = 50) -> tuple[nn.Module, float]:
    """Returns the network, and the last loss over all ranks."""
    # Each rank draws its own data and weights; the wrapper hands out those of rank 0.
    torch.manual_seed(dist.get_rank(group))
    network = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1))
    model = DistributedDataParallel(network, process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for _ in range(steps):
        inputs = torch.randn(32, 8)
        loss = nn.functional.mse_loss(model(inputs), inputs.sin().mean(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    total = loss.detach()
    dist.all_reduce(total, group=group)
    return network, total.item() / dist.get_world_size(group)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="infini")
    dist.init_process_group(parser.parse_args().backend)
    network, loss = train()
    if dist.get_rank() == 0:
        weights = sum(parameter.sum().item() for parameter in network.parameters())
        print(f"loss {loss:.6f}, sum of the weights {weights:.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
