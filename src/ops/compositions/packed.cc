// The operators on packed weights, in the plain layout.

#include "ops/compositions/packed.h"

#include <algorithm>

#include "ops/args/embedding.h"
#include "ops/args/linear.h"
#include "ops/args/pack_weight.h"
#include "ops/args/packed_embedding.h"
#include "ops/args/packed_linear.h"
#include "ops/args/select_columns.h"
#include "ops/compositions/forms.h"

namespace infini::ops::compose {
namespace {

using detail::WeightFormat;
using detail::WeightFormatNamed;

// Roughly how many temporaries of its own size a chunk of quantised weights needs.
constexpr Index kCopiesToDequantize = 8;

// The weight that `packed` holds in a format of floats.
Tensor MatrixOf(const Tensor& packed, const WeightFormat& format) {
  if (format.code == detail::kFloat32Number) return ViewAs(packed, DataType::kFloat32);
  return ViewAs(packed,
                format.code == detail::kFloat16Number ? DataType::kFloat16 : DataType::kBFloat16);
}

void PackWeight(const PackWeightArgs& args, Composer& c) {
  const WeightFormat& format = WeightFormatNamed(args.format);
  if (!format.IsQuantized()) return c.Store(args.weight, MatrixOf(args.packed, format));
  PackWeightArgs on_host = args;
  on_host.weight = c.OnHost(args.weight);
  if (args.scales) on_host.scales = c.OnHost(*args.scales);
  if (args.zero_points) on_host.zero_points = c.OnHost(*args.zero_points);
  c.DelegateToHost(on_host, &PackWeightArgs::packed);
}

const char* DeclinesPacking(const PackWeightArgs& args, const rt::Launch& launch) {
  const WeightFormat& format = WeightFormatNamed(args.format);
  if (!detail::PackedLayout::Plain(format).Fits(args.packed, detail::ColumnsToPack(args))) {
    return kDeclinesBlocked;
  }
  return format.IsQuantized() ? DeclinesCapture(launch) : nullptr;
}

// `linear` for any mix of float dtypes.
void Multiply(Composer& c, const Tensor& input, const Tensor& weight,
              const std::optional<Tensor>& bias, const Tensor& out) {
  const DataType dtype = input.dtype();
  if (out.dtype() == dtype && (weight.dtype() == dtype || dtype == DataType::kFloat32) &&
      (!bias || bias->dtype() == dtype || bias->dtype() == weight.dtype())) {
    return c.Delegate(LinearArgs{input, weight, bias, out});
  }
  const std::optional<Tensor> wide_bias = bias ? std::optional(c.Float(*bias)) : std::nullopt;
  const Index width = std::max(Extent(input, 1), Extent(out, 1));
  ForEachChunk(c, Extent(out, 0), width, [&](Index first, Index count) {
    const Tensor rows = Narrow(out, 0, first, count);
    const Tensor sums = c.Temp(rows.shape());
    c.Delegate(LinearArgs{c.Float(Narrow(input, 0, first, count)), weight, wide_bias, sums});
    c.Store(sums, rows);
  });
}

void PackedLinear(const PackedLinearArgs& args, Composer& c) {
  const WeightFormat& format = WeightFormatNamed(args.format);
  const Index depth = Extent(args.input, 1);
  if (depth == 0) return c.Store(args.bias ? *args.bias : c.Constant(0), args.out);
  if (!format.IsQuantized()) {
    return Multiply(c, args.input, MatrixOf(args.packed, format), args.bias, args.out);
  }
  const Index width = LookUpWidth(args.packed, format, depth);
  ForEachChunk(c, Extent(args.out, 1), width, [&](Index first, Index count) {
    const Tensor rows = Narrow(args.packed, 0, first, count);
    Multiply(c, args.input, Dequantize(c, rows, format, depth),
             args.bias ? std::optional(Narrow(*args.bias, 0, first, count)) : std::nullopt,
             Narrow(args.out, 1, first, count));
  });
}

void PackedEmbedding(const PackedEmbeddingArgs& args, Composer& c) {
  const WeightFormat& format = WeightFormatNamed(args.format);
  if (!format.IsQuantized()) {
    if (const Tensor weight = MatrixOf(args.packed, format); weight.dtype() == args.out.dtype()) {
      return c.Delegate(EmbeddingArgs{.input = args.input, .weight = weight, .out = args.out});
    }
  }
  const Index columns = Extent(args.out, 1);
  const Index width = LookUpWidth(args.packed, format, columns);
  ForEachChunk(c, Extent(args.out, 0), width, [&](Index first, Index count) {
    c.Store(LookUp(c, Narrow(args.input, 0, first, count), args.packed, format, columns),
            Narrow(args.out, 0, first, count));
  });
}

// Each output is one element of the input, which is preceded by a zero.
void SelectColumns(const SelectColumnsArgs& args, Composer& c) {
  constexpr DataType kInt = DataType::kInt32;
  const Index depth = Extent(args.input, -1);
  const Index size = Count(args.input);
  const Tensor elements = c.Temp({args.input.numel() + 1, 1}, args.input.dtype());
  c.Fill(0, elements);
  c.Store(args.input, {Narrow(elements, 0, 1, size).data(), args.input.shape(), elements.dtype(),
                       elements.device()});
  const Tensor zero = c.Constant(0, kInt);
  const Tensor none = c.Constant(-1, kInt);
  const auto within = [&](const Tensor& indices, Index end, const Tensor& value,
                          const Tensor& otherwise) {
    return c.Where(c.Less(indices, zero), otherwise,
                   c.Where(c.Less(indices, c.Constant(end, kInt)), value, otherwise));
  };
  Tensor sources = Narrow(args.sources, 0, 0, 1);
  if (const std::optional<Tensor>& ids = args.expert_ids) {
    sources = rt::SplitAxis(c.Gather(args.sources, *ids), 0, Extent(*ids, 0), Extent(*ids, 1));
    sources = within(Unsqueeze(*ids, 2), Extent(args.sources, 0), sources, none);
  }
  const Index rows = Extent(args.input, 0) * (args.input.ndim() == 3 ? Extent(args.input, 1) : 1);
  Tensor starts = Unsqueeze(c.Add(c.Constant(1, kInt), c.Iota(0, rows), depth), 1);
  if (args.expert_ids) {
    starts = rt::SplitAxis(starts, 0, Extent(args.input, 0), rows / Extent(args.input, 0));
  }
  const Tensor found = c.Gather(elements, within(sources, depth, c.Add(starts, sources), zero));
  c.Store({found.data(), args.out.shape(), found.dtype(), found.device()}, args.out);
}

const char* DeclinesSelection(const SelectColumnsArgs& args, const rt::Launch& /*launch*/) {
  return Count(args.input) < INT32_MAX ? nullptr : "takes an input of fewer than 2^31 elements";
}

}  // namespace

Tensor LookUp(Composer& c, const Tensor& indices, const Tensor& packed, const WeightFormat& format,
              Index columns) {
  if (format.IsQuantized()) {
    const Tensor words = c.Gather(ViewAs(packed, DataType::kInt32), indices);
    const Tensor bytes(words.data(), {words.size(0), packed.size(1)}, packed.dtype(),
                       words.device());
    return Dequantize(c, bytes, format, columns);
  }
  const Tensor weight = MatrixOf(packed, format);
  Tensor rows = c.Temp({indices.size(0), weight.size(1)}, weight.dtype());
  c.Delegate(EmbeddingArgs{.input = indices, .weight = weight, .out = rows});
  return rows;
}

Index LookUpWidth(const Tensor& packed, const WeightFormat& format, Index columns) {
  return format.IsQuantized() ? kCopiesToDequantize * std::max(Extent(packed, 1), columns)
                              : columns;
}

std::vector<Form> PackedForms() {
  return {
      MakeForm<PackWeight, kCopy, DeclinesPacking>(),
      MakeForm<SelectColumns, kGathering | kAdd, DeclinesSelection>(),
      // With these, a platform has `linear` too.
      MakeForm<PackedLinear, kDequantizing | kMatmul,
               DeclinesBlocked<PackedLinearArgs, &PackedLinearArgs::input>>(),
      MakeForm<PackedEmbedding, kDequantizing,
               DeclinesBlocked<PackedEmbeddingArgs, &PackedEmbeddingArgs::out>>(),
  };
}

}  // namespace infini::ops::compose
