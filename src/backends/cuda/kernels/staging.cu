// The host's side of view.h, pieces.h and staging.h.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/cuda/kernels/pieces.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/upload.h"
#include "runtime/declined.h"

namespace infini::gpu {
namespace {

// Of the first `axes` axes; empty if too many are left after merging.
std::optional<View> Merge(const Tensor& tensor, Index axes) {
  View view;
  view.data = tensor.data();
  view.dtype = tensor.dtype();
  if (tensor.numel() == 0) return view;
  Index extent = 1;
  for (Index axis = axes - 1; axis >= 0; --axis) {
    if (Extent(tensor, axis) == 1) continue;
    if (extent > 1 && tensor.stride(axis) != extent * view.outer_stride) {
      if (view.inner_axes == View::kMaxAxes - 1) return std::nullopt;
      view.extents[view.inner_axes] = Divisor(extent);
      view.strides[view.inner_axes++] = view.outer_stride;
      extent = 1;
    }
    if (extent == 1) view.outer_stride = tensor.stride(axis);
    extent *= Extent(tensor, axis);
  }
  return view;
}

bool IsAligned(const Tensor& tensor, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(tensor.data()) % bytes == 0;
}

// The output, then the inputs, all of one shape.
using Operands = std::vector<Tensor>;

// With the output's fastest axis last, and the axes merged that continue one another in all.
Operands Simplify(const Operands& operands) {
  const Tensor& out = operands[0];
  Tensor::Strides order;
  for (Index axis = 0; axis < Rank(out); ++axis) {
    if (Extent(out, axis) == 1) continue;
    auto* place = order.begin();
    while (place != order.end() && std::abs(out.stride(*place)) >= std::abs(out.stride(axis))) {
      ++place;
    }
    order.insert(place, axis);
  }
  Tensor::Shape shape{1};
  Tensor::Strides innermost{-1};
  for (const Index axis : order) {
    bool continues = true;
    for (const Tensor& each : operands) {
      continues &= innermost.back() < 0 ||
                   each.stride(innermost.back()) == each.stride(axis) * Extent(out, axis);
    }
    if (!continues) {
      shape.push_back(1);
      innermost.push_back(axis);
    }
    shape.back() *= out.size(axis);
    innermost.back() = axis;
  }
  Operands simple;
  for (const Tensor& each : operands) {
    Tensor::Strides strides;
    for (const Index axis : innermost) strides.push_back(axis < 0 ? 1 : each.stride(axis));
    simple.emplace_back(each.data(), shape, each.dtype(), each.device(), strides);
  }
  return simple;
}

Operands NarrowAll(Operands operands, Index axis, Index start, Index length) {
  for (Tensor& each : operands) each = rt::Narrow(each, axis, start, length);
  return operands;
}

bool AllHaveRunsOf(Index count, const Operands& operands) {
  bool all = count > 1;
  for (const Tensor& each : operands) all = all && HasRunsOf(count, each);
  return all;
}

void AddPieces(const Operands& operands, Index pack_size, rt::Launch& launch,
               std::vector<Piece>& pieces) {
  if (Rank(operands[0]) > View::kMaxAxes) {
    const Tensor::Shape& shape = operands[0].shape();
    const Index shortest = std::min_element(shape.begin(), shape.end()) - shape.begin();
    for (Index i = 0; i < Extent(operands[0], shortest); ++i) {
      AddPieces(Simplify(NarrowAll(operands, shortest, i, 1)), pack_size, launch, pieces);
    }
    return;
  }
  const Index length = Extent(operands[0], 0);
  // A second launch for the ragged end pays only after a long run of packs.
  constexpr Index kLongRun = 1 << 14;
  if (const Index rest = length % pack_size;
      Rank(operands[0]) == 1 && rest != 0 && length > kLongRun) {
    AddPieces(NarrowAll(operands, 0, 0, length - rest), pack_size, launch, pieces);
    return AddPieces(NarrowAll(operands, 0, length - rest, rest), 1, launch, pieces);
  }
  Piece& piece = pieces.emplace_back();
  piece.is_packed = AllHaveRunsOf(pack_size, operands);
  const Index run = piece.is_packed ? pack_size : 1;
  piece.count = Count(operands[0]) / run;
  View* const views[] = {&piece.out, &piece.first, &piece.second};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    *views[i] = ViewOf(RunStarts(run, operands[i]), launch);
  }
}

// A launch costs more the larger its parameters are, and they end at 4 KiB.
constexpr int kSmallParcel = 256;
constexpr int kLargeParcel = 3584;
// For more, a copy and its event are fewer calls.
constexpr int kMostInParcels = 2 * kLargeParcel;

template <int kBytes>
struct Parcel {
  std::uint32_t words[kBytes / 4];
};

template <int kBytes>
__global__ void __launch_bounds__(kThreads)
    Unpack(const Parcel<kBytes> parcel, int words, std::uint32_t* to) {
  if (ThreadIndex() < words) to[ThreadIndex()] = parcel.words[ThreadIndex()];
}

// The count of `bytes` is a multiple of 4.
template <int kBytes>
void Send(const std::vector<char>& bytes, char* to, const rt::Launch& launch) {
  for (std::size_t first = 0; first < bytes.size(); first += kBytes) {
    const auto size = static_cast<Index>(Min<std::size_t>(kBytes, bytes.size() - first));
    Parcel<kBytes> parcel{};
    std::memcpy(parcel.words, bytes.data() + first, size);
    LaunchKernel(Unpack<kBytes>, BlocksFor(size / 4), launch, parcel, size / 4,
                 reinterpret_cast<std::uint32_t*>(to + first));
  }
}

// Densely, and padded so that the next tensor is aligned.
void AppendElements(const Tensor& from, std::vector<char>& bytes) {
  const auto size = static_cast<Index>(from.element_size());
  const std::size_t start = bytes.size();
  bytes.resize(start + RoundUp(Count(from) * size, 8));
  const Index run = from.IsContiguous() ? Count(from) : 1;
  for (Index i = 0; i < Count(from); i += run) {
    std::memcpy(&bytes[start + i * size], rt::Address(from, rt::OffsetOf(from, i, Rank(from))),
                run * size);
  }
}

}  // namespace

