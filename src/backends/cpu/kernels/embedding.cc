#include "ops/args/embedding.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

double Norm(std::span<const float> row, double p) {
  double total = p == -kInfinity ? kInfinity : 0;
  for (const float value : row) {
    const double size = std::abs(value);
    if (std::isnan(size)) return size;
    if (std::isinf(p)) {
      total = p > 0 ? std::max(total, size) : std::min(total, size);
    } else if (p == 0) {
      total += size != 0 ? 1 : 0;
    } else {
      total += p == 2 ? size * size : std::pow(size, p);
    }
  }
  return std::isinf(p) || p == 0 ? total : std::pow(total, 1 / p);
}

// Each row is rescaled once, however often it is looked up.
void LimitNorms(const ops::EmbeddingArgs& args, double max_norm, rt::Launch& launch) {
  const Tensor& weight = args.weight;
  const Index width = Extent(weight, 1);
  auto* ids = launch.Scratch<Index>(args.input.numel());
  Index count = Count(args.input);
  for (Index i = 0; i < count; ++i) ids[i] = IndexAt(args.input, i);
  std::sort(ids, ids + count);
  count = std::unique(ids, ids + count) - ids;
  ParallelFor(count, 4 * width, [&](Index begin, Index end) {
    LocalMemory memory;
    const std::span<float> row(memory.Take<float>(width), width);
    for (Index i = begin; i < end; ++i) {
      char* stored = Address(weight, ids[i] * weight.stride(0));
      Widen(stored, weight.dtype(), weight.stride(1), width, row.data());
      const double norm = Norm(row, args.norm_type);
      if (!(norm > max_norm)) continue;
      // The small term is PyTorch's.
      const double scale = max_norm / (norm + 1e-7);
      for (float& value : row) value = static_cast<float>(value * scale);
      Narrow(row.data(), width, stored, weight.dtype(), weight.stride(1));
    }
  });
}

void Embedding(const ops::EmbeddingArgs& args, rt::Launch& launch) {
  if (args.max_norm) LimitNorms(args, *args.max_norm, launch);
  const Tensor& weight = args.weight;
  const Tensor& out = args.out;
  const Index width = Extent(weight, 1);
  ParallelFor(Count(args.input), width, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      CopyElements(Address(weight, IndexAt(args.input, i) * weight.stride(0)), weight.stride(1),
                   Address(out, rt::OffsetOf(out, i, Rank(out) - 1)), out.stride(-1), width,
                   out.element_size());
    }
  });
}

const Registration<Embedding> kEmbedding;

}  // namespace
}  // namespace infini::cpu
