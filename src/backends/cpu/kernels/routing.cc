// The mixture-of-experts routers.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/kernels/simd_math.h"
#include "backends/cpu/kernels/softmax_row.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/grouped_topk.h"
#include "ops/args/topk_sigmoid.h"
#include "ops/args/topk_softmax.h"

namespace infini::cpu {
namespace {

// Moves the `count` best candidates to the front: best first, ties to the lower index, NaN last.
void RankBest(std::span<std::int32_t> candidates, Index count, float* keys) {
  for (const std::int32_t i : candidates) keys[i] = std::isnan(keys[i]) ? -kInfinity : keys[i];
  std::partial_sort(
      candidates.begin(), candidates.begin() + count, candidates.end(),
      [=](auto a, auto b) { return keys[a] > keys[b] || (keys[a] == keys[b] && a < b); });
}

std::span<std::int32_t> Numbered(std::int32_t* first, Index count) {
  std::iota(first, first + count, 0);
  return {first, static_cast<std::size_t>(count)};
}

void LoadRow(const Tensor& matrix, Index row, float* to) {
  Widen(Address(matrix, row * matrix.stride(0)), matrix.dtype(), matrix.stride(1),
        Extent(matrix, 1), to);
}

void ApplySigmoid(float* row, Index length) {
  ForEachVector(length,
                [=](Index i, auto lanes) { lanes.Store(row + i, Sigmoid(lanes.Load(row + i))); });
}

void ApplySoftmax(float* row, Index length) { SoftmaxRow(row, length, 1, row, row, row); }

// Writes the chosen experts' weights, times `scale`, and divided by their sum where `renormalize`.
void StoreWeights(const float* weights, const std::int32_t* chosen, bool renormalize, float epsilon,
                  double scale, const Tensor& out, Index token) {
  const Index count = Extent(out, 1);
  float total = epsilon;
  for (Index j = 0; j < count; ++j) total += weights[chosen[j]];
  const float divisor = renormalize && total != 0 ? total : 1;
  auto* row = static_cast<float*>(out.data()) + token * out.stride(0);
  for (Index j = 0; j < count; ++j) {
    row[j * out.stride(1)] = weights[chosen[j]] / divisor * static_cast<float>(scale);
  }
}

template <typename Args>
void Route(const Args& args, void (*activate)(float*, Index), const std::optional<Tensor>& bias,
           double scale, const Tensor& indices, rt::Launch& launch) {
  const Index tokens = Extent(args.gating_output, 0);
  const Index experts = Extent(args.gating_output, 1);
  const Index count = Extent(indices, 1);
  const float* offsets = bias ? AsFloats(*bias, launch) : nullptr;
  ParallelFor(tokens, 16 * experts, [&](Index begin, Index end) {
    LocalMemory memory;
    auto* weights = memory.Take<float>(experts);
    auto* keys = memory.Take<float>(experts);
    auto* order = memory.Take<std::int32_t>(experts);
    for (Index token = begin; token < end; ++token) {
      LoadRow(args.gating_output, token, weights);
      activate(weights, experts);
      for (Index i = 0; i < experts; ++i) {
        weights[i] = std::isnan(weights[i]) ? 0 : weights[i];
        keys[i] = weights[i] + (offsets != nullptr ? offsets[i] : 0);
      }
      RankBest(Numbered(order, experts), count, keys);
      StoreWeights(weights, order, args.renormalize, 0, scale, args.topk_weights, token);
      const auto& padding = args.is_padding;
      const bool is_padding = padding && *Address(*padding, token * padding->stride(0)) != 0;
      for (Index j = 0; j < count; ++j) {
        SetIndexAt(indices, token * count + j, is_padding ? -1 : order[j]);
        SetIndexAt(args.token_expert_indices, token * count + j, j * tokens + token);
      }
    }
  });
}

void TopkSoftmax(const ops::TopkSoftmaxArgs& args, rt::Launch& launch) {
  Route(args, ApplySoftmax, args.bias, 1, args.topk_indices, launch);
}

void TopkSigmoid(const ops::TopkSigmoidArgs& args, rt::Launch& launch) {
  Route(args, ApplySigmoid, args.e_score_correction_bias, args.routed_scaling_factor, args.topk_ids,
        launch);
}

void RoundAll(float* values, Index count, DataType dtype) {
  rt::VisitFloat(dtype, [=]<typename T>(T) {
    ForEachVector(count, [=](Index i, auto lanes) {
      lanes.Store(values + i, RoundTo<T>(lanes.Load(values + i)));
    });
  });
}

float SumOfTwoBest(const float* keys, Index count) {
  float best = -kInfinity;
  float second = -kInfinity;
  for (const float key : std::span(keys, count)) {
    if (std::isnan(key)) continue;
    second = std::max(second, std::min(best, key));
    best = std::max(best, key);
  }
  return best + second;
}

void GroupedTopk(const ops::GroupedTopkArgs& args, rt::Launch& launch) {
  const DataType dtype = args.scores.dtype();
  const Index experts = Extent(args.scores, 1);
  const Index groups = args.num_expert_group;
  const Index group_size = experts / groups;
  auto* bias = launch.Scratch<float>(experts);
  Widen(args.bias.data(), args.bias.dtype(), args.bias.stride(0), experts, bias);
  RoundAll(bias, experts, dtype);
  ParallelFor(Extent(args.scores, 0), 16 * experts, [&](Index begin, Index end) {
    LocalMemory memory;
    auto* weights = memory.Take<float>(experts);
    auto* keys = memory.Take<float>(experts);
    auto* order = memory.Take<std::int32_t>(experts);
    auto* group_keys = memory.Take<float>(groups);
    auto* group_order = memory.Take<std::int32_t>(groups);
    for (Index token = begin; token < end; ++token) {
      LoadRow(args.scores, token, keys);
      std::copy_n(keys, experts, weights);
      if (args.scoring_func == 1) ApplySigmoid(weights, experts);
      RoundAll(weights, experts, dtype);
      for (Index i = 0; i < experts; ++i) {
        const bool finite = std::isfinite(keys[i]);
        keys[i] = finite ? weights[i] + bias[i] : -kInfinity;
        weights[i] = finite ? weights[i] : 0;
      }
      RoundAll(keys, experts, dtype);
      for (Index g = 0; g < groups; ++g)
        group_keys[g] = SumOfTwoBest(keys + g * group_size, group_size);
      RoundAll(group_keys, groups, dtype);
      RankBest(Numbered(group_order, groups), args.topk_group, group_keys);
      for (Index g = 0; g < args.topk_group; ++g) {
        std::iota(order + g * group_size, order + (g + 1) * group_size,
                  group_order[g] * group_size);
      }
      RankBest(std::span(order, args.topk_group * group_size), args.topk, keys);
      StoreWeights(weights, order, args.renormalize, 1e-20F, args.routed_scaling_factor,
                   args.topk_values, token);
      for (Index j = 0; j < args.topk; ++j)
        SetIndexAt(args.topk_indices, token * args.topk + j, order[j]);
    }
  });
}

const Registration<TopkSoftmax> kTopkSoftmax;
const Registration<TopkSigmoid> kTopkSigmoid;
const Registration<GroupedTopk> kGroupedTopk;

}  // namespace
}  // namespace infini::cpu
