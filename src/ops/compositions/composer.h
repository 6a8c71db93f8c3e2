// What compositions are written in: each method queues primitives on the call's stream.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "infini/ops/types.h"
#include "ops/dense.h"
#include "ops/schema.h"
#include "ops/slots.h"
#include "runtime/launch.h"
#include "runtime/views.h"

namespace infini::ops::compose {

using Index = std::int64_t;
using rt::Count;
using rt::Extent;
using rt::IndexAt;
using rt::Narrow;
using rt::Select;
using rt::Transpose;
using rt::Unsqueeze;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Forms whose temporaries would outgrow their arguments work on this many elements at a time.
inline constexpr Index kChunkElements = Index{1} << 22;

// How many rows of `width` elements make a chunk.
Index RowsPerChunk(Index width);

// A set of the bits below.
using Primitives = std::uint32_t;

inline constexpr Primitives kCopy = 1U << 0;
inline constexpr Primitives kFill = 1U << 1;
inline constexpr Primitives kAdd = 1U << 2;
inline constexpr Primitives kMul = 1U << 3;
inline constexpr Primitives kMatmul = 1U << 4;
inline constexpr Primitives kSoftmax = 1U << 5;
inline constexpr Primitives kSilu = 1U << 6;
inline constexpr Primitives kGelu = 1U << 7;
inline constexpr Primitives kRsqrt = 1U << 8;
inline constexpr Primitives kLog = 1U << 9;
inline constexpr Primitives kTanh = 1U << 10;
inline constexpr Primitives kSum = 1U << 11;
inline constexpr Primitives kMax = 1U << 12;
inline constexpr Primitives kCumsum = 1U << 13;
inline constexpr Primitives kSort = 1U << 14;
inline constexpr Primitives kLess = 1U << 15;
inline constexpr Primitives kWhere = 1U << 16;
inline constexpr Primitives kIndexSelect = 1U << 17;
inline constexpr Primitives kIndexCopy = 1U << 18;
inline constexpr Primitives kSigmoid = 1U << 19;
inline constexpr Primitives kArgmax = 1U << 20;
inline constexpr Primitives kDraw = 1U << 21;

// What `Composer::Gather` calls.
inline constexpr Primitives kGathering = kCopy | kFill | kLess | kWhere | kIndexSelect;

// That of the lowest bit.
const detail::Schema& SchemaOf(Primitives primitives);

// Results are dense temporaries, never written again; operands broadcast, and may have any strides.
class Composer {
  struct Place {
    std::size_t block = 0;
    std::size_t used = 0;
  };

 public:
  // The temporaries made during its life are reused after it.
  class Scope {
   public:
    explicit Scope(Composer& composer) : composer_(composer), start_(composer.next_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { composer_.next_ = start_; }

   private:
    Composer& composer_;
    Place start_;
  };

  // It refuses to call a primitive outside `declared`, which other platforms may lack.
  Composer(rt::Launch& launch, Primitives declared) : launch_(launch), declared_(declared) {}

  const Device& device() const { return launch_.device(); }

  Tensor Temp(const Tensor::Shape& shape, DataType dtype = DataType::kFloat32);
  // One element.
  Tensor Constant(Scalar value, DataType dtype = DataType::kFloat32);
  // int32 `first, first + 1, ...`. It takes more calls without `kCumsum`.
  Tensor Iota(Index first, Index count);

  void Fill(Scalar value, const Tensor& out);
  // Converts and broadcasts.
  void Store(const Tensor& value, const Tensor& out);
  // These return `x` itself if it is dense and of that dtype.
  Tensor Convert(const Tensor& x, DataType dtype);
  Tensor Float(const Tensor& x) { return Convert(x, DataType::kFloat32); }
  Tensor Dense(const Tensor& x) { return Convert(x, x.dtype()); }

