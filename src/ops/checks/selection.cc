#include <cmath>

#include "ops/checks/expect.h"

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
  EXPECT(logits).FloatOrDouble().Rank(2).That(
      args.logits.size(1) > 0 && args.logits.size(1) <= INT32_MAX, "have 1 to 2^31 - 1 columns");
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

}  // namespace infini::ops
