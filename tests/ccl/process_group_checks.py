"""What each rank runs under torchrun. It writes each check's traceback, or null, to a file."""

import json
import runpy
import signal
import sys
import time
import traceback
from datetime import timedelta
from pathlib import Path

import infini.torch  # noqa: F401
import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

dist.init_process_group("infini", timeout=timedelta(seconds=90))
RANK, SIZE = dist.get_rank(), dist.get_world_size()
RANKS = range(SIZE)
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
GLOO = dist.new_group(backend="gloo")
LAYOUTS = (torch.clone, lambda tensor: tensor.T.contiguous().T)
MOVED = (torch.float32, torch.bool, torch.complex64, torch.float8_e4m3fn)


def data(rank, dtype=torch.float32, rows=2 * SIZE):
    generator = torch.Generator().manual_seed(rank)
    values = torch.randint(0, 4, (rows, 5), generator=generator)
    return (values + 1j * values.flip(0) if dtype.is_complex else values).to(dtype)


def same(actual, expected):
    if isinstance(actual, list):
        for pair in zip(actual, expected, strict=True):
            same(*pair)
    else:
        assert actual.dtype == expected.dtype
        assert actual.tolist() == expected.tolist()


def check_all_reduce_matches_gloo():
    ordered = (ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX)
    dtypes = (torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool)
    for dtype, op in [(d, op) for d in dtypes for op in ordered] + [(torch.cfloat, ReduceOp.SUM)]:
        expected = data(RANK, dtype)
        dist.all_reduce(expected, op, GLOO)
        for layout in LAYOUTS:
            tensor = layout(data(RANK, dtype))
            dist.all_reduce(tensor, op)
            same(tensor, expected)


def check_reductions():
    total = sum(map(data, RANKS))
    for layout in LAYOUTS:
        tensor = layout(data(RANK)).requires_grad_()
        dist.all_reduce(tensor, ReduceOp.AVG)
        same(tensor, total / SIZE)
        tensor = layout(data(RANK))
        dist.reduce(tensor, 1)
        same(tensor, total if RANK == 1 else data(RANK))
        out = layout(torch.zeros(2, 5))
        dist.reduce_scatter_single(out, layout(data(RANK)))
        same(out, total.chunk(SIZE)[RANK])
        out = layout(torch.zeros(RANK + 1, 5))
        dist.reduce_scatter(out, [layout(data(RANK, rows=rank + 1)) for rank in RANKS])
        same(out, sum(data(rank, rows=RANK + 1) for rank in RANKS))
    tensors = [data(RANK), data(RANK, torch.int32)]
    with dist._coalescing_manager():
        for tensor in tensors:
            dist.all_reduce(tensor)
    same(tensors, [total, total.int()])


def check_movement():
    for dtype in MOVED:
        for layout in LAYOUTS:
            everyone = [data(rank, dtype) for rank in RANKS]
            mine = layout(everyone[RANK])
            blanks = [layout(data(99, dtype)) for _ in range(2 * SIZE + 2)]
            dist.all_gather(blanks[:SIZE], mine)
            same(blanks[:SIZE], everyone)
            dist.gather(mine, blanks[SIZE:-2] if RANK == 1 else None, dst=1)
            same(blanks[SIZE:-2], everyone if RANK == 1 else [data(99, dtype)] * SIZE)
            dist.scatter(blanks[-1], everyone if RANK == 1 else None, src=1)
            same(blanks[-1], mine)
            whole = layout(data(99, dtype, rows=2 * SIZE * SIZE))
            dist.all_gather_single(whole, mine)
            same(list(whole.chunk(SIZE)), everyone)
            dist.broadcast(mine, 1)
            same(mine, everyone[1])


