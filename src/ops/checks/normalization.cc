#include "ops/checks/expect.h"

namespace infini::ops {

void Check(const RmsNormArgs& args) {
  EXPECT(input).Float().RankAtLeast(1);
  EXPECT(weight).Float().HasShape({args.input.size(-1)});
  RequireNonNegative("eps", args.eps);
  EXPECT(out).Like(EXPECT(input));
}

void Check(const FusedAddRmsNormArgs& args) {
  EXPECT(input).Float().RankAtLeast(1);
  EXPECT(residual).Like(EXPECT(input));
  EXPECT(weight).Float().HasShape({args.input.size(-1)});
  RequireNonNegative("epsilon", args.epsilon);
}

Tensor DescribeOutput(const SiluAndMulArgs& args) {
  EXPECT(input).Float().RankAtLeast(1).That(args.input.size(-1) % 2 == 0, "have an even last axis");
  return Describe(args.input, WithLastAxis(args.input.shape(), args.input.size(-1) / 2));
}

void Check(const SiluAndMulArgs& args) {
  EXPECT(out).HasShape(DescribeOutput(args).shape()).DtypeOf(EXPECT(input));
}

}  // namespace infini::ops
