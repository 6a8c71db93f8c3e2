"""Which platforms the tests run on."""

import functools

import numpy as np
import pytest

TORCH_DEVICE_TYPES = {
    "cpu": "cpu",
    "nvidia": "cuda",
    "cambricon": "mlu",
    "ascend": "npu",
    "metax": "cuda",
    "moore": "musa",
    "iluvatar": "cuda",
    "hygon": "cuda",
}


def _has_device(platform):
    import infini.rt

    try:
        infini.rt.Tensor.from_dlpack(np.zeros(1, np.uint8)).to(platform)
    except (ValueError, RuntimeError):
        return False
    return True


@functools.cache
def present_platforms():
    return ["cpu", *filter(_has_device, list(TORCH_DEVICE_TYPES)[1:])]


def select_platforms(names):
    """The platform strings for `--devices`; all that are present if `names` is None."""
    present = present_platforms()
    chosen = []
    for name in names or present:
        matches = [each for each in present if name in (each, TORCH_DEVICE_TYPES[each])]
        if not matches:
            raise pytest.UsageError(
                f"--devices must name devices that are present ({', '.join(present)}), "
                f"but names '{name}'"
            )
        chosen += matches
    return list(dict.fromkeys(chosen))
