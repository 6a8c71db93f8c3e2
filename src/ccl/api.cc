// The C entry points. Every collective fills in a `Call` and takes the one path through `Submit`.
#include <array>
#include <new>

#include "ccl/checks.h"
#include "ccl/connect.h"
#include "ccl/guard.h"
#include "ccl/handles.h"
#include "ccl/job.h"
#include "ccl/submit.h"
#include "infiniccl/infiniccl.h"

namespace infini::ccl {
namespace {

// For what a group can hold: a refusal also cancels the group.
template <typename Body>
infinicclResult_t GuardInGroup(const char* function, infinicclComm_t comm, const Body& body) {
  const infinicclResult_t result = Guard(function, comm, body);
  if (result != infinicclSuccess) CancelGroup(result);
  return result;
}

infinicclResult_t Enter(const char* function, Collective collective, const void* send, void* recv,
                        std::size_t count, infinicclDataType_t datatype, infinicclRedOp_t op,
                        int peer, infinicclComm_t comm, void* stream) {
  return GuardInGroup(function, comm, [&] {
    const Signature signature{collective, CheckedDataType(datatype), CheckedReduction(op), peer,
                              count};
    Submit(comm, {signature, send, recv, stream});
  });
}

}  // namespace
}  // namespace infini::ccl

namespace ccl = infini::ccl;
using ccl::Collective;

const char* infinicclGetErrorString(infinicclResult_t result) {
  constexpr std::array<const char*, infinicclNumResults> kTexts = {
      "no error",         "unhandled device error", "system error", "internal error",
      "invalid argument", "invalid usage",          "remote error", "in progress",
      "not supported"};
  const auto index = static_cast<std::size_t>(result);
  return index < kTexts.size() ? kTexts[index] : "unknown result code";
}

const char* infinicclGetLastError(infinicclComm_t comm) {
  thread_local std::string text;
  try {
    text = ccl::LastError(comm);
  } catch (const std::bad_alloc&) {
    return "out of memory";
  }
  return text.c_str();
}

infinicclResult_t infinicclInit(int* argc, char*** argv) {
  return ccl::Guard(__func__, nullptr, [&] { ccl::StartJob(argc, argv); });
}

infinicclResult_t infinicclFinalize() { return ccl::Guard(__func__, nullptr, ccl::StopJob); }

infinicclResult_t infinicclGetRank(int* rank) {
  return ccl::Guard(__func__, nullptr, [&] { ccl::Pointee("rank", rank) = ccl::StartJob().rank; });
}

infinicclResult_t infinicclGetSize(int* size) {
  return ccl::Guard(__func__, nullptr, [&] { ccl::Pointee("size", size) = ccl::StartJob().size; });
}

infinicclResult_t infinicclGetUniqueId(infinicclUniqueId* id) {
  return ccl::Guard(__func__, nullptr, [&] { ccl::Pointee("id", id) = ccl::MakeUniqueId(); });
}

infinicclResult_t infinicclCommInitRank(infinicclComm_t* comm, int nranks, infinicclUniqueId id,
                                        int rank) {
  return ccl::GuardInGroup(__func__, nullptr, [&] {
    ccl::RunOrNote(ccl::PrepareJoin(&ccl::Pointee("comm", comm), nranks, id, rank,
                                    ccl::OptionsFromEnvironment()));
  });
}

infinicclResult_t infinicclCommInitAll(infinicclComm_t* comm, int ndev, const int* devlist) {
  return ccl::Guard(__func__, nullptr, [&] {
    ccl::ConnectAll(&ccl::Pointee("comm", comm), ndev, devlist, ccl::OptionsFromEnvironment());
  });
}

infinicclResult_t infinicclCommDestroy(infinicclComm_t comm) {
  return ccl::Guard(__func__, comm, [&] { ccl::Destroy(comm); });
}

infinicclResult_t infinicclCommAbort(infinicclComm_t comm) {
  return ccl::Guard(__func__, comm, [&] { ccl::Unregister(comm)->endpoint->Abort(); });
}

infinicclResult_t infinicclCommCount(infinicclComm_t comm, int* count) {
  return ccl::Guard(__func__, comm, [&] { ccl::Pointee("count", count) = ccl::Find(comm)->ranks; });
}

