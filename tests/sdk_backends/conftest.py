"""What Ascend and Cambricon must both do, each on its stand-in."""

import pytest
from support.sdks import SDKS, on_device_0  # noqa: F401


@pytest.fixture
def sdk(standin, device):
    return SDKS[device]
