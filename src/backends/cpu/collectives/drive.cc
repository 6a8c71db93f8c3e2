// Taking tasks in turns, and deciding when a wait is hopeless.

#include <algorithm>
#include <cstdio>
#include <list>

#include "backends/cpu/collectives/deadlock_watch.h"
#include "backends/cpu/collectives/task.h"
#include "runtime/interrupts.h"

namespace infini::cpu {
namespace {

using Clock = std::chrono::steady_clock;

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
  FailRemote(task.member(), Concat("rank ", task.member().NameOf(peer), " was destroyed"));
}

void CheckHope(Task& task, std::chrono::duration<double> waited) {
  Member& member = task.member();
  std::vector<int> absent = task.Absent();
  if (absent.empty() || absent.front() < 0) return;
  for (const int peer : absent) CheckStillThere(task, peer);
  // Any rank, since the awaited one may be waiting for it in turn.
  for (int peer = 0; peer < member.ranks(); ++peer) {
    if (member.HasDied(peer) && task.Awaited() >= 0) {
      FailRemote(member, Concat("rank ", member.NameOf(peer),
                                " died, or exited without releasing its communicator"));
    }
  }
  if (waited >= member.timeout()) {
    for (int& peer : absent) peer = member.NameOf(peer);
    FailRemote(member, Concat("rank ", member.NameOf(member.rank()), " waited ",
                              member.timeout().count(), " s (INFINI_CCL_TIMEOUT) in ",
                              task.call().signature.ToString(), "; absent ranks: ", Join(absent)));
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
  std::list<DeadlockWatch> watches;
  for (const Task* task : tasks) {
    const auto has_it = [&](const DeadlockWatch& watch) {
      return &watch.member() == &task->member();
    };
    // Another thread may yet start what a concurrent call's peer waits for.
    if (!task->call().concurrent && std::ranges::none_of(watches, has_it))
      watches.emplace_back(*task);
  }
  do {
    rt::CheckForInterrupt();
    for (Task* task : tasks) CheckHope(*task, Clock::now() - start);
    for (DeadlockWatch& watch : watches) watch.Look(tasks);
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

}  // namespace

void Abandon(std::span<Task* const> tasks) noexcept {
  for (Task* task : tasks) {
    std::array<char, 64> reason{};
    std::snprintf(reason.data(), reason.size(), "rank %d was interrupted, or failed, in a call",
                  task->member().NameOf(task->member().rank()));
    task->member().Fail(infinicclRemoteError, reason.data());
  }
  for (Task* task : tasks) task->member().AwaitPeerAccesses();
}

void Drive(std::span<Task*> tasks) {
  for (const Task* task : tasks) {
    if (!task->member().HasFailed()) continue;
    Abandon(tasks);
    task->member().ThrowFailure();
  }
  DriveOn(tasks);
}

void DriveOn(std::span<Task*> tasks) {
  try {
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
    Abandon(tasks);
    throw;
  }
}

}  // namespace infini::cpu
