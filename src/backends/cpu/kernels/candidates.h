// Drawing from a row of logits. Top-k is a selection, and top-p is rejection sampling, so nothing
// is sorted.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/kernels/simd_math.h"
#include "ops/sampling_random.h"

namespace infini::cpu::sampling {

using ops::sampling::Random;

// Logits are padded with -inf to whole blocks, and a draw scans only the block that it falls in.
inline constexpr Index kBlock = 256;

struct Token {
  float logit;
  std::int32_t id;
};

inline bool RanksAbove(Token a, Token b) {
  return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
}

// Which of the tokens in the vector at `i` rank above `token`.
INFINI_INLINE IntVec LanesAbove(const float* logits, Index i, Token token) {
  const Vec others = Load(logits + i);
  const IntVec earlier = LaneNumbers() < static_cast<int>(token.id - i);
  return (others > token.logit) | ((others == token.logit) & earlier);
}

// The probability relative to the best token's. The test keeps +inf logits apart from NaN.
INFINI_INLINE Vec Weight(Vec logit, float largest, float scale = 1) {
  return Exp(logit == largest ? Vec{} : (logit - largest) * scale);
}

// What becomes of the later tokens that equal the k-th.
enum class Ties : std::uint8_t { kDropped, kKept };

// Moves the `k` best logits to the front, in their order, and returns how many are above -inf.
// `tokens` gets their ids. It has room for `2k + kLanes`, or for the whole row if ties are kept.
inline Index KeepBest(float* logits, Index padded_count, Index k, Ties ties, Token* tokens) {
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
    const Token next{worst.logit, ties == Ties::kKept ? INT32_MAX : worst.id + 1};
    for (Index i = 0; i < padded_count; i += kLanes) collect(i, LanesAbove(logits, i, next));
  }
  for (Index i = 0; i < count; ++i) logits[i] = tokens[i].logit;
  std::fill(logits + count, logits + RoundUp(count, kBlock), -kInfinity);
  return count;
}

// The tokens that may still be drawn: those ranked above the last one rejected.
class Candidates {
 public:
  Candidates(const float* logits, Index count, float largest, float scale, LocalMemory& memory)
      : logits_(logits),
        blocks_(CeilDiv(count, kBlock)),
        weights_(memory.Take<float>(blocks_ * kBlock)),
        block_masses_(memory.Take<float>(blocks_)) {
    Reweigh([=](Index i) { return Weight(Load(logits + i), largest, scale); });
  }

  double mass() const { return mass_; }

  // The best token's weight is 1.
  void KeepAtLeast(float least) {
    Reweigh([=, weights = weights_](Index i) {
      const Vec weight = Load(weights + i);
      return weight >= least ? weight : Vec{};
    });
  }

  // A token passes top-p when those above it have less mass than `limit`. If it fails, so do all
  // below it, and a draw from the rest is as fair as the first. About log V rounds are the worst.
  Index Draw(Random& random, std::optional<double> limit) {
    while (true) {
      const Index token = At(random.Uniform());
      if (limit) KeepAbove(token);
      if (!limit || mass_ < *limit) return token;
    }
  }

 private:
  void KeepAbove(Index token) {
    const Token rejected{logits_[token], static_cast<std::int32_t>(token)};
    Reweigh([=, logits = logits_, weights = weights_](Index i) {
      return LanesAbove(logits, i, rejected) ? Load(weights + i) : Vec{};
    });
  }

  Index At(double uniform) const {
    double remaining = uniform * mass_;
    const Index block = Pick(block_masses_, blocks_, remaining);
    return block * kBlock + Pick(weights_ + block * kBlock, kBlock, remaining);
  }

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

}  // namespace infini::cpu::sampling
