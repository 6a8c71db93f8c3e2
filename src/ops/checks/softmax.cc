#include "ops/checks/expect.h"

namespace infini::ops {

void Check(const SoftmaxArgs& args) {
  if (!args.dtype) {
    EXPECT(input).FloatOrDouble();
  } else if (!rt::IsFloat(*args.dtype) && *args.dtype != DataType::kFloat64) {
    FailType("dtype must be float16, bfloat16, float32 or float64, but is ", *args.dtype);
  }
  RequireAxis("dim", args.dim, args.input);
  EXPECT(out).Dtype(args.dtype.value_or(args.input.dtype())).ShapeOf(EXPECT(input));
}

void Check(const ScaledSoftmaxArgs& args) {
  EXPECT(out).Like(EXPECT(input).Float().RankAtLeast(1));
  RequireFinite("scale", args.scale);
}

void Check(const CausalSoftmaxArgs& args) {
  EXPECT(out).Like(EXPECT(input).Float().RankAtLeast(2));
}

}  // namespace infini::ops
