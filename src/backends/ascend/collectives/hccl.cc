// Collectives on HCCL.
#include <hccl/hccl.h>

#include <array>
#include <cstring>

#include "backends/ascend/error.h"
#include "ccl/vendor/transport.h"
#include "runtime/backend.h"

#define INFINI_HCCL(function, ...) CheckHccl(function(__VA_ARGS__), #function)

namespace infini::ascend {
namespace {

using ccl::Collective;
using ccl::Reduction;
using rt::DataType;

// In the order of `DataType`.
constexpr std::array kTypes = {HCCL_DATA_TYPE_INT8,   HCCL_DATA_TYPE_INT16,  HCCL_DATA_TYPE_INT32,
                               HCCL_DATA_TYPE_INT64,  HCCL_DATA_TYPE_UINT8,  HCCL_DATA_TYPE_UINT16,
                               HCCL_DATA_TYPE_UINT32, HCCL_DATA_TYPE_UINT64, HCCL_DATA_TYPE_FP16,
                               HCCL_DATA_TYPE_BFP16,  HCCL_DATA_TYPE_FP32,   HCCL_DATA_TYPE_FP64};
// In the order of `Reduction`.
constexpr std::array kReductions = {HCCL_REDUCE_SUM, HCCL_REDUCE_PROD, HCCL_REDUCE_MAX,
                                    HCCL_REDUCE_MIN};

HcclDataType TypeOf(const ccl::Signature& signature) {
  return kTypes.at(static_cast<std::size_t>(signature.dtype));
}

infinicclResult_t ResultOf(HcclResult code) {
  switch (code) {
    case HCCL_E_MEMORY:
    case HCCL_E_OOM:
    case HCCL_E_SYSCALL:
      return infinicclSystemError;
    case HCCL_E_TIMEOUT:
    case HCCL_E_TCP_CONNECT:
    case HCCL_E_ROCE_CONNECT:
    case HCCL_E_TCP_TRANSFER:
    case HCCL_E_ROCE_TRANSFER:
    case HCCL_E_NETWORK:
    case HCCL_E_REMOTE:
      return infinicclRemoteError;
    default:
      return infinicclUnhandledError;
  }
}

void CheckHccl(HcclResult code, const char* function) {
  if (code == HCCL_SUCCESS) return;
  const char* meaning = HcclGetErrorString(code);
  try {
    FailCall(Error::Kind::kRuntime, function, code);
  } catch (const Error& error) {
    const std::string message =
        Concat(error.what(), " (", meaning == nullptr ? "unknown" : meaning, ")");
    if (code == HCCL_E_NOT_SUPPORT) throw Error(Error::Kind::kNotSupported, message);
    throw ccl::CommError(ResultOf(code), message);
  }
}

class HcclHandle final : public ccl::vendor::Comm {
 public:
  explicit HcclHandle(HcclComm comm) : comm_(comm) {}

  const char* library() const override { return "HCCL"; }

  bool Has(Collective collective) const override { return collective != Collective::kGather; }

  // As on the 910B and 910C.
  bool Reduces(DataType dtype, Reduction reduction) const override {
    if (dtype == DataType::kInt16 || dtype == DataType::kBFloat16) {
      return reduction != Reduction::kProd;
    }
    return dtype == DataType::kInt8 || dtype == DataType::kInt32 || dtype == DataType::kInt64 ||
           dtype == DataType::kFloat16 || dtype == DataType::kFloat32;
  }

  void Queue(const ccl::Call& call) override {
    void* send = const_cast<void*>(call.send);
    void* recv = call.recv;
    void* stream = call.stream;
    const std::uint64_t count = call.signature.count;
    const HcclDataType type = TypeOf(call.signature);
    const HcclReduceOp op = kReductions.at(static_cast<std::size_t>(call.signature.reduction));
    const auto root = static_cast<std::uint32_t>(call.signature.peer);
    switch (call.signature.collective) {
      case Collective::kAllReduce:
        return INFINI_HCCL(HcclAllReduce, send, recv, count, type, op, comm_, stream);
      case Collective::kReduce:
        return INFINI_HCCL(HcclReduce, send, recv, count, type, op, root, comm_, stream);
      case Collective::kReduceScatter:
        return INFINI_HCCL(HcclReduceScatter, send, recv, count, type, op, comm_, stream);
      case Collective::kBroadcast:
        return INFINI_HCCL(HcclBroadcast, recv, count, type, root, comm_, stream);
      case Collective::kAllGather:
        return INFINI_HCCL(HcclAllGather, send, recv, count, type, comm_, stream);
      case Collective::kScatter:
        return INFINI_HCCL(HcclScatter, send, recv, count, type, root, comm_, stream);
      case Collective::kAllToAll:
        return INFINI_HCCL(HcclAlltoAll, send, count, type, recv, count, type, comm_, stream);
      case Collective::kBarrier:
        return INFINI_HCCL(HcclBarrier, comm_, stream);
      default:
        throw std::logic_error(Concat("HCCL has no call for ", call.signature.ToString()));
    }
  }

  // Single messages go as batches too: nothing says that HcclSend may meet a batch's receive.
  void QueueMessages(std::span<const ccl::Call> messages, void* stream) override {
    std::vector<HcclSendRecvItem> items;
    for (const ccl::Call& call : messages) {
      const bool sends = call.signature.collective == Collective::kSend;
      items.push_back({sends ? HCCL_SEND : HCCL_RECV,
                       sends ? const_cast<void*>(call.send) : call.recv, call.signature.count,
                       TypeOf(call.signature), static_cast<std::uint32_t>(call.signature.peer)});
    }
    INFINI_HCCL(HcclBatchSendRecv, items.data(), items.size(), comm_, stream);
  }

  bool TryRelease() noexcept override {
    const HcclResult code = HcclCommDestroy(comm_);
    return Succeeded(code) || code != HCCL_E_AGAIN;
  }

 private:
  HcclComm comm_;
};

class Hccl final : public ccl::vendor::VendorTransport {
 public:
  void MakeId(ccl::IdBytes& id) override {
    HcclRootInfo root{};
    static_assert(sizeof(root) <= sizeof(id));
    INFINI_HCCL(HcclGetRootInfo, &root);
    std::memcpy(id.data(), &root, sizeof(root));
  }

 private:
  std::vector<std::unique_ptr<ccl::vendor::Comm>> InitAll(std::vector<int> devices) override {
    std::vector<HcclComm> comms(devices.size());
    INFINI_HCCL(HcclCommInitAll, devices.size(), devices.data(), comms.data());
    std::vector<std::unique_ptr<ccl::vendor::Comm>> handles;
    handles.reserve(comms.size());
    for (HcclComm comm : comms) handles.push_back(std::make_unique<HcclHandle>(comm));
    return handles;
  }

  std::unique_ptr<ccl::vendor::Comm> InitRank(const ccl::IdBytes& id, int rank,
                                              int ranks) override {
    HcclRootInfo root{};
    std::memcpy(&root, id.data(), sizeof(root));
    HcclComm comm = nullptr;
    INFINI_HCCL(HcclCommInitRootInfo, ranks, &root, rank, &comm);
    return std::make_unique<HcclHandle>(comm);
  }
};

void Initialize(rt::Backend& backend) { backend.transports.push_back(new Hccl); }

}  // namespace
}  // namespace infini::ascend

INFINI_BACKEND(infini::ascend::Initialize);
