import contextlib

import pytest
from support.runtime_calls import on_device


@pytest.fixture(autouse=True)
def _on_device_0(request):
    """The current device belongs to the thread, so one test's choice would reach the next."""
    with on_device(0) if "standin" in request.fixturenames else contextlib.nullcontext():
        yield
