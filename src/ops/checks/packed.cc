#include "ops/packed.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <type_traits>

#include "ops/checks/expect.h"
#include "runtime/dtypes.h"
#include "runtime/views.h"

namespace infini::ops {
namespace {

using detail::PackedLayout;

// Plain only if `packed` says so, or if the device has no other.
template <typename Args>
PackedLayout LayoutOf(const Args& args, std::size_t columns) {
  const detail::WeightFormat& format = detail::WeightFormatNamed(args.format);
  EXPECT(packed).Dtype(DataType::kUInt8).Rank(std::is_same_v<Args, ExpertLinearArgs> ? 3 : 2);
  const PackedLayout plain = PackedLayout::Plain(format);
  const PackedLayout blocked = PackedLayout::Blocked(format);
  if (columns == 0) return IsOnHost(args.packed) ? blocked : plain;
  return plain.Fits(args.packed, columns) || !IsOnHost(args.packed) ? plain : blocked;
}

template <typename Args>
void ExpectDense(const Args& args, const PackedLayout& layout) {
  EXPECT(packed).That(args.packed.numel() == 0 || args.packed.IsContiguous(), "be dense");
  const std::size_t alignment = layout.Alignment();
  if (const auto excess = reinterpret_cast<std::uintptr_t>(args.packed.data()) % alignment) {
    FailValue("packed must be aligned to ", alignment, " bytes, but its address is off by ",
              excess);
  }
}

template <typename Args>
void ExpectPacked(const Args& args, std::size_t rows, std::size_t columns) {
  const PackedLayout layout = LayoutOf(args, columns);
  const std::size_t blocks = args.packed.size(-2);
  // With no columns, the bytes do not tell the layouts apart.
  const bool has_rows = blocks == layout.Blocks(rows) || (columns == 0 && blocks == rows);
  const std::size_t bytes = layout.BlockBytes(columns);
  EXPECT(packed).That(has_rows && args.packed.size(-1) == bytes, "have shape [",
                      args.packed.ndim() == 3 ? "experts, " : "", layout.Blocks(rows), ", ", bytes,
                      "], for a weight [", rows, ", ", columns, "] in ", args.format);
  ExpectDense(args, layout);
}

// Only their exponents are kept.
void ExpectPowersOfTwo(const Tensor& scales) {
  rt::VisitFloat(scales.dtype(), [&]<typename T>(T /*tag*/) {
    for (std::int64_t row = 0; row < rt::Extent(scales, 0); ++row) {
      const T* own = static_cast<const T*>(scales.data()) + row * scales.stride(0);
      for (std::int64_t group = 0; group < rt::Extent(scales, 1); ++group) {
        const auto scale = static_cast<float>(own[group * scales.stride(1)]);
        const bool is_power = (std::bit_cast<std::uint32_t>(scale) & 0x807fffffU) == 0;
        if (is_power || scale == 0x1p-127F || std::isnan(scale)) continue;
        FailValue("scales must be powers of two for mxfp4, but one is ", double{scale});
      }
    }
  });
}

void ExpectCodes(const PackWeightArgs& args, const detail::WeightFormat& format) {
  const detail::Shared& scale = format.terms[detail::kScale];
  const Shape shape = {args.weight.size(0), scale.Count(args.weight.size(1))};
  EXPECT(scales).Float().HasShape(shape);
  EXPECT(zero_points)
      .That(!args.zero_points || format.terms[detail::kZeroPoint].Exists(), "be left out for ",
            args.format)
      .Dtype(DataType::kUInt8)
      .HasShape(shape);
  if (scale.number.kind == detail::Number::Kind::kExponent && args.scales &&
      IsOnHost(*args.scales)) {
    ExpectPowersOfTwo(*args.scales);
  }
}

void ExpectBlocks(const PackWeightArgs& args, const detail::WeightFormat& format) {
  const auto block = static_cast<std::int64_t>(format.BlockColumns());
  const std::size_t bytes = detail::DenseRowBytes(format, format.BlockColumns());
  EXPECT(weight).That(args.weight.size(1) % bytes == 0, "have rows of whole blocks of ",
                      args.format, ", which have ", bytes, " bytes");
  const std::int64_t most = static_cast<std::int64_t>(args.weight.size(1) / bytes) * block;
  const std::int64_t least = std::max<std::int64_t>(most - block + 1, 0);
  const std::int64_t columns = args.columns.value_or(most);
  Require(columns >= least && columns <= most, "columns", columns, "be from ", least, " to ", most);
}

}  // namespace

void Check(const PackWeightArgs& args) {
  using detail::Source;
  const auto& [name, source, format] = detail::kWeightFormats[detail::FormatNumber(args.format)];
  // MXFP4 also comes as codes and scales.
  EXPECT(scales).That(!args.scales || source == Source::kCodes || name == "mxfp4",
                      "be left out for ", name);
  if (source == Source::kCodes && !args.scales) {
    FailValue("scales must be given for ", name, ", but there are none");
  }
  if (args.columns) {
    Require(source == Source::kGgufBlocks, "columns", *args.columns, "be left out for ", name);
  }
  if (source == Source::kFloats) {
    EXPECT(weight).Float().Rank(2);
  } else {
    EXPECT(weight).Dtype(DataType::kUInt8).Rank(2);
    (args.scales ? ExpectCodes : ExpectBlocks)(args, format);
  }
  ExpectPacked(args, args.weight.size(0), detail::ColumnsToPack(args));
}

void Check(const SelectColumnsArgs& args) {
  EXPECT(input).Float().RankIn(2, args.expert_ids ? 3 : 2);
  EXPECT(sources).Dtype(DataType::kInt32).Rank(2).That(args.sources.size(0) > 0, "have a row");
  Shape shape = LeadingShape(args.input, 1);
  EXPECT(expert_ids).Dtype(DataType::kInt32).Rank(2);
  if (args.expert_ids) {
    EXPECT(expert_ids)
        .That(std::equal(shape.begin(), shape.end(), args.expert_ids->shape().begin()),
              "start with the leading axes of input, ", shape);
    shape = args.expert_ids->shape();
  }
  shape.push_back(args.sources.size(1));
  EXPECT(out).DtypeOf(EXPECT(input)).HasShape(shape);
}

void Check(const PackedLinearArgs& args) {
  EXPECT(input).Float().Rank(2);
  EXPECT(out).Float().Rank(2).HasShape({args.input.size(0), args.out.size(1)});
  EXPECT(bias).Float().HasShape({args.out.size(1)});
  ExpectPacked(args, args.out.size(1), args.input.size(1));
}

void Check(const PackedEmbeddingArgs& args) {
  EXPECT(input).Indices().Rank(1);
  EXPECT(out).Float().Rank(2).HasShape({args.input.size(0), args.out.size(1)});
  const std::size_t columns = args.out.size(1);
  const PackedLayout layout = LayoutOf(args, columns);
  EXPECT(packed).That(layout.Fits(args.packed, columns), "have blocks of ",
                      layout.BlockBytes(columns), " bytes, for the ", columns,
                      " columns of out in ", args.format);
  ExpectDense(args, layout);
}

void CheckIndices(const PackedEmbeddingArgs& args) {
  const std::size_t block_rows = LayoutOf(args, args.out.size(1)).block_rows;
  std::int64_t rows = 0;
  if (__builtin_mul_overflow(args.packed.size(0), block_rows, &rows)) rows = INT64_MAX;
  EXPECT(input).ValuesIn(0, rows);
}

void Check(const ExpertLinearArgs& args) {
  EXPECT(input).Float().RankIn(2, 3);
  const Shape entries = LeadingShape(args.input, 1);
  EXPECT(expert_ids)
      .Dtype(DataType::kInt32)
      .Rank(2)
      .That(std::equal(entries.begin(), entries.end(), args.expert_ids.shape().begin()),
            "start with the leading axes of input, ", entries)
      .That(Count(args.expert_ids) <= INT32_MAX, "have fewer than 2^31 entries");
  EXPECT(weights).Dtype(DataType::kFloat32).ShapeOf(EXPECT(expert_ids));
  Shape shape = LeadingShape(args.expert_ids, args.weights ? 1 : 0);
  EXPECT(out).Float().Rank(shape.size() + 1);
  shape.push_back(args.out.size(-1));
  EXPECT(out).HasShape(shape);
  ExpectPacked(args, args.out.size(-1), args.input.size(-1));
  EXPECT(packed).That(args.packed.size(0) <= 1 << 20, "have at most 2^20 experts");
  EXPECT(bias).Float().HasShape({args.packed.size(0), args.out.size(-1)});
}

void CheckIndices(const ExpertLinearArgs& args) {
  EXPECT(expert_ids).ValuesIn(INT64_MIN, Extent(args.packed, 0));
}

}  // namespace infini::ops
