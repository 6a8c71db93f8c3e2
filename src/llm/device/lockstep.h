#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace infini::llm {

// A barrier for the threads of one process's ranks, which one that fails can break.
class Lockstep {
 public:
  explicit Lockstep(std::size_t threads) : threads_(threads) {}

  // Returns once all have called it. Throws if it is broken.
  void Meet();
  void Break();

 private:
  static constexpr std::uint32_t kBroken = 1;
  static constexpr std::uint32_t kRound = 2;

  std::size_t threads_;
  std::atomic<std::size_t> waiting_ = 0;
  std::atomic<std::uint32_t> state_ = 0;
};

}  // namespace infini::llm
