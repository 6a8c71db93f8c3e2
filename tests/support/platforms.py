"""Which platforms the tests run on."""

import infini._core
import infini.rt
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


def select_platforms(names):
    """The platform strings for `--devices`; all that are present if `names` is None."""
    present = list(filter(infini.rt.device_count, TORCH_DEVICE_TYPES))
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


def aten_platforms():
    """Those on which the ATen slot runs: none without the ATen backend."""
    if infini._core.aten_absence():
        return []
    return _details("torch")["platforms"].split(", ")


def cpu_details():
    return _details("cpu")


def _details(backend):
    return next(each["details"] for each in infini._core.backends() if each["name"] == backend)
