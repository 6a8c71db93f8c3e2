// These hold compositions to what backends are promised.

#include "ops/checks/expect.h"
#include "ops/primitive_checks.h"

#define EXPECT_DENSE(name) EXPECT(name).That(args.name.IsContiguous(), "be dense")

namespace infini::ops {
namespace {

template <typename Args>
void CheckRows(const Args& args, bool reduces = false,
               std::initializer_list<DataType> dtypes = {DataType::kFloat32}) {
  const Shape& shape = args.input.shape();
  EXPECT_DENSE(input).Dtype(dtypes).RankAtLeast(1);
  EXPECT(input).That(!reduces || shape.back() > 0, "have a column");
  EXPECT_DENSE(out).DtypeOf(EXPECT(input)).HasShape(reduces ? WithLastAxis(shape, 1) : shape);
}

template <typename Args>
void CheckPair(const Args& args) {
  EXPECT_DENSE(input).BroadcastsTo(EXPECT_DENSE(out));
  EXPECT_DENSE(other).DtypeOf(EXPECT(input)).BroadcastsTo(EXPECT(out));
}

// `picked` has a row of `table` for each index.
template <typename Args>
void CheckPicking(const Args& args, const Tensor& table, const Expect& picked) {
  EXPECT_DENSE(index).Indices().Rank(1);
  EXPECT_DENSE(out).RankAtLeast(1).DtypeOf(EXPECT(input).RankAtLeast(1));
  Shape shape = table.shape();
  shape[0] = args.index.size(0);
  picked.HasShape(shape);
}

}  // namespace

void Check(const PrimitiveRsqrtArgs& args) { CheckRows(args); }
void Check(const PrimitiveLogArgs& args) { CheckRows(args); }
void Check(const PrimitiveTanhArgs& args) { CheckRows(args); }
void Check(const PrimitiveSumArgs& args) { CheckRows(args, true); }
void Check(const PrimitiveMaxArgs& args) { CheckRows(args, true); }

void Check(const PrimitiveCumsumArgs& args) {
  CheckRows(args, false, {DataType::kFloat32, DataType::kInt32});
}

void Check(const PrimitiveSortArgs& args) {
  CheckRows(args);
  EXPECT_DENSE(indices).Dtype(DataType::kInt64).ShapeOf(EXPECT(input));
}

void Check(const PrimitiveLessArgs& args) {
  CheckPair(args);
  EXPECT(input).Dtype({DataType::kFloat32, DataType::kInt32, DataType::kInt64});
  EXPECT(out).Dtype(DataType::kBool);
}

void Check(const PrimitiveWhereArgs& args) {
  CheckPair(args);
  EXPECT_DENSE(condition).Dtype(DataType::kBool).BroadcastsTo(EXPECT(out));
  if (!rt::IsFloat(args.input.dtype())) EXPECT(input).Indices();
  EXPECT(out).DtypeOf(EXPECT(input));
}

void Check(const PrimitiveIndexSelectArgs& args) { CheckPicking(args, args.input, EXPECT(out)); }

void CheckIndices(const PrimitiveIndexSelectArgs& args) {
  EXPECT(index).ValuesIn(0, Extent(args.input, 0));
}

void Check(const PrimitiveIndexCopyArgs& args) {
  CheckPicking(args, args.out, EXPECT_DENSE(input).Float());
}

void CheckIndices(const PrimitiveIndexCopyArgs& args) {
  EXPECT(index).ValuesIn(0, Extent(args.out, 0));
}

void Check(const PrimitiveDrawArgs& args) {
  EXPECT(input).Dtype(DataType::kFloat32).Rank(2).That(args.input.size(1) > 0, "have a column");
  const std::size_t rows = args.input.size(0);
  EXPECT(filters).Dtype(DataType::kFloat32).HasShape({5, rows});
  EXPECT(filters).That(!args.filters || args.filters->IsContiguous(), "be dense");
  EXPECT_DENSE(out).Dtype(DataType::kInt64).HasShape({rows, 1});
}

}  // namespace infini::ops
