// `sample`, as aclnn's sort between two kernels of ours. CANN's own sampler rounds the logits and
// top-p to 16 bits, and ignores a top-k above 1024.

#include "ops/args/sample.h"

#include <aclnnop/aclnn_sort.h>
#include <aclrtlaunch_infini_draw.h>
#include <aclrtlaunch_infini_edit_logits.h>

#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "backends/ascend/custom/kernels/sample_records.h"
#include "backends/ascend/custom/launch.h"
#include "backends/ascend/operators/upload.h"
#include "backends/ascend/runtime.h"
#include "ops/sampling_settings.h"

// A logit takes up to 32 bytes of scratch memory.
#ifndef INFINI_ASCEND_CHUNK_LOGITS
#define INFINI_ASCEND_CHUNK_LOGITS (1 << 24)
#endif

namespace infini::ascend {
namespace {

namespace sampling = ops::sampling;
using ops::SampleArgs;

constexpr DataType kFloat = DataType::kFloat32;
constexpr Index kChunkLogits = INFINI_ASCEND_CHUNK_LOGITS;
constexpr Index kLongestRow = Index{1} << 24;

std::int32_t BitsOf(double value) { return std::bit_cast<std::int32_t>(static_cast<float>(value)); }

// The rows' records, then their masks, then their edits.
struct Settings {
  explicit Settings(const SampleArgs& args)
      : rows(Count(args.tokens)),
        mask_width(args.mask ? Extent(*args.mask, 1) : 0),
        edits_start(rows * (kRowWords + mask_width)),
        words(edits_start) {
    for (Index row = 0; row < rows; ++row) {
      Word(row, kRowFirstEdit) = EditCount();
      AddEdits(sampling::EditsOf(args, row));
      Word(row, kRowEndEdit) = EditCount();
      SetFilters(row, sampling::FiltersOf(args, row));
      if (!args.mask) continue;
      const sampling::HostRow mask(*args.mask, row);
      for (Index i = 0; i < mask_width; ++i) {
        words[MaskStart(row) + i] = static_cast<std::int32_t>(mask.Integer(i));
      }
    }
  }

  Index MaskStart(Index row) const { return rows * kRowWords + row * mask_width; }
  std::int32_t EditCount() const {
    return static_cast<std::int32_t>((std::ssize(words) - edits_start) / kEditWords);
  }

  Index rows;
  Index mask_width;
  Index edits_start;
  std::vector<std::int32_t> words;
  bool draws = false;

 private:
  std::int32_t& Word(Index row, Index field) { return words[row * kRowWords + field]; }

  void AddEdits(std::vector<sampling::Edit> edits) {
    std::ranges::sort(edits, {}, &sampling::Edit::token);
    for (const sampling::Edit& edit : edits) {
      std::array<std::int32_t, kEditWords> record{};
      record[kEditToken] = edit.token;
      record[kEditBias] = BitsOf(edit.bias);
      record[kEditRepetition] = BitsOf(edit.repetition);
      record[kEditPenalty] = BitsOf(edit.penalty);
      words.insert(words.end(), record.begin(), record.end());
    }
  }

  void SetFilters(Index row, sampling::Filters filters) {
    draws = draws || !filters.is_greedy();
    Word(row, kRowTopK) = filters.is_greedy() ? 0 : static_cast<std::int32_t>(filters.top_k);
    Word(row, kRowScale) = BitsOf(filters.scale);
    Word(row, kRowTopP) = BitsOf(filters.top_p);
    Word(row, kRowLogMinP) = BitsOf(std::log(filters.min_p));
    Word(row, kRowUniform) = BitsOf(1 - filters.random.Uniform());
    Word(row, kRowLowest) = BitsOf(-HUGE_VAL);
    Word(row, kRowNoNumber) = BitsOf(NAN);
  }
};

// Room for a chunk's rows, best first.
struct Ranking {
  Ranking(Steps& steps, const Tensor::Shape& shape)
      : logits(steps.Temp(shape, kFloat)), ids(steps.Temp(shape, DataType::kInt64)) {}

  void Sort(Steps& steps, const Tensor& rows) const {
    const Index count = Extent(rows, 0);
    steps.Run(ACLNN(Sort), rows, /*stable=*/true, 1, /*descending=*/true,
              Out{Narrow(logits, 0, 0, count)}, Out{Narrow(ids, 0, 0, count)});
  }

