"""Where the built files are. In an editable installation, that is not beside the Python files."""

import os

from . import _core


def get_prefix() -> str:
    """The folder that holds `include` and `lib`, for `CMAKE_PREFIX_PATH` or a link line."""
    return os.path.dirname(_core.__file__)  # noqa: PTH120 - pathlib would slow `import infini`.