Divisor::Divisor(Index value) : value_(Max<Index>(value, 1)) {
  if ((value_ >> 31) != 0) return;
  while ((Index{1} << shift_) < value_) ++shift_;
  multiplier_ = static_cast<std::uint32_t>((((Index{1} << shift_) - value_) << 32) / value_ + 1);
}

bool FitsView(const Tensor& tensor) {
  return Rank(tensor) <= View::kMaxAxes || Merge(tensor, Rank(tensor)).has_value();
}

View ViewOf(const Tensor& tensor, rt::Launch& launch) {
  const std::optional<View> view = Merge(tensor, Rank(tensor));
  return view ? *view : ViewOf(Dense(tensor, launch), launch);
}

Rows RowsOf(const Tensor& tensor, rt::Launch& launch) {
  const std::optional<View> starts = Merge(tensor, Rank(tensor) - 1);
  if (!starts) return RowsOf(Dense(tensor, launch), launch);
  return {*starts, Rank(tensor) > 0 ? tensor.stride(-1) : 0};
}

bool HasRunsOf(Index count, const Tensor& tensor) {
  if (count == 1) return true;
  if (Rank(tensor) == 0 || tensor.stride(-1) != 1 || Extent(tensor, -1) % count != 0) return false;
  for (Index axis = 0; axis < Rank(tensor) - 1; ++axis) {
    if (Extent(tensor, axis) > 1 && tensor.stride(axis) % count != 0) return false;
  }
  return IsAligned(tensor, Min<std::size_t>(count * tensor.element_size(), kPackBytes));
}

Tensor RunStarts(Index count, const Tensor& tensor) {
  if (count == 1) return tensor;
  return rt::Select(rt::SplitAxis(tensor, -1, Extent(tensor, -1) / count, count), -1, 0);
}

std::vector<Piece> PiecesOf(const Tensor& out, const std::vector<Tensor>& inputs, Index pack_size,
                            rt::Launch& launch) {
  std::vector<Piece> pieces;
  if (out.numel() == 0) return pieces;
  Operands operands{out};
  for (const Tensor& input : inputs) operands.push_back(rt::Expand(input, out.shape()));
  AddPieces(Simplify(operands), pack_size, launch, pieces);
  return pieces;
}

void RequireDtype(DataType dtype) {
  if (GPU_HAS_F64 == 0 && dtype == DataType::kFloat64) {
    throw rt::Declined("has no float64 on this platform");
  }
}

Tensor ScratchTensor(const Tensor::Shape& shape, DataType dtype, rt::Launch& launch) {
  std::size_t count = 1;
  for (const std::size_t extent : shape) count *= extent;
  return {launch.ScratchBytes(count, rt::ElementSize(dtype)), shape, dtype, launch.device()};
}

Tensor Dense(const Tensor& tensor, rt::Launch& launch, std::optional<DataType> dtype) {
  const DataType wanted = dtype.value_or(tensor.dtype());
  if (wanted == tensor.dtype() && tensor.IsContiguous() && IsAligned(tensor, kPackBytes)) {
    return tensor;
  }
  Tensor copy = ScratchTensor(tensor.shape(), wanted, launch);
  CopyTensor(tensor, copy, launch);
  return copy;
}

Tensor OnDevice(const Tensor& tensor, rt::Launch& launch) {
  std::optional<Tensor> moved = tensor;
  MoveToDevice({&moved}, launch);
  return moved.value_or(tensor);
}

void MoveToDevice(std::initializer_list<std::optional<Tensor>*> tensors, rt::Launch& launch) {
  std::vector<char> bytes;
  std::vector<std::pair<Tensor*, std::size_t>> starts;
  for (std::optional<Tensor>* each : tensors) {
    if (!*each || (*each)->device().type() != rt::Device::Type::kCpu) continue;
    starts.emplace_back(&**each, bytes.size());
    AppendElements(**each, bytes);
  }
  if (starts.empty()) return;
  char* memory = launch.Scratch<char>(bytes.size());
  if (bytes.size() <= kSmallParcel) {
    Send<kSmallParcel>(bytes, memory, launch);
  } else if (bytes.size() <= kMostInParcels || !TryUpload(bytes, memory, launch)) {
    Send<kLargeParcel>(bytes, memory, launch);
  }
  for (const auto& [tensor, start] : starts) {
    *tensor = Tensor(memory + start, tensor->shape(), tensor->dtype(), launch.device());
  }
}

Output::Output(const Tensor& target, rt::Launch& launch, bool usable)
    : target_(target), launch_(&launch) {
  if (!usable || !FitsView(target)) staged_ = ScratchTensor(target.shape(), target.dtype(), launch);
}

Output Output::Updating(const Tensor& target, rt::Launch& launch, bool usable) {
  Output output(target, launch, usable);
  if (output.staged_) CopyTensor(target, *output.staged_, launch);
  return output;
}

void Output::Commit() const {
  if (staged_) CopyTensor(*staged_, target_, *launch_);
}

}  // namespace infini::gpu
