// Taking tasks in turns, and deciding when a wait is hopeless.

#include <algorithm>
#include <bit>
#include <cstdio>
#include <optional>

#include "backends/cpu/collectives/task.h"
#include "runtime/interrupts.h"

namespace infini::cpu {
namespace {

using Clock = std::chrono::steady_clock;
using SignatureBits = std::array<std::uint64_t, 2>;

// Deaths, deadlocks, deadlines and interrupts are looked for this often.
constexpr auto kLookInterval = std::chrono::milliseconds(50);

[[noreturn]] void FailRemote(Member& member, const std::string& reason) {
  member.Fail(infinicclRemoteError, reason);
  member.ThrowFailure();
}

bool NeedsAttention(Task* task) {
  const int awaited = task->Awaited();
  return awaited < 0 || task->member().HasFailed() || task->member().HasLeft(awaited);
}

// A rank does its part before it leaves, so the second look is the one that counts.
void CheckStillThere(Task& task, int peer) {
  if (!task.member().HasLeft(peer)) return;
  const std::vector<int> absent = task.Absent();
  if (std::ranges::find(absent, peer) == absent.end()) return;
  FailRemote(task.member(), Concat("rank ", peer, " was destroyed"));
}

// Finds ranks whose different calls wait for each other, such as two sends. A ring of waits is a
// deadlock once each rank in it has looked in vain since all of them began.
class DeadlockWatch {
 public:
  explicit DeadlockWatch(Task& task) : task_(task), member_(task.member()) {
    Seat& seat = member_.seat();
    const auto bits = std::bit_cast<SignatureBits>(Canonical(task.call().signature));
    seat.stuck_in[0].store(bits[0]);
    seat.stuck_in[1].store(bits[1]);
  }
  DeadlockWatch(const DeadlockWatch&) = delete;
  DeadlockWatch& operator=(const DeadlockWatch&) = delete;

  ~DeadlockWatch() {
    member_.seat().awaited.store(0);
    member_.seat().wait_number.fetch_add(1);
  }

  void Look() {
    Seat& seat = member_.seat();
    const int awaited = task_.Awaited();
    if (seat.awaited.exchange(awaited + 1) != awaited + 1) seat.wait_number.fetch_add(1);
    seat.looks.fetch_add(1);
    const std::vector<Waiter> ring = FindRing();
    const auto same_wait = [](const Waiter& a, const Waiter& b) {
      return a.rank == b.rank && a.wait_number == b.wait_number;
    };
    const auto looked_again = [](const Waiter& a, const Waiter& b) {
      return a.looks >= b.looks + 2;
    };
    if (!std::ranges::equal(ring, first_seen_, same_wait)) {
      first_seen_ = ring;
    } else if (!ring.empty() && std::ranges::equal(ring, first_seen_, looked_again)) {
      Report(ring);
    }
  }

 private:
  struct Waiter {
    int rank;
    std::uint64_t wait_number;
    std::uint64_t looks;
  };

  // With its padding as a value, so that all of its bits are defined.
  struct PaddedSignature {
    ccl::Collective collective;
    rt::DataType dtype;
    ccl::Reduction reduction;
    std::uint8_t padding;
    std::int32_t peer;
    std::size_t count;
  };

  static PaddedSignature Canonical(const ccl::Signature& call) {
    return {call.collective, call.dtype, call.reduction, 0, call.peer, call.count};
  }

  // Empty unless the waits lead back to this rank.
  std::vector<Waiter> FindRing() const {
    std::vector<Waiter> ring;
    for (int rank = member_.rank(); rank >= 0 && std::ssize(ring) < member_.ranks();) {
      const Seat& seat = member_.segment().seat(rank);
      ring.push_back({rank, seat.wait_number.load(), seat.looks.load()});
      rank = seat.awaited.load() - 1;
      if (rank == member_.rank()) return ring;
    }
    return {};
  }