  Tensor logits;
  Tensor ids;
};

// An output as the kernel writes it: dense, with 4 bytes an element.
class Result {
 public:
  Result(Steps& steps, const std::optional<Tensor>& out, DataType dtype) : out_(out) {
    if (!out || out->numel() == 0) return;
    dense_ = out->IsContiguous() && out->dtype() == dtype ? *out : steps.Temp(out->shape(), dtype);
  }

  void* Row(Index row) const { return dense_ ? (*dense_)[row].data() : nullptr; }
  void Finish(Steps& steps) const {
    if (dense_ && out_) steps.Copy(*dense_, *out_);
  }

 private:
  std::optional<Tensor> out_;
  std::optional<Tensor> dense_;
};

void Sample(const SampleArgs& args, Steps& steps) {
  const Settings settings(args);
  const Tensor words = Upload(steps, settings.words);
  const Tensor logits = steps.Dense(args.logits, kFloat);
  const Index length = Extent(logits, 1);
  const Index top = args.top_tokens ? Extent(*args.top_tokens, 1) : 0;
  const bool edits = args.mask || settings.EditCount() > 0;
  const Index step = std::clamp<Index>(kChunkLogits / length, 1, settings.rows);
  const Tensor::Shape shape(Integers{step, length});
  const Tensor edited = edits ? steps.Temp(shape, kFloat) : logits;
  std::optional<Ranking> of_edited;
  std::optional<Ranking> of_given;
  if (settings.draws) of_edited.emplace(steps, shape);
  const bool shares_ranking = of_edited && !edits;
  if (top > 0) of_given = shares_ranking ? of_edited : Ranking(steps, shape);
  const std::array results = {
      Result(steps, args.tokens, DataType::kInt32), Result(steps, args.logprobs, kFloat),
      Result(steps, args.top_tokens, DataType::kInt32), Result(steps, args.top_logprobs, kFloat)};

  for (Index first = 0; first < settings.rows; first += step) {
    const Index rows = std::min(step, settings.rows - first);
    const Tensor given = Narrow(logits, 0, first, rows);
    const Tensor own = edits ? Narrow(edited, 0, 0, rows) : given;
    void* records = rt::Address(words, first * kRowWords);
    if (edits) {
      Start(ASCENDC(edit_logits), steps.launch(), Count(given), given.data(), records,
            rt::Address(words, settings.edits_start),
            args.mask ? rt::Address(words, settings.MaskStart(first)) : nullptr, own.data(), rows,
            length);
    }
    if (of_edited) of_edited->Sort(steps, own);
    if (of_given && !shares_ranking) of_given->Sort(steps, given);
    Start(ASCENDC(draw), steps.launch(), rows, own.data(),
          of_edited ? of_edited->logits.data() : nullptr,
          of_edited ? of_edited->ids.data() : nullptr, given.data(),
          of_given ? of_given->logits.data() : nullptr, of_given ? of_given->ids.data() : nullptr,
          records, results[0].Row(first), results[1].Row(first), results[2].Row(first),
          results[3].Row(first), rows, length, top);
  }
  for (const Result& result : results) result.Finish(steps);
}

const char* Declines(const SampleArgs& args, const rt::Launch& launch) {
  for (const std::optional<Tensor>* setting :
       {&args.temperature, &args.top_k, &args.top_p, &args.min_p, &args.seed, &args.position,
        &args.history, &args.prompt_length, &args.repetition_penalty, &args.presence_penalty,
        &args.frequency_penalty, &args.bias_tokens, &args.bias, &args.mask}) {
    if (*setting && (*setting)->device().type() != rt::Device::Type::kCpu) {
      return "takes its settings in CPU tensors";
    }
  }
  if (Extent(args.logits, 1) > kLongestRow) return "takes at most 2^24 logits per row";
  return Runtime().IsCapturing(launch.stream())
             ? "reads its settings on the host, so it cannot be captured in a graph"
             : nullptr;
}

}  // namespace

Kernels CustomSamplingKernels() { return {Offer<Sample, Declines>()}; }

}  // namespace infini::ascend
