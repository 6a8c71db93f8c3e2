"""`pip install` from git, and `cmake --install`, both with GCC and the newest CMake."""

import shutil
from pathlib import Path

import pytest
from install.workspace import ROOT, Workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("source"), "gcc", "g++", "g++")


@pytest.fixture(scope="module")
def repository(workspace):
    """The checkout as it would be committed, changes included."""
    folder = workspace.folder / "repository.git"
    workspace.run("git", "init", "--bare", folder)
    git = ["git", "-C", ROOT, "--git-dir", folder, "--work-tree", ROOT]
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    workspace.run(*git, "add", "--all")
    workspace.run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot")
    return folder


@pytest.fixture(scope="module")
def cmake(workspace):
    return workspace.new_venv("tools", "cmake", "ninja") / "cmake"


@pytest.fixture(scope="module")
def prefix(workspace, repository, cmake):
    """An installation that has been moved, and whose sources and build folder are gone."""
    source, first = workspace.folder / "clone", workspace.folder / "first"
    build = source / "build/dev"
    workspace.run("git", "clone", repository, source)
    ninja = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={cmake.with_name('ninja')}"]
    workspace.run(cmake, "-S", source, "-B", build, *ninja, f"-DCMAKE_INSTALL_PREFIX={first}")
    workspace.run(cmake, "--build", build)
    workspace.run(cmake, "--install", build)
    shutil.rmtree(source)
    return first.rename(workspace.folder / "moved prefix")


@pytest.mark.full
def test_pip_installs_from_git(workspace, repository):
    # The build must then fetch CMake wherever the system's is older, as it does without one.
    newest = "--config-settings=cmake.version=>=4.2"
    programs = workspace.new_venv("venv", newest, f"git+{repository.as_uri()}")
    workspace.check_generate(programs)
    workspace.check_libraries(workspace.prefix_of(programs))


def test_the_prefix_holds_no_python(workspace, prefix):
    assert sorted(path.name for path in prefix.iterdir()) == ["include", "lib", "share"]
    assert not [*prefix.rglob("*.py*"), *prefix.rglob("_core*")]
    assert (prefix / "share/doc/InfiniStack/LICENSE").is_file()
    workspace.check_libraries(prefix)


def test_examples_build_against_the_prefix(workspace, cmake, prefix):
    workspace.check_examples(cmake, prefix)


def test_each_package_is_enough_alone(workspace, cmake, prefix):
    build = workspace.build_project(cmake, Path(__file__).with_name("alone"), prefix)
    assert workspace.run(build / "rt/program") == "cpu:0\n"
    assert workspace.run(build / "ops/program") == "2 4\n"
