// The operators on packed weights, whatever their format.

#include "backends/cpu/kernels/packed.h"

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/pack_weight.h"
#include "ops/args/packed_embedding.h"
#include "ops/args/packed_linear.h"

namespace infini::cpu {

namespace {

using ops::PackedEmbeddingArgs;
using ops::PackedLinearArgs;
using ops::PackWeightArgs;
using ops::detail::WeightFormatNamed;

void PackWeight(const PackWeightArgs& args, rt::Launch& /*launch*/) {
  const WeightFormat& format = WeightFormatNamed(args.format);
  if (format.IsQuantized()) return PackQuantized(args);
  PackFloats(args.weight, format, args.packed);
}

// The composed slot has this kernel quantise for it.
const char* DeclinesPlainFloats(const PackWeightArgs& args, const rt::Launch& launch) {
  if (WeightFormatNamed(args.format).IsQuantized()) return nullptr;
  return DeclinesPlain<PackWeightArgs, &PackWeightArgs::weight>(args, launch);
}

void PackedLinear(const PackedLinearArgs& args, rt::Launch& launch) {
  const PackedProduct product{.input = args.input,
                              .weights = static_cast<const char*>(args.packed.data()),
                              .format = ops::detail::FormatNumber(args.format),
                              .bias = args.bias ? AsFloats(*args.bias, launch) : nullptr,
                              .out = args.out};
  if (kWeightFormats[product.format].format.HasIntegerCodes()) return MultiplyByIntegers(product);
  MultiplyByFloats(product, args.may_round);
}

void PackedEmbedding(const PackedEmbeddingArgs& args, rt::Launch& /*launch*/) {
  const WeightFormat& format = WeightFormatNamed(args.format);
  const auto unpack = format.IsQuantized() ? UnpackQuantized : UnpackFloats;
  const Tensor& out = args.out;
  const Index depth = Extent(out, 1);
  ParallelFor(Extent(out, 0), 4 * depth, [&](Index begin, Index end) {
    LocalMemory memory;
    auto* values = memory.Take<float>(RoundUp(depth, kGroupSize));
    for (Index i = begin; i < end; ++i) {
      unpack(args.packed, format, IndexAt(args.input, i), CeilDiv(depth, kGroupSize), values);
      Narrow(values, depth, Address(out, i * out.stride(0)), out.dtype(), out.stride(1));
    }
  });
}

const Registration<PackWeight, DeclinesPlainFloats> kPackWeight;
const Registration<PackedLinear, DeclinesPlain<PackedLinearArgs, &PackedLinearArgs::input>>
    kPackedLinear;
const Registration<PackedEmbedding, DeclinesPlain<PackedEmbeddingArgs, &PackedEmbeddingArgs::out>>
    kPackedEmbedding;

}  // namespace
}  // namespace infini::cpu
