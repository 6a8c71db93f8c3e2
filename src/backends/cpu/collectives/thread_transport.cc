#include "backends/cpu/collectives/thread_transport.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/collectives/reducer.h"
#include "backends/cpu/collectives/rendezvous.h"
#include "backends/cpu/thread_pool.h"
#include "runtime/fail.h"

namespace infini::cpu {
namespace {

using ccl::Call;
using ccl::Collective;

class ThreadEndpoint final : public ccl::Endpoint {
 public:
  ThreadEndpoint(std::shared_ptr<Rendezvous> group, int rank)
      : group_(std::move(group)),
        rank_(rank),
        threads_(rank, group_->ranks()),
        destroyed_(infinicclRemoteError, Concat("rank ", rank, " was destroyed")),
        aborted_(infinicclRemoteError, Concat("rank ", rank, " was aborted")),
        inputs_(group_->ranks()),
        outputs_(group_->ranks()) {}

  ~ThreadEndpoint() override { group_->Fail(destroyed_); }

  void Abort() override { group_->Fail(aborted_); }

  void Run(const Call& asked) override {
    threads_.Adopt();
    // A gather overwrites the start of `recv` while other ranks still read from it.
    std::vector<std::byte> spare;
    Call call = asked;
    if (TraitsOf(call.signature.collective).gathers && call.send == call.recv && rank_ != 0) {
      const auto* send = static_cast<const std::byte*>(call.send);
      spare.assign(send, send + call.signature.block_bytes());
      call.send = spare.data();
    }
    group_->Enter(rank_, call);
    try {
      if (call.signature.count > 0) DoOwnPart(call);
    } catch (...) {
      group_->Abandon(rank_);
      throw;
    }
    group_->Leave(rank_);
  }

 private:
  void DoOwnPart(const Call& call) {
    switch (call.signature.collective) {
      case Collective::kAllReduce:
        return ReduceOwnSlice(call.signature);
      case Collective::kAllGather:
        return FetchBlocks(call);
    }
  }

  // One rank alone reads and writes each element, so all get the same bits, in place too.
  void ReduceOwnSlice(const ccl::Signature& signature) {
    constexpr std::size_t kCacheLine = 64;
    const int ranks = group_->ranks();
    for (int peer = 0; peer < ranks; ++peer) {
      inputs_[peer] = group_->CallOf(peer).send;
      outputs_[peer] = group_->CallOf(peer).recv;
    }
    const std::size_t line = kCacheLine / rt::ElementSize(signature.dtype);
    const std::size_t slice = ((signature.count - 1) / (line * ranks) + 1) * line;
    const std::size_t begin = std::min(rank_ * slice, signature.count);
    ReduceInParallel({signature.dtype, signature.reduction, inputs_, outputs_}, begin,
                     std::min(begin + slice, signature.count));
  }

  void FetchBlocks(const Call& call) {
    const std::size_t block = call.signature.block_bytes();
    for (int peer = 0; peer < group_->ranks(); ++peer) {
      const auto* source = static_cast<const std::byte*>(group_->CallOf(peer).send);
      std::byte* target = static_cast<std::byte*>(call.recv) + peer * block;
      if (target == source) continue;
      ParallelFor(static_cast<std::int64_t>(block), 1, [&](std::int64_t begin, std::int64_t end) {
        std::memcpy(target + begin, source + begin, end - begin);
      });
    }
  }

  std::shared_ptr<Rendezvous> group_;
  int rank_;
  RankThreads threads_;
  // Made ahead, so that leaving cannot fail.
  ccl::CommError destroyed_;
  ccl::CommError aborted_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

class Threads final : public ccl::Transport {
 public:
  const char* Declines(std::span<const rt::Device> devices) const override {
    const bool on_cpu = devices.front().type() == rt::Device::Type::kCpu;
    return on_cpu ? nullptr : "threads can only share CPU memory";
  }

  std::vector<std::unique_ptr<ccl::Endpoint>> ConnectAll(std::span<const rt::Device> devices,
                                                         const ccl::Options& options) override {
    const auto group = std::make_shared<Rendezvous>(devices.size(), options.timeout);
    std::vector<std::unique_ptr<ccl::Endpoint>> endpoints(devices.size());
    for (int rank = 0; rank < group->ranks(); ++rank) {
      endpoints[rank] = std::make_unique<ThreadEndpoint>(group, rank);
    }
    return endpoints;
  }
};

}  // namespace

ccl::Transport& ThreadTransport() {
  static auto* transport = new Threads;
  return *transport;
}

}  // namespace infini::cpu
