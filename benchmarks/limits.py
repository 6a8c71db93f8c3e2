"""The machine's limits, which are timed beside the rivals by the loops of `infini bench`."""

from infini._limits import Limit, copy_bandwidth, fma_peak, read_bandwidth

__all__ = ["Limit", "copy_bandwidth", "fma_peak", "read_bandwidth"]
