#pragma once

#include <span>
#include <vector>

#include "backends/cpu/collectives/member.h"

namespace infini::cpu {

// A call in progress. It never blocks, so one thread can take several in turns.
class Task {
 public:
  Task(Member& member, const ccl::Call& call) : member_(member), call_(call) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  Member& member() const { return member_; }
  const ccl::Call& call() const { return call_; }
  bool done() const { return done_; }

  // A rank that must act before `Advance` may be called, or -1.
  virtual int Awaited() = 0;
  // All of those.
  virtual std::vector<int> Absent() { return {Awaited()}; }
  virtual void Advance() = 0;

  // The task that waits for this one to finish, on the same lane.
  Task* next = nullptr;

 protected:
  const ccl::Signature& signature() const { return call_.signature; }
  const std::byte* send() const { return static_cast<const std::byte*>(call_.send); }
  std::byte* recv() const { return static_cast<std::byte*>(call_.recv); }

  void Finish() { done_ = true; }

  [[noreturn, gnu::noinline]] void FailToAgree(int rank, const ccl::Signature& call, int other_rank,
                                               const ccl::Signature& other_call) const {
    member_.Fail(infinicclInvalidUsage,
                 Concat("ranks disagree: rank ", rank, " called ", call.ToString(), ", but rank ",
                        other_rank, " called ", other_call.ToString()));
    member_.ThrowFailure();
  }

 private:
  Member& member_;
  const ccl::Call& call_;
  bool done_ = false;
};

// Runs the tasks, and those that follow them, to their ends; it uses up `tasks`. On any failure,
// the groups of all unfinished ones are failed.
void Drive(std::span<Task*> tasks);

// The same for tasks under way, which may finish though their group has failed since.
void DriveOn(std::span<Task*> tasks);

// Fails the groups of tasks that will go no further, and waits until peers leave their buffers.
void Abandon(std::span<Task* const> tasks) noexcept;

// Drives one task. Its first steps, in which most short calls end, need no virtual call.
template <typename Kind>
void DriveAlone(Kind& task) {
  constexpr int kSteps = 16;
  Task* pending = &task;
  if (task.member().HasFailed()) return Drive({&pending, 1});
  try {
    for (int step = 0; step < kSteps; ++step) {
      task.Awaited() < 0 ? task.Advance() : Pause();
      if (task.done()) return;
    }
  } catch (...) {
    Abandon({&pending, 1});
    throw;
  }
  DriveOn({&pending, 1});
}

}  // namespace infini::cpu
