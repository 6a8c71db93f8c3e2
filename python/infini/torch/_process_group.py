"""The process group. Its methods are the ones that PyTorch calls, from Python and from C++."""

# PyTorch declares each of them as several overloads.
# mypy: disable-error-code="override, assignment"

import atexit
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import Backend, Store

from .. import ccl
from . import _overloads as short
from ._agreement import Transfers, agree
from ._lanes import Job, Lane, Work
from ._messages import Peer
from ._overloads import DEFAULTS, or_short
from ._rendezvous import connect
from ._tensors import (
    NUMBERS,
    Outputs,
    check_same_dtype,
    check_tensors,
    describe,
    is_plain,
    only,
    readable,
    reduction,
    refusal,
    row_blocks,
)

Tensors = list[Tensor]


class _Nameplate(Backend):
    """PyTorch keeps a group's name and device types with its backends, so it needs one."""

    supports_coalescing = False
    supports_splitting = False

    def getBackendName(self) -> str:  # noqa: N802
        return "infini"


class ProcessGroupInfini(dist.ProcessGroup):
    def __init__(self, store: Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._nameplate = _Nameplate(rank, size)
        self._register_backend(torch.device("cpu"), self.BackendType.CUSTOM, self._nameplate)
        self._set_default_backend(self.BackendType.CUSTOM)
        self._store = store
        # Uneven collectives are made of sends, which must not meet the user's receives.
        self._comm, self._message_comm = connect(store, rank, size, timeout, count=2)
        self._collectives = Lane(self.abort)
        self._peers = [Peer(self._message_comm, peer, self.abort) for peer in range(size)]
        self._process = os.getpid()
        atexit.register(self._release)

    getBackendName = _Nameplate.getBackendName  # noqa: N815

    def get_group_store(self) -> Store:
        return self._store

    def set_timeout(self, timeout: timedelta) -> None:
        raise refusal("a new timeout: give it when the group is made")

    def shutdown(self) -> None:
        self._collectives.finish()
        self._release()

    def abort(self) -> None:
        self._comm.abort()
        self._message_comm.abort()
        self._release()

    def _release(self) -> None:
        """Ends what is still running, so that no thread outlives the group."""
        atexit.unregister(self._release)
        if os.getpid() != self._process:
            return
        for communicator, lanes in (
            (self._comm, [self._collectives]),
            (self._message_comm, [lane for peer in self._peers for lane in peer.lanes]),
        ):
            if any(lane.is_busy() for lane in lanes):
                communicator.abort()
            for lane in lanes:
                lane.finish()
            communicator.destroy()

    def _submit(self, job: Job, outputs: Tensors, inputs: Tensors, opts: Any) -> Work:
        check_tensors(outputs + inputs)
        if opts.asyncOp:
            return self._collectives.start(job, outputs)
        return self._collectives.run(job, outputs)

    def _check_dtypes(self, name: str, tensors: Tensors) -> None:
        """`infini.ccl` compares the dtypes that it has; the others reach it in disguise."""
        for tensor in tensors:
            if tensor.dtype not in NUMBERS:
                agree(self._comm, f"{name} of {describe(tensor.numel(), tensor.dtype)}")

    def _in_place(
        self, name: str, call: Callable[[Tensor], None], tensors: Tensors, opts: Any
    ) -> Work:
        def job() -> None:
            self._check_dtypes(name, tensors)
            with Outputs() as staged:
                for tensor in tensors:
                    call(staged.writable(tensor))

        return self._submit(job, tensors, [], opts)

    def _pairwise(
        self,
        name: str,
        call: Callable[[Tensor, Tensor], None],
        outputs: Tensors,
        inputs: Tensors,
        opts: Any,
    ) -> Work:
        pairs = list(zip(outputs, inputs, strict=True))
        for pair in pairs:
            check_same_dtype(*pair)

        def job() -> None:
            self._check_dtypes(name, inputs)
            with Outputs() as staged:
                for output, tensor in pairs:
                    call(readable(tensor), staged.writable(output))

        return self._submit(job, outputs, inputs, opts)

    def _exchange(self, call: str, sends: Transfers, receives: Transfers, opts: Any) -> Work:
        """Moves tensors of any sizes."""

        def job() -> None:
            agree(self._comm, call, sends, receives)
            written = {tensor.untyped_storage().data_ptr() for _, tensor in receives}
            with Outputs() as staged, ccl.group():
                for peer, tensor in sends:
                    shared = tensor.untyped_storage().data_ptr() in written
                    self._comm.send(readable(tensor.detach().clone() if shared else tensor), peer)
                for peer, tensor in receives:
                    self._comm.recv(staged.writable(tensor), peer)

        return self._submit(job, [t for _, t in receives], [t for _, t in sends], opts)

    def _by_rank(self, name: str, *lists: Tensors) -> list[tuple[int, Tensor]]:
        for tensors in lists:
            if len(tensors) != self._comm.size:
                raise ValueError(
                    f"{name} must hold a tensor for each of {self._comm.size} ranks, "
                    f"but holds {len(tensors)}"
                )
        return [pair for tensors in lists for pair in enumerate(tensors)]

    @or_short(short.allreduce)
    def allreduce(self, tensors: Tensors, opts: Any = DEFAULTS) -> Work:
        tensor = only(tensors)
        op = reduction(opts.reduceOp, tensor.dtype)
        if is_plain(tensor) and not opts.asyncOp:
            # The commonest call, for which staging would cost more than the reduction.
            return self._collectives.run(lambda: self._comm.all_reduce(tensor, op=op), tensors)
        return self._in_place(
            "all_reduce", lambda data: self._comm.all_reduce(data, op=op), tensors, opts
        )

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = DEFAULTS) -> Work:
        ops = iter([reduction(opts.reduceOp, tensor.dtype) for tensor in tensors])
        return self._in_place(
            "all_reduce", lambda data: self._comm.all_reduce(data, op=next(ops)), tensors, opts
        )

    @or_short(short.reduce)
    def reduce(self, tensors: Tensors, opts: Any = DEFAULTS) -> Work:
        op, root = reduction(opts.reduceOp, only(tensors).dtype), opts.rootRank
        return self._in_place(
            "reduce", lambda data: self._comm.reduce(data, root=root, op=op), tensors, opts
        )

    @or_short(short.broadcast)
    def broadcast(self, tensors: Tensors, opts: Any = DEFAULTS) -> Work:
        root = opts.rootRank

        def call(data: Tensor) -> None:
            self._comm.broadcast(data, root=root)

        def give() -> None:
            self._check_dtypes("broadcast", tensors)
            call(readable(only(tensors)))

        if root == self._comm.rank:
            return self._submit(give, tensors, [], opts)
        return self._in_place("broadcast", call, [only(tensors)], opts)

    @or_short(short.allgather)
    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = DEFAULTS) -> Work:
        sends = [(peer, tensor) for tensor in inputs for peer in range(self._comm.size)]
        receives = self._by_rank("tensor_list", *outputs)
        return self._exchange("all_gather", sends, receives, opts)

    def allgather_coalesced(
        self, outputs: list[Tensors], inputs: Tensors, opts: Any = DEFAULTS
    ) -> Work:
        return self.allgather([list(column) for column in zip(*outputs, strict=True)], inputs, opts)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = DEFAULTS) -> Work:
        return self.all_gather_single_coalesced([output], [tensor], opts)

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = DEFAULTS
    ) -> Work:
        return self._pairwise("all_gather_single", self._comm.all_gather, outputs, inputs, opts)

    @or_short(short.gather)
    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = DEFAULTS) -> Work:
        root = self._rank_in_range("root", opts.rootRank)
        return self._exchange(
            f"gather to rank {root}",
            [(root, only(inputs))],
            self._by_rank("gather_list", *outputs),
            opts,
        )

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any = DEFAULTS) -> Work:
        root = opts.rootRank
        return self._pairwise(
            "gather_single",
            lambda data, out: self._comm.gather(data, out, root=root),
            [output],
            [tensor],
            opts,
        )

    @or_short(short.scatter)
    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = DEFAULTS) -> Work:
        root = self._rank_in_range("root", opts.rootRank)
        return self._exchange(
            f"scatter from rank {root}",
            self._by_rank("scatter_list", *inputs),
            [(root, only(outputs))],
            opts,
        )

    @or_short(short.reduce_scatter)
    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = DEFAULTS) -> Work:
        output = only(outputs)
        op = reduction(opts.reduceOp, output.dtype)
        blocks = self._by_rank("input_list", *inputs)
        for _, block in blocks:
            check_same_dtype(output, block)

        def job() -> None:
            self._check_dtypes("reduce_scatter", [block for _, block in blocks])
            with Outputs() as staged:
                # It is written in this rank's turn, and may be a block that a later turn reads.
                out = staged.writable(output)
                result = torch.empty_like(out)
                for root, block in blocks:
                    self._comm.reduce(readable(block), result, root=root, op=op)
                with torch.inference_mode():
                    out.copy_(result)

        return self._submit(job, outputs, [block for _, block in blocks], opts)

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any = DEFAULTS) -> Work:
        return self.reduce_scatter_single_coalesced([output], [tensor], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = DEFAULTS
    ) -> Work:
        ops = iter([reduction(opts.reduceOp, tensor.dtype) for tensor in inputs])
        return self._pairwise(
            "reduce_scatter_single",
            lambda data, out: self._comm.reduce_scatter(data, out, op=next(ops)),
            outputs,
            inputs,
            opts,
        )

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = DEFAULTS) -> Work:
        return self._exchange(
            "all_to_all",
            self._by_rank("input_tensor_list", inputs),
            self._by_rank("output_tensor_list", outputs),
            opts,
        )

    @or_short(short.all_to_all_single)
    def all_to_all_single(
        self,
        output: Tensor,
        tensor: Tensor,
        output_split_sizes: list[int],
        input_split_sizes: list[int],
        opts: Any = DEFAULTS,
    ) -> Work:
        check_tensors([output, tensor])
        outputs = row_blocks("output", output, output_split_sizes, self._comm.size)
        inputs = row_blocks("input", tensor, input_split_sizes, self._comm.size)
        work = self.alltoall(outputs, inputs, opts)
        work.outputs = [output]
        return work

    @or_short(short.barrier)
    def barrier(self, opts: Any = DEFAULTS) -> Work:
        if opts.asyncOp or opts.timeout <= timedelta(0):
            return self._submit(self._comm.barrier, [], [], opts)
        work = self._collectives.start(self._comm.barrier, [])
        work.wait(opts.timeout)
        return work

    def _rank_in_range(self, name: str, rank: int) -> int:
        if not 0 <= rank < self._comm.size:
            raise ValueError(f"the {name} must be from 0 to {self._comm.size - 1}, but is {rank}")
        return rank

    def send(self, tensors: Tensors, peer: int, tag: int) -> Work:
        check_tensors([only(tensors)])
        return self._peers[self._rank_in_range("peer", peer)].send(tensors[0], tag)

    def recv(self, tensors: Tensors, peer: int, tag: int) -> Work:
        check_tensors([only(tensors)])
        return self._peers[self._rank_in_range("peer", peer)].recv(tensors[0], tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        raise refusal("a receive from any source: name src")

    # Their names in earlier versions of PyTorch.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single
