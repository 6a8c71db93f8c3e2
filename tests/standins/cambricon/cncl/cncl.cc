// A stand-in for libcncl.
#include <cncl.h>

#include <algorithm>
#include <array>
#include <future>
#include <set>
#include <utility>

#include "standin/collectives.h"
#include "standin_cnrt.h"

namespace standin::ccl {

const Vendor kVendor = {CNCL_RET_ERR_ARGUMENTS,  CNCL_RET_ERR_NULL_POINTER, CNCL_RET_ERR_INIT,
                        CNCL_RET_ERR_SYS_SOCKET, CNCL_RET_ERR_INTERNAL,     "STANDIN_CCL_TIMEOUT"};

namespace {

// The messages between cnclGroupStart and cnclGroupEnd.
struct Batch {
  cnclComm_t comm = nullptr;
  cnrtQueue_t queue = nullptr;
  std::vector<Part> parts;
};

thread_local std::optional<Batch> open_batch;
thread_local std::string explanation;

// Codes above these are CNRT's, or a fault's.
cnclResult_t Entry(const char* name, const std::function<void()>& body) {
  const int code = Call(name, body);
  if (code != CNCL_RET_SUCCESS) explanation = TakeLastMessage();
  return code > CNCL_RET_ERR_REINIT ? CNCL_RET_ERR_MLU_RUNTIME : static_cast<cnclResult_t>(code);
}

Type TypeOf(cnclDataType_t type) {
  constexpr std::array kFloats = {Type::kF16, Type::kBF16, Type::kF32};
  constexpr std::array kSigned = {Type::kI8, Type::kI16, Type::kI32, Type::kI64};
  constexpr std::array kUnsigned = {Type::kU8, Type::kU16, Type::kU32, Type::kU64};
  Require(type != cnclInvalid, CNCL_RET_ERR_UNSUPPORTED, "no such data type");
  if (type >= cnclUint8) return kUnsigned.at(type - cnclUint8);
  return type >= cnclInt8 ? kSigned.at(type - cnclInt8) : kFloats.at(type - cnclFloat16);
}

void Submit(const Use& use, cnrtQueue_t queue, const std::vector<Part>& parts) {
  Require(cnrt::DeviceOfQueue(queue) == use.comm()->device, CNCL_RET_ERR_ARGUMENTS,
          "the queue is of another device");
  use.Link(parts);
  cnrt::SubmitStep(
      queue, [comm = use.comm(), parts](const StreamPtr& stream) { Queue(comm, stream, parts); });
}

struct Request {
  Kind kind;
  std::size_t count;
  cnclDataType_t type;
  cnclReduceOp_t op = cnclSum;
  int root = 0;
};

cnclResult_t Collective(const char* name, const Request& request, const void* send, void* recv,
                        cnclComm_t comm, cnrtQueue_t queue) {
  return Entry(name, [&] {
    if (open_batch) throw std::logic_error("the vendor shows only messages in a group");
    const Use use(comm);
    const Operation operation{request.kind, request.count, TypeOf(request.type),
                              static_cast<Op>(request.op),
                              static_cast<std::uint32_t>(request.root)};
    const bool is_root = use.comm()->rank == operation.root;
    const Part part = use.Collective(operation, send, recv, /*sends=*/true,
                                     /*receives=*/request.kind != Kind::kReduce || is_root);
    const bool in_place = request.kind != Kind::kAllToAll && part.IsInPlace(use.comm()->rank);
    if (!part.BuffersAreApart() && !in_place) throw std::logic_error("the buffers overlap");
    Submit(use, queue, {part});
  });
}

cnclResult_t Message(const char* name, bool sends, void* buffer, std::size_t count,
                     cnclDataType_t type, int peer, cnclComm_t comm, cnrtQueue_t queue) {
  return Entry(name, [&] {
    const Use use(comm);
    const Part part = use.Message(sends, buffer, count, TypeOf(type), peer);
    if (!open_batch) return Submit(use, queue, {part});
    if (open_batch->parts.empty()) open_batch = {comm, queue, {}};
    if (open_batch->comm != comm || open_batch->queue != queue) {
      throw std::logic_error("the stand-in's groups have one communicator and one queue");
    }
    open_batch->parts.push_back(part);
  });
}

std::vector<void*> JoinById(const cnclCliqueId& id, const int* devices, const int* ranks, int count,
                            int size) {
  static auto* used = new std::set<std::string>;
  const std::string bytes(reinterpret_cast<const char*>(&id), sizeof(id));
  {
    const Lock lock(TheLibrary().mutex);
    Require(used->insert(bytes).second, CNCL_RET_ERR_REINIT, "this process has used that id");
  }
  std::vector<std::future<void*>> joining(count);
  for (int i = 0; i < count; ++i) {
    joining[i] = std::async(std::launch::async,
                            [&, i] { return InitRank(bytes, size, ranks[i], devices[i]); });
  }
  std::vector<void*> comms(count);
  std::ranges::transform(joining, comms.begin(), &std::future<void*>::get);
  return comms;
}

std::vector<void*> JoinHere(const int* devices, const int* ranks, int count, int size) {
  Require(count == size, CNCL_RET_ERR_ARGUMENTS, "without an id, all ranks are in one process");
  std::vector<int> by_rank(size, -1);
  for (int i = 0; i < count; ++i) by_rank.at(ranks[i]) = devices[i];
  const std::vector<void*> all = InitAll(by_rank);
  std::vector<void*> comms(count);
  for (int i = 0; i < count; ++i) comms[i] = all[ranks[i]];
  return comms;
}

}  // namespace
}  // namespace standin::ccl

