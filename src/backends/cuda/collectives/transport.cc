// Collectives on NCCL, RCCL and both MCCLs.
#include "ccl/vendor/transport.h"

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <optional>

#include "backends/cuda/error.h"
#include "ccl/vendor/slow_release.h"
#include "runtime/backend.h"

// An older nccl.h, such as Iluvatar's, declares bfloat16 only after this.
#ifdef INFINI_GPU_ILUVATAR
#include <cuda_bf16.h>
#endif
#include GPU_CCL_HEADER

#define INFINI_CCL_NAME(function) INFINI_GPU_QUOTE(GPU_CCL(function))
#define INFINI_CCL(function, ...) \
  CheckCode(GPU_CCL(function)(__VA_ARGS__), INFINI_CCL_NAME(function))

namespace infini::gpu {
namespace {

using ccl::Collective;
using ccl::Reduction;
using rt::DataType;
using Code = GPU_CCL(Result_t);
using Handle = GPU_CCL(Comm_t);
using Type = GPU_CCL(DataType_t);

// Headers before NCCL 2.13 have no name for it.
constexpr int kRemoteError = 6;

// In the order of `Reduction`.
constexpr std::array kReductions = {GPU_CCL(Sum), GPU_CCL(Prod), GPU_CCL(Max), GPU_CCL(Min)};

// A template, since the header may have no bfloat16.
template <typename Enum = Type>
std::optional<Type> TypeOf(DataType dtype) {
  if constexpr (requires { Enum::GPU_CCL(Bfloat16); }) {
    if (dtype == DataType::kBFloat16) return Enum::GPU_CCL(Bfloat16);
  }
  switch (dtype) {
    case DataType::kInt8:
      return GPU_CCL(Int8);
    case DataType::kUInt8:
      return GPU_CCL(Uint8);
    case DataType::kInt32:
      return GPU_CCL(Int32);
    case DataType::kUInt32:
      return GPU_CCL(Uint32);
    case DataType::kInt64:
      return GPU_CCL(Int64);
    case DataType::kUInt64:
      return GPU_CCL(Uint64);
    case DataType::kFloat16:
      return GPU_CCL(Float16);
    case DataType::kFloat32:
      return GPU_CCL(Float32);
    case DataType::kFloat64:
      return GPU_HAS_F64 ? std::optional(GPU_CCL(Float64)) : std::nullopt;
    default:
      return std::nullopt;
  }
}

infinicclResult_t ResultOf(Code code) {
  if (code == GPU_CCL(SystemError)) return infinicclSystemError;
  if (code == GPU_CCL(InvalidUsage)) return infinicclInvalidUsage;
  return static_cast<int>(code) == kRemoteError ? infinicclRemoteError : infinicclUnhandledError;
}

// A function of the library that is in use, or null if that has none of the name.
void* Lookup(const char* name) { return dlsym(RTLD_DEFAULT, name); }

void CheckCode(Code code, const char* what) {
  if (code == GPU_CCL(Success)) return;
  std::string message = Concat(what, " failed with code ", static_cast<int>(code), " (",
                               GPU_CCL(GetErrorString)(code), ")");
  // Since NCCL 2.13.
  if (void* found = Lookup(INFINI_CCL_NAME(GetLastError))) {
    const char* text = reinterpret_cast<const char* (*)(Handle)>(found)(nullptr);
    if (text != nullptr && *text != '\0') message += Concat(": ", text);
  }
  throw ccl::CommError(ResultOf(code), message);
}

// Either way of releasing a handle waits until every graph that captured its calls is destroyed.
void Release(Code (*release)(Handle), Handle handle, int device) noexcept {
  ccl::vendor::ReleaseOrLeave([=] {
    // The library restores the thread's device, which would open device 0.
    Succeeded(GPU_API(SetDevice)(device));
    release(handle);
  });
}

// Data that is only moved goes as bytes, so it may have any dtype.
class LibraryComm final : public ccl::vendor::Comm {
 public:
  LibraryComm(Handle handle, int device) : handle_(handle), device_(device) {}

  const char* library() const override { return INFINI_GPU_CCL; }

  // Where a library has Gather, Scatter or AllToAll, it too makes them of messages.
  bool Has(Collective collective) const override { return collective <= Collective::kAllGather; }
  bool Reduces(DataType dtype, Reduction /*reduction*/) const override {
    return TypeOf(dtype).has_value();
  }
  bool WorksInPlace() const override { return true; }

