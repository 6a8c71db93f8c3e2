"""The launchers of both MPIs."""

import shutil

from support import require_system_package

PACKAGES = {"openmpi": "libopenmpi-dev", "mpich": "libmpich-dev"}


def require_mpi(family):
    found = shutil.which(f"mpirun.{family}") and shutil.which(f"mpicc.{family}")
    require_system_package(found, PACKAGES[family])


def launcher_command(family, interface="lo", hosts=("127.0.0.1",), agent=None):
    """`mpirun`, with the options that keep it and MPI to one interface."""
    if family == "mpich":
        start = ["-launcher", "rsh", "-launcher-exec", agent] if agent else []
        transports = "self,tcp" if agent else "self,sm"
        return [
            "mpirun.mpich",
            *("-iface", interface, "-hosts", ",".join(hosts), *start),
            *("-genv", "UCX_TLS", transports),
            *(("-genv", "UCX_NET_DEVICES", interface) if agent else ()),
        ]
    settings = {
        "odls_base_sigkill_timeout": 0,
        "pml": "ob1",
        "osc": "pt2pt",
        "btl": "self,tcp" if agent else "self,vader",
        "btl_tcp_if_include": interface,
        "oob_tcp_if_include": interface,
        **({"plm_rsh_agent": agent} if agent else {"plm": "isolated"}),
    }
    return [
        "mpirun.openmpi",
        *("--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
        *(("--host", ",".join(hosts)) if agent else ()),
        *(word for setting in settings.items() for word in ("--mca", *setting)),
    ]
