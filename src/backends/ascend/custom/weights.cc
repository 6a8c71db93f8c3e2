// Weights of 4 or 8 bits. For a product, as many rows at a time become floats as the chip's
// second-level cache can hold. CANN's own such product wants codes and scales in dense tensors of
// their own, which a weight that is packed row by row does not have.

#include <aclrtlaunch_infini_unpack_weights.h>

#include "backends/ascend/custom/launch.h"
#include "backends/ascend/operators/products.h"
#include "ops/args/packed_embedding.h"
#include "ops/args/packed_linear.h"
#include "ops/packed.h"
#include "ops/plain_row.h"

namespace infini::ascend {
namespace {

namespace detail = ops::detail;

constexpr Index kGroup = detail::kPackedGroupSize;

// Evenly spaced codes, and a 16-bit scale for each group.
std::optional<DataType> ScalesOf(const detail::WeightFormat& format) {
  if (format.code.kind != detail::Number::Kind::kInteger) return std::nullopt;
  if (format.code.bits != 4 && format.code.bits != 8) return std::nullopt;
  for (std::size_t term = 0; term < detail::kTermCount; ++term) {
    if (format.terms[term].Exists() != (term == detail::kScale)) return std::nullopt;
  }
  const detail::Shared& scale = format.terms[detail::kScale];
  if (scale.number.bits != 16 || scale.columns != kGroup) return std::nullopt;
  return scale.number.exponent_bits == 8 ? DataType::kBFloat16 : DataType::kFloat16;
}

// Of each 8 columns, 4 are in the low halves of bytes and 4 in the high ones, and the kernel keeps
// the halves apart. This is a dense matrix in that order, as `[rows, words, 2, 4]` in the usual
// one.
Tensor InColumnOrder(const Tensor& by_halves) {
  return rt::Transpose(Reshape(by_halves, {Extent(by_halves, 0), 2, Extent(by_halves, 1) / 8, 4}),
                       1, 2);
}

Tensor ByWords(const Tensor& matrix) {
  return rt::SplitAxis(rt::SplitAxis(matrix, 1, Extent(matrix, 1) / 8, 8), 2, 2, 4);
}

Tensor PaddedLike(Steps& steps, const Tensor& matrix, DataType dtype) {
  return steps.Temp({matrix.size(0), (matrix.size(1) + kGroup - 1) / kGroup * kGroup}, dtype);
}

// The first rows of `packed`, into dense and padded `rows`.
void Unpack(Steps& steps, const detail::WeightFormat& format, const Tensor& packed,
            const Tensor& rows) {
  Start(ASCENDC(unpack_weights), steps.launch(), Extent(rows, 0), packed.data(), rows.data(),
        Extent(rows, 0), Extent(packed, 1), Extent(rows, 1),
        detail::PlainRow(format, rows.size(1)).StartOf(detail::kScale), format.code.bits,
        static_cast<float>(format.code.zero), ElementTypeOf(ScalesOf(format).value()),
        ElementTypeOf(rows.dtype()));
}

void PackedLinear(const ops::PackedLinearArgs& args, Steps& steps) {
  const detail::WeightFormat& format = detail::WeightFormatNamed(args.format);
  Tensor input = args.input;
  if (input.size(1) % kGroup != 0) {
    input = PaddedLike(steps, input, input.dtype());
    steps.Fill(0, input);
    steps.Copy(args.input, Narrow(input, 1, 0, Extent(args.input, 1)));
  }
  if (format.code.bits == 4) {
    // Reordering the inputs spares the weights a shuffle.
    const Tensor by_halves = steps.Temp(input.shape(), input.dtype());
    steps.Copy(ByWords(input), InColumnOrder(by_halves));
    input = by_halves;
  }
  MultiplyByParts(steps, input, args.bias, args.out, [&](Index first, const Tensor& rows) {
    Unpack(steps, format, Narrow(args.packed, 0, first, Extent(rows, 0)), rows);
  });
}

void PackedEmbedding(const ops::PackedEmbeddingArgs& args, Steps& steps) {
  const detail::WeightFormat& format = detail::WeightFormatNamed(args.format);
  const Tensor chosen = steps.Gather(args.packed, steps.Clamp(args.input, Extent(args.packed, 0)));
  Tensor rows = PaddedLike(steps, args.out, args.out.dtype());
  Unpack(steps, format, chosen, rows);
  if (format.code.bits == 4) {
    rows = Reshape(steps.Dense(InColumnOrder(rows)), {Extent(rows, 0), Extent(rows, 1)});
  }
  steps.Copy(Narrow(rows, 1, 0, Extent(args.out, 1)), args.out);
}

template <typename Args>
const char* Declines(const Args& args, const rt::Launch& /*launch*/) {
  return ScalesOf(detail::WeightFormatNamed(args.format)) && args.packed.numel() > 0
             ? nullptr
             : "unpacks only integers of 4 or 8 bits, with one scale for each 32";
}

}  // namespace

Kernels CustomWeightKernels() {
  return {Offer<PackedLinear, Declines<ops::PackedLinearArgs>>(),
          Offer<PackedEmbedding, Declines<ops::PackedEmbeddingArgs>>()};
}

}  // namespace infini::ascend
