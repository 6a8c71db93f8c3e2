#include "ops/quantized.h"

#include "ops/checks/expect.h"
#include "ops/primitive_checks.h"

namespace infini::ops {
namespace {

template <typename Args>
void ExpectPacked(const Args& args, std::size_t rows, std::size_t columns) {
  EXPECT(packed)
      .Dtype(DataType::kUInt8)
      .HasShape(detail::QuantizedShape(rows, columns, static_cast<int>(args.bits)))
      .That(args.packed.numel() == 0 || args.packed.IsContiguous(), "be dense");
  if (reinterpret_cast<std::uintptr_t>(args.packed.data()) % 2 != 0) {
    FailValue("packed must start at an even address, but starts at an odd one");
  }
}

// With the zeros that fill the last block.
std::int64_t PackedRows(const Tensor& packed) {
  return Extent(packed, 0) * static_cast<std::int64_t>(detail::kQuantizedBlockRows);
}

}  // namespace

void Check(const PrimitiveQuantizeArgs& args) {
  EXPECT(weight).Float().Rank(2);
  ExpectPacked(args, args.weight.size(0), args.weight.size(1));
}

void Check(const PrimitiveQuantizedLinearArgs& args) {
  EXPECT(input).Float().Rank(2);
  EXPECT(out).Float().Rank(2).HasShape({args.input.size(0), args.out.size(1)});
  EXPECT(bias).Float().HasShape({args.out.size(1)});
  ExpectPacked(args, args.out.size(1), args.input.size(1));
}

void Check(const PrimitiveQuantizedEmbeddingArgs& args) {
  EXPECT(input).Indices().Rank(1);
  EXPECT(out).Float().Rank(2).HasShape({args.input.size(0), args.out.size(1)});
  EXPECT(packed).Rank(2);
  ExpectPacked(args, PackedRows(args.packed), args.out.size(1));
}

void CheckIndices(const PrimitiveQuantizedEmbeddingArgs& args) {
  EXPECT(input).ValuesIn(0, PackedRows(args.packed));
}

}  // namespace infini::ops
