// Drawing tokens: the top-k threshold by radix selection, and top-p by rejection.

#include <sys/random.h>

#include <cfloat>

#include "backends/cuda/kernels/pieces.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/kernels/token_tiles.h"
#include "backends/cuda/registration.h"
#include "infini/error.h"
#include "ops/args/primitive_draw.h"
#include "ops/args/top_k_top_p_sampling_from_logits.h"
#include "ops/kernel.h"
#include "runtime/registry.h"
#include "runtime/views.h"

namespace infini::gpu::sampling {
namespace {

using Args = ops::TopKTopPSamplingFromLogitsArgs;

constexpr int kSummaryThreads = 128;

__global__ void __launch_bounds__(kSummaryThreads) SummariseLogits(Sampling p, Index count) {
  for (Index i = ThreadIndex(); i < count; i += ThreadCount()) {
    const Index owner = i / p.tiles;
    const float scale = p.ScaleOf(owner);
    Tile tile{0, -kInfinity, 0};
    ForEachToken(p, p.summarises_outputs ? p.RowOf(owner) : owner,
                 static_cast<int>(i - owner * p.tiles), [&](Key key, float logit) {
                   const float weight =
                       Weight(fminf(logit, tile.largest), fmaxf(logit, tile.largest), scale);
                   tile = key > tile.best ? Tile{key, logit, tile.mass * weight + 1}
                                          : Tile{tile.best, tile.largest, tile.mass + weight};
                 });
    p.summaries[i] = tile;
  }
}

// Draws from the tokens above `floor`. Top-p is a share of the mass above `whole`.
GPU_INLINE Key DrawAbove(const Tokens& tokens, Key floor, Key whole, float top_p, Random random) {
  const bool has_top_p = top_p > 0 && top_p < 1;
  const bool weighs_more = has_top_p && whole != floor;
  const float whole_mass = weighs_more ? BlockScan(tokens.OwnMass(whole)).total : 0;

  // A token passes top-p when those above it have less mass than `limit`. If it fails, so do all
  // below it, and a draw from the rest is as fair as the first.
  float limit = 0;
  Key token = 0;
  for (bool is_first = true; is_first || has_top_p; is_first = false) {
    const float own_mass = tokens.OwnMass(floor);
    const RunningSum<float> sum = BlockScan(own_mass);
    if (is_first) limit = fmaxf(top_p * (weighs_more ? whole_mass : sum.total), FLT_MIN);
    if (!is_first && sum.total < limit) break;
    token = tokens.Draw(floor, own_mass, sum, random);
    floor = token + 1;
  }
  return token;
}

GPU_INLINE Index DrawByTopKTopP(const Sampling& p, Index output) {
  if (p.rows == 0) return 0;
  const Tokens tokens(p, output);
  if (tokens.largest() == -kInfinity) return 0;
  const Index k = p.top_k.Integer(0, output);
  const Key floor =
      k > 0 && k < p.vocabulary ? tokens.FloorOfBest(static_cast<int>(k)) : kLowestKey;
  return p.IdOf(DrawAbove(tokens, floor, p.is_joint ? kLowestKey : floor,
                          RealAt(p.top_p, 0, output), Random(p.seed, p.offset, output)));
}

GPU_INLINE Index DrawByFilters(const Sampling& p, Index row) {
  const Tokens tokens(p, row);
  if (fabsf(tokens.largest()) == kInfinity) return -1;
  const auto filter = [&](Filter which) { return p.filters.At<float>(which, row); };
  if (p.filters.data == nullptr || filter(kTopP) == 0) return p.IdOf(tokens.Best());
  const auto k = static_cast<Index>(filter(kTopK));
  const Key of_top_k =
      k < p.vocabulary ? tokens.WithTies(tokens.FloorOfBest(static_cast<int>(k))) : kLowestKey;
  const float least = tokens.largest() + filter(kLogMinP) / filter(kScale);
  const Key of_min_p = least > -kInfinity ? p.KeyOf(least, 0) & ~p.IdMask() : kLowestKey;
  // Min-p takes nothing from above a token that it keeps, so it may come before top-p's test.
  return p.IdOf(DrawAbove(tokens, Max(of_top_k, of_min_p), of_top_k, filter(kTopP),
                          Random(__float_as_uint(filter(kRandom)), 0, 0)));
}

// Left to aim at more than one block a multiprocessor, nvcc spills registers.
template <bool kByFilters>
__global__ void __launch_bounds__(kMostDrawThreads, 1) DrawTokens(Sampling p) {
  for (Index output = blockIdx.x; output < p.outputs; output += gridDim.x) {
    const Index token = kByFilters ? DrawByFilters(p, output) : DrawByTopKTopP(p, output);
    if (threadIdx.x == 0) p.out.SetInteger(0, output, token);
  }
}

#if GPU_HAS_F64
// Only differences matter, and those fit f32 where the logits themselves may not.
__global__ void __launch_bounds__(kThreads)
    NarrowLogits(Strided from, Strided to, Index rows, Index vocabulary) {
  for (Index row = blockIdx.x; row < rows; row += gridDim.x) {
    double largest = -kInfinity;
    for (Index i = threadIdx.x; i < vocabulary; i += blockDim.x) {
      largest = Max(largest, from.At<double>(row, i));
    }
    largest = BlockReduce(largest, Largest{});
    for (Index i = threadIdx.x; i < vocabulary; i += blockDim.x) {
      const double logit = from.At<double>(row, i);
      const bool is_best = logit == largest && largest > -kInfinity;
      to.At<float>(row, i) = is_best ? 0 : static_cast<float>(logit - largest);
    }
  }
}
#endif

Tensor FloatLogits(const Tensor& logits, [[maybe_unused]] rt::Launch& launch) {
#if GPU_HAS_F64
  if (logits.dtype() == DataType::kFloat64 && logits.numel() != 0) {
    const Tensor narrow = ScratchTensor(logits.shape(), DataType::kFloat32, launch);
    const Index rows = Extent(logits, 0);
    LaunchKernel(NarrowLogits, Grid{BlocksFor(rows, 1), kThreads}, launch, StridedOf(logits),
                 StridedOf(narrow), rows, Extent(logits, 1));
    return narrow;
  }
#endif
  return logits;
}

template <bool kByFilters>
void QueueDraws(Sampling p, rt::Launch& launch) {
  const Grid grid = Summarise(p, launch);
  LaunchKernel(DrawTokens<kByFilters>, grid, launch, p);
}

void Sample(const Args& args, rt::Launch& launch) {
  RequireDtype(args.logits.dtype());
  Sampling p = SamplingOf(FloatLogits(args.logits, launch), args.out);
  p.indices = StridedOf(args.indices);
  p.top_k = StridedOf(OnDevice(args.top_k, launch));
  p.top_p = StridedOf(OnDevice(args.top_p, launch));
  p.is_joint = args.filter_apply_order == "joint";
  p.seed = args.seed ? *args.seed : FreshSeed();
  p.offset = args.offset.value_or(0);
  QueueDraws<false>(p, launch);
}

void Draw(const ops::PrimitiveDrawArgs& args, rt::Launch& launch) {
  DrawWithFilters(args.input, args.filters, rt::Select(args.out, 1, 0), launch);
}

const char* DeclinesSampling(const Args& args, const rt::Launch& launch) {
  if (!args.seed && rt::PlatformRuntime(kPlatform).IsCapturing(launch.stream())) {
    return "cannot draw a fresh seed each time that a graph is launched";
  }
  return nullptr;
}

void AddSamplingKernels(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<Sample, DeclinesSampling>());
  backend.kernels.push_back(ops::MakeKernel<Draw>());
}

const Registration kRegistration(AddSamplingKernels);

}  // namespace