using namespace standin::ccl;

// The rule that the thread's latest failure broke, which tells more than the vendor's fixed text.
const char* cnclGetErrorStr(cnclResult_t) { return explanation.c_str(); }

cnclResult_t cnclGetCommAsyncError(cnclComm_t comm) {
  return Entry(__func__, [&] {
    const Lock lock(TheLibrary().mutex);
    FindComm(comm);
  });
}

cnclResult_t cnclGetCliqueId(cnclCliqueId* id) {
  static_assert(sizeof(cnclCliqueId) == 136);
  return Entry(__func__, [&] {
    Require(id != nullptr, CNCL_RET_ERR_ARGUMENTS, "the id is null");
    MakeId({reinterpret_cast<char*>(id), sizeof(*id)});
  });
}

cnclResult_t cnclInitComms(cnclComm_t* comms, int count, const int* devices, const int* ranks,
                           int size, cnclCliqueId* id) {
  return Entry(__func__, [&] {
    Require(comms != nullptr && devices != nullptr && ranks != nullptr, CNCL_RET_ERR_NULL_POINTER,
            "an array is null");
    const std::vector<void*> made = id == nullptr ? JoinHere(devices, ranks, count, size)
                                                  : JoinById(*id, devices, ranks, count, size);
    for (int i = 0; i < count; ++i) comms[i] = static_cast<cnclComm_t>(made[i]);
  });
}

cnclResult_t cnclDestroyComms(cnclComm_t* comms, int count) {
  return Entry(__func__, [&] {
    const Lock lock(TheLibrary().mutex);
    const auto group = FindComm(comms[0])->group;
    for (cnclComm_t comm : std::span(comms, count)) {
      if (FindComm(comm)->in_call) throw std::logic_error("the communicator is in use");
      Release(comm);
    }
    const auto is_left = [&](const auto& entry) { return entry.second->group == group; };
    if (std::ranges::any_of(TheLibrary().comms, is_left)) {
      throw std::logic_error("a clique that is not released at once may deadlock");
    }
  });
}

cnclResult_t cnclAbortComm(cnclComm_t comm) {
  return Entry(__func__, [&] {
    const Lock lock(TheLibrary().mutex);
    const CommPtr state = FindComm(comm);
    if (state->in_call && !state->stuck) throw std::logic_error("the communicator is in use");
    AbandonCalls(*state);
    Release(comm);
  });
}

cnclResult_t cnclAllReduce(const void* send, void* recv, size_t count, cnclDataType_t type,
                           cnclReduceOp_t op, cnclComm_t comm, cnrtQueue_t queue) {
  return Collective(__func__, {Kind::kAllReduce, count, type, op}, send, recv, comm, queue);
}

cnclResult_t cnclReduce(const void* send, void* recv, size_t count, cnclDataType_t type,
                        cnclReduceOp_t op, int root, cnclComm_t comm, cnrtQueue_t queue) {
  return Collective(__func__, {Kind::kReduce, count, type, op, root}, send, recv, comm, queue);
}

cnclResult_t cnclReduceScatter(const void* send, void* recv, size_t count, cnclDataType_t type,
                               cnclReduceOp_t op, cnclComm_t comm, cnrtQueue_t queue) {
  return Collective(__func__, {Kind::kReduceScatter, count, type, op}, send, recv, comm, queue);
}

cnclResult_t cnclBroadcast(const void* send, void* recv, size_t count, cnclDataType_t type,
                           int root, cnclComm_t comm, cnrtQueue_t queue) {
  return Collective(__func__, {Kind::kBroadcast, count, type, cnclSum, root}, send, recv, comm,
                    queue);
}

cnclResult_t cnclAllGather(const void* send, void* recv, size_t count, cnclDataType_t type,
                           cnclComm_t comm, cnrtQueue_t queue) {
  return Collective(__func__, {Kind::kAllGather, count, type}, send, recv, comm, queue);
}

cnclResult_t cnclAlltoAll(const void* send, void* recv, size_t count, cnclDataType_t type,
                          cnclComm_t comm, cnrtQueue_t queue) {
  return Collective(__func__, {Kind::kAllToAll, count, type}, send, recv, comm, queue);
}

cnclResult_t cnclSend(void* buffer, size_t count, cnclDataType_t type, int peer, cnclComm_t comm,
                      cnrtQueue_t queue) {
  return Message(__func__, true, buffer, count, type, peer, comm, queue);
}

cnclResult_t cnclRecv(void* buffer, size_t count, cnclDataType_t type, int peer, cnclComm_t comm,
                      cnrtQueue_t queue) {
  return Message(__func__, false, buffer, count, type, peer, comm, queue);
}

cnclResult_t cnclGroupStart() {
  return Entry(__func__, [] {
    if (std::exchange(open_batch, Batch())) throw std::logic_error("a group was left open");
  });
}

cnclResult_t cnclGroupEnd() {
  const std::optional<Batch> batch = std::exchange(open_batch, std::nullopt);
  return Entry(__func__, [&] {
    if (!batch) throw std::logic_error("no group is open");
    if (!batch->parts.empty()) Submit(Use(batch->comm), batch->queue, batch->parts);
  });
}
