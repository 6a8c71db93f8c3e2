// The random numbers of the sampling kernels that draw theirs on the host.
#pragma once

#include <cstdint>
#include <random>

#include "ops/args/top_k_top_p_sampling_from_logits.h"
#include "ops/sampling_random.h"

namespace infini::ops {

class SamplingGenerator {
 public:
  explicit SamplingGenerator(const TopKTopPSamplingFromLogitsArgs& args)
      : engine_(Seeded(args.seed ? *args.seed : sampling::FreshSeed(), args.offset.value_or(0))) {}

  // Uniform in (0, 1].
  float operator()() { return static_cast<float>((engine_() >> 8) + 1) * 0x1p-24F; }

 private:
  static std::mt19937 Seeded(std::uint64_t seed, std::uint64_t offset) {
    std::seed_seq words{seed, seed >> 32, offset, offset >> 32};
    return std::mt19937(words);
  }

  std::mt19937 engine_;
};

}  // namespace infini::ops
