#include "library.h"

#include <algorithm>
#include <array>
#include <list>
#include <utility>

#include "standin/gpu.h"

namespace standin {
namespace {

constexpr int kSystemError = 2;
constexpr int kInternalError = 3;
constexpr int kInvalidArgument = 4;
constexpr int kInvalidUsage = 5;

}  // namespace

// NCCL itself has no deadline.
const ccl::Vendor ccl::kVendor = {kInvalidArgument, kInvalidArgument, kSystemError,
                                  kSystemError,     kInternalError,   "STANDIN_CCL_TIMEOUT",
                                  gpu::OnDevice};

namespace nccl {
namespace {

using ccl::Lock;
using ccl::Part;
using ccl::Require;
using ccl::TheLibrary;

// A group's calls on one communicator.
struct Batch {
  Batch(void* handle, void* stream) : handle(handle), stream(stream), use(handle) {}

  void* handle;
  void* stream;
  ccl::Use use;
  std::vector<Part> parts;
};

struct OpenGroup {
  int depth = 0;
  std::list<Batch> batches;
  // One refused call spoils the group.
  std::exception_ptr failure;
};

thread_local OpenGroup open_group;

Part Describe(const ccl::Use& use, const Request& request) {
  // In the order of the types' numbers.
  constexpr std::array kTypes = {Type::kI8,  Type::kU8,  Type::kI32, Type::kU32, Type::kI64,
                                 Type::kU64, Type::kF16, Type::kF32, Type::kF64, Type::kBF16};
  Require(static_cast<std::size_t>(request.type) < kTypes.size(), kInvalidArgument, "invalid type");
  if (request.op > static_cast<int>(ccl::Op::kMin)) throw std::logic_error("no such reduction");
  const Type type = kTypes[request.type];
  const auto peer = static_cast<std::uint32_t>(request.peer);
  if (request.kind == Kind::kMessage) {
    const bool sends = request.recv == nullptr;
    return use.Message(sends, sends ? request.send : request.recv, request.count, type, peer);
  }
  const std::uint32_t rank = use.comm()->rank;
  const ccl::Operation operation{request.kind, request.count, type,
                                 static_cast<ccl::Op>(request.op), peer};
  const Part part = use.Collective(operation, request.send, request.recv,
                                   request.kind != Kind::kBroadcast || rank == peer,
                                   request.kind != Kind::kReduce || rank == peer);
  const auto block_of = [&](const void* buffer, bool has_blocks) {
    return reinterpret_cast<std::uintptr_t>(buffer) + (has_blocks ? rank * operation.block() : 0);
  };
  Require(part.BuffersAreApart() ||
              block_of(part.send, operation.scatters()) == block_of(part.recv, operation.gathers()),
          kInvalidArgument, "the buffers overlap, but not as an in-place call's do");
  return part;
}

void Add(const Request& request) {
  auto batch = std::ranges::find(open_group.batches, request.comm, &Batch::handle);
  if (batch == open_group.batches.end()) {
    batch = open_group.batches.emplace(batch, request.comm, request.stream);
  }
  if (batch->stream != request.stream) throw std::logic_error("one stream for a rank's group");
  Require(gpu::DeviceOfStream(request.stream) == batch->use.comm()->device, kInvalidArgument,
          "the stream is of another device");
  Part part = Describe(batch->use, request);
  part.operation.captured = gpu::IsCapturing(request.stream);
  if (request.count > 0) batch->parts.push_back(part);
}

bool OneLacksARank() {
  const Lock lock(TheLibrary().mutex);
  return std::ranges::any_of(TheLibrary().comms, [](const auto& entry) {
    return !entry.second->group->gatherings.empty();
  });
}

// Counts as a graph that uses `comm`, for as long as a copy lives.
std::shared_ptr<void> HeldByGraph(const ccl::CommPtr& comm) {
  ++comm->graphs;
  return {nullptr, [comm](void*) { --comm->graphs; }};
}

}  // namespace

void Submit(const Request& request) {
  StartGroup();
  try {
    Add(request);
  } catch (...) {
    open_group.failure = std::current_exception();
    EndGroup();
    throw;
  }
  EndGroup();
}

void StartGroup() {
  gpu::WatchCollectives(OneLacksARank);
  ++open_group.depth;
}

void EndGroup() {
  Require(open_group.depth > 0, kInvalidUsage, "not in a group call");
  if (--open_group.depth > 0) return;
  const OpenGroup group = std::exchange(open_group, {});
  if (group.failure) std::rethrow_exception(group.failure);
  for (const Batch& batch : group.batches) batch.use.Offer(batch.parts);
  for (const Batch& batch : group.batches) batch.use.Link(batch.parts);
  for (const Batch& batch : group.batches) {
    const ccl::CommPtr& comm = batch.use.comm();
    const auto held = gpu::IsCapturing(batch.stream) ? HeldByGraph(comm) : nullptr;
    gpu::SubmitStep(batch.stream, [comm, held, parts = batch.parts](const StreamPtr& queue) {
      ccl::Queue(comm, queue, parts);
    });
  }
}

void DropGroup() { open_group = {}; }

void Release(void* comm, bool abort) {
  Lock lock(TheLibrary().mutex);
  const ccl::CommPtr state = ccl::FindComm(comm);
  if (state->in_call && !(abort && state->stuck)) throw std::logic_error("comm is in use");
  if (abort) {
    state->destroyed = true;
    ccl::AbandonCalls(*state);
  }
  ccl::AwaitPeers(lock, [&] { return state->graphs == 0; });
  ccl::Release(comm);
}

}  // namespace nccl
}  // namespace standin
