// Sampling as a sort, a running sum, and counts of the sums below a threshold.

#include <algorithm>

#include "ops/args/top_k_top_p_sampling_from_logits.h"
#include "ops/compositions/forms.h"
#include "ops/sampling_generator.h"
#include "runtime/dtypes.h"

namespace infini::ops::compose {
namespace {

using Args = TopKTopPSamplingFromLogitsArgs;

// Ranks are counted in f32.
constexpr Index kMostTokens = Index{1} << 24;

// Rows of tokens, best first.
struct Ranking {
  // int64 `[rows, V]`.
  Tensor tokens;
  // `[rows, V]`: the probability of each token and those before it.
  Tensor masses;
  // `[rows, 1]`: how many have a probability above 0.
  Tensor possible;
};

Tensor CountLess(Composer& c, const Tensor& a, const Tensor& b) {
  return c.Sum(c.Float(c.Less(a, b)));
}

Ranking Rank(Composer& c, const Tensor& logits) {
  const Tensor zero = c.Constant(0);
  const Tensor lowest = c.Constant(-kInfinity);
  const auto [sorted, tokens] = c.Sort(c.Larger(c.Float(logits), lowest));
  const Tensor best = c.Dense(Narrow(sorted, 1, 0, 1));
  // The comparison keeps infinite logits from making NaN.
  const Tensor weights = c.Softmax(c.Where(c.Less(sorted, best), c.Sub(sorted, best), zero));
  const Tensor possible = c.Where(c.Less(lowest, best), CountLess(c, zero, weights), c.Constant(1));
  return {tokens, c.Cumsum(weights), possible};
}

// One value per output of a chunk.
struct Filters {
  std::vector<float> k;
  std::vector<float> p;
  // In (0, 1].
  std::vector<float> uniform;
};

Tensor Draw(Composer& c, const Ranking& ranking, const Filters& filters, bool joint) {
  const Index rows = Extent(ranking.masses, 0);
  const Tensor one = c.Constant(1);
  const Tensor before_row =
      c.Add(c.Constant(-1), c.Float(Unsqueeze(c.Iota(0, rows), 1)), Extent(ranking.masses, 1));
  // Of each row, the last of its first `count` entries.
  const auto last_of = [&](const Tensor& table, const Tensor& count) {
    const Tensor places = c.Convert(c.Add(before_row, count), DataType::kInt32);
    return c.Gather(Reshape(table, {Count(table), 1}), places);
  };
  // How many tokens it takes to reach `mass`, but at most `limit`.
  const auto reaching = [&](const Tensor& mass, const Tensor& limit) {
    return c.Smaller(c.Add(CountLess(c, ranking.masses, mass), one), limit);
  };
  Tensor kept = c.Smaller(c.Upload(filters.k), ranking.possible);
  const Tensor total = last_of(ranking.masses, joint ? ranking.possible : kept);
  kept = reaching(c.Mul(total, c.Upload(filters.p)), kept);
  const Tensor kept_mass = last_of(ranking.masses, kept);
  return last_of(ranking.tokens, reaching(c.Mul(kept_mass, c.Upload(filters.uniform)), kept));
}

double RealAt(const Tensor& vector, Index i) {
  const void* element = vector[i].data();
  if (vector.dtype() == DataType::kFloat64) return *static_cast<const double*>(element);
  return rt::VisitFloat(vector.dtype(), [&]<typename T>(T) {
    return static_cast<float>(*static_cast<const T*>(element));
  });
}

void Sample(const Args& args, Composer& c) {
  const Tensor top_k = c.OnHost(args.top_k);
  const Tensor top_p = c.OnHost(args.top_p);
  const Index outputs = Count(args.out);
  const Index vocabulary = Extent(args.logits, 1);
  const Index step = RowsPerChunk(vocabulary);
  // Many draws from a few rows sort each row once.
  std::optional<Ranking> shared;
  if (args.indices && Extent(args.logits, 0) > 0 &&
      Extent(args.logits, 0) <= std::min(step, outputs)) {
    shared = Rank(c, args.logits);
  }
  const auto rank = [&](Index first, Index count) -> Ranking {
    if (!args.indices) return Rank(c, Narrow(args.logits, 0, first, count));
    const Tensor rows = Narrow(*args.indices, 0, first, count);
    if (!shared) return Rank(c, c.Gather(args.logits, rows));
    return {c.Gather(shared->tokens, rows), c.Gather(shared->masses, rows),
            c.Gather(shared->possible, rows)};
  };
  SamplingGenerator generator(args);
  for (Index first = 0; first < outputs; first += step) {
    const Composer::Scope scope(c);
    const Index count = std::min(step, outputs - first);
    Filters filters;
    for (Index output = first; output < first + count; ++output) {
      const Index k = IndexAt(top_k, output);
      const double p = RealAt(top_p, output);
      filters.k.push_back(static_cast<float>(k > 0 ? std::min(k, vocabulary) : vocabulary));
      filters.p.push_back(p > 0 && p < 1 ? static_cast<float>(p) : 2);
      filters.uniform.push_back(generator());
    }
    const Tensor tokens = Draw(c, rank(first, count), filters, args.filter_apply_order == "joint");
    c.Store(Reshape(tokens, {count}), Narrow(args.out, 0, first, count));
  }
}

const char* Declines(const Args& args, const rt::Launch& launch) {
  if (args.logits.dtype() == DataType::kFloat64) return "takes no float64 logits";
  if (Extent(args.logits, 1) > kMostTokens) return "takes at most 2^24 logits per row";
  return DeclinesCapture(launch);
}

}  // namespace

std::vector<Form> SamplingForms() {
  return {
      MakeForm<Sample, kGathering | kAdd | kMul | kSoftmax | kSum | kCumsum | kSort, Declines>()};
}

}  // namespace infini::ops::compose
