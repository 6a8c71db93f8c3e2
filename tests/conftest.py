import os
from pathlib import Path

import hypothesis
import pytest

pytest.register_assert_rewrite("support")
# PyTorch's idle threads would spin on the cores that the other test process needs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

from support.coverage import skipped_slots  # noqa: E402
from support.platforms import cpu_details, select_platforms  # noqa: E402
from support.standin import Standin  # noqa: E402

QUICK_EXAMPLES = 25
FULL_EXAMPLES = 500


def pytest_addoption(parser):
    parser.addoption(
        "--devices",
        nargs="+",
        metavar="NAME",
        help="platform strings or torch device types to test on (default: every device present)",
    )
    parser.addoption(
        "--full", action="store_true", help="also run the long sweeps, and more random examples"
    )
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption(
        "--skip-slots",
        nargs="+",
        type=int,
        default=[],
        metavar="SLOT",
        help="slots for the conformance suite to leave out",
    )
    parser.addoption(
        "--standin",
        type=Path,
        metavar="FOLDER",
        help="the libraries of the vendor stand-in that the devices run on",
    )


def pytest_configure(config):
    skipped_slots.update(config.getoption("skip_slots"))
    if names := config.getoption("devices"):
        select_platforms(names)
    hypothesis.settings.register_profile(
        "infini",
        max_examples=FULL_EXAMPLES if config.getoption("full") else QUICK_EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[hypothesis.HealthCheck.too_slow],
    )
    hypothesis.settings.load_profile("infini")


def pytest_generate_tests(metafunc):
    """A test that takes `device` runs once for each chosen platform string."""
    if "device" in metafunc.fixturenames:
        platforms = select_platforms(metafunc.config.getoption("devices"))
        metafunc.parametrize("device", platforms, indirect=True, scope="session")


@pytest.fixture(scope="session")
def device(request):
    return request.param


@pytest.fixture(scope="session")
def standin(request):
    """A test that takes this is left out of a run without --standin."""
    Standin.current = Standin(request.config.getoption("standin"))
    return Standin.current


@pytest.fixture(autouse=True)
def _no_standin_faults(request):
    standin = request.config.getoption("standin") and request.getfixturevalue("standin")
    yield
    faults = standin.take_faults() if standin else []
    assert not faults


def pytest_collection_modifyitems(config, items):
    marks = ["full"] if config.getoption("slow") else ["full", "slow"]
    if config.getoption("full"):
        marks = []
    left_out = {item for item in items if any(map(item.get_closest_marker, marks))}
    if not config.getoption("standin"):
        left_out |= {item for item in items if "standin" in item.fixturenames}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_report_header():
    return f"CPU instruction set: {cpu_details()['instruction_set']}"