Key FreshSeed() {
  Key seed = 0;
  if (getentropy(&seed, sizeof(seed)) != 0) {
    throw Error(Error::Kind::kRuntime, "the system has no random seed to give");
  }
  return seed;
}

Sampling SamplingOf(const Tensor& logits, const Tensor& out) {
  Sampling p{};
  p.logits = StridedOf(logits);
  p.is_packed = HasAlignedRows(logits);
  p.rows = Extent(logits, 0);
  p.vocabulary = static_cast<unsigned int>(logits.size(1));
  p.tiles = static_cast<int>(CeilDiv(Extent(logits, 1), kTile));
  if (logits.dtype() == DataType::kFloat16) p.unused_bits = 13;
  if (logits.dtype() == DataType::kBFloat16) p.unused_bits = 16;
  while (Key{1} << p.id_bits < p.vocabulary) ++p.id_bits;
  p.out = StridedOf(out);
  p.outputs = Count(out);
  p.summarises_outputs = p.outputs < p.rows;
  return p;
}

Grid Summarise(Sampling& p, rt::Launch& launch) {
  if (const Index count = Min(p.rows, p.outputs) * p.tiles; count != 0) {
    p.summaries = launch.Scratch<Tile>(count);
    LaunchKernel(SummariseLogits, Grid{BlocksFor(count, kSummaryThreads), kSummaryThreads}, launch,
                 p, count);
  }
  return {BlocksFor(p.outputs, 1), Min<Index>(RoundUp(p.tiles, 32), kMostDrawThreads)};
}

void DrawWithFilters(const Tensor& logits, const std::optional<Tensor>& filters,
                     const Tensor& tokens, rt::Launch& launch) {
  Sampling p = SamplingOf(logits, tokens);
  // Min-p's threshold lies between the numbers that a 16-bit dtype has.
  p.unused_bits = 0;
  p.filters = StridedOf(filters);
  p.nan_is_best = true;
  QueueDraws<true>(p, launch);
}

}  // namespace infini::gpu::sampling
