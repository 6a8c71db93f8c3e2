#include <cmath>
#include <limits>
#include <utility>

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

void Check(const CatArgs& args) {
  if (args.tensors.empty()) FailValue("tensors must hold a tensor, but is empty");
  EXPECT(out).RankAtLeast(1);
  const std::size_t axis = RequireAxis("dim", args.dim, args.out);
  Shape shape = args.out.shape();
  std::size_t total = 0;
  for (std::size_t i = 0; i < args.tensors.size(); ++i) {
    const Tensor& member = args.tensors[i];
    const std::string name = Concat("tensors[", i, "]");
    Expect(name, member).DtypeOf(EXPECT(out));
    // As in PyTorch, an empty vector joins anything.
    if (member.shape() == Shape{0}) continue;
    Expect(name, member).Rank(shape.size());
    shape[axis] = member.shape()[axis];
    Expect(name, member)
        .That(member.shape() == shape, "have the shape of out, ", args.out.shape(),
              ", but for axis ", axis);
    if (__builtin_add_overflow(total, shape[axis], &total)) total = SIZE_MAX;
  }
  shape[axis] = total;
  EXPECT(out).HasShape(shape);
}

void Check(const FillArgs& args) {
  EXPECT(out).Like(EXPECT(input));
  Expect("value", args.value_tensor).Rank(0);
  rt::VisitDataType(args.out.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      const Scalar value = args.value;
      using Limits = std::numeric_limits<T>;
      const bool negative = value.real() < 0;
      const bool fits = !value.is_integer() ? std::trunc(value.real()) >= Limits::min() &&
                                                  value.real() < std::ldexp(1.0, Limits::digits)
                        : negative ? std::in_range<T>(value.integer())
                                   : std::in_range<T>(static_cast<std::uint64_t>(value.integer()));
      Require(fits, "value", value.real(), "be within the range of ", args.out.dtype());
    }
  });
}

void Check(const TrilArgs& args) { EXPECT(out).Like(EXPECT(input).RankAtLeast(2)); }
void Check(const TriuArgs& args) { EXPECT(out).Like(EXPECT(input).RankAtLeast(2)); }

}  // namespace infini::ops
