#include "ops/checks/expect.h"

namespace infini::ops {

Tensor DescribeOutput(const GemmArgs& args) {
  EXPECT(a).Float().RankIn(2, 3);
  EXPECT(b).DtypeOf(EXPECT(a)).RankIn(2, 3);
  const std::size_t depth = args.a.size(args.trans_a != 0 ? -2 : -1);
  EXPECT(b).That(args.b.size(args.trans_b != 0 ? -1 : -2) == depth, "have K = ", depth,
                 ", as a does");
  Shape shape = {args.a.size(args.trans_a != 0 ? -1 : -2),
                 args.b.size(args.trans_b != 0 ? -2 : -1)};
  if (args.a.ndim() == 3 || args.b.ndim() == 3) {
    const std::size_t a_batch = args.a.ndim() == 3 ? args.a.size(0) : 1;
    const std::size_t b_batch = args.b.ndim() == 3 ? args.b.size(0) : 1;
    EXPECT(b).That(a_batch == b_batch || a_batch == 1 || b_batch == 1, "have a batch of ", a_batch,
                   ", as a does");
    shape.insert(shape.begin(), a_batch == 1 ? b_batch : a_batch);
  }
  return Describe(args.a, shape);
}

void Check(const GemmArgs& args) {
  EXPECT(y).HasShape(DescribeOutput(args).shape()).DtypeOf(EXPECT(a));
  EXPECT(c).DtypeOf(EXPECT(a)).BroadcastsTo(EXPECT(y));
}

void Check(const LinearArgs& args) {
  EXPECT(input).Float().RankAtLeast(1);
  EXPECT(weight).Float().Rank(2).That(args.weight.size(1) == args.input.size(-1), "have ",
                                      args.input.size(-1), " columns, as input does");
  if (args.input.dtype() != DataType::kFloat32) EXPECT(weight).DtypeOf(EXPECT(input));
  if (args.bias && args.bias->dtype() != args.weight.dtype()) EXPECT(bias).DtypeOf(EXPECT(input));
  EXPECT(bias).HasShape({args.weight.size(0)});
  EXPECT(out)
      .DtypeOf(EXPECT(input))
      .HasShape(WithLastAxis(args.input.shape(), args.weight.size(0)));
}

}  // namespace infini::ops
