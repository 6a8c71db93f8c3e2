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

void Check(const MatmulArgs& args) {
  EXPECT(input).Float().RankAtLeast(1);
  EXPECT(other).DtypeOf(EXPECT(input)).RankAtLeast(1);
  const std::size_t depth = args.input.size(-1);
  EXPECT(other).That(args.other.size(args.other.ndim() == 1 ? -1 : -2) == depth, "have K = ", depth,
                     ", as input does");
  Shape shape = BroadcastLeading("other", args.other, 2, LeadingShape(args.input, 2));
  if (args.input.ndim() > 1) shape.push_back(args.input.size(-2));
  if (args.other.ndim() > 1) shape.push_back(args.other.size(-1));
  EXPECT(out).DtypeOf(EXPECT(input)).HasShape(shape);
}

void Check(const CutlassScaledMmArgs& args) {
  EXPECT(a).Dtype(DataType::kInt8).Rank(2);
  EXPECT(b)
      .Dtype(DataType::kInt8)
      .Rank(2)
      .That(args.b.size(0) == args.a.size(1), "have K = ", args.a.size(1), ", as a does");
  const std::size_t rows = args.a.size(0);
  const std::size_t columns = args.b.size(1);
  EXPECT(scale_a).Dtype(DataType::kFloat32).OneElementOr({rows, 1});
  EXPECT(scale_b).Dtype(DataType::kFloat32).OneElementOr({1, columns});
  if (!rt::IsFloat(args.out_dtype)) {
    FailType("out_dtype must be float16, bfloat16 or float32, but is ", args.out_dtype);
  }
  EXPECT(bias).Dtype(args.out_dtype).HasShape({columns});
  EXPECT(out).Dtype(args.out_dtype).HasShape({rows, columns});
}

}  // namespace infini::ops
