// Collectives on CNCL.
#include "ccl/vendor/transport.h"

#include <cncl.h>

#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "backends/cambricon/collectives/clique.h"
#include "backends/cambricon/queue.h"
#include "runtime/backend.h"
#include "runtime/registry.h"

namespace infini::cambricon {
namespace {

using ccl::Collective;
using rt::DataType;

// In the order of `DataType`.
constexpr std::array kTypes = {cnclInt8,    cnclInt16,    cnclInt32,   cnclInt64,
                               cnclUint8,   cnclUint16,   cnclUint32,  cnclUint64,
                               cnclFloat16, cnclBfloat16, cnclFloat32, cnclInvalid};
// In the order of `Reduction`.
constexpr std::array kReductions = {cnclSum, cnclProd, cnclMax, cnclMin};

cnclDataType_t TypeOf(DataType dtype) { return kTypes.at(static_cast<std::size_t>(dtype)); }

void QueueReduction(const ccl::Call& call, cnclComm_t comm) {
  const ccl::Signature& what = call.signature;
  const cnclDataType_t type = TypeOf(what.dtype);
  const cnclReduceOp_t op = kReductions.at(static_cast<std::size_t>(what.reduction));
  cnrtQueue_t queue = QueueOf(call.stream);
  if (what.collective == Collective::kAllReduce) {
    INFINI_CNCL(cnclAllReduce, call.send, call.recv, what.count, type, op, comm, queue);
  } else if (what.collective == Collective::kReduce) {
    INFINI_CNCL(cnclReduce, call.send, call.recv, what.count, type, op, what.peer, comm, queue);
  } else {
    INFINI_CNCL(cnclReduceScatter, call.send, call.recv, what.count, type, op, comm, queue);
  }
}

// The data goes as bytes, so it may be float64.
void QueueMovement(const ccl::Call& call, cnclComm_t comm) {
  const std::size_t bytes = call.signature.block_bytes();
  const int peer = call.signature.peer;
  cnrtQueue_t queue = QueueOf(call.stream);
  switch (call.signature.collective) {
    case Collective::kBroadcast:
      return INFINI_CNCL(cnclBroadcast, call.send, call.recv, bytes, cnclInt8, peer, comm, queue);
    case Collective::kAllGather:
      return INFINI_CNCL(cnclAllGather, call.send, call.recv, bytes, cnclInt8, comm, queue);
    case Collective::kAllToAll:
      return INFINI_CNCL(cnclAlltoAll, call.send, call.recv, bytes, cnclInt8, comm, queue);
    case Collective::kSend:
      return INFINI_CNCL(cnclSend, const_cast<void*>(call.send), bytes, cnclInt8, peer, comm,
                         queue);
    case Collective::kRecv:
      return INFINI_CNCL(cnclRecv, call.recv, bytes, cnclInt8, peer, comm, queue);
    default:
      throw std::logic_error(Concat("CNCL has no call for ", call.signature.ToString()));
  }
}

void QueueTogether(std::span<const ccl::Call> messages, void* stream, cnclComm_t comm) {
  INFINI_CNCL(cnclGroupStart);
  try {
    for (ccl::Call message : messages) {
      message.stream = stream;
      QueueMovement(message, comm);
    }
  } catch (...) {
    // The next user of CNCL on this thread must not find the group open.
    cnclGroupEnd();
    throw;
  }
  INFINI_CNCL(cnclGroupEnd);
}

class Member final : public ccl::vendor::Comm {
 public:
  Member(std::shared_ptr<Clique> clique, int rank) : clique_(std::move(clique)), rank_(rank) {}

  const char* library() const override { return "CNCL"; }

  bool Has(Collective collective) const override {
    return collective <= Collective::kAllGather || collective == Collective::kAllToAll;
  }
  bool Reduces(DataType dtype, ccl::Reduction /*reduction*/) const override {
    return TypeOf(dtype) != cnclInvalid;
  }
  bool WorksInPlace() const override { return true; }

  void Queue(const ccl::Call& call) override {
    clique_->Use(rank_, [&](cnclComm_t comm) {
      call.signature.traits().reduces ? QueueReduction(call, comm) : QueueMovement(call, comm);
    });
  }

  void QueueMessages(std::span<const ccl::Call> messages, void* stream) override {
    clique_->Use(rank_, [&](cnclComm_t comm) { QueueTogether(messages, stream, comm); });
  }

  // The communicator goes with the clique's last member.
  bool TryRelease() noexcept override { return true; }

  bool Abort() noexcept override {
    clique_->Abort();
    return true;
  }

 private:
  std::shared_ptr<Clique> clique_;
  int rank_;
};

class Cncl final : public ccl::vendor::VendorTransport {
 public:
  void MakeId(ccl::IdBytes& id) override {
    cnclCliqueId own{};
    static_assert(sizeof(own) <= sizeof(id));
    INFINI_CNCL(cnclGetCliqueId, &own);
    std::memcpy(id.data(), &own, sizeof(own));
  }

 private:
  std::vector<std::unique_ptr<ccl::vendor::Comm>> InitAll(std::vector<int> devices) override {
    std::vector<int> ranks(devices.size());
    std::iota(ranks.begin(), ranks.end(), 0);
    const auto clique = std::make_shared<Clique>(devices, ranks, ranks.size(), nullptr);
    std::vector<std::unique_ptr<ccl::vendor::Comm>> members(ranks.size());
    for (const int rank : ranks) members[rank] = std::make_unique<Member>(clique, rank);
    return members;
  }

  std::unique_ptr<ccl::vendor::Comm> InitRank(const ccl::IdBytes& id, int rank,
                                              int ranks) override {
    cnclCliqueId own{};
    std::memcpy(&own, id.data(), sizeof(own));
    const int device = rt::PlatformRuntime(rt::Device::Type::kCambricon).CurrentDevice();
    return std::make_unique<Member>(Clique::Join(own, rank, ranks, device), rank);
  }
};

void Initialize(rt::Backend& backend) { backend.transports.push_back(new Cncl); }

}  // namespace
}  // namespace infini::cambricon

INFINI_BACKEND(infini::cambricon::Initialize);
