// The mixture-of-experts routers. A group of lanes scores one token's experts, then takes the best
// that is left, once per choice.

#include "backends/cuda/kernels/launch.h"
#include "backends/cuda/kernels/ranking.h"
#include "backends/cuda/kernels/sigmoid.h"
#include "backends/cuda/kernels/strided.h"
#include "backends/cuda/registration.h"
#include "ops/args/grouped_topk.h"
#include "ops/args/topk_sigmoid.h"
#include "ops/args/topk_softmax.h"
#include "ops/kernel.h"
#include "runtime/views.h"

namespace infini::gpu {
namespace {

constexpr int kBlockTokens = 4;
constexpr int kBlockThreads = kGroupLanes * kBlockTokens;
constexpr std::size_t kMostSharedBytes = 24 << 10;

enum class Scoring : std::uint8_t { kPlain, kSigmoid, kSoftmax };

struct Routing {
  Strided scores;
  Strided bias;
  Strided is_padding;
  Strided weights;
  Strided indices;
  Strided sources;
  Index tokens;
  Index experts;
  int choices;
  // 0 for a router without groups.
  int groups;
  int kept_groups;
  Scoring scoring;
  bool renormalize;
  float epsilon;
  float scale;
  // Takes the place of shared memory where that is too small.
  float* spilled;
};

// A token's weights, what its experts rank by, and what their groups rank by.
GPU_HOST_INLINE Index FloatsPerToken(const Routing& p) { return 2 * p.experts + p.groups; }

// Ties go to the lower index, and NaN counts as -inf.
GPU_INLINE Key RankKey(float value, Index index) {
  return Key{OrderedBits(fmaxf(value, -kInfinity))} << 32 | ~static_cast<std::uint32_t>(index);
}

GPU_INLINE Index IndexOf(Key key) { return ~static_cast<std::uint32_t>(key); }

// The highest key below `ceiling`, among the entries for which `is_eligible(i)`.
template <typename Predicate>
GPU_INLINE Key NextBest(const float* values, Index count, Key ceiling,
                        const Predicate& is_eligible) {
  Key best = 0;
  for (Index i = threadIdx.x % kGroupLanes; i < count; i += kGroupLanes) {
    const Key key = RankKey(values[i], i);
    if (key < ceiling && key > best && is_eligible(i)) best = key;
  }
  return GroupReduce(best, Largest{});
}

GPU_INLINE float RoundTo(DataType dtype, float value) {
  if (dtype == DataType::kFloat16) return ToFloat(FromFloat<Half>(value));
  return dtype == DataType::kBFloat16 ? ToFloat(FromFloat<BFloat16>(value)) : value;
}

GPU_INLINE void Score(const Routing& p, Index token, float* weights, float* ranks) {
  const int lane = threadIdx.x % kGroupLanes;
  float largest = -kInfinity;
  for (Index i = lane; i < p.experts; i += kGroupLanes) {
    weights[i] = p.scores.Float(token, i);
    largest = fmaxf(largest, weights[i]);
  }
  float total = 0;
  if (p.scoring == Scoring::kSoftmax) {
    largest = GroupReduce(largest, Largest{});
    for (Index i = lane; i < p.experts; i += kGroupLanes)
      total += weights[i] = expf(weights[i] - largest);
    total = GroupReduce(total, Sum{});
  }
  for (Index i = lane; i < p.experts; i += kGroupLanes) {
    const float bias = p.bias.data != nullptr ? p.bias.Float(0, i) : 0;
    float weight = p.scoring == Scoring::kSigmoid ? Sigmoid(weights[i]) : weights[i];
    if (p.scoring == Scoring::kSoftmax) weight /= total;
    if (p.groups == 0) {
      weights[i] = weight == weight ? weight : 0;
      ranks[i] = weights[i] + bias;
      continue;
    }
    const DataType dtype = p.scores.dtype;
    const bool is_finite = fabsf(weights[i]) < kInfinity;
    weights[i] = is_finite ? RoundTo(dtype, weight) : 0;
    ranks[i] = is_finite ? RoundTo(dtype, weights[i] + RoundTo(dtype, bias)) : -kInfinity;
  }
}

// Ranks each group by the sum of its two best, and returns the key of the last one that is kept.
GPU_INLINE Key ChooseGroups(const Routing& p, const float* ranks, float* group_ranks) {
  const Index size = p.experts / p.groups;
  for (int group = threadIdx.x % kGroupLanes; group < p.groups; group += kGroupLanes) {
    float best = -kInfinity;
    float second = -kInfinity;
    for (Index i = 0; i < size; ++i) {
      const float rank = fmaxf(ranks[group * size + i], -kInfinity);
      second = fmaxf(second, fminf(best, rank));
      best = fmaxf(best, rank);
    }
    group_ranks[group] = RoundTo(p.scores.dtype, best + second);
  }
  __syncthreads();
  Key last = ~Key{0};
  for (int j = 0; j < p.kept_groups; ++j) {
    last = NextBest(group_ranks, p.groups, last, [](Index /*group*/) { return true; });
  }
  return last;
}

__global__ void __launch_bounds__(kBlockThreads) RouteTokens(Routing p) {
  GPU_DYNAMIC_SHARED(shared);
  const int lane = threadIdx.x % kGroupLanes;
  const Index first_slot = Index{blockIdx.x} * kBlockTokens;
  float* weights = p.spilled != nullptr ? p.spilled + first_slot * FloatsPerToken(p)
                                        : reinterpret_cast<float*>(shared);
  weights += threadIdx.x / kGroupLanes * FloatsPerToken(p);
  float* ranks = weights + p.experts;
  float* group_ranks = ranks + p.experts;
  const int group_size = p.groups == 0 ? 0 : static_cast<int>(p.experts) / p.groups;
  for (Index first = first_slot; first < p.tokens; first += Index{gridDim.x} * kBlockTokens) {
    // Lanes without a token repeat the last one, so as to take part in every shuffle.
    const bool has_token = first + threadIdx.x / kGroupLanes < p.tokens;
    const Index token = has_token ? first + threadIdx.x / kGroupLanes : p.tokens - 1;
    Score(p, token, weights, ranks);
    __syncthreads();
    const Key last_group = p.groups == 0 ? 0 : ChooseGroups(p, ranks, group_ranks);
    const bool is_padding = p.is_padding.data != nullptr && p.is_padding.At<char>(0, token) != 0;
    float total = p.epsilon;
    Key chosen = ~Key{0};
    for (int j = 0; j < p.choices; ++j) {
      chosen = NextBest(ranks, p.experts, chosen, [&](Index expert) {
        if (p.groups == 0) return true;
        const int group = static_cast<int>(expert) / group_size;
        return RankKey(group_ranks[group], group) >= last_group;
      });
      total += weights[IndexOf(chosen)];
      if (!has_token || j % kGroupLanes != lane) continue;
      p.weights.At<float>(token, j) = weights[IndexOf(chosen)];
      p.indices.SetInteger(token, j, is_padding ? -1 : IndexOf(chosen));
      if (p.sources.data != nullptr) p.sources.SetInteger(token, j, j * p.tokens + token);
    }
    const float divisor = p.renormalize && total != 0 ? total : 1;
    for (Index j = lane; has_token && j < p.choices; j += kGroupLanes) {
      p.weights.At<float>(token, j) = p.weights.At<float>(token, j) / divisor * p.scale;
    }
    __syncthreads();
  }
}

Routing RoutingOf(const Tensor& scores, Scoring scoring, const std::optional<Tensor>& bias,
                  bool renormalize, double scale, const Tensor& weights, const Tensor& indices) {
  Routing p{};
  p.scores = StridedOf(scores);
  p.bias = StridedOf(bias);
  p.weights = StridedOf(weights);
  p.indices = StridedOf(indices);
  p.tokens = Extent(scores, 0);
  p.experts = Extent(scores, 1);
  p.choices = static_cast<int>(weights.size(1));
  p.scoring = scoring;
  p.renormalize = renormalize;
  p.scale = static_cast<float>(scale);
  return p;
}

void Route(Routing p, rt::Launch& launch) {
  const Index blocks = BlocksFor(p.tokens, kBlockTokens);
  std::size_t bytes = kBlockTokens * FloatsPerToken(p) * sizeof(float);
  if (bytes > kMostSharedBytes) {
    p.spilled = static_cast<float*>(launch.ScratchBytes(blocks, bytes));
    bytes = 0;
  }
  LaunchKernel(RouteTokens, Grid{blocks, kBlockThreads, bytes}, launch, p);
}

template <typename Args>
void RouteUngrouped(const Args& args, Scoring scoring, const std::optional<Tensor>& bias,
                    double scale, const Tensor& indices, rt::Launch& launch) {
  Routing p = RoutingOf(args.gating_output, scoring, bias, args.renormalize, scale,
                        args.topk_weights, indices);
  p.is_padding = StridedOf(args.is_padding);
  p.sources = StridedOf(args.token_expert_indices);
  Route(p, launch);
}

void TopkSoftmax(const ops::TopkSoftmaxArgs& args, rt::Launch& launch) {
  RouteUngrouped(args, Scoring::kSoftmax, args.bias, 1, args.topk_indices, launch);
}

void TopkSigmoid(const ops::TopkSigmoidArgs& args, rt::Launch& launch) {
  RouteUngrouped(args, Scoring::kSigmoid, args.e_score_correction_bias, args.routed_scaling_factor,
                 args.topk_ids, launch);
}

void GroupedTopk(const ops::GroupedTopkArgs& args, rt::Launch& launch) {
  Routing p = RoutingOf(args.scores, args.scoring_func == 1 ? Scoring::kSigmoid : Scoring::kPlain,
                        args.bias, args.renormalize, args.routed_scaling_factor, args.topk_values,
                        args.topk_indices);
  p.groups = static_cast<int>(args.num_expert_group);
  p.kept_groups = static_cast<int>(args.topk_group);
  p.epsilon = 1e-20F;
  Route(p, launch);
}

void AddRoutingKernels(rt::Backend& backend) {
  backend.kernels.insert(backend.kernels.end(),
                         {ops::MakeKernel<TopkSoftmax>(), ops::MakeKernel<TopkSigmoid>(),
                          ops::MakeKernel<GroupedTopk>()});
}

const Registration kRegistration(AddRoutingKernels);

}  // namespace
}  // namespace infini::gpu
