// Kernels that move, convert and fill elements.
#include <cstdint>

#include "backends/cuda/kernels/conversion.h"
#include "backends/cuda/kernels/pieces.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/registration.h"
#include "ops/args/cast.h"
#include "ops/args/cat.h"
#include "ops/args/copy.h"
#include "ops/args/fill.h"
#include "ops/args/tril.h"
#include "ops/args/triu.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

constexpr int kConvertedPack = kPackSize<Half>;

// Without an input, it writes `constant`.
__global__ void __launch_bounds__(kThreads) MoveUnits(const Piece piece, int size, Unit constant) {
  const int moved = piece.is_packed ? kPackBytes : size;
  const bool has_input = piece.first.data != nullptr;
  for (Index i = ThreadIndex(); i < piece.count; i += ThreadCount()) {
    Unit unit = constant;
    if (has_input) unit = LoadUnit(AddressOf(piece.first, i, size), moved);
    StoreUnit(AddressOf(piece.out, i, size), moved, unit);
  }
}

__global__ void __launch_bounds__(kThreads) ConvertFloatPacks(const Piece piece) {
  for (Index i = ThreadIndex(); i < piece.count; i += ThreadCount()) {
    float values[kConvertedPack];
    LoadFloats(piece.first.data, piece.first.dtype, piece.first.Offset(i), values);
    if (piece.out.dtype == DataType::kFloat32) {
      StoreFloats(&piece.out.At<float>(i), values);
    } else if (piece.out.dtype == DataType::kFloat16) {
      StoreFloats(&piece.out.At<Half>(i), values);
    } else {
      StoreFloats(&piece.out.At<BFloat16>(i), values);
    }
  }
}

__global__ void __launch_bounds__(kThreads)
    ConvertElements(const Piece piece, int from_size, int to_size) {
  for (Index i = ThreadIndex(); i < piece.count; i += ThreadCount()) {
    const Bits bits = LoadBits(AddressOf(piece.first, i, from_size), from_size);
    StoreBits(AddressOf(piece.out, i, to_size), to_size,
              ConvertBits<GPU_HAS_F64 != 0>(bits, from_size, piece.first.dtype, piece.out.dtype));
  }
}

// The entries with `lowest <= column - row <= highest`.
struct Band {
  Divisor rows;
  Divisor columns;
  Index lowest;
  Index highest;
};

__global__ void __launch_bounds__(kThreads)
    KeepBand(const View input, const View out, Index count, int size, const Band band) {
  for (Index i = ThreadIndex(); i < count; i += ThreadCount()) {
    Index rest = i;
    const Index column = band.columns.Split(rest);
    const Index diagonal = column - band.rows.Split(rest);
    const bool is_kept = diagonal >= band.lowest && diagonal <= band.highest;
    StoreBits(AddressOf(out, i, size), size,
              is_kept ? LoadBits(AddressOf(input, i, size), size) : 0);
  }
}

void Move(const Tensor& out, const std::vector<Tensor>& inputs, const Unit& constant,
          rt::Launch& launch) {
  for (const Piece& piece : PiecesOf(out, inputs, kPackBytes / SizeOf(out), launch)) {
    LaunchKernel(MoveUnits, BlocksFor(piece.count), launch, piece, SizeOf(out), constant);
  }
}

void Cast(const ops::CastArgs& args, rt::Launch& launch) {
  CopyTensor(args.input, args.out, launch);
}

void Copy(const ops::CopyArgs& args, rt::Launch& launch) { CopyTensor(args.src, args.out, launch); }

void Cat(const ops::CatArgs& args, rt::Launch& launch) {
  Index start = 0;
  for (const Tensor& member : args.tensors) {
    const Index length = member.numel() == 0 ? 0 : Extent(member, args.dim);
    if (length > 0) CopyTensor(member, rt::Narrow(args.out, args.dim, start, length), launch);
    start += length;
  }
}

// The value, which is on the host, in the dtype of `out`.
Bits FillValue(const ops::FillArgs& args) {
  const DataType dtype = args.out.dtype();
  if (const auto& value = args.value_tensor) {
    const int size = SizeOf(*value);
    return ConvertBits<true>(LoadBits(value->data(), size), size, value->dtype(), dtype);
  }
  if (!args.value.is_integer()) return Encode<true>(args.value.real(), dtype);
  const std::int64_t integer = args.value.integer();
  return args.value.real() < 0 ? Encode<true>(integer, dtype)
                               : Encode<true>(static_cast<Bits>(integer), dtype);
}

void Fill(const ops::FillArgs& args, rt::Launch& launch) {
  if (args.value_tensor && args.value_tensor->device().type() != rt::Device::Type::kCpu) {
    return CopyTensor(*args.value_tensor, args.out, launch);
  }
  const int width = 8 * SizeOf(args.out);
  Bits word = FillValue(args) & (~Bits{0} >> (64 - width));
  for (int filled = width; filled < 64; filled *= 2) word |= word << filled;
  Move(args.out, {}, {{word, word}}, launch);
}

void KeepDiagonals(const Tensor& input, Index lowest, Index highest, const Tensor& out,
                   rt::Launch& launch) {
  const Output output(out, launch);
  const Band band{Divisor(Extent(out, -2)), Divisor(Extent(out, -1)), lowest, highest};
  LaunchKernel(KeepBand, BlocksFor(Count(out)), launch, ViewOf(input, launch),
               ViewOf(output.tensor(), launch), Count(out), SizeOf(out), band);
  output.Commit();
}

void Tril(const ops::TrilArgs& args, rt::Launch& launch) {
  KeepDiagonals(args.input, INT64_MIN, args.diagonal, args.out, launch);
}

void Triu(const ops::TriuArgs& args, rt::Launch& launch) {
  KeepDiagonals(args.input, args.diagonal, INT64_MAX, args.out, launch);
}

// Moving bits would work for any dtype, but a platform serves float64 throughout or not at all.
template <typename Args, void (*kRun)(const Args&, rt::Launch&)>
void IfServed(const Args& args, rt::Launch& launch) {
  RequireDtype(args.out.dtype());
  kRun(args, launch);
}

void AddMovementKernels(rt::Backend& backend) {
  for (const rt::Kernel& kernel : {ops::MakeKernel<IfServed<ops::CastArgs, Cast>>(),
                                   ops::MakeKernel<IfServed<ops::CopyArgs, Copy>>(),
                                   ops::MakeKernel<IfServed<ops::CatArgs, Cat>>(),
                                   ops::MakeKernel<IfServed<ops::FillArgs, Fill>>(),
                                   ops::MakeKernel<IfServed<ops::TrilArgs, Tril>>(),
                                   ops::MakeKernel<IfServed<ops::TriuArgs, Triu>>()}) {
    backend.kernels.push_back(kernel);
  }
}

const Registration kRegistration(AddMovementKernels);

}  // namespace

void CopyTensor(const Tensor& from, const Tensor& to, rt::Launch& launch) {
  if (from.dtype() == to.dtype()) return Move(to, {from}, {}, launch);
  RequireDtype(from.dtype());
  RequireDtype(to.dtype());
  const bool are_floats = IsFloat(from.dtype()) && IsFloat(to.dtype());
  for (const Piece& piece : PiecesOf(to, {from}, are_floats ? kConvertedPack : 1, launch)) {
    if (piece.is_packed) {
      LaunchKernel(ConvertFloatPacks, BlocksFor(piece.count), launch, piece);
    } else {
      LaunchKernel(ConvertElements, BlocksFor(piece.count), launch, piece, SizeOf(from),
                   SizeOf(to));
    }
  }
}

}  // namespace infini::gpu
