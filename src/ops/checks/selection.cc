#include <cmath>

#include "ops/checks/expect.h"
#include "ops/sampling_settings.h"

namespace infini::ops {
namespace {

void RequireNoNan(const Tensor& logits, std::int64_t row) {
  rt::VisitDataType(logits.dtype(), [&]<typename T>(T) {
    const T* values = static_cast<const T*>(logits.data()) + row * logits.stride(0);
    const std::int64_t stride = logits.stride(1);
    for (std::int64_t i = 0, count = Extent(logits, 1); i < count; ++i) {
      if (std::isnan(static_cast<float>(values[i * stride]))) {
        FailValue("logits must hold no NaN under check_nan, but entry [", row, ", ", i, "] is one");
      }
    }
  });
}

void RequireVocabulary(const Expect& logits, const Tensor& tensor) {
  logits.Rank(2).That(tensor.size(1) > 0 && tensor.size(1) <= INT32_MAX,
                      "have 1 to 2^31 - 1 columns");
}

// A matrix with a row for each row of logits.
void RequireRows(const Expect& matrix, const std::optional<Tensor>& tensor, std::size_t rows) {
  matrix.Rank(2).That(!tensor || tensor->size(0) == rows, "have the ", rows, " rows of logits");
}

}  // namespace

void Check(const ArgmaxArgs& args) {
  Shape shape(args.keepdim ? args.input.ndim() : 0, 1);
  if (args.dim) {
    const std::size_t axis = RequireAxis("dim", *args.dim, args.input);
    if (args.input.ndim() > 0) {
      shape = args.input.shape();
      EXPECT(input).That(shape[axis] > 0, "have an element along axis ", axis);
      shape[axis] = 1;
      if (!args.keepdim) shape.erase(shape.begin() + axis);
    }
  } else {
    EXPECT(input).That(args.input.numel() > 0, "have an element");
  }
  EXPECT(out).Dtype(DataType::kInt64).HasShape(shape);
}

void Check(const TopKTopPSamplingFromLogitsArgs& args) {
  RequireVocabulary(EXPECT(logits).FloatOrDouble(), args.logits);
  EXPECT(indices).Indices().Rank(1);
  const Shape batch = {(args.indices ? *args.indices : args.logits).size(0)};
  EXPECT(top_k).Indices().HasShape(batch);
  EXPECT(top_p).FloatOrDouble().HasShape(batch);
  EXPECT(out).Dtype(args.indices ? args.indices->dtype() : DataType::kInt32).HasShape(batch);
  RequireOneOf("filter_apply_order", args.filter_apply_order, {"top_k_first", "joint"});
  RequireNonNegative("offset", static_cast<double>(args.offset.value_or(0)));
}

void CheckIndices(const TopKTopPSamplingFromLogitsArgs& args) {
  EXPECT(indices).ValuesIn(0, Extent(args.logits, 0));
  if (!args.check_nan || !IsOnHost(args.logits)) return;
  for (std::int64_t i = 0; i < Count(args.out); ++i) {
    RequireNoNan(args.logits, args.indices ? IndexAt(*args.indices, i) : i);
  }
}

void Check(const SampleArgs& args) {
  RequireVocabulary(EXPECT(logits).Float(), args.logits);
  const std::size_t rows = args.logits.size(0);
  const std::size_t vocabulary = args.logits.size(1);
  EXPECT(tokens).Indices().HasShape({rows});
  for (const Expect& real :
       {EXPECT(temperature), EXPECT(top_p), EXPECT(min_p), EXPECT(repetition_penalty),
        EXPECT(presence_penalty), EXPECT(frequency_penalty)}) {
    real.FloatOrDouble().Rank(1).OneElementOr({rows});
  }
  for (const Expect& whole :
       {EXPECT(top_k), EXPECT(seed), EXPECT(position), EXPECT(prompt_length)}) {
    whole.Indices().Rank(1).OneElementOr({rows});
  }
  RequireRows(EXPECT(history).Indices(), args.history, rows);
  if (args.repetition_penalty) EXPECT(history).GivenWith(EXPECT(repetition_penalty));
  if (args.presence_penalty) EXPECT(history).GivenWith(EXPECT(presence_penalty));
  if (args.frequency_penalty) EXPECT(history).GivenWith(EXPECT(frequency_penalty));
  RequireRows(EXPECT(bias_tokens).Indices(), args.bias_tokens, rows);
  EXPECT(bias).GivenWith(EXPECT(bias_tokens)).FloatOrDouble().ShapeOf(EXPECT(bias_tokens));
  EXPECT(mask).Dtype(DataType::kInt32).HasShape({rows, (vocabulary + 31) / 32});
  EXPECT(logprobs).Dtype(DataType::kFloat32).HasShape({rows});
  RequireRows(EXPECT(top_tokens).Indices(), args.top_tokens, rows);
  EXPECT(top_tokens)
      .That(!args.top_tokens || args.top_tokens->size(1) <= vocabulary, "have at most the ",
            vocabulary, " columns of logits");
  EXPECT(top_logprobs)
      .GivenWith(EXPECT(top_tokens))
      .Dtype(DataType::kFloat32)
      .ShapeOf(EXPECT(top_tokens));
}

void CheckIndices(const SampleArgs& args) { sampling::CheckSettings(args); }

}  // namespace infini::ops
