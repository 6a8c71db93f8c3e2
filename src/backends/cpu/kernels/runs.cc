#include "backends/cpu/kernels/runs.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "backends/cpu/kernels/matrix.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

// The output, then the inputs.
constexpr std::size_t kMaxOperands = kMaxRunInputs + 1;
// Elements of a strided operand that are gathered at a time.
constexpr Index kGatherLength = 1024;

using Call = void (*)(const void*, const Run&);
using Offsets = std::array<Index, kMaxOperands>;

struct Axis {
  Index extent;
  Offsets strides;
};

// Innermost first, in the output's memory order, with axes merged wherever all operands allow.
// There are at least two.
std::vector<Axis> CollapseAxes(std::span<const Tensor* const> operands) {
  const Tensor& out = *operands[0];
  std::vector<Axis> axes;
  for (Index axis = -1; axis >= -Rank(out); --axis) {
    if (Extent(out, axis) == 1) continue;
    Axis& added = axes.emplace_back(Axis{Extent(out, axis), {}});
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Tensor& tensor = *operands[i];
      if (axis >= -Rank(tensor) && tensor.size(axis) != 1) added.strides[i] = tensor.stride(axis);
    }
  }
  std::sort(axes.begin(), axes.end(), [](const Axis& a, const Axis& b) {
    return std::abs(a.strides[0]) < std::abs(b.strides[0]);
  });
  for (std::size_t outer = axes.size(); outer-- > 1;) {
    Axis& inner = axes[outer - 1];
    if (std::equal(inner.strides.begin(), inner.strides.end(), axes[outer].strides.begin(),
                   [&](Index step, Index leap) { return leap == step * inner.extent; })) {
      inner.extent *= axes[outer].extent;
      axes.erase(axes.begin() + static_cast<Index>(outer));
    }
  }
  while (axes.size() < 2) axes.push_back({1, {}});
  return axes;
}

// Some rows of one operand.
struct Patch {
  char* data;
  Index row_stride;
  Index stride;
};

void CopyPatch(Patch from, Patch to, Index rows, Index length, std::size_t element_size) {
  if (element_size == sizeof(float) && from.row_stride == 1 && to.stride == 1) {
    // Transposed in registers, which leaves any four bytes as they are.
    return WidenMatrix({from.data, DataType::kFloat32, rows, length, 1, from.stride},
                       reinterpret_cast<float*>(to.data), to.row_stride);
  }
  const auto size = static_cast<Index>(element_size);
  for (Index row = 0; row < rows; ++row) {
    CopyElements(from.data + row * from.row_stride * size, from.stride,
                 to.data + row * to.row_stride * size, to.stride, length, element_size);
  }
}

// Runs the body once on `rows` rows of `length` elements, which start at `offsets`.
void RunTile(std::span<const Tensor* const> operands, const std::vector<Axis>& axes,
             const Offsets& offsets, Index rows, Index length, Call call, const void* body) {
  alignas(kCacheLine) char buffers[kMaxOperands][kGatherLength * sizeof(double)];
  const auto stored = [&](std::size_t i) {
    return Patch{Address(*operands[i], offsets[i]), axes[1].strides[i], axes[0].strides[i]};
  };
  const auto dense = [&](std::size_t i) {
    const Patch patch = stored(i);
    const bool is_dense = patch.stride == 1 && (rows == 1 || patch.row_stride == length);
    return Patch{is_dense ? patch.data : buffers[i], length, 1};
  };
  Run run{dense(0).data, {}, rows * length};
  for (std::size_t i = 1; i < operands.size(); ++i) {
    run.in[i - 1] = dense(i).data;
    if (run.in[i - 1] != buffers[i]) continue;
    CopyPatch(stored(i), dense(i), rows, length, operands[i]->element_size());
  }
  call(body, run);
  if (run.out == buffers[0])
    CopyPatch(dense(0), stored(0), rows, length, operands[0]->element_size());
}

void RunStrided(std::span<const Tensor* const> operands, Call call, const void* body) {
  const std::vector<Axis> axes = CollapseAxes(operands);
  const Axis& inner = axes[0];
  const bool dense = std::all_of(inner.strides.begin(), inner.strides.begin() + operands.size(),
                                 [](Index stride) { return stride == 1; });
  const bool transposed =
      axes[1].extent > 1 &&
      std::ranges::any_of(inner.strides, [](Index stride) { return std::abs(stride) >= 16; });
  // Short rows go several to a run. So do short pieces of the rows of a transposed operand, so
  // that each of its cache lines is used whole.
  const Index length = std::min(inner.extent, dense ? 16384 : transposed ? 32 : kGatherLength);
  const Index height = length > 64 ? 1 : std::min(axes[1].extent, kGatherLength / length);
  const Index pieces = CeilDiv(inner.extent, length);
  const Index bands = CeilDiv(axes[1].extent, height);
  const Index planes = Count(*operands[0]) / (inner.extent * axes[1].extent);
  ParallelFor(planes * bands * pieces, height * length, [&](Index begin, Index end) {
    for (Index tile = begin; tile < end; ++tile) {
      Offsets offsets{};
      const auto move = [&](const Axis& axis, Index steps) {
        for (std::size_t i = 0; i < kMaxOperands; ++i) offsets[i] += steps * axis.strides[i];
      };
      const Index start = tile % pieces * length;
      const Index row = tile / pieces % bands * height;
      move(inner, start);
      move(axes[1], row);
      for (Index rest = tile / pieces / bands, axis = 2; rest > 0; rest /= axes[axis++].extent) {
        move(axes[axis], rest % axes[axis].extent);
      }
      RunTile(operands, axes, offsets, std::min(height, axes[1].extent - row),
              std::min(length, inner.extent - start), call, body);
    }
  });
}

}  // namespace

void ForEachRunErased(const Tensor& out, std::span<const Tensor* const> inputs, Call call,
                      const void* body) {
  const Index count = Count(out);
  if (count == 0) return;
  const auto is_flat = [&](const Tensor* tensor) {
    return Count(*tensor) == count && (count == 1 || tensor->IsContiguous());
  };
  if (!is_flat(&out) || !std::all_of(inputs.begin(), inputs.end(), is_flat)) {
    std::array<const Tensor*, kMaxOperands> operands = {&out};
    std::copy(inputs.begin(), inputs.end(), operands.begin() + 1);
    return RunStrided({operands.data(), inputs.size() + 1}, call, body);
  }
  // Threads split at whole cache lines.
  ParallelFor(CeilDiv(count, kCacheLine), kCacheLine, [&](Index begin, Index end) {
    const Index start = begin * kCacheLine;
    Run run{Address(out, start), {}, std::min(end * kCacheLine, count) - start};
    for (std::size_t i = 0; i < inputs.size(); ++i) run.in[i] = Address(*inputs[i], start);
    call(body, run);
  });
}

}  // namespace infini::cpu
