"""What the tests share."""

import os

import pytest


def require_system_package(found, name):
    """Skips for want of the Debian package `name`; fails instead where all must be installed."""
    if not found:
        missing(f"needs the Debian package {name}")


def missing(message):
    if os.environ.get("INFINI_REQUIRE_PACKAGES") == "1":
        pytest.fail(message, pytrace=False)
    pytest.skip(message, allow_module_level=True)
