// The operators that are matrix products, reduced to what BLAS or the few-rows kernel takes.

#include <algorithm>
#include <optional>

#include "backends/cuda/blas.h"
#include "backends/cuda/kernels/few_rows.h"
#include "backends/cuda/kernels/products.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/registration.h"
#include "ops/args/gemm.h"
#include "ops/args/linear.h"
#include "ops/args/matmul.h"
#include "ops/kernel.h"
#include "runtime/registry.h"
#include "runtime/views.h"

namespace infini::gpu {
namespace {

using rt::Narrow;

// Scratch memory for one operand, reused by each of its parts.
class Staging {
 public:
  explicit Staging(rt::Launch& launch) : launch_(launch) {}

  Tensor Dense(const Tensor::Shape& shape, DataType dtype) {
    const Tensor like(nullptr, shape, dtype);
    if (const std::size_t size = like.numel() * like.element_size(); size > size_) {
      memory_ = launch_.ScratchBytes(size);
      size_ = size;
    }
    return {memory_, shape, dtype, launch_.device()};
  }

  Tensor Copied(const Tensor& from, DataType dtype) {
    Tensor to = Dense(from.shape(), dtype);
    CopyTensor(from, to, launch_);
    return to;
  }

 private:
  rt::Launch& launch_;
  void* memory_ = nullptr;
  std::size_t size_ = 0;
};

bool Suits(const Tensor& matrices, DataType dtype) {
  return matrices.dtype() == dtype && HasBlasLayout(matrices);
}

// With `rank` axes, and length 1 on the batch axes along which it repeats.
Tensor DistinctMatrices(Tensor matrices, Index rank) {
  while (Rank(matrices) < rank) matrices = rt::Unsqueeze(matrices, 0);
  for (Index axis = 0; axis < rank - 2; ++axis) {
    if (matrices.stride(axis) == 0) matrices = Narrow(matrices, axis, 0, 1);
  }
  return matrices;
}

Tensor Part(const Tensor& tensor, Index axis, Index start, Index most) {
  return Narrow(tensor, axis, start, std::min(most, Extent(tensor, axis) - start));
}

// f32 wherever the dtype of the factors would round twice.
DataType ResultDtype(const Product& product) {
  const DataType dtype = product.x.dtype();
  const bool is_uniform =
      product.out.dtype() == dtype && (!product.addend || product.addend->dtype() == dtype);
  const bool is_one_call = Extent(product.x, -1) <= kLargestBlasSize;
  return is_uniform && is_one_call && BlasRoundsTo(dtype) ? dtype : DataType::kFloat32;
}

// The addend is put where the result goes, so that BLAS adds it before its one rounding.
void MultiplyOnBlas(const Product& product, rt::Launch& launch) {
  const Blas blas(launch);
  const Tensor x = DistinctMatrices(product.x, Rank(product.out));
  const Tensor y = DistinctMatrices(product.y, Rank(product.out));
  const Index depth = Extent(x, -1);
  const DataType dtype = x.dtype();
  const DataType result_dtype = ResultDtype(product);
  const Index slab =
      Suits(y, dtype) && !product.write_y ? kLargestBlasSize : SlabRows(Count(y) / Extent(y, -2));
  Staging x_staging(launch);
  Staging y_staging(launch);
  Staging out_staging(launch);
  const auto readable = [&](const Tensor& part, Staging& staging) {
    return Suits(part, dtype) ? part : staging.Copied(part, dtype);
  };
  const auto y_at = [&](Index n, Index k) {
    if (!product.write_y) {
      return readable(Part(Part(y, -2, n, slab), -1, k, kLargestBlasSize), y_staging);
    }
    Tensor rows = y_staging.Dense({std::min<std::size_t>(slab, y.size(0) - n), y.size(1)}, dtype);
    product.write_y(n, rows);
    return rows;
  };
  for (Index m = 0; m < Extent(x, -2); m += kLargestBlasSize) {
    for (Index n = 0; n < Extent(y, -2); n += slab) {
      const auto block = [&](const Tensor& whole) {
        return Part(Part(whole, -2, m, kLargestBlasSize), -1, n, slab);
      };
      const Tensor out = block(product.out);
      const bool is_direct = Suits(out, result_dtype);
      const Tensor result = is_direct ? out : out_staging.Dense(out.shape(), result_dtype);
      if (product.addend) {
        const Tensor addend = block(*product.addend);
        if (addend.data() != result.data()) CopyTensor(addend, result, launch);
      }
      float beta = product.addend ? product.beta : 0;
      for (Index k = 0; k < depth; k += kLargestBlasSize, beta = 1) {
        blas.Multiply(
            readable(Part(Part(x, -2, m, kLargestBlasSize), -1, k, kLargestBlasSize), x_staging),
            y_at(n, k), result, product.alpha, beta);
      }
      if (!is_direct) CopyTensor(result, out, launch);
    }
  }
}

// Vendors differ on a depth of 0, and a column of zeros has the same sums.
void GiveDepth(Product& product, rt::Launch& launch) {
  const std::size_t rows = product.x.size(-2);
  const std::size_t columns = product.y.size(-2);
  const std::size_t size = std::max(rows, columns) * product.x.element_size();
  void* zeros = launch.ScratchBytes(size);
  rt::PlatformRuntime(launch.device().type()).SetAsync(zeros, 0, size, launch.stream());
  product.x = Tensor(zeros, {rows, 1}, product.x.dtype(), launch.device());
  product.y = Tensor(zeros, {columns, 1}, product.x.dtype(), launch.device());
}

// Where every matrix of `x [..., K]` meets one `y [N, K]`, one product reads `y` once.
void MultiplyRows(const Tensor& x, const Tensor& y, const Tensor& out,
                  const std::optional<Tensor>& bias, rt::Launch& launch) {
  const Tensor rows = rt::AsMatrix(x) ? x : Staging(launch).Copied(x, x.dtype());
  const bool is_direct = rt::AsMatrix(out).has_value();
  const Tensor result = is_direct ? out : Staging(launch).Dense(out.shape(), out.dtype());
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a dense tensor is a matrix.
  Multiply({*rt::AsMatrix(rows), y, *rt::AsMatrix(result), bias}, launch);
  if (!is_direct) CopyTensor(result, out, launch);
}

void Gemm(const ops::GemmArgs& args, rt::Launch& launch) {
  const auto beta = static_cast<float>(args.beta);
  Multiply({args.trans_a != 0 ? rt::Transpose(args.a, -2, -1) : args.a,
            args.trans_b != 0 ? args.b : rt::Transpose(args.b, -2, -1), args.y,
            beta != 0 ? args.c : std::nullopt, static_cast<float>(args.alpha), beta},
           launch);
}

void Linear(const ops::LinearArgs& args, rt::Launch& launch) {
  MultiplyRows(args.input, args.weight, args.out, args.bias, launch);
}

void Matmul(const ops::MatmulArgs& args, rt::Launch& launch) {
  Product product{args.input, args.other, args.out, std::nullopt};
  if (args.other.ndim() == 1) {
    product.y = rt::Unsqueeze(args.other, 0);
    product.out = rt::Unsqueeze(args.out, -1);
  } else {
    product.y = rt::Transpose(args.other, -2, -1);
  }
  if (product.y.ndim() == 2) {
    return MultiplyRows(product.x, product.y, product.out, std::nullopt, launch);
  }
  if (args.input.ndim() == 1) {
    product.x = rt::Unsqueeze(product.x, 0);
    product.out = rt::Unsqueeze(product.out, -2);
  }
  Multiply(product, launch);
}

void AddProductKernels(rt::Backend& backend) {
  backend.kernels.insert(backend.kernels.end(), {ops::MakeKernel<Gemm>(), ops::MakeKernel<Linear>(),
                                                 ops::MakeKernel<Matmul>()});
}

const Registration kRegistration(AddProductKernels);

}  // namespace

void Multiply(Product product, rt::Launch& launch) {
  if (product.addend) product.addend = rt::Expand(*product.addend, product.out.shape());
  if (Extent(product.x, -1) == 0) GiveDepth(product, launch);
  if (!product.write_y && HasFewRows(product)) return MultiplyFewRows(product, launch);
  MultiplyOnBlas(product, launch);
}

Index SlabRows(Index row_elements) {
  constexpr Index kSlabElements = Index{1} << 24;
  constexpr Index kFewestRows = 1024;
  return std::max(kFewestRows, kSlabElements / row_elements);
}

}  // namespace infini::gpu
