// Collectives and messages: checked at once, and done when a stream is waited for.
#include <span>

#include "state.h"

namespace standin::hccl {
namespace {

constexpr Channel kCollectives = {-1, -1};

// One call on a communicator.
class Use {
 public:
  Use(HcclComm handle, aclrtStream stream) {
    Require(stream != nullptr, HCCL_E_PTR, "stream is null");
    stream_ = acl::ResolveStream(stream);
    const int device = acl::CurrentDevice();
    const Lock lock(TheLibrary().mutex);
    comm_ = FindComm(handle);
    Require(comm_->device == device, HCCL_E_PARA, "the communicator's device is not current");
    if (comm_->in_call) throw std::logic_error("two threads use one communicator at once");
    comm_->in_call = true;
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;

  ~Use() {
    const Lock lock(TheLibrary().mutex);
    comm_->in_call = comm_->stuck = false;
  }

  const std::shared_ptr<Comm>& comm() const { return comm_; }
  const StreamPtr& stream() const { return stream_; }

  void CheckBuffer(const void* buffer, std::size_t size, HcclDataType type) const {
    if (size == 0) return;
    Require(buffer != nullptr, HCCL_E_PTR, "a buffer is null");
    const auto address = reinterpret_cast<std::uintptr_t>(buffer);
    const std::optional<Allocation> found = Find(buffer);
    Require(found && found->space == Space::kDevice && found->device == comm_->device &&
                address + size <= found->base + found->size,
            HCCL_E_PARA, "a buffer is not within the device's memory");
    Require(address % SizeOf(type) == 0, HCCL_E_PARA, "a buffer is misaligned");
  }

  // The first call on a channel waits on the host for its peers' first.
  void Link(std::span<const Channel> channels) const {
    Lock lock(TheLibrary().mutex);
    Group& group = *comm_->group;
    for (const Channel& channel : channels) {
      if (comm_->calls.try_emplace(channel).second) ++group.linked[channel];
    }
    comm_->stuck = true;
    for (const Channel& channel : channels) {
      const std::uint32_t parties = channel == kCollectives ? group.size : 2;
      AwaitPeers(lock, [&] { return comm_->destroyed || group.linked[channel] == parties; });
    }
    comm_->stuck = false;
    Require(!comm_->destroyed, HCCL_E_INTERNAL, "Terminating operation due to external request");
  }

 private:
  std::shared_ptr<Comm> comm_;
  StreamPtr stream_;
};

Bytes Read(const Part& part) {
  if (part.send_size == 0) return {};
  return {AccessAs<char>(part.send, part.send_size, part.device), part.send_size};
}

void Deliver(const Part& part, const std::vector<Bytes>& inputs, std::size_t rank) {
  if (part.recv_size == 0) return;
  ResultFor(part.operation, inputs, rank)
      .copy(AccessAs<char>(part.recv, part.recv_size, part.device), part.recv_size);
}

void Compute(const std::vector<Part>& parts) {
  std::vector<Bytes> inputs;
  for (const Part& part : parts) {
    if (part.operation != parts.front().operation) throw std::logic_error("the ranks disagree");
    inputs.push_back(Read(part));
  }
  for (std::size_t rank = 0; rank < parts.size(); ++rank) Deliver(parts[rank], inputs, rank);
}

// Joins the next meeting on `channel`, at `place` among its parties.
void Meet(const std::shared_ptr<Comm>& comm, const StreamPtr& stream, Channel channel,
          std::size_t place, const Part& part) {
  const Lock lock(TheLibrary().mutex);
  const std::size_t parties = channel == kCollectives ? comm->group->size : 2;
  const std::pair key(channel, comm->calls[channel]++);
  Gathering& gathering = comm->group->gatherings[key];
  if (gathering.joined++ == 0) {
    gathering.parts = std::make_shared<std::vector<Part>>(parties);
    gathering.meeting =
        NewMeeting(static_cast<int>(parties), [parts = gathering.parts] { Compute(*parts); });
  }
  (*gathering.parts)[place] = part;
  Join(stream, gathering.meeting);
  Enqueue(stream, [comm] {
    const Lock again(TheLibrary().mutex);
    if (comm->destroyed) Count("calls run after their communicator was destroyed");
  });
  if (gathering.joined == parties) comm->group->gatherings.erase(key);
}

void CheckReduction(const Operation& operation) {
  const HcclDataType type = operation.type;
  const bool lacks_product = type == HCCL_DATA_TYPE_INT16 || type == HCCL_DATA_TYPE_BFP16;
  Require(type <= HCCL_DATA_TYPE_INT64 || lacks_product, HCCL_E_NOT_SUPPORT,
          "this data type cannot be reduced");
  Require(operation.op <= HCCL_REDUCE_MIN && (operation.op != HCCL_REDUCE_PROD || !lacks_product),
          HCCL_E_NOT_SUPPORT, "this reduction is not supported");
}

HcclResult Collective(const char* name, const Operation& operation, const void* send, void* recv,
                      HcclComm handle, aclrtStream stream) {
  return Entry(name, [&] {
    const Use use(handle, stream);
    const std::shared_ptr<Comm>& comm = use.comm();
    const HcclCMDType kind = operation.kind;
    Require(operation.root < comm->group->size, HCCL_E_PARA, "root is out of range");
    if (kind == HCCL_CMD_ALLREDUCE || kind == HCCL_CMD_REDUCE || kind == HCCL_CMD_REDUCE_SCATTER) {
      CheckReduction(operation);
    }
    if (operation.count == 0 && kind != HCCL_CMD_BARRIER) return;
    const std::size_t block = operation.count * SizeOf(operation.type);
    const bool scatters =
        kind == HCCL_CMD_REDUCE_SCATTER || kind == HCCL_CMD_SCATTER || kind == HCCL_CMD_ALLTOALL;
    const bool gathers = kind == HCCL_CMD_ALLGATHER || kind == HCCL_CMD_ALLTOALL;
    const bool sends = kind != HCCL_CMD_SCATTER || comm->rank == operation.root;
    const std::size_t sent = sends ? block * (scatters ? comm->group->size : 1) : 0;
    const std::size_t received = block * (gathers ? comm->group->size : 1);
    use.CheckBuffer(send, sent, operation.type);
    use.CheckBuffer(recv, received, operation.type);
    const auto from = reinterpret_cast<std::uintptr_t>(send);
    const auto to = reinterpret_cast<std::uintptr_t>(recv);
    Require(from + sent <= to || to + received <= from || (from == to && !scatters && !gathers),
            HCCL_E_PARA, "the buffers overlap");

    const Part part{operation, send, recv, sent, received, comm->device};
    if (comm->group->files.empty()) {
      use.Link({&kCollectives, 1});
      return Meet(comm, use.stream(), kCollectives, comm->rank, part);
    }
    Enqueue(use.stream(), [comm, part, turn = std::to_string(comm->calls[kCollectives]++)] {
      Deliver(part, Exchange(*comm, turn, Read(part)), comm->rank);
    });
  });
}

// Each message has a stream of its own, which the caller's waits for.
void Batch(const Use& use, std::span<const HcclSendRecvItem> items) {
  const std::shared_ptr<Comm>& comm = use.comm();
  if (!comm->group->files.empty()) throw std::logic_error("no messages between processes");
  std::vector<Channel> channels;
  for (const HcclSendRecvItem& item : items) {
    Require(item.remoteRank < comm->group->size && item.remoteRank != comm->rank && item.count > 0,
            HCCL_E_PARA, "a message needs another rank, and data");
    use.CheckBuffer(item.buf, item.count * SizeOf(item.dataType), item.dataType);
    const Channel out(comm->rank, item.remoteRank);
    channels.push_back(item.sendRecvType == HCCL_SEND ? out : Channel(out.second, out.first));
  }
  use.Link(channels);
  const Mark start = EndOf(use.stream());
  for (std::size_t i = 0; i < items.size(); ++i) {
    const HcclSendRecvItem& item = items[i];
    const bool sends = item.sendRecvType == HCCL_SEND;
    Part part{{HCCL_CMD_BATCH_SEND_RECV, item.count, item.dataType}, item.buf, item.buf};
    (sends ? part.send_size : part.recv_size) = item.count * SizeOf(item.dataType);
    part.device = comm->device;
    const StreamPtr lane = NewStream(comm->device);
    EnqueueWait(lane, start);
    Meet(comm, lane, channels[i], sends ? 0 : 1, part);
    Enqueue(use.stream(), [end = EndOf(lane)] {
      if (const auto failure = Reach(end)) throw std::runtime_error(*failure);
    });
  }
}

}  // namespace
}  // namespace standin::hccl

using namespace standin::hccl;  // NOLINT(google-build-using-namespace)

HcclResult HcclAllReduce(void* sendBuf, void* recvBuf, std::uint64_t count, HcclDataType dataType,
                         HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {HCCL_CMD_ALLREDUCE, count, dataType, op}, sendBuf, recvBuf, comm,
                    stream);
}

