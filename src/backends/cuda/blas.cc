#include "backends/cuda/blas.h"

#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/cuda/device.h"
#include "backends/cuda/vendor.h"
#include "runtime/fail.h"
#include "runtime/registry.h"
#include "runtime/views.h"

#include GPU_BLAS_HEADER

namespace infini::gpu {
namespace {

using rt::DataType;
using rt::Extent;
using Tensor = rt::TensorView;
using Index = std::int64_t;
using Handle = GPU_BLAS(Handle_t);

void CheckBlas(auto status, const char* call) {
  if (status == GPU_BLAS_CONSTANT(STATUS_SUCCESS)) return;
  Fail(status == GPU_BLAS_NO_MEMORY ? Error::Kind::kOutOfMemory : Error::Kind::kRuntime,
       "the BLAS call ", call, " failed with status ", static_cast<int>(status));
}

#define INFINI_BLAS(function, ...) CheckBlas(GPU_BLAS(function)(__VA_ARGS__), #function)

Handle CreateHandle(const rt::Launch& launch) {
  if (rt::PlatformRuntime(kPlatform).IsCapturing(launch.stream())) {
    Fail(Error::Kind::kNotSupported,
         "a BLAS handle cannot be created during graph capture: run the call once beforehand on "
         "this thread");
  }
  Handle handle = nullptr;
  INFINI_BLAS(Create, &handle);
  return handle;
}

// A thread's handles, by device. When it ends they pass to later threads, because destroying one
// synchronises its device, which would spoil a capture elsewhere.
class ThreadHandles {
 public:
  ThreadHandles() = default;
  ThreadHandles(const ThreadHandles&) = delete;
  ThreadHandles& operator=(const ThreadHandles&) = delete;
  ~ThreadHandles() {
    const std::scoped_lock lock(Spares().mutex);
    Spares().handles.merge(own_);
  }

  Handle For(const rt::Launch& launch) {
    const int device = launch.device().index();
    if (const auto found = own_.find(device); found != own_.end()) return found->second;
    {
      const std::scoped_lock lock(Spares().mutex);
      if (auto spare = Spares().handles.extract(device))
        return own_.insert(std::move(spare))->second;
    }
    return own_.emplace(device, CreateHandle(launch))->second;
  }

 private:
  struct Pool {
    std::mutex mutex;
    std::multimap<int, Handle> handles;
  };

  static Pool& Spares() {
    static auto* pool = new Pool;
    return *pool;
  }

