// `expert_linear`, as a batch of products whose weights are gathered on the device. An entry is a
// token's choice. Where experts have several entries each, those are sorted into blocks of one
// expert, so that a weight is gathered once for a block.

#include "ops/args/expert_linear.h"

#include <algorithm>
#include <bit>

#include "ops/compositions/forms.h"
#include "ops/compositions/packed.h"

namespace infini::ops::compose {
namespace {

constexpr DataType kInt = DataType::kInt32;
// Sorting takes a table of each expert against each other.
constexpr Index kMostSortedExperts = 2048;

// int32. Rows that only fill a block may be any entry.
struct Blocks {
  // `[blocks]`.
  Tensor experts;
  // `[blocks, rows]`: the entry in each row.
  Tensor entries;
  // `[entries]`: the row of each entry, counted through all blocks.
  Tensor places;
};

// For each of `limits`, how many of `values` are below it. Both are 1-d.
Tensor CountBelow(Composer& c, const Tensor& values, const Tensor& limits) {
  return Select(c.SumByProduct(c.Float(c.Less(values, Unsqueeze(limits, 1)))), 1, 0);
}

// `ids` is flat, and in range. Counts pass through f32.
Blocks SortIntoBlocks(Composer& c, const Tensor& ids, Index experts) {
  const Index count = Count(ids);
  const auto rows = static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(count / experts)));
  const Index blocks = (count + experts * (rows - 1)) / rows;
  const Tensor numbers = c.Iota(0, std::max(count, blocks) + 1);
  const auto first = [&](Index length) { return Narrow(numbers, 0, 0, length); };

  const Tensor order = c.Convert(c.Sort(c.Scale(c.Float(ids), -1)).second, kInt);
  const Tensor ranks = c.Temp(ids.shape());
  c.Scatter(c.Float(first(count)), order, ranks);
  const Tensor bounds = CountBelow(c, ids, first(experts + 1));
  const Tensor starts = Narrow(bounds, 0, 0, experts);
  const Tensor padded = c.Add(c.Sub(Narrow(bounds, 0, 1, experts), starts), c.Constant(rows - 1));
  const Tensor own_blocks =
      c.Float(c.Convert(c.Scale(padded, 1 / static_cast<double>(rows)), kInt));
  const Tensor is_earlier = c.Float(c.Less(first(experts), Unsqueeze(first(experts), 1)));
  const Tensor first_blocks = Select(c.Matmul(is_earlier, Unsqueeze(own_blocks, 1)), 1, 0);
  // From an entry's rank to its row.
  const Tensor shifts =
      c.Convert(c.Sub(c.Scale(first_blocks, static_cast<double>(rows)), starts), kInt);

  const Tensor begun = CountBelow(c, c.Convert(first_blocks, kInt), Narrow(numbers, 0, 1, blocks));
  const Tensor owners = c.Sub(c.Convert(begun, kInt), c.Constant(1, kInt));
  const Tensor first_ranks =
      c.Sub(c.Add(c.Constant(0, kInt), first(blocks), rows), c.Gather(shifts, owners));
  const Tensor entries = c.Gather(order, c.Add(Unsqueeze(first_ranks, 1), c.Iota(0, rows)));
  return {owners, Reshape(entries, {blocks, rows}),
          c.Add(c.Convert(ranks, kInt), c.Gather(shifts, ids))};
}

