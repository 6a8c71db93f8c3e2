// The host turns the settings of `sample` into a few numbers for each row and each edited token.
// The logits stay on the device.

#include "ops/args/sample.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/compositions/forms.h"
#include "ops/compositions/ranking.h"
#include "ops/sampling_settings.h"

namespace infini::ops::compose {
namespace {

// The rows of a call that are worked on together. f32 can count their logits exactly.
struct Chunk {
  Index first;
  Index rows;

  Tensor Of(const Tensor& tensor) const { return Narrow(tensor, 0, first, rows); }
};

// `[kFields, N, 1]`: a column for each field of the N records.
template <std::size_t kFields>
Tensor UploadFields(Composer& c, const std::vector<std::array<float, kFields>>& records) {
  std::vector<float> values;
  values.reserve(kFields * records.size());
  for (std::size_t field = 0; field < kFields; ++field) {
    for (const auto& record : records) values.push_back(record[field]);
  }
  return Reshape(c.Upload(values), {kFields, std::ssize(records), 1});
}

Tensor AsColumn(const Tensor& dense) { return Reshape(dense, {Count(dense), 1}); }

SampleArgs WithSettingsOnHost(Composer& c, SampleArgs args) {
  bool copied = false;
  for (std::optional<Tensor>* setting :
       {&args.temperature, &args.top_k, &args.top_p, &args.min_p, &args.seed, &args.position,
        &args.history, &args.prompt_length, &args.repetition_penalty, &args.presence_penalty,
        &args.frequency_penalty, &args.bias_tokens, &args.bias, &args.mask}) {
    if (!*setting || (*setting)->device().type() == Device::Type::kCpu) continue;
    *setting = c.OnHost(**setting);
    copied = true;
  }
  if (copied) sampling::CheckSettings(args);
  return args;
}

// f32, with the bias and the penalties.
Tensor EditedLogits(Composer& c, const SampleArgs& args, Chunk chunk) {
  enum Field : std::uint8_t { kPlace, kBias, kIfNegative, kIfPositive, kPenalty, kFields };
  const Tensor logits = chunk.Of(args.logits);
  std::vector<std::array<float, kFields>> records;
  for (Index row = 0; row < chunk.rows; ++row) {
    for (const sampling::Edit& edit : sampling::EditsOf(args, chunk.first + row)) {
      records.push_back({static_cast<float>(row * Extent(logits, 1) + edit.token), edit.bias,
                         edit.repetition, 1 / edit.repetition, edit.penalty});
    }
  }
  if (records.empty()) return logits.dtype() == DataType::kFloat32 ? logits : c.Float(logits);
  const Tensor edits = UploadFields(c, records);
  Tensor edited = c.Temp(logits.shape());
  c.Store(logits, edited);
  const Tensor places = c.Convert(edits[kPlace], DataType::kInt32);
  const Tensor biased = c.Add(c.Gather(AsColumn(edited), places), edits[kBias]);
  const Tensor factor =
      c.Where(c.Less(biased, c.Constant(0)), edits[kIfNegative], edits[kIfPositive]);
  c.Scatter(c.Sub(c.Mul(biased, factor), edits[kPenalty]), places, AsColumn(edited));
  return edited;
}

// No primitive takes bits apart, so each byte picks its eight terms, 0 or -inf, from a table.
Tensor Masked(Composer& c, const Tensor& logits, const Tensor& mask) {
  std::vector<float> table;
  for (unsigned int byte = 0; byte < 256; ++byte) {
    for (int bit = 0; bit < 8; ++bit) table.push_back((byte >> bit & 1U) != 0 ? 0 : -kInfinity);
  }
  const Index rows = Extent(mask, 0);
  const Index width = Extent(mask, 1);
  std::vector<float> bytes;
  for (Index row = 0; row < rows; ++row) {
    const sampling::HostRow words(mask, row);
    for (Index i = 0; i < 4 * width; ++i) {
      bytes.push_back(static_cast<float>(words.Integer(i / 4) >> (i % 4 * 8) & 0xff));
    }
  }
  const Tensor picks = c.Convert(c.Upload(bytes), DataType::kInt32);
  const Tensor terms = c.Gather(Reshape(c.Upload(table), {256, 8}), picks);
  return c.Add(logits, Narrow(Reshape(terms, {rows, 32 * width}), 1, 0, Extent(logits, 1)));
}

// In the order in which `primitive_draw` takes them.
enum Filter : std::uint8_t { kScale, kTopK, kTopP, kLogMinP, kRandom, kFilters };

// `[kFilters, rows, 1]`, unless every row is greedy.
std::optional<Tensor> UploadFilters(Composer& c, const SampleArgs& args, Chunk chunk) {
  std::vector<std::array<float, kFilters>> records;
  bool all_greedy = true;
  for (Index row = chunk.first; row < chunk.first + chunk.rows; ++row) {
    sampling::Filters filters = sampling::FiltersOf(args, row);
    all_greedy = all_greedy && filters.is_greedy();
    // A share above 1 keeps the tokens too small to change a sum.
    records.push_back({filters.scale, static_cast<float>(filters.top_k),
                       filters.top_p < 1 ? filters.top_p : 2, std::log(filters.min_p),
                       static_cast<float>(1 - filters.random.Uniform())});
  }
  if (all_greedy) return std::nullopt;
  return UploadFields(c, records);
}

// The two ways to draw. Both give int64 `[rows, 1]`.

Tensor DrawByPrimitive(Composer& c, const Tensor& logits, const std::optional<Tensor>& filters) {
  return c.Draw(logits, filters ? std::optional(Select(*filters, 2, 0)) : std::nullopt);
}

Tensor DrawBySorting(Composer& c, const Tensor& strided, const std::optional<Tensor>& filters) {
  const Tensor logits = c.Dense(strided);
  const Tensor lowest = c.Constant(-kInfinity);
  const Tensor best = c.Max(logits);
  const Tensor sound = c.Less(lowest, c.Where(c.Less(best, c.Constant(kInfinity)), best, lowest));
  const Tensor no_token = c.Constant(-1, DataType::kInt64);
  if (!filters) return c.Where(sound, c.Argmax(logits), no_token);

  const Tensor zero = c.Constant(0);
  const auto [sorted, tokens] = c.Sort(c.Where(sound, logits, zero));
  const Prefixes prefixes(c, sorted);
  const Tensor scaled = c.Mul(c.Sub(sorted, Narrow(sorted, 1, 0, 1)), (*filters)[kScale]);
  const Tensor below_top_k = c.Less(sorted, prefixes.Last(sorted, (*filters)[kTopK]));
  const Tensor weights = c.Softmax(c.Where(below_top_k, lowest, scaled));
  const Ranking ranking{tokens, c.Cumsum(weights), CountLess(c, zero, weights)};
  const Tensor mass = c.Mul(prefixes.Last(ranking.masses, ranking.possible), (*filters)[kTopP]);
  const Tensor by_top_p = prefixes.Reaching(ranking.masses, mass, ranking.possible);
  const Tensor by_min_p =
      c.Sub(c.Constant(Extent(logits, 1)), CountLess(c, scaled, (*filters)[kLogMinP]));
  const Tensor drawn = prefixes.Draw(ranking, c.Smaller(by_top_p, by_min_p), (*filters)[kRandom]);
  return c.Where(sound, drawn, no_token);
}

void StoreLogprobs(Composer& c, const SampleArgs& args, Chunk chunk, const Tensor& tokens) {
  const Tensor lowest = c.Constant(-kInfinity);
  const Tensor no_token = c.Constant(-1, DataType::kInt64);
  // A failed row becomes -inf, which can be sorted, and whose differences are NaN.
  const Tensor logits = c.Where(c.Less(no_token, tokens), c.Float(chunk.Of(args.logits)), lowest);
  const Tensor best = c.Max(logits);
  const Tensor logprob_of_best = c.Log(c.Max(c.Softmax(logits)));
  const auto logprobs = [&](const Tensor& some) {
    return c.Add(c.Sub(some, best), logprob_of_best);
  };
  if (args.logprobs) {
    std::vector<float> starts(chunk.rows);
    for (Index row = 0; row < chunk.rows; ++row) {
      starts[row] = static_cast<float>(row * Extent(logits, 1));
    }
    const Tensor places = c.Convert(c.Add(c.Upload(starts), c.Float(tokens)), DataType::kInt32);
    c.Store(logprobs(c.Gather(AsColumn(logits), places)), Unsqueeze(chunk.Of(*args.logprobs), 1));
  }
  if (!args.top_tokens || !args.top_logprobs || Count(*args.top_tokens) == 0) return;
  const Index wanted = Extent(*args.top_tokens, 1);
  const auto [sorted, ids] = c.Sort(logits);
  const Tensor top = c.Dense(Narrow(sorted, 1, 0, wanted));
  c.Store(c.Where(c.Less(lowest, top), Narrow(ids, 1, 0, wanted), no_token),
          chunk.Of(*args.top_tokens));
  c.Store(logprobs(top), chunk.Of(*args.top_logprobs));
}

template <auto kDrawing>
void Sample(const SampleArgs& given, Composer& c) {
  const SampleArgs args = WithSettingsOnHost(c, given);
  const Index rows = Count(args.tokens);
  const Index step = RowsPerChunk(Extent(args.logits, 1));
  for (Index first = 0; first < rows; first += step) {
    const Composer::Scope scope(c);
    const Chunk chunk{first, std::min(step, rows - first)};
    Tensor logits = EditedLogits(c, args, chunk);
    if (args.mask) logits = Masked(c, logits, chunk.Of(*args.mask));
    const Tensor tokens = kDrawing(c, logits, UploadFilters(c, args, chunk));
    c.Store(tokens, Unsqueeze(chunk.Of(args.tokens), 1));
    if (args.logprobs || args.top_tokens) StoreLogprobs(c, args, chunk, tokens);
  }
}

const char* Declines(const SampleArgs& args, const rt::Launch& launch) {
  return DeclinesDrawing(args.logits, launch);
}

}  // namespace

std::vector<Form> SampleForms() {
  constexpr Primitives kShared =
      kGathering | kIndexCopy | kAdd | kMul | kSoftmax | kMax | kLog | kSort;
  return {MakeForm<Sample<DrawByPrimitive>, kShared | kDraw, Declines>(),
          MakeForm<Sample<DrawBySorting>, kShared | kArgmax | kSum | kCumsum, Declines>()};
}

}  // namespace infini::ops::compose
