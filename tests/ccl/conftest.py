"""For the test_device_* files, which run on each accelerator among --devices."""

import pytest
from support.device_ranks import LIBRARIES, connected, devices_of
from support.runtime_calls import on_device


@pytest.fixture(scope="module")
def accelerator(device):
    # The current device belongs to the thread, so an earlier test may have changed it.
    with on_device(0):
        yield device


@pytest.fixture(scope="module")
def library(accelerator):
    return LIBRARIES[accelerator]


@pytest.fixture
def comms(accelerator):
    with connected(devices_of(accelerator, 2)) as ranks:
        yield ranks


def pytest_collection_modifyitems(items):
    def is_on_the_cpu(item):
        on_a_device = {"accelerator", "device"} <= set(item.fixturenames)
        return on_a_device and item.callspec.params["device"] == "cpu"

    items[:] = [item for item in items if not is_on_the_cpu(item)]
