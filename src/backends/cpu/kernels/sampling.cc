// Top-k is a selection, and top-p is rejection sampling, so nothing is sorted.

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "backends/cpu/kernels/reductions.h"
#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/kernels/simd_math.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/top_k_top_p_sampling_from_logits.h"

namespace infini::cpu {
namespace {

// Logits are padded with -inf to whole blocks, and a draw scans only the block that it falls in.
constexpr Index kBlock = 256;

// SplitMix64, with a stream for each seed, offset and output.
class Random {
 public:
  Random(std::uint64_t seed, std::uint64_t offset, std::uint64_t output)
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

struct Token {
  float logit;
  std::int32_t id;
};

bool RanksAbove(Token a, Token b) {
  return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
}

// Which of the tokens in the vector at `i` rank above `token`.
INFINI_INLINE IntVec LanesAbove(const float* logits, Index i, Token token) {
  const Vec others = Load(logits + i);
  const IntVec earlier = LaneNumbers() < static_cast<int>(token.id - i);
  return (others > token.logit) | ((others == token.logit) & earlier);
}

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

// The probability relative to the best token's. The test keeps +inf logits apart from NaN.
INFINI_INLINE Vec Weight(Vec logit, float largest) {
  return Exp(logit == largest ? Vec{} : logit - largest);
}

// Moves the `k` best logits to the front, in their order, and returns how many are above -inf.
// `tokens` has room for `2k + kLanes`, and gets their ids.
Index KeepBest(float* logits, Index padded_count, Index k, Token* tokens) {
  Index count = 0;
  Token worst{-kInfinity, 0};
  const auto collect = [&](Index i, IntVec chosen) {
    for (unsigned int bits = LaneBits(chosen); bits != 0; bits &= bits - 1) {
      const Index id = i + std::countr_zero(bits);
      tokens[count++] = {logits[id], static_cast<std::int32_t>(id)};
    }
  };
  const auto prune = [&] {
    std::nth_element(tokens, tokens + k - 1, tokens + count, RanksAbove);
    worst = tokens[k - 1];
    count = k;
  };
  for (Index i = 0; i < padded_count; i += kLanes) {
    collect(i, Load(logits + i) > worst.logit);
    if (count >= 2 * k) prune();
  }
  if (count >= k) {
    prune();
    // Pruning shuffled them; a second look finds the same ones in order.
    count = 0;
    for (Index i = 0; i < padded_count; i += kLanes) {
      collect(i, LanesAbove(logits, i, {worst.logit, worst.id + 1}));
    }
  }
  for (Index i = 0; i < count; ++i) logits[i] = tokens[i].logit;
  std::fill(logits + count, logits + RoundUp(count, kBlock), -kInfinity);
  return count;
}

// The tokens that may still be drawn: those ranked above the last one rejected.
class Candidates {
 public:
  Candidates(const float* logits, Index count, float largest, float* weights, float* block_masses)
      : logits_(logits),
        blocks_(CeilDiv(count, kBlock)),
        weights_(weights),
        block_masses_(block_masses) {
    Reweigh([=](Index i) { return Weight(Load(logits + i), largest); });
  }

  double mass() const { return mass_; }

  void KeepAbove(Index token) {
    const Token rejected{logits_[token], static_cast<std::int32_t>(token)};
    Reweigh([=, logits = logits_, weights = weights_](Index i) {
      return LanesAbove(logits, i, rejected) ? Load(weights + i) : Vec{};
    });
  }

  Index Draw(double uniform) const {
    double remaining = uniform * mass_;
    const Index block = Pick(block_masses_, blocks_, remaining);
    return block * kBlock + Pick(weights_ + block * kBlock, kBlock, remaining);
  }

 private:
  template <typename NewWeight>
  void Reweigh(NewWeight weight_at) {
    mass_ = 0;
    for (Index block = 0; block < blocks_; ++block) {
      Vec sum{};
      for (Index i = block * kBlock; i < (block + 1) * kBlock; i += kLanes) {
        const Vec weight = weight_at(i);
        Store(weights_ + i, weight);
        sum += weight;
      }
      mass_ += block_masses_[block] = SumOfLanes(sum);
    }
  }

  // Where rounding runs past the end, the last entry with any mass is picked.
  static Index Pick(const float* masses, Index count, double& remaining) {
    Index picked = 0;
    for (Index i = 0; i < count; ++i) {
      if (masses[i] == 0) continue;
      picked = i;
      if (remaining < masses[i]) break;
      remaining -= masses[i];
    }
    return picked;
  }

  const float* logits_;
  Index blocks_;
  float* weights_;
  float* block_masses_;
  double mass_ = 0;
};

double TopP(const Tensor& top_p, Index output) {
  return rt::VisitDataType(top_p.dtype(), [&]<typename T>(T) {
    const T p = static_cast<const T*>(top_p.data())[output * top_p.stride(0)];
    return static_cast<double>(static_cast<std::conditional_t<rt::kIsHalf<T>, float, T>>(p));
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
  const double p = TopP(args.top_p, output);
  const bool has_top_p = p > 0 && p < 1;
  std::optional<double> original_mass;
  Token* kept = nullptr;
  if (k > 0 && k < count) {
    if (has_top_p && args.filter_apply_order == "joint") {
      original_mass =
          SumOver(padded, [=](Index i, auto) { return Weight(Load(logits + i), largest); });
    }
    kept = memory.Take<Token>(2 * k + kLanes);
    count = KeepBest(logits, padded, k, kept);
  }

  Candidates candidates(logits, count, largest, memory.Take<float>(RoundUp(count, kBlock)),
                        memory.Take<float>(CeilDiv(count, kBlock)));
  // A token passes top-p when those above it have less mass than this. If it fails, so do all
  // below it, and a draw from the rest is as fair as the first. About log V rounds are the worst.
  const double limit = p * original_mass.value_or(candidates.mass());
  while (true) {
    const Index token = candidates.Draw(random.Uniform());
    if (has_top_p) candidates.KeepAbove(token);
    if (!has_top_p || candidates.mass() < limit) return kept != nullptr ? kept[token].id : token;
  }
}

void Sample(const ops::TopKTopPSamplingFromLogitsArgs& args, rt::Launch& /*launch*/) {
  const auto fresh_seed = [] {
    std::random_device entropy;
    return std::uint64_t{entropy()} << 32 | entropy();
  };
  const std::uint64_t seed = args.seed ? *args.seed : fresh_seed();
  ParallelFor(Count(args.out), kBlock + Extent(args.logits, 1), [&](Index begin, Index end) {
    for (Index output = begin; output < end; ++output) {
      const Index token = SampleOne(args, output, Random(seed, args.offset.value_or(0), output));
      SetIndexAt(args.out, output, token);
    }
  });
}

const Registration<Sample> kSample;

}  // namespace
}  // namespace infini::cpu