  [[noreturn]] void Report(std::vector<Waiter> ring) const {
    std::ranges::rotate(ring, std::ranges::min_element(ring, {}, &Waiter::rank));
    std::vector<std::string> calls;
    for (const Waiter& waiter : ring) {
      const Seat& seat = member_.segment().seat(waiter.rank);
      const SignatureBits bits = {seat.stuck_in[0].load(), seat.stuck_in[1].load()};
      calls.push_back(
          Concat("rank ", waiter.rank, " called ", std::bit_cast<ccl::Signature>(bits).ToString()));
    }
    member_.Fail(infinicclInvalidUsage,
                 Concat("ranks disagree, and would wait for ever: ", Join(calls, ", but "),
                        "; put calls that depend on each other in a group"));
    member_.ThrowFailure();
  }

  Task& task_;
  Member& member_;
  std::vector<Waiter> first_seen_;
};

void CheckHope(Task& task, std::chrono::duration<double> waited) {
  Member& member = task.member();
  const std::vector<int> absent = task.Absent();
  if (absent.empty() || absent.front() < 0) return;
  for (const int peer : absent) CheckStillThere(task, peer);
  // Any rank, since the awaited one may be waiting for it in turn.
  for (int peer = 0; peer < member.ranks(); ++peer) {
    if (member.HasDied(peer) && task.Awaited() >= 0) {
      FailRemote(member,
                 Concat("rank ", peer, " died, or exited without releasing its communicator"));
    }
  }
  if (waited >= member.timeout()) {
    FailRemote(member, Concat("rank ", member.rank(), " waited ", member.timeout().count(),
                              " s (INFINI_CCL_TIMEOUT) in ", task.call().signature.ToString(),
                              "; absent ranks: ", Join(absent)));
  }
}

void AwaitAny(std::span<Task* const> tasks) {
  const auto ready = [&] { return std::ranges::any_of(tasks, NeedsAttention); };
  Header& header = tasks.front()->member().segment().header();
  // A thread can sleep on one group's signal only, so with several groups it naps.
  const bool one_group = std::ranges::all_of(
      tasks, [&](Task* task) { return &task->member().segment().header() == &header; });
  const std::chrono::nanoseconds nap = one_group ? kLookInterval : std::chrono::milliseconds(1);
  if (header.signal.AwaitFor(ready, nap)) return;

  const auto start = Clock::now() - nap;
  std::optional<DeadlockWatch> watch;
  if (tasks.size() == 1 && !tasks.front()->call().concurrent) watch.emplace(*tasks.front());
  do {
    rt::CheckForInterrupt();
    for (Task* task : tasks) CheckHope(*task, Clock::now() - start);
    if (watch) watch->Look();
  } while (!header.signal.AwaitFor(ready, nap));
}

// A rank that finishes a call may fail the group at once, which must not spoil that call for the
// others: what is ready runs first.
bool TryAdvance(Task& task) {
  const bool failed = task.member().HasFailed();
  const int awaited = task.Awaited();
  if (awaited < 0) {
    task.Advance();
    return true;
  }
  if (failed) task.member().ThrowFailure();
  CheckStillThere(task, awaited);
  return false;
}

void FailAll(std::span<Task* const> tasks) noexcept {
  for (Task* task : tasks) {
    std::array<char, 64> reason{};
    std::snprintf(reason.data(), reason.size(), "rank %d was interrupted, or failed, in a call",
                  task->member().rank());
    task->member().Fail(infinicclRemoteError, reason.data());
  }
  for (Task* task : tasks) task->member().AwaitPeerAccesses();
}

}  // namespace

void Drive(std::span<Task*> tasks) {
  try {
    for (Task* task : tasks) {
      if (task->member().HasFailed()) task->member().ThrowFailure();
    }
    while (!tasks.empty()) {
      bool moved = false;
      for (std::size_t i = 0; i < tasks.size();) {
        moved = TryAdvance(*tasks[i]) || moved;
        if (!tasks[i]->done()) {
          ++i;
        } else if (tasks[i]->next != nullptr) {
          tasks[i] = tasks[i]->next;
        } else {
          tasks[i] = tasks.back();
          tasks = tasks.first(tasks.size() - 1);
        }
      }
      if (!moved) AwaitAny(tasks);
    }
  } catch (...) {
    FailAll(tasks);
    throw;
  }
}

}  // namespace infini::cpu
