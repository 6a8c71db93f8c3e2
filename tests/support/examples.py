"""What the programs in examples/ print, sorted by line."""

from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
OUTPUTS = {
    "c/all_reduce": [f"rank {rank}: 4 6 14" for rank in range(4)],
    "cpp/device_all_reduce": ["cpu:0: 3.0", "cpu:1: 3.0"],
    "cpp/tensor_parallel": ["rank 0: 10 -3 10", "rank 1: 10 -3 10"],
}
