import numpy as np
import pytest


@pytest.fixture(autouse=True, scope="module")
def _quiet_floating_point():
    """References overflow and make NaN on purpose."""
    with np.errstate(all="ignore"):
        yield