  void Queue(const ccl::Call& call) override {
    CheckEarlierCalls();
    const ccl::Signature& signature = call.signature;
    const void* send = call.send;
    void* recv = call.recv;
    auto* stream = static_cast<Stream>(call.stream);
    const std::size_t count = signature.count;
    const std::size_t bytes = signature.block_bytes();
    const Type type = TypeOf(signature.dtype).value_or(kByte);
    const auto op = kReductions.at(static_cast<std::size_t>(signature.reduction));
    switch (signature.collective) {
      case Collective::kAllReduce:
        return INFINI_CCL(AllReduce, send, recv, count, type, op, handle_, stream);
      case Collective::kReduce:
        return INFINI_CCL(Reduce, send, recv, count, type, op, signature.peer, handle_, stream);
      case Collective::kReduceScatter:
        return INFINI_CCL(ReduceScatter, send, recv, count, type, op, handle_, stream);
      case Collective::kBroadcast:
        return INFINI_CCL(Broadcast, send, recv, bytes, kByte, signature.peer, handle_, stream);
      case Collective::kAllGather:
        return INFINI_CCL(AllGather, send, recv, bytes, kByte, handle_, stream);
      default:
        throw std::logic_error(Concat(INFINI_GPU_CCL " has no call for ", signature.ToString()));
    }
  }

  void QueueMessages(std::span<const ccl::Call> messages, void* stream) override {
    CheckEarlierCalls();
    INFINI_CCL(GroupStart);
    try {
      for (const ccl::Call& message : messages) QueueMessage(message, static_cast<Stream>(stream));
    } catch (...) {
      // Or the group would stay open for whoever uses the library next on this thread.
      static_cast<void>(GPU_CCL(GroupEnd)());
      throw;
    }
    INFINI_CCL(GroupEnd);
  }

  bool TryRelease() noexcept override {
    Release(GPU_CCL(CommDestroy), handle_, device_);
    return true;
  }

  bool Abort() noexcept override {
    Release(GPU_CCL(CommAbort), handle_, device_);
    return true;
  }

 private:
  static constexpr Type kByte = GPU_CCL(Int8);

  void QueueMessage(const ccl::Call& message, Stream stream) {
    const std::size_t bytes = message.signature.block_bytes();
    const int peer = message.signature.peer;
    if (message.signature.collective == Collective::kSend) {
      INFINI_CCL(Send, message.send, bytes, kByte, peer, handle_, stream);
    } else {
      INFINI_CCL(Recv, message.recv, bytes, kByte, peer, handle_, stream);
    }
  }

  // A lost peer or a network fault shows nowhere else.
  void CheckEarlierCalls() {
    Code code = GPU_CCL(Success);
    INFINI_CCL(CommGetAsyncError, handle_, &code);
    CheckCode(code, "an earlier call of " INFINI_GPU_CCL);
  }

  Handle handle_;
  int device_;
};

class LibraryTransport final : public ccl::vendor::VendorTransport {
 public:
  void MakeId(ccl::IdBytes& id) override {
    GPU_CCL(UniqueId) own{};
    static_assert(sizeof(own) <= sizeof(id));
    INFINI_CCL(GetUniqueId, &own);
    std::memcpy(id.data(), &own, sizeof(own));
  }

 private:
  std::vector<std::unique_ptr<ccl::vendor::Comm>> InitAll(std::vector<int> devices) override {
    std::vector<Handle> handles(devices.size());
    INFINI_CCL(CommInitAll, handles.data(), static_cast<int>(devices.size()), devices.data());
    std::vector<std::unique_ptr<ccl::vendor::Comm>> comms;
    comms.reserve(handles.size());
    for (std::size_t rank = 0; rank < handles.size(); ++rank) {
      comms.push_back(std::make_unique<LibraryComm>(handles[rank], devices[rank]));
    }
    return comms;
  }

  std::unique_ptr<ccl::vendor::Comm> InitRank(const ccl::IdBytes& id, int rank,
                                              int ranks) override {
    GPU_CCL(UniqueId) own{};
    std::memcpy(&own, id.data(), sizeof(own));
    int device = 0;
    INFINI_GPU(GetDevice, &device);
    Handle handle = nullptr;
    INFINI_CCL(CommInitRank, &handle, ranks, own, rank);
    return std::make_unique<LibraryComm>(handle, device);
  }
};

// MetaX and Moore Threads each have a libmccl.so, and the loader takes the first that it finds.
void CheckVendor() {
  constexpr bool kWantsMetax = kPlatform == rt::Device::Type::kMetax;
  if (!kWantsMetax && kPlatform != rt::Device::Type::kMoore) return;
  if ((Lookup("mcclCommMcDevice") != nullptr) == kWantsMetax) return;
  Dl_info loaded{};
  dladdr(Lookup("mcclCommInitAll"), &loaded);
  Fail(Error::Kind::kNotSupported, loaded.dli_fname, " is another vendor's MCCL. Put ",
       kWantsMetax ? "MACA" : "MUSA", "'s first in LD_LIBRARY_PATH, and use one in a process");
}

void Initialize(rt::Backend& backend) {
  CheckVendor();
  backend.transports.push_back(new LibraryTransport);
}

}  // namespace
}  // namespace infini::gpu

INFINI_BACKEND(infini::gpu::Initialize);
