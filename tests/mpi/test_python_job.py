"""`infini.ccl` under mpirun."""

PROGRAM = """
import numpy as np
from infini import ccl

[listed] = ccl.Communicator.init_all(["cpu"] * 2)
for comm in (ccl.Communicator.init_job(), listed):
    with comm:
        ranks = np.empty(comm.size, np.int64)
        comm.all_gather(np.array([comm.rank]), ranks)
        assert ranks.tolist() == [0, 1]
ccl.finalize()
print("passed")
"""


def test_a_communicator_spans_the_job(mpirun):
    status, out, err = mpirun.run(2, "-c", PROGRAM)
    assert (status, out.count("passed")) == (0, 2), out + err
