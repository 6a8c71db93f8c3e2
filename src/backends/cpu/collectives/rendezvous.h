// Where the threads of one group meet, once for each collective.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/cpu/waiting.h"
#include "ccl/transport.h"

namespace infini::cpu {

// Ranks use each other's buffers between `Enter` and `Leave`. So a round either begins for all of
// them or for none, and one that has begun runs to its end whatever fails meanwhile.
class Rendezvous {
 public:
  Rendezvous(int ranks, std::chrono::duration<double> timeout);

  int ranks() const { return static_cast<int>(seats_.size()); }

  // Waits for every rank's call. Throws if the group fails first, or if the calls disagree.
  void Enter(int rank, const ccl::Call& call);

  const ccl::Call& CallOf(int rank) const { return seats_[rank].call; }

  // Waits until every rank is done. Throws if one of them could not do its part.
  void Leave(int rank);

  // In place of `Leave`, for a rank that could not do its part.
  void Abandon(int rank);

  // No further round begins. The first reason is the one that is kept.
  void Fail(const ccl::CommError& reason);

 private:
  struct alignas(64) Seat {
    ccl::Call call;
    std::atomic<std::uint64_t> round{0};
  };

  static constexpr std::uint64_t kFailed = std::uint64_t{1} << 63;

  // What a counter reads once all ranks have passed it in this rank's current round.
  std::uint64_t FullCount(int rank) const { return seats_[rank].round.load() * seats_.size(); }

  void Arrive();
  void Depart(int rank);
  void FailOnTimeout(int rank);
  void CheckAgreement(int rank);
  [[noreturn]] void ThrowFailure();

  std::vector<Seat> seats_;
  std::chrono::duration<double> timeout_;
  std::atomic<bool> abandoned_{false};
  std::mutex failure_mutex_;
  std::optional<ccl::CommError> failure_;

  // With `kFailed`, which freezes the count: all ranks then see the same last round.
  alignas(64) std::atomic<std::uint64_t> arrivals_{0};
  Signal arrived_;

  alignas(64) std::atomic<std::uint64_t> departures_{0};
  Signal departed_;
};

}  // namespace infini::cpu
