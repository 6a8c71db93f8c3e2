// Random numbers that depend on nothing but their seed.
#pragma once

#include <cstdint>
#include <random>

namespace infini::ops::sampling {

inline std::uint64_t FreshSeed() {
  std::random_device entropy;
  return std::uint64_t{entropy()} << 32 | entropy();
}

// SplitMix64, with a stream for each seed, offset and output.
class Random {
 public:
  Random(std::uint64_t seed, std::uint64_t offset, std::uint64_t output = 0)
      : state_(Mix(Mix(Mix(seed) + offset) + output)) {}

  // In [0, 1).
  double Uniform() { return static_cast<double>(Mix(state_ += kIncrement) >> 11) * 0x1p-53; }

 private:
  static constexpr std::uint64_t kIncrement = 0x9e3779b97f4a7c15;

  static std::uint64_t Mix(std::uint64_t bits) {
    bits += kIncrement;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  std::uint64_t state_;
};

}  // namespace infini::ops::sampling
