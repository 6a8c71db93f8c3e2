#include "library.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "standin/array.h"
#include "standin/dot.h"
#include "standin/gpu.h"

namespace standin::blas {
namespace {

using gpu::Require;

constexpr int kNotInitialized = 1;
constexpr int kInvalidValue = 7;
constexpr int kNotSupported = 15;
constexpr int kComputeFloat = 68;
constexpr int kComputeInteger = 72;
constexpr int kDisallowReducedPrecision = 16;

struct Handle {
  Vendor vendor;
  int device;
  void* stream = nullptr;
  bool reduces_in_output_type = vendor == Vendor::kNvidia;
  void* workspace = nullptr;
  size_t workspace_size = 0;
};

Handle& HandleAt(void* handle) {
  Require(handle != nullptr, kNotInitialized, "the handle is null");
  return *static_cast<Handle*>(handle);
}

Type TypeOf(const Operand& operand) {
  switch (operand.type) {
    case 0:
      return Type::kF32;
    case 2:
      return Type::kF16;
    case 3:
      return Type::kI8;
    case 10:
      return Type::kI32;
    case 14:
      return Type::kBF16;
    default:
      throw Refusal(kInvalidValue, "unknown data type");
  }
}

bool IsAligned(const void* address, int64_t bytes) {
  return reinterpret_cast<std::uintptr_t>(address) % bytes == 0;
}

void CheckLayout(const Operand& operand) {
  Require(operand.rows >= 0 && operand.columns >= 0, kInvalidValue, "a size is negative");
  const int64_t stored_rows = operand.transposed ? operand.columns : operand.rows;
  Require(operand.leading >= std::max<int64_t>(1, stored_rows), kInvalidValue,
          "a leading dimension is below the number of rows");
  Require(operand.batch_stride >= 0, kInvalidValue, "a batch stride is negative");
  Require(IsAligned(operand.data, SizeOf(TypeOf(operand))), kInvalidValue, "misaligned matrix");
}

void CheckTypes(Vendor vendor, const Operand& a, const Operand& b, const Operand& c, int compute) {
  const Type type = TypeOf(a);
  Require(a.type == b.type, kNotSupported, "A and B differ in type");
  if (type == Type::kI8) {
    Require(vendor == Vendor::kNvidia && TypeOf(c) == Type::kI32 && compute == kComputeInteger,
            kNotSupported, "int8 needs int32 sums and results");
    for (const Operand& operand : {a, b}) {
      Require(IsAligned(operand.data, 4) && operand.leading % 4 == 0, kNotSupported,
              "int8 matrices must have columns that are aligned to 4 bytes");
    }
    return;
  }
  const bool names_a_data_type = vendor == Vendor::kIluvatar || vendor == Vendor::kHygon;
  Require(IsFloat(type) && (c.type == a.type || TypeOf(c) == Type::kF32) &&
              compute == (names_a_data_type ? 0 : kComputeFloat),
          kNotSupported, "no such combination of types");
  Require(vendor != Vendor::kMoore || TypeOf(c) != Type::kF16, kNotSupported,
          "muBLAS is known to sum f16 in f32 only for an f32 result");
}

// Matrix `index` of a batch, or its transpose. It may be called only inside queued work.
Array MatrixAt(const Operand& operand, int64_t index, int device, bool transpose = false) {
  Array matrix{TypeOf(operand), {operand.rows, operand.columns}, {1, operand.leading}};
  if (operand.transposed != transpose) std::swap(matrix.strides[0], matrix.strides[1]);
  if (transpose) std::swap(matrix.shape[0], matrix.shape[1]);
  if (matrix.count() == 0) return matrix;
  const int64_t size = SizeOf(matrix.type);
  const auto* first = static_cast<const std::byte*>(operand.data);
  matrix.data = AccessAs<std::byte>(first + index * operand.batch_stride * size,
                                    matrix.span() * size, device);
  return matrix;
}

int64_t Dot(const int64_t* a, const int64_t* b, int64_t length) {
  int64_t sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += a[i] * b[i];
  return sum;
}

// Where allowed, K is split in two and the first part is rounded to the type of `c`.
template <typename Number>
void Multiply(const Array& a, const Array& b_transposed, const Array& c, Number alpha, Number beta,
              bool reduces_in_output_type) {
  using blas::Dot;
  using standin::Dot;
  const int64_t columns = c.shape[1];
  const int64_t depth = alpha == 0 ? 0 : a.shape[1];
  const std::vector<Number> x = Read<Number>(a);
  const std::vector<Number> y = Read<Number>(b_transposed);
  const auto accumulate = [&](int64_t begin, int64_t end, Number kept) {
    std::vector<Number> sums = kept == 0 ? std::vector<Number>(c.count()) : Read<Number>(c);
    for (int64_t i = 0, count = c.count(); i < count; ++i) {
      sums[i] = kept * sums[i] + alpha * Dot(x.data() + i / columns * depth + begin,
                                             y.data() + i % columns * depth + begin, end - begin);
    }
    Write(sums, c);
  };
  const int64_t split = reduces_in_output_type ? depth / 2 : depth;
  accumulate(0, split, beta);
  if (split < depth) accumulate(split, depth, 1);
}

template <typename Scalar, typename Number>
void Queue(const Handle& handle, const Operand& a, const Operand& b, const Operand& c,
           const void* alpha_address, const void* beta_address, int batch) {
  const Number alpha = *static_cast<const Scalar*>(alpha_address);
  const Number beta = *static_cast<const Scalar*>(beta_address);
  gpu::Submit(handle.stream, [=] {
    const int device = handle.device;
    if (handle.workspace != nullptr) {
      // Both ends are enough to spoil anything else that was given this memory.
      auto* memory = AccessAs<char>(handle.workspace, handle.workspace_size, device);
      const size_t end = std::min<size_t>(handle.workspace_size, 256);
      std::memset(memory, -1, end);
      std::memset(memory + handle.workspace_size - end, -1, end);
    }
    for (int index = 0; index < batch; ++index) {
      Multiply(MatrixAt(a, index, device), MatrixAt(b, index, device, true),
               MatrixAt(c, index, device), alpha, beta, handle.reduces_in_output_type);
    }
  });
}

}  // namespace

int Create(const char* name, Vendor vendor, void** handle) {
  return Call(name, [&] {
    gpu::NoteAllocation();
    *handle = new Handle{vendor, gpu::CurrentDevice()};
  });
}

int Destroy(const char* name, void* handle) {
  return Call(name, [&] {
    gpu::RequireNoCapture();
    delete &HandleAt(handle);
  });
}

int SetStream(const char* name, void* handle, void* stream) {
  return Call(name, [&] {
    HandleAt(handle).stream = stream;
    HandleAt(handle).workspace = nullptr;
  });
}

int SetMathMode(const char* name, void* handle, int mode) {
  return Call(name, [&] {
    HandleAt(handle).reduces_in_output_type = (mode & kDisallowReducedPrecision) == 0;
  });
}

int SetWorkspace(const char* name, void* handle, void* workspace, size_t size) {
  return Call(name, [&] {
    Require(IsAligned(workspace, 256), kInvalidValue, "the workspace is not aligned to 256 bytes");
    HandleAt(handle).workspace = workspace;
    HandleAt(handle).workspace_size = size;
  });
}

int Gemm(const char* name, void* handle, const Operand& a, const Operand& b, const Operand& c,
         const void* alpha, const void* beta, int batch, int compute) {
  return Call(name, [&] {
    const Handle& state = HandleAt(handle);
    Require(alpha != nullptr && beta != nullptr, kInvalidValue, "alpha or beta is null");
    Require(batch >= 0, kInvalidValue, "the batch count is negative");
    for (const Operand& operand : {a, b, c}) CheckLayout(operand);
    CheckTypes(state.vendor, a, b, c, compute);
    if (state.device != gpu::CurrentDevice() || state.device != gpu::DeviceOfStream(state.stream)) {
      RecordFault("a BLAS handle was used with another device than its own");
    }
    if (batch > 1 && c.batch_stride == 0) RecordFault("the results of a BLAS batch overlap");
    if (state.vendor == Vendor::kNvidia && state.workspace == nullptr &&
        gpu::IsCapturing(state.stream)) {
      RecordFault("without a workspace, cuBLAS adds allocations to a graph");
    }
    if (compute == kComputeInteger) return Queue<int, int64_t>(state, a, b, c, alpha, beta, batch);
    Queue<float, float>(state, a, b, c, alpha, beta, batch);
  });
}

}  // namespace standin::blas
