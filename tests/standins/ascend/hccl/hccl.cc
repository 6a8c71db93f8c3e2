// A stand-in for libhccl on the 910B and 910C.
#include <hccl/hccl.h>

#include <algorithm>
#include <array>

#include "standin/collectives.h"
#include "standin_acl.h"

namespace standin::ccl {

const Vendor kVendor = {HCCL_E_PARA,    HCCL_E_PTR,      HCCL_E_TCP_CONNECT,
                        HCCL_E_TIMEOUT, HCCL_E_INTERNAL, "HCCL_CONNECT_TIMEOUT"};

namespace {

HcclResult Entry(const char* name, const std::function<void()>& body) {
  return static_cast<HcclResult>(Call(name, body));
}

Type TypeOf(HcclDataType type) {
  // In the order of the types' numbers.
  constexpr std::array kTypes = {Type::kI8,  Type::kI16, Type::kI32, Type::kF16,
                                 Type::kF32, Type::kI64, Type::kU64, Type::kU8,
                                 Type::kU16, Type::kU32, Type::kF64, Type::kBF16};
  Require(static_cast<std::size_t>(type) < kTypes.size(), HCCL_E_NOT_SUPPORT, "unknown data type");
  return kTypes[type];
}

void CheckReduction(HcclDataType type, HcclReduceOp op) {
  const bool lacks_product = type == HCCL_DATA_TYPE_INT16 || type == HCCL_DATA_TYPE_BFP16;
  Require(type <= HCCL_DATA_TYPE_INT64 || lacks_product, HCCL_E_NOT_SUPPORT,
          "this data type cannot be reduced");
  Require(op <= HCCL_REDUCE_MIN && (op != HCCL_REDUCE_PROD || !lacks_product), HCCL_E_NOT_SUPPORT,
          "this reduction is not supported");
}

void Submit(HcclComm handle, aclrtStream stream,
            const std::function<std::vector<Part>(const Use&)>& describe) {
  Require(stream != nullptr, HCCL_E_PTR, "stream is null");
  const Use use(handle);
  Require(use.comm()->device == acl::CurrentDevice(), HCCL_E_PARA,
          "the communicator's device is not current");
  const std::vector<Part> parts = describe(use);
  use.Link(parts);
  acl::SubmitStep(
      stream, [comm = use.comm(), parts](const StreamPtr& queue) { Queue(comm, queue, parts); });
}

struct Request {
  Kind kind;
  std::uint64_t count = 0;
  HcclDataType type = HCCL_DATA_TYPE_INT8;
  HcclReduceOp op = HCCL_REDUCE_SUM;
  std::uint32_t root = 0;
};

HcclResult Collective(const char* name, const Request& request, const void* send, void* recv,
                      HcclComm handle, aclrtStream stream) {
  const auto describe = [&](const Use& use) -> std::vector<Part> {
    const Operation operation{request.kind, request.count, TypeOf(request.type),
                              static_cast<Op>(request.op), request.root};
    if (operation.reduces()) CheckReduction(request.type, request.op);
    const bool sends = request.kind != Kind::kScatter || use.comm()->rank == request.root;
    const Part part = use.Collective(operation, send, recv, sends, true);
    if (request.count == 0 && request.kind != Kind::kBarrier) return {};
    const bool has_blocks = operation.scatters() || operation.gathers();
    Require(part.BuffersAreApart() || (send == recv && !has_blocks), HCCL_E_PARA,
            "the buffers overlap");
    return {part};
  };
  return Entry(name, [&] { Submit(handle, stream, describe); });
}

}  // namespace
}  // namespace standin::ccl

using namespace standin::ccl;  // NOLINT(google-build-using-namespace)

HcclResult HcclAllReduce(void* sendBuf, void* recvBuf, std::uint64_t count, HcclDataType dataType,
                         HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {Kind::kAllReduce, count, dataType, op}, sendBuf, recvBuf, comm,
                    stream);
}

HcclResult HcclReduce(void* sendBuf, void* recvBuf, std::uint64_t count, HcclDataType dataType,
                      HcclReduceOp op, std::uint32_t root, HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {Kind::kReduce, count, dataType, op, root}, sendBuf, recvBuf, comm,
                    stream);
}

