"""These tests run on each GPU among --devices, real or emulated, and on no other platform."""

from pathlib import Path

GPUS = ("nvidia", "iluvatar", "metax", "moore", "hygon")


def pytest_collection_modifyitems(config, items):
    def lacks_a_gpu(item):
        is_ours = item.path.parent == Path(__file__).parent and "device" in item.fixturenames
        return is_ours and item.callspec.params["device"] not in GPUS

    config.hook.pytest_deselected(items=list(filter(lacks_a_gpu, items)))
    items[:] = [item for item in items if not lacks_a_gpu(item)]