def check_uneven_and_coalesced_gathers():
    uneven = [data(rank, rows=rank) for rank in RANKS]
    outs = [torch.zeros_like(tensor) for tensor in uneven]
    dist.all_gather(outs, uneven[RANK])
    same(outs, uneven)
    pairs = [[data(rank), data(rank + 9, rows=1)] for rank in RANKS]
    outs = [[torch.zeros_like(tensor) for tensor in pair] for pair in pairs]
    dist.all_gather_coalesced(outs, pairs[RANK])
    same(outs, pairs)
    whole = torch.zeros(SIZE, *data(0).shape)
    dist.gather_single(data(RANK), whole if RANK == 1 else None, dst=1)
    same(whole, torch.stack(list(map(data, RANKS))) * (RANK == 1))


def check_all_to_all():
    def block(source, target):
        return data(10 * source + target, rows=source + 2 * target)

    sent, expected = [block(RANK, r) for r in RANKS], [block(r, RANK) for r in RANKS]
    received = [torch.zeros_like(tensor) for tensor in expected]
    dist.all_to_all(received, sent)
    same(received, expected)
    out = torch.zeros_like(torch.cat(expected))
    sizes = [list(map(len, tensors)) for tensors in (expected, sent)]
    work = dist.all_to_all_single(out, torch.cat(sent), *sizes, async_op=True)
    same(work.get_future().wait(), [torch.cat(expected)])
    tensor = data(RANK, rows=4000 * SIZE)
    dist.all_to_all_single(tensor, tensor)
    assert tensor.equal(torch.cat([data(r, rows=4000 * SIZE).chunk(SIZE)[RANK] for r in RANKS]))


def check_messages():
    for rows in (0, 3, 100_000):
        out = torch.zeros(5, rows).T
        pair = [(dist.isend, data(RANK, rows=rows), NEXT), (dist.irecv, out, PREVIOUS)]
        for work in dist.batch_isend_irecv([dist.P2POp(*op) for op in pair]):
            work.wait()
        assert out.equal(data(PREVIOUS, rows=rows))


def check_tags_pick_their_message():
    if RANK == 0:
        for seed, tag in enumerate((7, 7, 8)):
            dist.send(data(seed), 1, tag=tag)
    if RANK == 1:
        for seed, tag in ((2, 8), (0, 7), (1, 7)):
            out = data(99)
            assert dist.recv(out, 0, tag=tag) == 0
            same(out, data(seed))


def check_a_standing_receive_lets_other_tags_pass():
    if RANK == 0:
        first, second = data(99), data(99)
        standing = dist.irecv(first, 1, tag=1)
        dist.recv(second, 1, tag=2)
        assert not standing.is_completed()
        dist.send(second, 1, tag=3)
        standing.wait()
        same([first, second], [data(1), data(2)])
    if RANK == 1:
        dist.send(data(2), 0, tag=2)
        dist.recv(data(99), 0, tag=3)
        dist.send(data(1), 0, tag=1)


def check_an_interrupted_receive_fails_the_group():
    group, out = dist.new_group([0, 1]), data(99)
    if RANK == 0:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            dist.recv(out, 1, group)
    dist.barrier()
    if RANK < 2:
        with pytest.raises(RuntimeError, match="abort"):
            (dist.send if RANK else dist.recv)(data(1), 1 - RANK, group)
    same(out, data(99))


def check_short_forms():
    group, everyone = dist.group.WORLD, list(map(data, RANKS))
    most, timeout = torch.stack(everyone).amax(0), timedelta(seconds=60)
    for call, expected in (
        (group.allreduce, sum(everyone)),
        (lambda x: group.allreduce([x], ReduceOp.MAX), most),
        (lambda x: group.allreduce(tensor=x, op=ReduceOp.MAX, timeout=timeout), most),
        (lambda x: group.broadcast(x, 1), data(1)),
        (lambda x: group.reduce(x, 1, ReduceOp.MAX), most if RANK == 1 else data(RANK)),
        (lambda x: group.scatter(x, everyone[::-1] if RANK == 1 else [], 1), everyone[~RANK]),
        (lambda x: group.reduce_scatter(x, [data(RANK)] * SIZE, ReduceOp.MAX), most),
        (
            lambda x: group.alltoall_base(x, data(0), [], [], timeout),
            data(0).chunk(SIZE)[RANK].repeat(SIZE, 1),
        ),
    ):
        call(tensor := data(RANK)).wait()
        same(tensor, expected)
    group.allgather(outs := [data(99) for _ in RANKS], data(RANK)).wait()
    same(outs, everyone)
    group.gather(outs := [data(99) for _ in RANKS if RANK == 1], data(RANK), 1).wait()
    same(outs, everyone if RANK == 1 else [])
    group.barrier(timeout).wait()


