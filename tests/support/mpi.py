"""The launchers of both MPIs."""

import shutil

from support import require_system_package

PACKAGES = {"openmpi": "libopenmpi-dev", "mpich": "libmpich-dev"}


def require_mpi(family):
    found = shutil.which(f"mpirun.{family}") and shutil.which(f"mpicc.{family}")
    require_system_package(found, PACKAGES[family])
