#include <cmath>

#include "ops/checks/expect.h"

namespace infini::ops {

void Check(const AddArgs& args) {
  EXPECT(other).DtypeOf(EXPECT(input));
  EXPECT(out).DtypeOf(EXPECT(input));
  EXPECT(input).BroadcastsTo(EXPECT(out));
  EXPECT(other).BroadcastsTo(EXPECT(out));
  const DataType dtype = args.out.dtype();
  if (!args.alpha.is_integer() && (rt::IsInteger(dtype) || dtype == DataType::kBool)) {
    const double alpha = args.alpha.real();
    Require(alpha == std::trunc(alpha) && std::abs(alpha) < 0x1p63, "alpha", alpha,
            "be a 64-bit whole number for ", dtype);
  }
}

Tensor DescribeOutput(const AddArgs& args) {
  const std::optional<Shape> shape = rt::BroadcastShapes(args.input.shape(), args.other.shape());
  EXPECT(other).That(shape.has_value(), "broadcast with input, ", args.input.shape());
  return Describe(args.input, shape.value_or(Shape()));
}

}  // namespace infini::ops