def check_ddp_joins_with_unused_parameters():
    model = torch.nn.Linear(5, 1)
    model = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
    with model.join():
        for _ in range(1 + RANK):
            model.zero_grad()
            model(data(RANK)).sum().backward()
    if RANK == SIZE - 1:
        torch.testing.assert_close(model.module.weight.grad[0], data(RANK).sum(0) / SIZE)


def check_dtypes_of_one_width_disagree():
    e4m3, e5m2 = torch.float8_e4m3fn, torch.float8_e5m2
    for usual, odd, call, names in (
        (data(0, e4m3), data(0, e5m2), lambda g, x: g.broadcast(x, 0), "e4m3fn.*e5m2"),
        (data(0, torch.uint8), data(0, torch.bool), lambda g, x: g.broadcast(x, 0), "bool"),
        (torch.ones(4), torch.ones(2, dtype=torch.cfloat), lambda g, x: g.allreduce(x), "complex"),
    ):
        group = dist.new_group()
        with pytest.raises(RuntimeError, match=f"disagree.*{names}"):
            call(group, odd if RANK == 1 else usual).wait()
    group = dist.new_group([0, 1])
    if RANK < 2:
        with pytest.raises(RuntimeError, match=r"float8.*disagree"):
            (dist.recv if RANK else dist.send)(data(0, e5m2 if RANK else e4m3), 1 - RANK, group)


def check_sizes_in_lists_disagree_on_every_rank():
    mine, blocks = torch.ones(5 if RANK == 1 else 4), [torch.ones(4) for _ in RANKS]
    for name, call in {
        "gather": lambda: dist.gather(mine, blocks if RANK == 0 else None, dst=0),
        "scatter": lambda: dist.scatter(mine, blocks if RANK == 0 else None, src=0),
        "all_gather": lambda: dist.all_gather(blocks, mine),
        "all_to_all": lambda: dist.all_to_all(blocks, [mine] * SIZE),
    }.items():
        with pytest.raises(RuntimeError, match=f"disagree in {name}.* 5 float32"):
            call()


def check_a_pending_receive_blocks_nothing():
    out, tensor = data(99), data(RANK)
    work = dist.irecv(out, PREVIOUS)
    dist.all_to_all_single(tensor, data(RANK))
    assert not work.is_completed()
    dist.barrier()
    dist.send(data(RANK), NEXT)
    work.wait()
    same(out, data(PREVIOUS))
    assert work._source_rank() == work.source_rank() == PREVIOUS


def check_async_calls_overlap_and_keep_their_order():
    tensor = data(RANK)
    if RANK != 0:
        dist.barrier(GLOO)
    work = dist.all_reduce(tensor, async_op=True)
    future = work.get_future()
    if RANK == 0:
        with pytest.raises(RuntimeError, match="still running"):
            work.wait(timedelta(milliseconds=10))
        assert not future.done()
        dist.barrier(GLOO)
    dist.all_reduce(tensor)
    assert work.is_completed()
    same(future.wait(), [SIZE * sum(map(data, RANKS))])


def check_a_callback_may_wait_for_another_call():
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()

    future = dist.all_reduce(data(RANK), async_op=True).get_future().then(again)
    same(future.wait(), [SIZE * sum(map(data, RANKS))])


def check_objects():
    gathered = [None] * SIZE
    dist.all_gather_object(gathered, {"rank": "x" * RANK})
    assert gathered == [{"rank": "x" * rank} for rank in RANKS]
    objects = [RANK, str(RANK)]
    dist.broadcast_object_list(objects, 1)
    assert objects == [1, "1"]
    dist.scatter_object_list(objects, gathered if RANK == 0 else None)
    assert objects[0] == gathered[RANK]


