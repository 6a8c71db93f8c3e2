#include <cmath>

#include "ops/checks/expect.h"

namespace infini::ops {

void Check(const CastArgs& args) { EXPECT(out).ShapeOf(EXPECT(input)); }

void Check(const CopyArgs& args) { EXPECT(src).BroadcastsTo(EXPECT(out)); }

Tensor DescribeOutput(const EmbeddingArgs& args) {
  EXPECT(weight).Float().Rank(2);
  Shape shape = args.input.shape();
  shape.push_back(args.weight.size(1));
  return Describe(args.weight, shape);
}

void Check(const EmbeddingArgs& args) {
  EXPECT(input).Indices();
  EXPECT(out).HasShape(DescribeOutput(args).shape()).DtypeOf(EXPECT(weight));
  const std::int64_t rows = Extent(args.weight, 0);
  if (const auto index = args.padding_idx) {
    Require(*index >= -rows && *index < rows, "padding_idx", *index, "be in [", -rows, ", ", rows,
            ")");
  }
  if (args.max_norm) {
    RequireNonNegative("max_norm", *args.max_norm);
    Require(!std::isnan(args.norm_type), "norm_type", args.norm_type, "be a number");
  }
}

void CheckIndices(const EmbeddingArgs& args) { EXPECT(input).ValuesIn(0, Extent(args.weight, 0)); }

}  // namespace infini::ops
