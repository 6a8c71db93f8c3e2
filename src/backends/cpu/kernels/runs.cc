#include "backends/cpu/kernels/runs.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

// The output, then the inputs.
constexpr std::size_t kMaxOperands = kMaxRunInputs + 1;
// Elements of a strided operand that are gathered at a time.
constexpr Index kGatherLength = 512;

using Call = void (*)(const void*, const Run&);
using Offsets = std::array<Index, kMaxOperands>;

struct Axis {
  Index extent;
  Offsets strides;
};

// Innermost first, in the output's memory order, with axes merged wherever all operands allow.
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
  if (axes.empty()) axes.push_back({1, {}});
  return axes;
}

// Runs the body on `count` elements that start at `offsets` and lie `strides` apart.
void RunPiece(std::span<const Tensor* const> operands, const Offsets& offsets,
              const Offsets& strides, Index count, Call call, const void* body) {
  alignas(kCacheLine) std::uint64_t buffers[kMaxOperands][kGatherLength];
  Run run{buffers[0], {}, count};
  for (std::size_t i = 1; i < operands.size(); ++i) {
    run.in[i - 1] = Address(*operands[i], offsets[i]);
    if (strides[i] == 1) continue;
    CopyElements(run.in[i - 1], strides[i], buffers[i], 1, count, operands[i]->element_size());
    run.in[i - 1] = buffers[i];
  }
  void* target = Address(*operands[0], offsets[0]);
  if (strides[0] == 1) run.out = target;
  call(body, run);
  if (strides[0] != 1) {
    CopyElements(run.out, 1, target, strides[0], count, operands[0]->element_size());
  }
}

void RunStrided(std::span<const Tensor* const> operands, Call call, const void* body) {
  const std::vector<Axis> axes = CollapseAxes(operands);
  const Axis& inner = axes[0];
  const bool dense = std::all_of(inner.strides.begin(), inner.strides.begin() + operands.size(),
                                 [](Index stride) { return stride == 1; });
  // Neighbouring rows are taken one short piece at a time, so that the cache lines of a
  // transposed operand are reused before they are evicted.
  const bool transposed = std::any_of(inner.strides.begin(), inner.strides.end(),
                                      [](Index stride) { return std::abs(stride) >= 16; });
  const Index length = std::min(inner.extent, dense ? 16384 : transposed ? 128 : kGatherLength);
  const Index rows = Count(*operands[0]) / inner.extent;
  const Index band = transposed ? std::min<Index>(rows, 32) : 1;
  const Index pieces = CeilDiv(inner.extent, length);
  ParallelFor(CeilDiv(rows, band) * pieces, band * length, [&](Index begin, Index end) {
    for (Index tile = begin; tile < end; ++tile) {
      const Index start = tile % pieces * length;
      const Index first_row = tile / pieces * band;
      for (Index row = first_row; row < std::min(rows, first_row + band); ++row) {
        Offsets offsets{};
        for (std::size_t i = 0; i < kMaxOperands; ++i) offsets[i] = start * inner.strides[i];
        for (Index rest = row, axis = 1; rest > 0; rest /= axes[axis++].extent) {
          const Index position = rest % axes[axis].extent;
          for (std::size_t i = 0; i < kMaxOperands; ++i) {
            offsets[i] += position * axes[axis].strides[i];
          }
        }
        RunPiece(operands, offsets, inner.strides, std::min(length, inner.extent - start), call,
                 body);
      }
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