HcclResult HcclReduce(void* sendBuf, void* recvBuf, std::uint64_t count, HcclDataType dataType,
                      HcclReduceOp op, std::uint32_t root, HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {HCCL_CMD_REDUCE, count, dataType, op, root}, sendBuf, recvBuf, comm,
                    stream);
}

HcclResult HcclReduceScatter(void* sendBuf, void* recvBuf, std::uint64_t recvCount,
                             HcclDataType dataType, HcclReduceOp op, HcclComm comm,
                             aclrtStream stream) {
  return Collective(__func__, {HCCL_CMD_REDUCE_SCATTER, recvCount, dataType, op}, sendBuf, recvBuf,
                    comm, stream);
}

HcclResult HcclBroadcast(void* buf, std::uint64_t count, HcclDataType dataType, std::uint32_t root,
                         HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {HCCL_CMD_BROADCAST, count, dataType, HCCL_REDUCE_SUM, root}, buf,
                    buf, comm, stream);
}

HcclResult HcclAllGather(void* sendBuf, void* recvBuf, std::uint64_t sendCount,
                         HcclDataType dataType, HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {HCCL_CMD_ALLGATHER, sendCount, dataType}, sendBuf, recvBuf, comm,
                    stream);
}

HcclResult HcclScatter(void* sendBuf, void* recvBuf, std::uint64_t recvCount, HcclDataType dataType,
                       std::uint32_t root, HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {HCCL_CMD_SCATTER, recvCount, dataType, HCCL_REDUCE_SUM, root},
                    sendBuf, recvBuf, comm, stream);
}

HcclResult HcclAlltoAll(const void* sendBuf, std::uint64_t sendCount, HcclDataType sendType,
                        const void* recvBuf, std::uint64_t recvCount, HcclDataType recvType,
                        HcclComm comm, aclrtStream stream) {
  if (sendCount != recvCount || sendType != recvType) return HCCL_E_PARA;
  return Collective(__func__, {HCCL_CMD_ALLTOALL, sendCount, sendType}, sendBuf,
                    const_cast<void*>(recvBuf), comm, stream);
}

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {HCCL_CMD_BARRIER}, nullptr, nullptr, comm, stream);
}

HcclResult HcclBatchSendRecv(HcclSendRecvItem* sendRecvInfo, std::uint32_t itemNum, HcclComm comm,
                             aclrtStream stream) {
  return Entry(__func__, [&] {
    Require(sendRecvInfo != nullptr && itemNum > 0, HCCL_E_PARA, "there are no messages");
    Batch(Use(comm, stream), {sendRecvInfo, itemNum});
  });
}
