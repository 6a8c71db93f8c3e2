#include <algorithm>

#include "backends/cpu/kernels/candidates.h"
#include "backends/cpu/kernels/reductions.h"
#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/top_k_top_p_sampling_from_logits.h"
#include "ops/sampling_settings.h"

namespace infini::cpu::sampling {
namespace {

// Loads a row with NaN as -inf, and returns its largest logit.
float LoadLogits(const Tensor& logits, Index row, float* to) {
  const Index count = Extent(logits, 1);
  const Index stride = logits.stride(1);
  const void* from = Address(logits, row * logits.stride(0));
  if (logits.dtype() == DataType::kFloat64) {
    // Only differences matter, and those fit f32 where the logits themselves may not.
    const auto* wide = static_cast<const double*>(from);
    double largest = -kInfinity;
    for (Index i = 0; i < count; ++i) largest = std::max(largest, wide[i * stride]);
    for (Index i = 0; i < count; ++i) {
      const double logit = wide[i * stride];
      to[i] = logit == largest && largest > -kInfinity ? 0 : static_cast<float>(logit - largest);
    }
  } else {
    Widen(from, logits.dtype(), stride, count, to);
  }
  std::fill(to + count, to + RoundUp(count, kBlock), -kInfinity);
  return MaxOver(RoundUp(count, kBlock), [=](Index i, auto /*lanes*/) {
    const Vec logit = Max(Load(to + i), Splat(-kInfinity));
    Store(to + i, logit);
    return logit;
  });
}

Index SampleOne(const ops::TopKTopPSamplingFromLogitsArgs& args, Index output, Random random) {
  LocalMemory memory;
  Index count = Extent(args.logits, 1);
  const Index padded = RoundUp(count, kBlock);
  auto* logits = memory.Take<float>(padded);
  const float largest =
      LoadLogits(args.logits, args.indices ? IndexAt(*args.indices, output) : output, logits);
  if (largest == -kInfinity) return 0;

  const Index k = IndexAt(args.top_k, output);
  const double p = ops::sampling::HostRow(args.top_p, output).Real();
  const bool has_top_p = p > 0 && p < 1;
  std::optional<double> original_mass;
  Token* kept = nullptr;
  if (k > 0 && k < count) {
    if (has_top_p && args.filter_apply_order == "joint") {
      original_mass =
          SumOver(padded, [=](Index i, auto) { return Weight(Load(logits + i), largest); });
    }
    kept = memory.Take<Token>(2 * k + kLanes);
    count = KeepBest(logits, padded, k, Ties::kDropped, kept);
  }

  Candidates candidates(logits, count, largest, 1, memory);
  const double limit = p * original_mass.value_or(candidates.mass());
  const Index token = candidates.Draw(random, has_top_p ? std::optional(limit) : std::nullopt);
  return kept != nullptr ? kept[token].id : token;
}

void Sample(const ops::TopKTopPSamplingFromLogitsArgs& args, rt::Launch& /*launch*/) {
  const std::uint64_t seed = args.seed ? *args.seed : ops::sampling::FreshSeed();
  ParallelFor(Count(args.out), kBlock + Extent(args.logits, 1), [&](Index begin, Index end) {
    for (Index output = begin; output < end; ++output) {
      const Index token = SampleOne(args, output, Random(seed, args.offset.value_or(0), output));
      SetIndexAt(args.out, output, token);
    }
  });
}

const Registration<Sample> kSample;

}  // namespace
}  // namespace infini::cpu::sampling