  std::multimap<int, Handle> own_;
};

#ifdef GPU_BLAS_IS_CUBLAS
// Left alone, cuBLAS rounds partial sums to 16 bits, and adds allocations to a graph. It forgets
// its workspace whenever it is given a stream.
void Configure(Handle handle, rt::Launch& launch) {
  constexpr std::size_t kAlignment = 256;
  // The sizes that NVIDIA recommends.
  const std::size_t size = FactsOf(launch.device().index()).architecture >= 90 ? 32 << 20 : 4 << 20;
  std::size_t room = size + kAlignment;
  void* workspace = launch.ScratchBytes(room);
  INFINI_BLAS(SetWorkspace, handle, std::align(kAlignment, size, workspace, room), size);
  INFINI_BLAS(SetMathMode, handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}
#endif

// The distance between rows, if the matrix is row-major.
std::optional<int> RowPitch(const Tensor& matrices, Index row_axis, Index column_axis) {
  const Index columns = Extent(matrices, column_axis);
  const Index pitch = Extent(matrices, row_axis) == 1 ? columns : matrices.stride(row_axis);
  const bool has_dense_rows = columns == 1 || matrices.stride(column_axis) == 1;
  if (!has_dense_rows || pitch < columns || pitch > std::numeric_limits<int>::max()) {
    return std::nullopt;
  }
  return static_cast<int>(pitch);
}

auto TypeOf(const Tensor& tensor) {
#ifdef GPU_BLAS_IS_CUBLAS
  if (tensor.dtype() == DataType::kInt8) return CUDA_R_8I;
  if (tensor.dtype() == DataType::kInt32) return CUDA_R_32I;
#endif
  if (tensor.dtype() == DataType::kFloat16) return GPU_BLAS_F16;
  return tensor.dtype() == DataType::kBFloat16 ? GPU_BLAS_BF16 : GPU_BLAS_F32;
}

// A run of matrices, and the strides from each to the next.
struct BatchAxis {
  Index length;
  Index x;
  Index y;
  Index out;
};

// Merged where possible, with the longest last. There is at least one.
std::vector<BatchAxis> BatchAxes(const Tensor& x, const Tensor& y, const Tensor& out) {
  std::vector<BatchAxis> axes = {{1, 0, 0, 0}};
  for (Index axis = rt::Rank(out) - 3; axis >= 0; --axis) {
    const auto step = [&](const Tensor& of) { return Extent(of, axis) == 1 ? 0 : of.stride(axis); };
    const BatchAxis outer{Extent(out, axis), step(x), step(y), step(out)};
    BatchAxis& inner = axes.back();
    if (outer.x == inner.x * inner.length && outer.y == inner.y * inner.length &&
        outer.out == inner.out * inner.length) {
      inner.length *= outer.length;
    } else if (outer.length > 1) {
      axes.push_back(outer);
    }
  }
  std::ranges::sort(axes, {}, &BatchAxis::length);
  return axes;
}

// BLAS reads a row-major matrix as its transpose, so it is asked for `out.T = y @ x.T`. The offsets
// of the first matrices are the strides of `at`.
void MultiplyRun(Handle handle, const Tensor& x, const Tensor& y, const Tensor& out,
                 const BatchAxis& at, const BatchAxis& run, float alpha, float beta) {
  const auto pitch = [](const Tensor& of) {
    return RowPitch(of, -2, -1).value_or(RowPitch(of, -1, -2).value_or(0));
  };
  const auto operation = [](bool transposes) {
    return transposes ? GPU_BLAS_CONSTANT(OP_T) : GPU_BLAS_CONSTANT(OP_N);
  };
  const auto of_y = operation(RowPitch(y, -2, -1).has_value());
  const auto of_x = operation(!RowPitch(x, -2, -1));
  const auto m = static_cast<int>(out.size(-1));
  const auto n = static_cast<int>(out.size(-2));
  const auto k = static_cast<int>(x.size(-1));
  const auto call = [&](const auto& scale, const auto& kept, auto compute) {
    // muBLAS's batched call is reported to be the less reliable.
    if (run.length == 1) {
      return INFINI_BLAS(GemmEx, handle, of_y, of_x, m, n, k, &scale, rt::Address(y, at.y),
                         TypeOf(y), pitch(y), rt::Address(x, at.x), TypeOf(x), pitch(x), &kept,
                         rt::Address(out, at.out), TypeOf(out), pitch(out), compute,
                         GPU_BLAS_ALGORITHM);
    }
    INFINI_BLAS(GemmStridedBatchedEx, handle, of_y, of_x, m, n, k, &scale, rt::Address(y, at.y),
                TypeOf(y), pitch(y), run.y, rt::Address(x, at.x), TypeOf(x), pitch(x), run.x, &kept,
                rt::Address(out, at.out), TypeOf(out), pitch(out), run.out,
                static_cast<int>(run.length), compute, GPU_BLAS_ALGORITHM);
  };
#ifdef GPU_BLAS_IS_CUBLAS
  if (x.dtype() == DataType::kInt8) {
    return call(static_cast<int>(alpha), static_cast<int>(beta), CUBLAS_COMPUTE_32I);
  }
#endif
  call(alpha, beta, GPU_BLAS_COMPUTE_F32);
}

}  // namespace

bool HasBlasLayout(const Tensor& matrices) {
  for (Index axis = 0; axis < rt::Rank(matrices) - 2; ++axis) {
    if (Extent(matrices, axis) > 1 && matrices.stride(axis) < 0) return false;
  }
  return RowPitch(matrices, -2, -1) || RowPitch(matrices, -1, -2);
}

bool BlasMultipliesInt8() {
#ifdef GPU_BLAS_IS_CUBLAS
  return true;
#else
  return false;
#endif
}

bool BlasRoundsTo([[maybe_unused]] DataType dtype) {
#ifdef GPU_BLAS_SUMS_F16_IN_F16
  if (dtype == DataType::kFloat16) return false;
#endif
  return true;
}

Blas::Blas(rt::Launch& launch) {
  thread_local ThreadHandles handles;
  Handle handle = handles.For(launch);
  INFINI_BLAS(SetStream, handle, static_cast<Stream>(launch.stream()));
#ifdef GPU_BLAS_IS_CUBLAS
  Configure(handle, launch);
#endif
  handle_ = handle;
}

void Blas::Multiply(const Tensor& x, const Tensor& y, const Tensor& out, float alpha,
                    float beta) const {
  // NOLINTNEXTLINE(readability-suspicious-call-argument): the transpose is `y @ x.T`.
  if (!RowPitch(out, -2, -1)) return Multiply(y, x, rt::Transpose(out, -2, -1), alpha, beta);
  const std::vector<BatchAxis> axes = BatchAxes(x, y, out);
  const Index count = rt::Count(out) / (Extent(out, -2) * Extent(out, -1));
  for (Index first = 0; first < count;) {
    BatchAxis at{};
    Index rest = first;
    for (auto axis = axes.rbegin(); axis != axes.rend(); rest /= axis->length, ++axis) {
      const Index entry = rest % axis->length;
      at = {0, at.x + entry * axis->x, at.y + entry * axis->y, at.out + entry * axis->out};
    }
    BatchAxis run = axes.back();
    run.length = std::min(run.length - first % run.length, kLargestBlasSize);
    MultiplyRun(static_cast<Handle>(handle_), x, y, out, at, run, alpha, beta);
    first += run.length;
  }
}

}  // namespace infini::gpu
