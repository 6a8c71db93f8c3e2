"""A job on devices takes their platform's own transport where it can."""

import pytest

PROGRAM = """
import ctypes, sys
import numpy as np
from infini import ccl
sys.path.insert(0, sys.argv[1])
from support.device_ranks import LIBRARIES, Buffer

with ccl.Communicator.init_job(sys.argv[2]) as comm:
    # The library has no float64 reductions and takes no host buffers, but a job's group does.
    buffers = [Buffer([comm.rank + 1], dtype, comm.device) for dtype in ("float32", "float64")]
    host, disguised = np.array([comm.rank + 1], np.float32), buffers[0][0:1]
    disguised.data_ptr = lambda: host.ctypes.data
    for buffer in (*buffers, disguised):
        comm.all_reduce(buffer)
    sums = [float(x[0]) for x in (*(buffer.read() for buffer in buffers), host)]
core = ctypes.CDLL("libstandin_core.so")
core.standin_take_faults.restype = ctypes.c_char_p
names = (LIBRARIES[sys.argv[2]].prefix + "AllReduce", "live communicators")
counts = [core.standin_count(name.encode()) for name in names]
sys.stdout.write(f"{sums} {counts} {core.standin_take_faults()}\\n")
"""


@pytest.mark.usefixtures("standin")
@pytest.mark.parametrize("mpirun", ["mpich"], indirect=True)
@pytest.mark.parametrize("case", ["connects", "cannot_connect", "mpi_is_forced"])
def test_a_job_prefers_the_vendor_s_library(mpirun, device, case, monkeypatch, tmp_path, request):
    if case == "cannot_connect":
        for deadline in ("HCCL_CONNECT_TIMEOUT", "STANDIN_CCL_TIMEOUT"):
            monkeypatch.setenv(deadline, "0.1")
    else:
        monkeypatch.setenv("STANDIN_CCL_FOLDER", str(tmp_path))
    if case == "mpi_is_forced":
        monkeypatch.setenv("INFINI_CCL_TRANSPORT", "mpi")
    status, out, err = mpirun.run(2, "-c", PROGRAM, request.config.rootpath / "tests", device)
    calls = 2 if case == "connects" else 0
    assert (status, out) == (0, f"[3.0, 3.0, 3.0] [{calls}, 0] b''\n" * 2), err