def check_functional_collectives():
    same(functional.all_reduce(data(RANK), "sum", dist.group.WORLD) + 0, sum(map(data, RANKS)))


def check_sub_groups():
    for members in ([0, SIZE - 1], [1]):
        group = dist.new_group(members)
        if RANK in members:
            assert dist.get_backend(group) == group.name() == "infini"
            tensor = data(RANK)
            dist.all_reduce(tensor, group=group)
            same(tensor, sum(map(data, members)))
            dist.broadcast(tensor := data(RANK), members[-1], group)
            same(tensor, data(members[-1]))
            dist.destroy_process_group(group)


def check_refusals():
    for reason, call in {
        "BXOR": lambda: dist.all_reduce(data(RANK, torch.int32), ReduceOp.BXOR),
        "AVG of torch.bool": lambda: dist.all_reduce(data(RANK, torch.bool), ReduceOp.AVG),
        "sparse": lambda: dist.all_reduce(data(RANK).to_sparse()),
        "on meta": lambda: dist.broadcast(data(RANK).to("meta"), 0, async_op=True),
        "any source": lambda: dist.recv(data(RANK)),
    }.items():
        with pytest.raises(NotImplementedError, match=reason):
            call()
    with pytest.raises(ValueError, match="input_split_sizes must share"):
        dist.all_to_all_single(data(0), data(1), None, [1] * SIZE)
    dist.barrier()


def check_disagreement_fails_every_rank():
    group = dist.new_group()
    future = dist.all_reduce(torch.ones(RANK + 1), group=group, async_op=True).get_future()
    with pytest.raises(RuntimeError, match="disagree"):
        future.wait()
    with pytest.raises(RuntimeError, match="disagree"):
        dist.barrier(group)


def check_the_timeout_of_a_group():
    group = dist.new_group([0, 1], timeout=timedelta(seconds=1.5))
    if RANK == 0:
        late = r"waited 1\.5 s \(the group's timeout\) in {}; absent ranks: 1"
        work = dist.irecv(torch.ones(4), 1, group, tag=2)
        with pytest.raises(RuntimeError, match=late.format("all_gather")):
            dist.all_gather([data(0), data(1)], data(RANK), group)
        call = "recv of 4 float32 from rank 1 with tag 2: rank 0 "
        with pytest.raises(RuntimeError, match=call + late.format("a recv from rank 1")):
            work.wait()


def check_ddp_trains_to_the_weights_of_gloo():
    train = runpy.run_path(Path(__file__).parents[2] / "examples/ddp.py")["train"]
    (ours, loss), (theirs, _) = train(steps=20), train(GLOO, steps=20)
    # With more than two ranks, gloo adds in another order.
    exact = {"rtol": 0, "atol": 0} if SIZE == 2 else {}
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), **exact)
    assert loss < train(steps=1)[1]


def check_ddp_reports_a_lost_rank():
    group = dist.new_group()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(5, 1), process_group=group)
    loss = model(data(RANK)).sum()
    dist.barrier()
    if RANK == 0:
        dist.destroy_process_group(group)
    else:
        with pytest.raises(RuntimeError, match="rank 0 was destroyed"):
            loss.backward()


def check_a_second_default_group():
    dist.irecv(data(99), PREVIOUS)
    dist.destroy_process_group()
    time.sleep(0.1 if RANK == 0 else 0)  # The others look for its ids first.
    dist.init_process_group("infini")
    dist.all_reduce(tensor := data(RANK))
    same(tensor, sum(map(data, RANKS)))
    dist.irecv(data(99), PREVIOUS)  # Must not hold up the exit.


results = {}
for name, check in list(globals().items()):
    if name.startswith("check_"):
        dist.barrier(GLOO)
        try:
            results[name] = check()
        except (Exception, pytest.fail.Exception):
            results[name] = traceback.format_exc()
            print(results[name], file=sys.stderr)
        Path(sys.argv[1], f"{RANK}.json").write_text(json.dumps(results))