  // `a + alpha * b`.
  Tensor Add(const Tensor& a, const Tensor& b, Scalar alpha = 1);
  Tensor Sub(const Tensor& a, const Tensor& b) { return Add(a, b, -1); }
  Tensor Mul(const Tensor& a, const Tensor& b);
  Tensor Scale(const Tensor& x, double factor) { return Mul(x, Constant(factor)); }
  // `[..., M, K]` times `[..., K, N]`.
  Tensor Matmul(const Tensor& a, const Tensor& b);

  Tensor Sigmoid(const Tensor& x);
  Tensor Silu(const Tensor& x);
  Tensor Gelu(const Tensor& x, const std::string& approximate);
  Tensor Rsqrt(const Tensor& x);
  Tensor Log(const Tensor& x);
  Tensor Tanh(const Tensor& x);

  // Along the last axis, which `Sum`, `Max` and `Argmax` leave with length 1.
  Tensor Softmax(const Tensor& x);
  Tensor Sum(const Tensor& x);
  // `Sum` by `kMatmul`, which the GPUs have too.
  Tensor SumByProduct(const Tensor& x);
  Tensor Max(const Tensor& x);
  Tensor Argmax(const Tensor& x);
  Tensor Cumsum(const Tensor& x);
  // The values, largest first, and where they were.
  std::pair<Tensor, Tensor> Sort(const Tensor& x);
  // A token of each row, by `primitive_draw`.
  Tensor Draw(const Tensor& logits, const std::optional<Tensor>& filters);

  Tensor Less(const Tensor& a, const Tensor& b);
  Tensor Where(const Tensor& condition, const Tensor& a, const Tensor& b);
  Tensor Smaller(const Tensor& a, const Tensor& b) { return Where(Less(a, b), a, b); }
  // `b` where `a` is NaN.
  Tensor Larger(const Tensor& a, const Tensor& b) { return Where(Less(b, a), a, b); }

  // These move an index that is out of range to the nearest row. The first gives them flat.
  Tensor ClampToRows(const Tensor& index, const Tensor& table);
  Tensor Gather(const Tensor& table, const Tensor& index);
  void Scatter(const Tensor& rows, const Tensor& index, const Tensor& table);

  // For index and length arrays. Waits for the stream unless `x` is on the host already.
  Tensor OnHost(const Tensor& x);
  // A column `[N, 1]`. Waits for the stream unless the values are few.
  Tensor Upload(const std::vector<float>& values);

  // Has the CPU run an operator whose inputs are on the host, and whose one dense output is here.
  template <typename Args>
  void DelegateToHost(Args args, Tensor Args::* output) {
    InvokeOnHost(detail::SchemaNamed(Args::kName), &args, args.*output);
  }

  // Calls an operator that is no primitive, in whichever slot takes it.
  template <typename Args>
  void Delegate(Args args) {
    static const detail::Schema& schema = detail::SchemaNamed(Args::kName);
    Invoke(schema, &args);
  }

 private:
  void Invoke(const detail::Schema& schema, void* args);
  void InvokeOnHost(const detail::Schema& schema, void* args, Tensor& output);
  void Call(Primitives primitive, void* args);
  template <typename Args>
  Tensor Unary(Primitives primitive, const Tensor& x, bool reduces = false, Args args = {});
  template <typename Args>
  Tensor Binary(Primitives primitive, const Tensor& a, const Tensor& b, DataType dtype,
                Args args = {});
  void* Take(std::size_t size);

  rt::Launch& launch_;
  Primitives declared_;
  std::vector<std::span<char>> blocks_;
  Place next_;
  std::vector<std::vector<char>> host_copies_;
};

// Calls `visit(first, count)` for runs of rows, each of which takes `width` temporary elements.
template <typename Visit>
void ForEachChunk(Composer& c, Index rows, Index width, const Visit& visit) {
  const Index step = RowsPerChunk(width);
  for (Index first = 0; first < rows; first += step) {
    const Composer::Scope scope(c);
    visit(first, std::min(step, rows - first));
  }
}

}  // namespace infini::ops::compose
