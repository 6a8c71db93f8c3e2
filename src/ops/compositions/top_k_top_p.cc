#include <algorithm>

#include "ops/args/top_k_top_p_sampling_from_logits.h"
#include "ops/compositions/forms.h"
#include "ops/compositions/ranking.h"
#include "ops/sampling_generator.h"
#include "ops/sampling_settings.h"

namespace infini::ops::compose {
namespace {

using Args = TopKTopPSamplingFromLogitsArgs;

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
  const Prefixes prefixes(c, ranking.masses);
  Tensor kept = c.Smaller(c.Upload(filters.k), ranking.possible);
  const Tensor total = prefixes.Last(ranking.masses, joint ? ranking.possible : kept);
  kept = prefixes.Reaching(ranking.masses, c.Mul(total, c.Upload(filters.p)), kept);
  return prefixes.Draw(ranking, kept, c.Upload(filters.uniform));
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
      const double p = sampling::HostRow(top_p, output).Real();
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
  return DeclinesDrawing(args.logits, launch);
}

}  // namespace

std::vector<Form> TopKTopPForms() {
  return {
      MakeForm<Sample, kGathering | kAdd | kMul | kSoftmax | kSum | kCumsum | kSort, Declines>()};
}

}  // namespace infini::ops::compose
