"""Devices and their memory, with no framework."""

from ._core import Capabilities, Device, Tensor, capabilities, device_count, synchronize

__all__ = ["Capabilities", "Device", "Tensor", "capabilities", "device_count", "synchronize"]
