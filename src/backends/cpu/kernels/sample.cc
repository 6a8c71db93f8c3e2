#include "ops/args/sample.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "backends/cpu/kernels/argmax_row.h"
#include "backends/cpu/kernels/candidates.h"
#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/thread_pool.h"
#include "ops/sampling_settings.h"

namespace infini::cpu::sampling {
namespace {

using ops::SampleArgs;
using ops::sampling::Edit;
using ops::sampling::Filters;

constexpr Index kNoToken = -1;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// A row's logits in f32, padded to whole blocks.
std::span<float> LoadRow(const Tensor& logits, Index row, float* to) {
  const Index count = Extent(logits, 1);
  Widen(Address(logits, row * logits.stride(0)), logits.dtype(), logits.stride(1), count, to);
  std::fill(to + count, to + RoundUp(count, kBlock), -kInfinity);
  return {to, logits.size(1)};
}

// NaN counts as +inf.
float Largest(std::span<const float> logits) {
  return MaxOver(RoundUp(std::ssize(logits), kBlock), [=](Index i, auto /*lanes*/) {
    return Min(Load(logits.data() + i), Splat(kInfinity));
  });
}

// Adding -inf, unlike storing it, lets a NaN or +inf still fail the row.
void ApplyMask(const Tensor& mask, Index row, std::span<float> logits) {
  const ops::sampling::HostRow words(mask, row);
  const IntVec lane_bits = (IntVec{} + 1) << LaneNumbers();
  for (Index i = 0; i < std::ssize(logits); i += kLanes) {
    const auto bits = static_cast<std::int32_t>(words.Integer(i / 32) >> (i % 32));
    Store(&logits[i], Load(&logits[i]) + ((lane_bits & bits) != 0 ? Vec{} : Splat(-kInfinity)));
  }
}

template <typename T>
Index BestToken(const T* logits, Index count) {
  const Index token = FindLargestFloat(logits, count);
  return std::isfinite(static_cast<float>(logits[token])) ? token : kNoToken;
}

Index DrawToken(std::span<float> logits, Filters filters, LocalMemory& memory) {
  const float largest = Largest(logits);
  if (std::isinf(largest)) return kNoToken;
  Index count = std::ssize(logits);
  Token* kept = nullptr;
  if (filters.top_k < count) {
    const Index padded = RoundUp(count, kBlock);
    kept = memory.Take<Token>(padded);
    count = KeepBest(logits.data(), padded, filters.top_k, Ties::kKept, kept);
  }
  Candidates candidates(logits.data(), count, largest, filters.scale, memory);
  std::optional<double> limit;
  if (filters.top_p < 1) limit = filters.top_p * candidates.mass();
  // Min-p takes nothing from above a token that it keeps, so it may come before top-p's test.
  if (filters.min_p > 0) candidates.KeepAtLeast(filters.min_p);
  const Index token = candidates.Draw(filters.random, limit);
  return kept != nullptr ? kept[token].id : token;
}

Index PickToken(const SampleArgs& args, Index row) {
  LocalMemory memory;
  const Index count = Extent(args.logits, 1);
  const Filters filters = ops::sampling::FiltersOf(args, row);
  const std::vector<Edit> edits = ops::sampling::EditsOf(args, row);
  if (filters.is_greedy() && edits.empty() && !args.mask) {
    return rt::VisitFloat(args.logits.dtype(), [&]<typename T>(T) {
      return BestToken(Rows<T>(args.logits, memory).Read(row), count);
    });
  }
  const std::span logits = LoadRow(args.logits, row, memory.Take<float>(RoundUp(count, kBlock)));
  for (const Edit& edit : edits) logits[edit.token] = edit.Apply(logits[edit.token]);
  if (args.mask) ApplyMask(*args.mask, row, logits);
  return filters.is_greedy() ? BestToken(logits.data(), count) : DrawToken(logits, filters, memory);
}

void SetFloatAt(const Tensor& tensor, Index position, float value) {
  StoreAs(Address(tensor, rt::OffsetOf(tensor, position, Rank(tensor))), value);
}

void WriteLogprobs(const SampleArgs& args, Index row, Index token) {
  LocalMemory memory;
  const Index padded = RoundUp(Extent(args.logits, 1), kBlock);
  const std::span logits = LoadRow(args.logits, row, memory.Take<float>(padded));
  const float largest = token == kNoToken ? kNan : Largest(logits);
  const float log_total = std::log(SumOver(padded, [=](Index i, auto /*lanes*/) {
    return ExpOfSmall(Load(logits.data() + i) - largest);
  }));
  const auto logprob = [=](float logit) { return logit - largest - log_total; };
  if (args.logprobs) {
    SetFloatAt(*args.logprobs, row, token == kNoToken ? kNan : logprob(logits[token]));
  }
  if (!args.top_tokens || !args.top_logprobs || Count(*args.top_tokens) == 0) return;
  const Index wanted = Extent(*args.top_tokens, 1);
  auto* best = memory.Take<Token>(2 * wanted + kLanes);
  const Index found =
      token == kNoToken ? 0 : KeepBest(logits.data(), padded, wanted, Ties::kDropped, best);
  std::sort(best, best + found, RanksAbove);
  std::fill(best + found, best + wanted, Token{-kInfinity, kNoToken});
  for (Index i = 0; i < wanted; ++i) {
    SetIndexAt(*args.top_tokens, row * wanted + i, best[i].id);
    SetFloatAt(*args.top_logprobs, row * wanted + i, logprob(best[i].logit));
  }
}

void Sample(const SampleArgs& args, rt::Launch& /*launch*/) {
  ParallelFor(Count(args.tokens), kBlock + Extent(args.logits, 1), [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const Index token = PickToken(args, row);
      SetIndexAt(args.tokens, row, token);
      if (args.logprobs || args.top_tokens) WriteLogprobs(args, row, token);
    }
  });
}

const Registration<Sample> kSample;

}  // namespace
}  // namespace infini::cpu::sampling
