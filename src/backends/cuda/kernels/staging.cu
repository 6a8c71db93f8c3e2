// The host's side of view.h and staging.h.
#include <cstdint>
#include <cstring>

#include "backends/cuda/kernels/staging.h"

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

// A launch costs more the larger its parameters are, and they end at 4 KiB.
constexpr int kSmallParcel = 256;
constexpr int kLargeParcel = 3584;

template <int kBytes>
struct Parcel {
  unsigned char bytes[kBytes];
};

template <int kBytes>
__global__ void __launch_bounds__(kThreads)
    Unpack(const Parcel<kBytes> parcel, int size, unsigned char* to) {
  if (ThreadIndex() < size) to[ThreadIndex()] = parcel.bytes[ThreadIndex()];
}

template <int kBytes>
void Send(const Tensor& from, const Tensor& to, const rt::Launch& launch) {
  const auto size = static_cast<Index>(from.element_size());
  const Index total = Count(from);
  for (Index first = 0; first < total; first += kBytes / size) {
    const Index count = Min(kBytes / size, total - first);
    Parcel<kBytes> parcel{};
    for (Index i = 0; i < count; ++i) {
      std::memcpy(parcel.bytes + i * size,
                  rt::Address(from, rt::OffsetOf(from, first + i, Rank(from))), size);
    }
    LaunchKernel(Unpack<kBytes>, BlocksFor(count * size), launch, parcel, count * size,
                 reinterpret_cast<unsigned char*>(rt::Address(to, first)));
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
  return IsAligned(tensor, count * tensor.element_size());
}

Tensor RunStarts(Index count, const Tensor& tensor) {
  if (count == 1) return tensor;
  return rt::Select(rt::SplitAxis(tensor, -1, Extent(tensor, -1) / count, count), -1, 0);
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
  if (tensor.device().type() != rt::Device::Type::kCpu) return tensor;
  Tensor copy = ScratchTensor(tensor.shape(), tensor.dtype(), launch);
  const bool is_small = tensor.numel() * tensor.element_size() <= kSmallParcel;
  (is_small ? Send<kSmallParcel> : Send<kLargeParcel>)(tensor, copy, launch);
  return copy;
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
