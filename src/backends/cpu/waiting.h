// Waiting for a condition that another thread makes true: spin briefly, then yield, then sleep.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "backends/cpu/futex.h"

namespace infini::cpu {

// Conditions must be read and written with sequentially consistent atomics.
class Signal {
 public:
  template <typename Condition>
  void Await(const Condition& ready) {
    while (!AwaitBriefly(ready)) Sleep(ready, nullptr);
  }

  // False if the time ran out first.
  template <typename Condition>
  bool AwaitFor(const Condition& ready, std::chrono::nanoseconds patience) {
    if (AwaitBriefly(ready)) return true;
    const auto deadline = Clock::now() + patience;
    while (!ready()) {
      const std::int64_t left = std::chrono::nanoseconds(deadline - Clock::now()).count();
      if (left <= 0) return false;
      const timespec timeout = {.tv_sec = left / std::nano::den, .tv_nsec = left % std::nano::den};
      Sleep(ready, &timeout);
    }
    return true;
  }

  // Call after making the condition true.
  void Notify() {
    if (sleepers_.load() == 0) return;
    epoch_.fetch_add(1);
    FutexWakeAll(epoch_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  template <typename Condition>
  static bool Spin(const Condition& ready) {
    constexpr int kSpins = 32;
    for (int spin = 0; spin < kSpins; ++spin) {
      if (ready()) return true;
      Pause();
    }
    return false;
  }

  // Waits without sleeping for about as long as the gap between two operators of a model. Yielding
  // hands the core over at once where threads outnumber cores.
  template <typename Condition>
  static bool AwaitBriefly(const Condition& ready) {
    if (Spin(ready)) return true;
    // A yield to a thread that never waits loses a whole time slice, where a sleeper would be let
    // back in when woken. After such a loss, this thread goes straight to sleep for a while.
    thread_local Clock::time_point yields_resume;
    auto now = Clock::now();
    const bool yields = now >= yields_resume;
    const auto deadline = now + std::chrono::microseconds(yields ? 300 : 20);
    while (now < deadline) {
      if (yields) sched_yield();
      const auto lost = Clock::now() - now;
      now += lost;
      if (yields && lost > std::chrono::microseconds(700)) {
        yields_resume = now + std::min<Clock::duration>(16 * lost, std::chrono::milliseconds(100));
      }
      if (Spin(ready)) return true;
    }
    return false;
  }

  template <typename Condition>
  void Sleep(const Condition& ready, const timespec* timeout) {
    const std::uint32_t seen = epoch_.load();
    sleepers_.fetch_add(1);
    if (!ready()) FutexWait(epoch_, seen, timeout);
    sleepers_.fetch_sub(1);
  }

  std::atomic<std::uint32_t> epoch_{0};
  std::atomic<int> sleepers_{0};
};

}  // namespace infini::cpu
