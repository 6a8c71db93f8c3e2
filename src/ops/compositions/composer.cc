#include "ops/compositions/composer.h"

#include <algorithm>
#include <array>
#include <bit>

#include "ops/args/add.h"
#include "ops/args/argmax.h"
#include "ops/args/copy.h"
#include "ops/args/fill.h"
#include "ops/args/gelu.h"
#include "ops/args/matmul.h"
#include "ops/args/mul.h"
#include "ops/args/sigmoid.h"
#include "ops/args/silu.h"
#include "ops/args/softmax.h"
#include "ops/dispatch.h"
#include "ops/primitive_checks.h"
#include "ops/slots.h"
#include "runtime/registry.h"
#include "runtime/separate_scratch.h"

namespace infini::ops::compose {
namespace {

// In the order of their bits.
constexpr std::array kNames = {
    CopyArgs::kName,
    FillArgs::kName,
    AddArgs::kName,
    MulArgs::kName,
    MatmulArgs::kName,
    SoftmaxArgs::kName,
    SiluArgs::kName,
    GeluArgs::kName,
    PrimitiveRsqrtArgs::kName,
    PrimitiveLogArgs::kName,
    PrimitiveTanhArgs::kName,
    PrimitiveSumArgs::kName,
    PrimitiveMaxArgs::kName,
    PrimitiveCumsumArgs::kName,
    PrimitiveSortArgs::kName,
    PrimitiveLessArgs::kName,
    PrimitiveWhereArgs::kName,
    PrimitiveIndexSelectArgs::kName,
    PrimitiveIndexCopyArgs::kName,
    SigmoidArgs::kName,
    ArgmaxArgs::kName,
    PrimitiveDrawArgs::kName,
};

constexpr std::size_t kAlignment = 64;
// Ascend's kernels may touch this much past the end of a tensor.
constexpr std::size_t kPadding = 32;
// Up to this many values are cheaper to fill one by one than to wait for.
constexpr Index kMostFilled = 16;

Tensor::Shape Broadcast(const Tensor::Shape& a, const Tensor::Shape& b) {
  // The primitive's check reports a mismatch.
  return rt::BroadcastShapes(a, b).value_or(a);
}

}  // namespace

Index RowsPerChunk(Index width) {
  return std::max<Index>(kChunkElements / std::max<Index>(width, 1), 1);
}

const detail::Schema& SchemaOf(Primitives primitives) {
  static const auto schemas = [] {
    std::array<const detail::Schema*, kNames.size()> found{};
    for (std::size_t i = 0; i < found.size(); ++i) found[i] = &detail::SchemaNamed(kNames[i]);
    return found;
  }();
  return *schemas[std::countr_zero(primitives)];
}

void Composer::Call(Primitives primitive, void* args) {
  const detail::Schema& schema = SchemaOf(primitive);
  if ((declared_ & primitive) == 0) {
    Fail(Error::Kind::kRuntime, "the composed slot calls ", schema.name, " without declaring it");
  }
  Invoke(schema, args);
}

void Composer::Invoke(const detail::Schema& schema, void* args) {
  Handle handle;
  handle.set_stream(launch_.stream());
  try {
    detail::Invoke(schema, args, handle, Config(), detail::Mode::kCall);
  } catch (const Error& error) {
    Fail(error.kind(), "the composed slot failed in its step ", error.what());
  }
}

void Composer::InvokeOnHost(const detail::Schema& schema, void* args, Tensor& output) {
  std::vector<char> bytes(output.numel() * output.element_size());
  void* target = output.data();
  output = Tensor(bytes.data(), output.shape(), output.dtype());
  detail::Invoke(schema, args, Handle(), Config(), detail::Mode::kCall);
  rt::DeviceRuntime& runtime = rt::PlatformRuntime(launch_.device().type());
  runtime.CopyAsync(target, bytes.data(), bytes.size(), rt::runtime::kMemcpyHostToDevice,
                    launch_.stream());
  runtime.SynchronizeStream(launch_.stream());
}

void* Composer::Take(std::size_t size) {
  if (rt::SeparatesScratch()) {
    if (next_.used > 0) next_ = {next_.block + 1, 0};
    while (next_.block < blocks_.size() && blocks_[next_.block].size() != size) ++next_.block;
    if (next_.block == blocks_.size()) blocks_.emplace_back(launch_.Scratch<char>(size), size);
    return blocks_[next_.block++].data();
  }
  size = (size + kPadding + kAlignment - 1) / kAlignment * kAlignment;
  std::size_t held = 0;
  for (const std::span<char> block : blocks_) held += block.size();
  while (next_.block < blocks_.size() && blocks_[next_.block].size() - next_.used < size) {
    next_ = {next_.block + 1, 0};
  }
  if (next_.block == blocks_.size()) {
    // Growing by a share of the whole keeps ever larger requests from adding up.
    const std::size_t grown = std::max(size, held / 2);
    blocks_.emplace_back(launch_.Scratch<char>(grown), grown);
  }
  return blocks_[next_.block].data() + std::exchange(next_.used, next_.used + size);
}

Tensor Composer::Temp(const Tensor::Shape& shape, DataType dtype) {
  std::size_t size = rt::ElementSize(dtype);
  for (const std::size_t extent : shape) {
    if (__builtin_mul_overflow(size, extent, &size) || size > PTRDIFF_MAX) {
      Fail(Error::Kind::kOutOfMemory, "cannot allocate a temporary of shape ", shape);
    }
  }
  return {Take(size), shape, dtype, launch_.device()};
}

Tensor Composer::Constant(Scalar value, DataType dtype) {
  Tensor out = Temp({1}, dtype);
  Fill(value, out);
  return out;
}

Tensor Composer::Iota(Index first, Index count) {
  Tensor steps = Temp({static_cast<std::size_t>(count)}, DataType::kInt32);
  if ((declared_ & kCumsum) == 0) {
    Fill(first, steps);
    for (Index done = 1; done < count; done *= 2) {
      const Scope scope(*this);
      const Index more = std::min(done, count - done);
      Store(Add(Narrow(steps, 0, 0, more), Constant(done, DataType::kInt32)),
            Narrow(steps, 0, done, more));
    }
    return steps;
  }
  Fill(1, steps);
  Fill(first, Narrow(steps, 0, 0, std::min<Index>(count, 1)));
  return Cumsum(steps);
}

void Composer::Fill(Scalar value, const Tensor& out) {
  FillArgs args{.input = out, .value = value, .out = out};
  Call(kFill, &args);
}

void Composer::Store(const Tensor& value, const Tensor& out) {
  CopyArgs args{.src = value, .out = out};
  Call(kCopy, &args);
}

Tensor Composer::Convert(const Tensor& x, DataType dtype) {
  if (x.dtype() == dtype && x.IsContiguous()) return {x.data(), x.shape(), dtype, x.device()};
  Tensor out = Temp(x.shape(), dtype);
  Store(x, out);
  return out;
}

template <typename Args>
Tensor Composer::Unary(Primitives primitive, const Tensor& x, bool reduces, Args args) {
  Tensor::Shape shape = x.shape();
  if (reduces) shape.back() = 1;
  args.input = Dense(x);
  args.out = Temp(shape, x.dtype());
  Call(primitive, &args);
  return args.out;
}

template <typename Args>
Tensor Composer::Binary(Primitives primitive, const Tensor& a, const Tensor& b, DataType dtype,
                        Args args) {
  args.input = Dense(a);
  args.other = Dense(b);
  args.out = Temp(Broadcast(a.shape(), b.shape()), dtype);
  Call(primitive, &args);
  return args.out;
}

Tensor Composer::Add(const Tensor& a, const Tensor& b, Scalar alpha) {
  return Binary(kAdd, a, b, a.dtype(), AddArgs{.alpha = alpha});
}

Tensor Composer::Mul(const Tensor& a, const Tensor& b) {
  return Binary<MulArgs>(kMul, a, b, a.dtype());
}

Tensor Composer::Less(const Tensor& a, const Tensor& b) {
  return Binary<PrimitiveLessArgs>(kLess, a, b, DataType::kBool);
}

Tensor Composer::Matmul(const Tensor& a, const Tensor& b) {
  Tensor::Shape shape = a.shape();
  shape.back() = b.size(-1);
  MatmulArgs args{a, b, Temp(shape, a.dtype())};
  Call(kMatmul, &args);
  return args.out;
}

Tensor Composer::Gelu(const Tensor& x, const std::string& approximate) {
  return Unary(kGelu, x, false, GeluArgs{.approximate = approximate});
}

Tensor Composer::Sigmoid(const Tensor& x) { return Unary<SigmoidArgs>(kSigmoid, x); }
Tensor Composer::Silu(const Tensor& x) { return Unary<SiluArgs>(kSilu, x); }
Tensor Composer::Rsqrt(const Tensor& x) { return Unary<PrimitiveRsqrtArgs>(kRsqrt, x); }
Tensor Composer::Log(const Tensor& x) { return Unary<PrimitiveLogArgs>(kLog, x); }
Tensor Composer::Tanh(const Tensor& x) { return Unary<PrimitiveTanhArgs>(kTanh, x); }
Tensor Composer::Sum(const Tensor& x) { return Unary<PrimitiveSumArgs>(kSum, x, true); }
Tensor Composer::Max(const Tensor& x) { return Unary<PrimitiveMaxArgs>(kMax, x, true); }
Tensor Composer::Cumsum(const Tensor& x) { return Unary<PrimitiveCumsumArgs>(kCumsum, x); }

Tensor Composer::SumByProduct(const Tensor& x) {
  Tensor::Shape shape = x.shape();
  shape.back() = 1;
  if (x.numel() == 0) {
    Tensor zeros = Temp(shape);
    Fill(0, zeros);
    return zeros;
  }
  const Tensor ones = Temp({x.size(-1), 1});
  Fill(1, ones);
  const Tensor sums = Matmul(AsRows(Dense(x)), ones);
  return {sums.data(), shape, sums.dtype(), sums.device()};
}

Tensor Composer::Softmax(const Tensor& x) {
  return Unary(kSoftmax, x, false, SoftmaxArgs{.dim = rt::Rank(x) - 1});
}

std::pair<Tensor, Tensor> Composer::Sort(const Tensor& x) {
  const Tensor indices = Temp(x.shape(), DataType::kInt64);
  return {Unary(kSort, x, false, PrimitiveSortArgs{.indices = indices}), indices};
}

Tensor Composer::Argmax(const Tensor& x) {
  Tensor::Shape shape = x.shape();
  shape.back() = 1;
  ArgmaxArgs args{x, rt::Rank(x) - 1, true, Temp(shape, DataType::kInt64)};
  Call(kArgmax, &args);
  return args.out;
}

Tensor Composer::Draw(const Tensor& logits, const std::optional<Tensor>& filters) {
  PrimitiveDrawArgs args{logits, filters, Temp({logits.size(0), 1}, DataType::kInt64)};
  Call(kDraw, &args);
  return args.out;
}

Tensor Composer::Where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  const Tensor::Shape shape = Broadcast(condition.shape(), Broadcast(a.shape(), b.shape()));
  PrimitiveWhereArgs args{Dense(condition), Dense(a), Dense(b), Temp(shape, a.dtype())};
  Call(kWhere, &args);
  return args.out;
}

