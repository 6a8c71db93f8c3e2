// `moe_wna16_gemm`: some rows of an expert's weight become f32, and meet all of its routes.

#include "ops/args/moe_wna16_gemm.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/thread_pool.h"
#include "ops/routes.h"

namespace infini::cpu {
namespace {

using ops::MoeWna16GemmArgs;

constexpr Index kRows = 8;

char* AddressOf(const Tensor& tensor, Index i, Index j, Index k = 0) {
  return Address(tensor, i * tensor.stride(0) + j * tensor.stride(1) + k * tensor.stride(2));
}

void Dequantize(const MoeWna16GemmArgs& args, Index expert, Index row, float* to) {
  const Index depth = Extent(args.input, 1);
  const Index size = depth / Extent(args.b_scales, 2);
  const auto* bytes = reinterpret_cast<std::uint8_t*>(AddressOf(args.b_qweight, expert, row));
  const Index stride = args.b_qweight.stride(2);
  for (Index i = 0; i < depth && args.bit == 8; ++i) to[i] = bytes[i * stride];
  for (Index i = 0; i < depth / 2 && args.bit == 4; ++i) {
    to[2 * i] = static_cast<float>(bytes[i * stride] & 15);
    to[2 * i + 1] = static_cast<float>(bytes[i * stride] >> 4);
  }
  for (Index group = 0; group * size < depth; ++group) {
    float scale = 0;
    Widen(AddressOf(args.b_scales, expert, row, group), args.b_scales.dtype(), 1, 1, &scale);
    int zero = 1 << (args.bit - 1);
    if (args.b_qzeros) {
      zero = LoadAs<std::uint8_t>(AddressOf(*args.b_qzeros, expert, row * args.bit / 8, group));
      if (args.bit == 4) zero = zero >> (row % 2 * 4) & 15;
    }
    ForEachVector(size, [=, run = to + group * size](Index i, auto lanes) {
      lanes.Store(run + i, (lanes.Load(run + i) - static_cast<float>(zero)) * scale);
    });
  }
}

// `inputs` is f32 `[M, K]`, and `weights` has `kRows` rows, of which `count` matter.
void MultiplyRoute(const MoeWna16GemmArgs& args, const float* inputs, const float* weights,
                   Index route, Index first, Index count) {
  const Index depth = Extent(args.input, 1);
  const float* input = inputs + route / args.top_k * depth;
  Vec sums[kRows] = {};
  ForEachVector(depth, [&](Index i, auto lanes) {
    const Vec x = lanes.Load(input + i);
    INFINI_UNROLL
    for (Index row = 0; row < kRows; ++row) sums[row] += x * lanes.Load(weights + row * depth + i);
  });
  const auto& factors = args.topk_weights;
  const float factor =
      factors ? LoadAs<float>(Address(*factors, rt::OffsetOf(*factors, route, Rank(*factors)))) : 1;
  float products[kRows];
  for (Index row = 0; row < kRows; ++row) products[row] = SumOfLanes(sums[row]) * factor;
  Narrow(products, count, AddressOf(args.output, route / args.top_k, route % args.top_k, first),
         args.output.dtype(), args.output.stride(2));
}

void MoeWna16Gemm(const MoeWna16GemmArgs& args, rt::Launch& launch) {
  const Tensor& input = args.input;
  const Index depth = Extent(input, 1);
  const Index width = Extent(args.output, 2);
  auto* inputs = launch.Scratch<float>(Count(input));
  for (Index row = 0; row < Extent(input, 0); ++row) {
    Widen(Address(input, row * input.stride(0)), input.dtype(), input.stride(1), depth,
          inputs + row * depth);
  }
  const std::vector<ops::ExpertRoutes> runs =
      ops::RoutesByExpert(args, args.sorted_token_ids, args.expert_ids, args.num_tokens_post_pad);
  // Threads share out the columns, so a route that is listed twice is no race.
  ParallelFor(CeilDiv(width, kRows), std::ssize(runs) * kRows * depth, [&](Index begin, Index end) {
    LocalMemory memory;
    auto* weights = memory.Take<float>(kRows * depth);
    std::fill_n(weights, kRows * depth, 0.0F);
    for (const auto& [expert, routes] : runs) {
      for (Index first = begin * kRows; first < end * kRows; first += kRows) {
        const Index count = std::min(kRows, width - first);
        for (Index i = 0; i < count; ++i) Dequantize(args, expert, first + i, weights + i * depth);
        for (const Index route : routes) MultiplyRoute(args, inputs, weights, route, first, count);
      }
    }
  });
}

const Registration<MoeWna16Gemm> kMoeWna16Gemm;

}  // namespace
}  // namespace infini::cpu
