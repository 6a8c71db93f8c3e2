// Ranks as processes. A test that uses them has "Fork" in its name, since not every variant can.
#pragma once

#include <csignal>
#include <cstdio>
#include <list>

#include "group.h"

namespace infini::test {

// Runs `body` in a forked process, whose failed expectations fail the test.
class Child {
 public:
  explicit Child(const std::function<void()>& body) {
    std::fflush(nullptr);
    pid_ = fork();
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ > 0) return;
    alarm(120);
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Until then, a child that has ended is a zombie.
  ~Child() {
    int status = 0;
    EXPECT_EQ(waitpid(pid_, &status, 0), pid_);
    EXPECT_EQ(status, killed_ ? SIGKILL : 0);
  }

  void Kill() { killed_ = kill(pid_, SIGKILL) == 0; }

 private:
  pid_t pid_;
  bool killed_ = false;
};

inline void OnProcesses(int count, const std::function<void(int)>& body) {
  std::list<Child> children;
  for (int index = 0; index < count; ++index) children.emplace_back([&] { body(index); });
}

// Joins a process for each rank, and releases its communicator after `body`.
inline void OnProcessRanks(int ranks, const std::function<void(int, infinicclComm_t)>& body) {
  const infinicclUniqueId id = NewId();
  OnProcesses(ranks, [&](int rank) {
    infinicclComm_t comm = Joined(ranks, id, rank);
    body(rank, comm);
    EXPECT_TRUE(Succeeds(infinicclCommDestroy(comm)));
  });
}

// The same with threads.
inline void OnThreadRanks(int ranks, const std::function<void(int, infinicclComm_t)>& body) {
  const Group group(ranks);
  OnThreads(ranks, [&](int rank) { body(rank, group[rank]); });
}

}  // namespace infini::test
