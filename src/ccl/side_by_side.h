// Runs the parts of a group so that none waits for another's turn.
#pragma once

#include <chrono>
#include <exception>
#include <future>
#include <mutex>
#include <span>
#include <vector>

#include "ccl/transport.h"
#include "runtime/interrupts.h"

namespace infini::ccl {

// Calls `run` for each of `parts`, on a thread of its own. The first failure or an interrupt aborts
// the endpoints of `submissions`, and is thrown once all threads have ended.
template <typename Parts, typename Run>
void RunSideBySide(std::span<const Submission> submissions, const Parts& parts, const Run& run) {
  std::mutex mutex;
  std::exception_ptr first_failure;
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!first_failure) first_failure = std::current_exception();
      for (const Submission& submission : submissions) submission.endpoint->Abort();
    }
  };
  std::vector<std::future<void>> running;
  running.reserve(parts.size());
  attempt([&] {
    for (const auto& part : parts) {
      running.push_back(std::async(std::launch::async, [&] { attempt([&] { run(part); }); }));
    }
    for (const std::future<void>& thread : running) {
      while (thread.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
        rt::CheckForInterrupt();
      }
    }
  });
  running.clear();
  if (first_failure) std::rethrow_exception(first_failure);
}

}  // namespace infini::ccl
