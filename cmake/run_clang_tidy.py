"""Runs clang-tidy, in parallel, once on each of the project's sources that a build compiles."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
_SOURCE_FOLDERS = ("src", "tests", "benchmarks", "examples")


def _own_commands(build: Path, folders: list[Path]) -> dict[Path, dict[str, str]]:
    """One command per source. A kernel has several, and keeps that of its best instruction set."""
    entries = json.loads((build / "compile_commands.json").read_text())
    entries.sort(key=lambda entry: entry["command"].count(" -m"))
    commands = {Path(entry["file"]).resolve(): entry for entry in entries}
    return {
        source: entry
        for source, entry in commands.items()
        if any(source.is_relative_to(folder.resolve()) for folder in folders)
    }


def _passes(database: str, source: Path) -> bool:
    result = subprocess.run(
        ["clang-tidy", "-p", database, "--quiet", source],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that holds compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", help="only these files and folders")
    arguments = parser.parse_args()
    folders = arguments.paths or [_ROOT / name for name in _SOURCE_FOLDERS]
    commands = _own_commands(arguments.build, folders)
    if not commands:
        parser.error(f"{arguments.build} compiles none of those sources")

    with (
        tempfile.TemporaryDirectory() as database,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        passed = sum(pool.map(lambda source: _passes(database, source), commands))
    print(f"clang-tidy: {passed} of {len(commands)} sources pass")
    return 0 if passed == len(commands) else 1


if __name__ == "__main__":
    sys.exit(main())
