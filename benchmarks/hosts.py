"""MPI jobs whose traffic stays on loopback, or in network namespaces that stand in for hosts."""

import contextlib
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_CLONE_NEWNET = 0x40000000
_WIRE = "wire"


class NamespaceError(OSError):
    """Making them takes root, or its capabilities."""


def launcher_command(
    family: str,
    interface: str = "lo",
    hosts: Sequence[str] = ("127.0.0.1",),
    agent: Path | None = None,
) -> list[str]:
    """`mpirun`, with the options that keep it and MPI to one interface."""
    if family == "mpich":
        start = ["-launcher", "rsh", "-launcher-exec", str(agent)] if agent else []
        transports = "self,tcp" if agent else "self,sm"
        return [
            "mpirun.mpich",
            *("-iface", interface, "-hosts", ",".join(hosts), *start),
            *("-genv", "UCX_TLS", transports),
            *(("-genv", "UCX_NET_DEVICES", interface) if agent else ()),
        ]
    settings = {
        "odls_base_sigkill_timeout": "0",
        "pml": "ob1",
        "osc": "pt2pt",
        "btl": "self,tcp" if agent else "self,vader",
        "btl_tcp_if_include": interface,
        "oob_tcp_if_include": interface,
        **({"plm_rsh_agent": str(agent)} if agent else {"plm": "isolated"}),
    }
    # It cannot know that its hosts share their cores.
    if len(hosts) > len(os.sched_getaffinity(0)):
        settings["mpi_yield_when_idle"] = "1"
    return [
        "mpirun.openmpi",
        *("--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
        *(("--host", ",".join(hosts)) if agent else ()),
        *(word for setting in settings.items() for word in ("--mca", *setting)),
    ]


class Hosts(NamedTuple):
    addresses: list[str]
    # The namespace of the first, where the launcher runs.
    first: str
    # It takes the place of rsh.
    agent: Path

    def launcher(self, family: str) -> list[str]:
        command = launcher_command(family, _WIRE, self.addresses, self.agent)
        return ["ip", "netns", "exec", self.first, *command]

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Puts this thread on the first host, with the threads that it starts meanwhile."""
        with Path("/proc/thread-self/ns/net").open() as home:
            with Path("/run/netns", self.first).open() as away:
                _enter(away.fileno())
            try:
                yield
            finally:
                _enter(home.fileno())


def _enter(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, _CLONE_NEWNET) != 0:
        raise NamespaceError(ctypes.get_errno(), "cannot enter a network namespace")


def _ip(*arguments: str) -> str:
    result = subprocess.run(["ip", *arguments], capture_output=True, text=True)
    if result.returncode != 0:
        raise NamespaceError(f"cannot make network namespaces: {result.stderr.strip()}")
    return result.stdout


def _add_bridge(switch: str, wires: list[str]) -> None:
    _ip("-n", switch, "link", "add", "name", "hub", "up", "type", "bridge")
    for wire in wires:
        _ip("-n", switch, "link", "add", wire, "type", "veth", "peer", "name", f"to-{wire}")
        _ip("-n", switch, "link", "set", f"to-{wire}", "master", "hub", "up")


@contextlib.contextmanager
def _delay_line(switch: str, wires: list[str], seconds: float) -> Iterator[None]:
    program = [sys.executable, str(Path(__file__).with_name("delay_line.py")), str(seconds), *wires]
    with subprocess.Popen(
        ["ip", "netns", "exec", switch, *program], stdout=subprocess.PIPE
    ) as line:
        try:
            if not (line.stdout and line.stdout.readline()):
                raise NamespaceError("cannot make TAP devices")
            yield
        finally:
            line.kill()


@contextlib.contextmanager
def hosts(count: int, delay: float = 0) -> Iterator[Hosts]:
    """They reach only each other. Between two, each packet can be `delay` seconds late."""
    addresses = [f"192.0.2.{number}" for number in range(1, count + 1)]
    prefix = f"infini-{os.getpid()}-"
    switch, *spaces = (prefix + name for name in ("switch", *addresses))
    wires = [f"{_WIRE}{number}" for number in range(count)]
    with contextlib.ExitStack() as stack:
        for space in (switch, *spaces):
            _ip("netns", "add", space)
            stack.callback(_ip, "netns", "delete", space)
        if delay:
            stack.enter_context(_delay_line(switch, wires, delay))
        else:
            _add_bridge(switch, wires)
        for wire, space, address in zip(wires, spaces, addresses, strict=True):
            _ip("-n", switch, "link", "set", wire, "netns", space, "name", _WIRE)
            _ip("-n", space, "address", "add", f"{address}/24", "dev", _WIRE)
            for link in ("lo", _WIRE):
                _ip("-n", space, "link", "set", link, "up")
        # The kernel reports the carrier up to a second later, and UCX ignores a link without one.
        deadline = time.monotonic() + 30
        while any("NO-CARRIER" in _ip("-n", space, "link") for space in (switch, *spaces)):
            if time.monotonic() > deadline:
                raise TimeoutError("the links between the namespaces have no carrier")
            time.sleep(0.05)
        # MPI tells hosts apart by their names.
        agent = Path(stack.enter_context(tempfile.TemporaryDirectory()), "agent")
        agent.write_text(
            "#!/bin/sh\nhost=$1\nshift\n"
            f'exec ip netns exec {prefix}$host unshare --uts sh -c "hostname $host; $*"\n'
        )
        agent.chmod(0o755)
        yield Hosts(addresses, spaces[0], agent)
