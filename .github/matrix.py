"""Prints, as one line of JSON, a job for each platform whose runner a config file names."""

import argparse
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_DEFAULTS = {"runner": [], "setup": "", "python": "python3", "timeout_minutes": 120}
_MAX_MINUTES = 5 * 24 * 60  # GitHub ends a self-hosted job then.


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


_RULES: dict[str, tuple[str, Callable[[object], bool]]] = {
    "runner": (
        'a list of labels, such as ["ascend-910b"]',
        lambda value: isinstance(value, list) and all(_matches(r"\w[\w.:=-]*", v) for v in value),
    ),
    "setup": ("a script's absolute path", lambda value: _matches(r"(/[^\x00-\x1f]+)?", value)),
    "python": (
        "a program's name or absolute path",
        lambda value: _matches(r"\w[\w.-]*|/[^\x00-\x1f]+", value),
    ),
    "timeout_minutes": (
        f"a whole number from 1 to {_MAX_MINUTES}",
        lambda value: type(value) is int and 1 <= value <= _MAX_MINUTES,
    ),
}


def _accelerators() -> list[str]:
    declarations = (Path(__file__).parents[1] / "CMakeLists.txt").read_text()
    names = re.findall(r"^infini_platform\((\w+)", declarations, re.MULTILINE)
    return [name.lower() for name in names if name != "CPU"]


def _job(platform: str, settings: object) -> dict[str, Any]:
    if platform not in _accelerators():
        raise ValueError(f"a table must be one of {', '.join(_accelerators())}, not {platform!r}")
    if not isinstance(settings, dict):
        raise ValueError(f"{platform} must be a table, but is {settings!r}")
    for key, value in settings.items():
        if key not in _RULES:
            raise ValueError(f"{platform} may have {', '.join(_RULES)}, but has {key!r}")
        expected, is_valid = _RULES[key]
        if not is_valid(value):
            raise ValueError(f"{platform}.{key} must be {expected}, but is {value!r}")
    return {"platform": platform, **_DEFAULTS, **settings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    path = parser.parse_args().config
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        jobs = [_job(platform, settings) for platform, settings in config.items()]
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")
    named = [job for job in jobs if job["runner"]]
    for job in named:
        job["runner"] = list(dict.fromkeys(["self-hosted", *job["runner"]]))
    print(json.dumps(named))


if __name__ == "__main__":
    main()
