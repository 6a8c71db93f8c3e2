#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/collectives/task.h"

namespace infini::cpu {

// Finds ranks whose different calls wait for each other, such as two sends. Ranks that wait only
// for one another are in a deadlock once each has looked in vain since all of them began.
class DeadlockWatch {
 public:
  // Lasts for one wait of the rank that `task` belongs to.
  explicit DeadlockWatch(const Task& task);
  DeadlockWatch(const DeadlockWatch&) = delete;
  DeadlockWatch& operator=(const DeadlockWatch&) = delete;
  ~DeadlockWatch();

  const Member& member() const { return member_; }

  // Tells the others for whom the rank's own among `tasks` wait. In a deadlock, fails the group.
  void Look(std::span<Task* const> tasks);

 private:
  struct Waiter {
    int rank;
    std::uint64_t wait_number;
    std::uint64_t looks;
  };

  void Show(const RankSet& awaited);
  std::vector<Waiter> FindKnot() const;
  [[noreturn]] void Report(std::vector<Waiter> knot) const;

  Member& member_;
  RankSet shown_{};
  std::vector<Waiter> first_seen_;
};

}  // namespace infini::cpu
