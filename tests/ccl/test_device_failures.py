"""Each call that a collective makes of the vendor's library fails in turn."""

import pytest
from infini import ccl
from support.device_ranks import connected, devices_of, spread

# An error in every library.
CODE = 3


def exchange(comm, short, long):
    comm.send(short, 1 - comm.rank)
    comm.recv(long[0:1], 1 - comm.rank)


CALLS = {
    "all_reduce": lambda comm, short, _: comm.all_reduce(short),
    "reduce": lambda comm, short, _: comm.reduce(short, root=0),
    "reduce_scatter": lambda comm, short, long: comm.reduce_scatter(long, short),
    "broadcast": lambda comm, short, _: comm.broadcast(short, root=0),
    "all_gather": lambda comm, short, long: comm.all_gather(short, long),
    "gather": lambda comm, short, long: comm.gather(short, long, root=0),
    "scatter": lambda comm, short, long: comm.scatter(long, short, root=0),
    "all_to_all": lambda comm, _, long: comm.all_to_all(long),
    "barrier": lambda comm, *_: comm.barrier(),
    "messages": exchange,
}


@pytest.mark.parametrize("name", CALLS)
def test_every_failure_is_reported(standin, accelerator, library, name):
    def run(comms):
        with ccl.group():
            for each in zip(comms, shorts, longs, strict=True):
                CALLS[name](*each)

    devices = devices_of(accelerator, 2)
    with connected(devices) as comms:
        shorts, longs = spread(comms, [[1], [2]]), spread(comms, [[1, 2], [3, 4]])
        with standin.counting() as change:
            run(comms)
    functions = [function for function in +change if function.startswith(library.prefix)]
    assert functions
    for function in functions:
        # On both ranks, which spares a wait. But two sends would then wait for their receives.
        fail = standin.failing if function == f"{library.prefix}Recv" else standin.always_failing
        reported = pytest.raises(RuntimeError, match=f"failed with code {CODE}")
        with connected(devices) as comms, fail(function, CODE), reported:
            run(comms)