infinicclResult_t infinicclCommUserRank(infinicclComm_t comm, int* rank) {
  return ccl::Guard(__func__, comm, [&] { ccl::Pointee("rank", rank) = ccl::Find(comm)->rank; });
}

infinicclResult_t infinicclGroupStart() { return ccl::Guard(__func__, nullptr, ccl::StartGroup); }

infinicclResult_t infinicclGroupEnd() { return ccl::Guard(__func__, nullptr, ccl::EndGroup); }

infinicclResult_t infinicclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                                     infinicclDataType_t datatype, infinicclRedOp_t op,
                                     infinicclComm_t comm, void* stream) {
  return ccl::Enter(__func__, Collective::kAllReduce, sendbuff, recvbuff, count, datatype, op, 0,
                    comm, stream);
}

infinicclResult_t infinicclReduce(const void* sendbuff, void* recvbuff, size_t count,
                                  infinicclDataType_t datatype, infinicclRedOp_t op, int root,
                                  infinicclComm_t comm, void* stream) {
  return ccl::Enter(__func__, Collective::kReduce, sendbuff, recvbuff, count, datatype, op, root,
                    comm, stream);
}

infinicclResult_t infinicclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                                         infinicclDataType_t datatype, infinicclRedOp_t op,
                                         infinicclComm_t comm, void* stream) {
  return ccl::Enter(__func__, Collective::kReduceScatter, sendbuff, recvbuff, recvcount, datatype,
                    op, 0, comm, stream);
}

infinicclResult_t infinicclBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                                     infinicclDataType_t datatype, int root, infinicclComm_t comm,
                                     void* stream) {
  return ccl::Enter(__func__, Collective::kBroadcast, sendbuff, recvbuff, count, datatype,
                    infinicclSum, root, comm, stream);
}

infinicclResult_t infinicclBcast(void* buff, size_t count, infinicclDataType_t datatype, int root,
                                 infinicclComm_t comm, void* stream) {
  return ccl::Enter(__func__, Collective::kBroadcast, buff, buff, count, datatype, infinicclSum,
                    root, comm, stream);
}

infinicclResult_t infinicclAllGather(const void* sendbuff, void* recvbuff, size_t count,
                                     infinicclDataType_t datatype, infinicclComm_t comm,
                                     void* stream) {
  return ccl::Enter(__func__, Collective::kAllGather, sendbuff, recvbuff, count, datatype,
                    infinicclSum, 0, comm, stream);
}

infinicclResult_t infinicclGather(const void* sendbuff, void* recvbuff, size_t count,
                                  infinicclDataType_t datatype, int root, infinicclComm_t comm,
                                  void* stream) {
  return ccl::Enter(__func__, Collective::kGather, sendbuff, recvbuff, count, datatype,
                    infinicclSum, root, comm, stream);
}

infinicclResult_t infinicclScatter(const void* sendbuff, void* recvbuff, size_t count,
                                   infinicclDataType_t datatype, int root, infinicclComm_t comm,
                                   void* stream) {
  return ccl::Enter(__func__, Collective::kScatter, sendbuff, recvbuff, count, datatype,
                    infinicclSum, root, comm, stream);
}

infinicclResult_t infinicclAllToAll(const void* sendbuff, void* recvbuff, size_t count,
                                    infinicclDataType_t datatype, infinicclComm_t comm,
                                    void* stream) {
  return ccl::Enter(__func__, Collective::kAllToAll, sendbuff, recvbuff, count, datatype,
                    infinicclSum, 0, comm, stream);
}

infinicclResult_t infinicclBarrier(infinicclComm_t comm, void* stream) {
  return ccl::Enter(__func__, Collective::kBarrier, nullptr, nullptr, 0, infinicclInt8,
                    infinicclSum, 0, comm, stream);
}

infinicclResult_t infinicclSend(const void* sendbuff, size_t count, infinicclDataType_t datatype,
                                int peer, infinicclComm_t comm, void* stream) {
  return ccl::Enter(__func__, Collective::kSend, sendbuff, nullptr, count, datatype, infinicclSum,
                    peer, comm, stream);
}

infinicclResult_t infinicclRecv(void* recvbuff, size_t count, infinicclDataType_t datatype,
                                int peer, infinicclComm_t comm, void* stream) {
  return ccl::Enter(__func__, Collective::kRecv, nullptr, recvbuff, count, datatype, infinicclSum,
                    peer, comm, stream);
}