Tensor Composer::ClampToRows(const Tensor& index, const Tensor& table) {
  const DataType dtype = index.dtype();
  const Index last =
      std::min(Extent(table, 0) - 1, dtype == DataType::kInt32 ? INT32_MAX : INT64_MAX);
  const Tensor flat = Reshape(Dense(index), {Count(index)});
  const Tensor not_negative = Larger(flat, Constant(0, dtype));
  return Smaller(not_negative, Constant(last, dtype));
}

Tensor Composer::Gather(const Tensor& table, const Tensor& index) {
  Tensor::Shape shape = table.shape();
  shape[0] = index.numel();
  Tensor out = Temp(shape, table.dtype());
  if (table.numel() == 0) {
    Fill(0, out);
    return out;
  }
  PrimitiveIndexSelectArgs args{table, ClampToRows(index, table), out};
  Call(kIndexSelect, &args);
  return out;
}

void Composer::Scatter(const Tensor& rows, const Tensor& index, const Tensor& table) {
  PrimitiveIndexCopyArgs args{Dense(rows), ClampToRows(index, table), table};
  Call(kIndexCopy, &args);
}

Tensor Composer::OnHost(const Tensor& x) {
  if (x.device().type() == Device::Type::kCpu) return x;
  std::vector<char>& copy = host_copies_.emplace_back(x.numel() * x.element_size());
  if (!copy.empty()) {
    rt::DeviceRuntime& runtime = rt::PlatformRuntime(launch_.device().type());
    const Tensor dense = Dense(x);
    runtime.SynchronizeStream(launch_.stream());
    runtime.Copy(copy.data(), dense.data(), copy.size(), rt::runtime::kMemcpyDeviceToHost);
  }
  return {copy.data(), x.shape(), x.dtype()};
}

Tensor Composer::Upload(const std::vector<float>& values) {
  Tensor out = Temp({values.size(), 1});
  if (std::ssize(values) <= kMostFilled) {
    for (Index i = 0; i < std::ssize(values); ++i) Fill(values[i], out[i]);
    return out;
  }
  rt::DeviceRuntime& runtime = rt::PlatformRuntime(launch_.device().type());
  runtime.CopyAsync(out.data(), values.data(), values.size() * sizeof(float),
                    rt::runtime::kMemcpyHostToDevice, launch_.stream());
  runtime.SynchronizeStream(launch_.stream());
  return out;
}

}  // namespace infini::ops::compose
