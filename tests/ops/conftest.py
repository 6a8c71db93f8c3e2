from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(autouse=True, scope="module")
def _quiet_floating_point():
    """References overflow and make NaN on purpose."""
    with np.errstate(all="ignore"):
        yield


def pytest_collection_modifyitems(config, items):
    """A run on a stand-in does not repeat the tests here that use only the CPU."""
    if config.getoption("standin"):
        here = Path(__file__).parent
        items[:] = [x for x in items if x.path.parent != here or "device" in x.fixturenames]