HcclResult HcclReduceScatter(void* sendBuf, void* recvBuf, std::uint64_t recvCount,
                             HcclDataType dataType, HcclReduceOp op, HcclComm comm,
                             aclrtStream stream) {
  return Collective(__func__, {Kind::kReduceScatter, recvCount, dataType, op}, sendBuf, recvBuf,
                    comm, stream);
}

HcclResult HcclBroadcast(void* buf, std::uint64_t count, HcclDataType dataType, std::uint32_t root,
                         HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {Kind::kBroadcast, count, dataType, HCCL_REDUCE_SUM, root}, buf, buf,
                    comm, stream);
}

HcclResult HcclAllGather(void* sendBuf, void* recvBuf, std::uint64_t sendCount,
                         HcclDataType dataType, HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {Kind::kAllGather, sendCount, dataType}, sendBuf, recvBuf, comm,
                    stream);
}

HcclResult HcclScatter(void* sendBuf, void* recvBuf, std::uint64_t recvCount, HcclDataType dataType,
                       std::uint32_t root, HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {Kind::kScatter, recvCount, dataType, HCCL_REDUCE_SUM, root}, sendBuf,
                    recvBuf, comm, stream);
}

HcclResult HcclAlltoAll(const void* sendBuf, std::uint64_t sendCount, HcclDataType sendType,
                        const void* recvBuf, std::uint64_t recvCount, HcclDataType recvType,
                        HcclComm comm, aclrtStream stream) {
  if (sendCount != recvCount || sendType != recvType) return HCCL_E_PARA;
  return Collective(__func__, {Kind::kAllToAll, sendCount, sendType}, sendBuf,
                    const_cast<void*>(recvBuf), comm, stream);
}

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream) {
  return Collective(__func__, {Kind::kBarrier}, nullptr, nullptr, comm, stream);
}

HcclResult HcclBatchSendRecv(HcclSendRecvItem* sendRecvInfo, std::uint32_t itemNum, HcclComm comm,
                             aclrtStream stream) {
  return Entry(__func__, [&] {
    Require(sendRecvInfo != nullptr && itemNum > 0, HCCL_E_PARA, "there are no messages");
    Submit(comm, stream, [&](const Use& use) {
      std::vector<Part> parts;
      for (const HcclSendRecvItem& item : std::span(sendRecvInfo, itemNum)) {
        parts.push_back(use.Message(item.sendRecvType == HCCL_SEND, item.buf, item.count,
                                    TypeOf(item.dataType), item.remoteRank));
      }
      return parts;
    });
  });
}

HcclResult HcclCommInitAll(std::uint32_t ndev, std::int32_t* devices, HcclComm* comms) {
  return Entry(__func__, [&] {
    Require(devices != nullptr && comms != nullptr, HCCL_E_PTR, "an array is null");
    std::ranges::copy(InitAll({devices, ndev}), comms);
  });
}

HcclResult HcclGetRootInfo(HcclRootInfo* rootInfo) {
  return Entry(__func__, [&] {
    Require(rootInfo != nullptr, HCCL_E_PTR, "rootInfo is null");
    standin::acl::CurrentDevice();
    MakeId(rootInfo->internal);
  });
}

HcclResult HcclCommInitRootInfo(std::uint32_t nRanks, const HcclRootInfo* rootInfo,
                                std::uint32_t rank, HcclComm* comm) {
  return Entry(__func__, [&] {
    Require(rootInfo != nullptr && comm != nullptr, HCCL_E_PTR, "an argument is null");
    *comm = InitRank(rootInfo->internal, nRanks, rank, standin::acl::CurrentDevice());
  });
}

// Ends another thread's call if that is stuck making its links; any other keeps it in use.
HcclResult HcclCommDestroy(HcclComm comm) {
  return Entry(__func__, [&] {
    const Lock lock(TheLibrary().mutex);
    const CommPtr state = FindComm(comm);
    Require(!state->in_call || state->stuck, HCCL_E_AGAIN, "comm is in use");
    Release(comm);
  });
}

const char* HcclGetErrorString(HcclResult code) {
  switch (code) {
    case HCCL_E_PARA:
      return "parameter error";
    case HCCL_E_MEMORY:
      return "memory error";
    case HCCL_E_INTERNAL:
      return "internal error";
    case HCCL_E_NOT_SUPPORT:
      return "not support feature";
    case HCCL_E_TIMEOUT:
      return "timeout";
    default:
      return "unknown error";
  }
}