// f32 `[blocks, rows, N]` from f32 `x [blocks, rows, K]` and each block's expert.
Tensor MultiplyBlocks(Composer& c, const ExpertLinearArgs& args, const Tensor& x,
                      const Tensor& experts) {
  const detail::WeightFormat& format = detail::WeightFormatNamed(args.format);
  const Index width = Extent(args.out, -1);
  const Index depth = Extent(x, 2);
  const Tensor all_rows = AsRows(args.packed);
  const Tensor rows = c.Add(c.Iota(0, width), Unsqueeze(experts, 1), width);
  Tensor products = c.Temp({x.size(0), x.size(1), args.out.size(-1)});
  const Index row_cost = LookUpWidth(all_rows, format, depth);
  ForEachChunk(c, width, row_cost, [&](Index column, Index columns) {
    ForEachChunk(c, Extent(x, 0), columns * row_cost, [&](Index first, Index count) {
      const auto part = [&](const Tensor& all) { return Narrow(all, 0, first, count); };
      const Tensor indices = c.Dense(Narrow(part(rows), 1, column, columns));
      Tensor weights = LookUp(c, Reshape(indices, {Count(indices)}), all_rows, format, depth);
      weights = Reshape(c.Float(weights), {count, columns, depth});
      c.Store(c.Matmul(part(x), Transpose(weights, 1, 2)),
              Narrow(part(products), 2, column, columns));
    });
  });
  return products;
}

// f32 `[entries, N]`.
Tensor Multiply(Composer& c, const ExpertLinearArgs& args, const Tensor& ids) {
  const Index tokens = Extent(args.expert_ids, 0);
  const Index choices = Extent(args.expert_ids, 1);
  const Index experts = Extent(args.packed, 0);
  const Index count = Count(ids);
  const Index depth = Extent(args.input, -1);
  if (depth == 0) {
    Tensor zeros = c.Temp({ids.size(0), args.out.size(-1)});
    c.Fill(0, zeros);
    return zeros;
  }
  const Tensor x = Reshape(c.Temp({ids.size(0), args.input.size(-1)}), {tokens, choices, depth});
  c.Store(args.input.ndim() == 3 ? args.input : Unsqueeze(args.input, 1), x);
  if (count < 2 * experts || experts > kMostSortedExperts) {
    return AsRows(MultiplyBlocks(c, args, Reshape(x, {count, 1, depth}), ids));
  }
  const Blocks blocks = SortIntoBlocks(c, ids, experts);
  const Tensor sorted = Reshape(c.Gather(AsRows(x), blocks.entries),
                                {Extent(blocks.entries, 0), Extent(blocks.entries, 1), depth});
  return c.Gather(AsRows(MultiplyBlocks(c, args, sorted, blocks.experts)), blocks.places);
}

void ExpertLinear(const ExpertLinearArgs& args, Composer& c) {
  if (Count(args.expert_ids) == 0 || Extent(args.packed, 0) == 0) return c.Fill(0, args.out);
  const Tensor ids = c.ClampToRows(args.expert_ids, args.packed);
  Tensor products = Multiply(c, args, ids);
  if (args.bias) products = c.Add(products, c.Float(c.Gather(*args.bias, ids)));
  products = rt::SplitAxis(products, 0, Extent(args.expert_ids, 0), Extent(args.expert_ids, 1));
  const Tensor zero = c.Constant(0);
  const Tensor is_absent = c.Less(args.expert_ids, c.Constant(0, kInt));
  products = c.Where(Unsqueeze(is_absent, 2), zero, products);
  if (!args.weights) return c.Store(products, args.out);
  const Tensor weights = Unsqueeze(c.Where(is_absent, zero, *args.weights), 1);
  c.Store(Select(c.Matmul(weights, products), 1, 0), args.out);
}

const char* Declines(const ExpertLinearArgs& args, const rt::Launch& launch) {
  if (Count(args.expert_ids) > Index{1} << 22 ||
      Extent(args.packed, 1) > INT32_MAX / std::max<Index>(Extent(args.packed, 0), 1)) {
    return "takes at most 2^22 entries in expert_ids, and fewer than 2^31 rows of weights";
  }
  return DeclinesBlocked<ExpertLinearArgs, &ExpertLinearArgs::input>(args, launch);
}

}  // namespace

std::vector<Form> ExpertLinearForms() {
  return {MakeForm<ExpertLinear, kDequantizing | kMatmul | kSort | kIndexCopy, Declines>()};
}

}  // namespace infini::ops::compose
