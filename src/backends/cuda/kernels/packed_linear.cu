#include "backends/cuda/blas.h"
#include "backends/cuda/kernels/packed_rows.h"
#include "backends/cuda/kernels/products.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/registration.h"
#include "ops/args/packed_linear.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

using Args = ops::PackedLinearArgs;

// With more, unpacking them again for every four rows takes longer than once into memory.
constexpr Index kMostRowsUnpackedInPlace = 16;

void PackedLinear(const Args& args, rt::Launch& launch) {
  const Tensor& x = args.input;
  const PackedWeights weights = PackedWeightsOf(args.packed, args.format, Extent(x, 1));
  const Tensor::Shape shape = {args.out.size(1), x.size(1)};
  if (!weights.IsQuantized()) {
    const bool must_widen = x.dtype() != weights.dtype && x.dtype() != DataType::kFloat32;
    return Multiply(
        {must_widen ? Dense(x, launch, DataType::kFloat32) : x,
         Tensor(args.packed.data(), shape, weights.dtype, x.device()), args.out, args.bias},
        launch);
  }
  if (Extent(x, 0) <= kMostRowsUnpackedInPlace || weights.columns == 0) {
    return MultiplyPackedRows({InRuns(x, launch), weights, args.bias, args.out}, launch);
  }
  Product product{x, Tensor(nullptr, shape, x.dtype(), x.device()), args.out, args.bias};
  product.write_y = [&](Index first, const Tensor& to) { Unpack(weights, {first}, to, launch); };
  Multiply(product, launch);
}

const char* Declines(const Args& args, const rt::Launch& /*launch*/) {
  return Extent(args.input, 1) > kLargestBlasSize ? "takes weights of up to 2^30 columns" : nullptr;
}

void AddPackedLinearKernel(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<PackedLinear, Declines>());
}

const Registration kRegistration(AddPackedLinearKernel);

}  // namespace
}  // namespace infini::gpu
