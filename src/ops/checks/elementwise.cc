#include <cmath>

#include "ops/checks/expect.h"

namespace infini::ops {
namespace {

template <typename Args>
void CheckBinary(const Args& args) {
  EXPECT(other).DtypeOf(EXPECT(input));
  EXPECT(out).DtypeOf(EXPECT(input));
  EXPECT(input).BroadcastsTo(EXPECT(out));
  EXPECT(other).BroadcastsTo(EXPECT(out));
}

template <typename Args>
void CheckNumeric(const Args& args) {
  if (args.input.dtype() == DataType::kBool)
    FailType("input must hold numbers, but has dtype bool");
  EXPECT(out).Like(EXPECT(input));
}

}  // namespace

void Check(const AddArgs& args) {
  CheckBinary(args);
  const DataType dtype = args.out.dtype();
  if (!args.alpha.is_integer() && (rt::IsInteger(dtype) || dtype == DataType::kBool)) {
    const double alpha = args.alpha.real();
    Require(alpha == std::trunc(alpha) && std::abs(alpha) < 0x1p63, "alpha", alpha,
            "be a 64-bit whole number for ", dtype);
  }
}

Tensor DescribeOutput(const AddArgs& args) {
  return Describe(args.input, BroadcastLeading("other", args.other, 0, args.input.shape()));
}

void Check(const MulArgs& args) { CheckBinary(args); }
void Check(const AbsArgs& args) { CheckNumeric(args); }
void Check(const ReluArgs& args) { CheckNumeric(args); }
void Check(const SigmoidArgs& args) { EXPECT(out).Like(EXPECT(input).FloatOrDouble()); }
void Check(const SiluArgs& args) { EXPECT(out).Like(EXPECT(input).FloatOrDouble()); }

void Check(const GeluArgs& args) {
  EXPECT(out).Like(EXPECT(input).FloatOrDouble());
  RequireOneOf("approximate", args.approximate, {"none", "tanh"});
}

}  // namespace infini::ops
