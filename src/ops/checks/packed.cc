#include "ops/packed.h"

#include "ops/checks/expect.h"
#include "ops/primitive_checks.h"

namespace infini::ops {
namespace {

using detail::WeightFormat;

template <typename Args>
WeightFormat FormatOf(const Args& args) {
  constexpr int kLast = static_cast<int>(WeightFormat::kInt4);
  if (args.format < 0 || args.format > kLast) {
    FailValue("format must be from 0 to ", kLast, ", but is ", args.format);
  }
  return static_cast<WeightFormat>(args.format);
}

template <typename Args>
void ExpectPacked(const Args& args, std::size_t rows, std::size_t columns) {
  const auto [blocks, bytes] = detail::PackedShape(rows, columns, FormatOf(args));
  EXPECT(packed)
      .Dtype(DataType::kUInt8)
      .HasShape({blocks, bytes})
      .That(args.packed.numel() == 0 || args.packed.IsContiguous(), "be dense")
      .That(reinterpret_cast<std::uintptr_t>(args.packed.data()) % 4 == 0,
            "start at a multiple of 4 bytes");
}

// With the zeros that fill the last block.
std::int64_t PackedRows(const PrimitivePackedEmbeddingArgs& args) {
  return Extent(args.packed, 0) * static_cast<std::int64_t>(PackedBlockRows(FormatOf(args)));
}

}  // namespace

void Check(const PrimitivePackWeightArgs& args) {
  EXPECT(weight).Float().Rank(2);
  ExpectPacked(args, args.weight.size(0), args.weight.size(1));
}

void Check(const PrimitivePackedLinearArgs& args) {
  EXPECT(input).Float().Rank(2);
  EXPECT(out).Float().Rank(2).HasShape({args.input.size(0), args.out.size(1)});
  EXPECT(bias).Float().HasShape({args.out.size(1)});
  ExpectPacked(args, args.out.size(1), args.input.size(1));
}

void Check(const PrimitivePackedEmbeddingArgs& args) {
  EXPECT(input).Indices().Rank(1);
  EXPECT(out).Float().Rank(2).HasShape({args.input.size(0), args.out.size(1)});
  EXPECT(packed).Rank(2);
  ExpectPacked(args, PackedRows(args), args.out.size(1));
}

void CheckIndices(const PrimitivePackedEmbeddingArgs& args) {
  EXPECT(input).ValuesIn(0, PackedRows(args));
}

}  // namespace infini::ops
