// Nothing is sorted. Many blocks first summarise each tile of 32 logits. One block per draw then
// finds the top-k threshold by radix selection, and applies top-p by rejection, reading again only
// the tiles whose best token is still in the running.

#include <sys/random.h>

#include <cfloat>

#include "backends/cuda/kernels/pieces.h"
#include "backends/cuda/kernels/ranking.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/kernels/strided.h"
#include "backends/cuda/registration.h"
#include "infini/error.h"
#include "ops/args/primitive_draw.h"
#include "ops/args/top_k_top_p_sampling_from_logits.h"
#include "ops/kernel.h"
#include "runtime/registry.h"
#include "runtime/views.h"

namespace infini::gpu {
namespace {

using Args = ops::TopKTopPSamplingFromLogitsArgs;

constexpr int kTile = 32;
constexpr int kSummaryThreads = 128;
constexpr int kMostDrawThreads = 512;
// Each token above -inf has a key of its own, at least this. Higher keys rank first.
constexpr Key kLowestKey = 1;

struct alignas(16) Tile {
  Key best;
  float largest;
  // Relative to the weight of `largest`.
  float mass;
};

// The rows of `primitive_draw`'s filters.
enum Filter : std::uint8_t { kScale, kTopK, kTopP, kLogMinP, kRandom };

struct Sampling {
  Strided logits;
  bool is_packed;
  Index rows;
  unsigned int vocabulary;
  int tiles;
  // A key is a logit without the bits that its dtype lacks, followed by an id.
  int unused_bits;
  int id_bits;
  // A row of tiles for each row of logits, or for each output if those are fewer.
  Tile* summaries;
  bool summarises_outputs;
  Strided indices;
  Strided top_k;
  Strided top_p;
  Strided out;
  Index outputs;
  bool is_joint;
  Key seed;
  Key offset;
  // These two are `primitive_draw`'s. The other operator takes NaN for -inf.
  Strided filters;
  bool nan_is_best;

  GPU_INLINE float ScaleOf(Index row) const {
    return filters.data == nullptr ? 1 : filters.At<float>(kScale, row);
  }
  GPU_INLINE Index RowOf(Index output) const {
    return indices.data == nullptr ? output : Clamp<Index>(indices.Integer(0, output), 0, rows - 1);
  }
  GPU_INLINE Key IdMask() const { return (Key{1} << id_bits) - 1; }
  GPU_INLINE Index IdOf(Key key) const { return static_cast<Index>(~key & IdMask()); }
  GPU_INLINE Key KeyOf(float logit, unsigned int id) const {
    return Key{OrderedBits(logit) >> unused_bits} << id_bits | (IdMask() - id);
  }
};

// The probability relative to that of `largest`. The test keeps +inf logits apart from NaN.
GPU_INLINE float Weight(float logit, float largest, float scale) {
  return logit == largest ? 1 : expf((logit - largest) * scale);
}

// Calls `visit(key, logit)` for the tokens of a tile that are above -inf.
template <typename Visitor>
GPU_INLINE void ForEachToken(const Sampling& p, Index row, int tile, const Visitor& visit) {
  constexpr int kRun = 8;
  const unsigned int begin = static_cast<unsigned int>(tile) * kTile;
#pragma unroll 1
  for (unsigned int first = begin; first < Min(begin + kTile, p.vocabulary); first += kRun) {
    float logits[kRun];
    if (!p.is_packed || first + kRun > p.vocabulary) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        logits[i] = first + i < p.vocabulary ? p.logits.Float(row, first + i) : -kInfinity;
      }
    } else if (p.logits.dtype == DataType::kFloat32) {
      LoadFloats(&p.logits.At<float>(row, first), logits);
    } else if (p.logits.dtype == DataType::kFloat16) {
      LoadFloats(&p.logits.At<Half>(row, first), logits);
    } else {
      LoadFloats(&p.logits.At<BFloat16>(row, first), logits);
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (p.nan_is_best) logits[i] = fminf(logits[i], kInfinity);
      if (logits[i] > -kInfinity) visit(p.KeyOf(logits[i], first + i), logits[i]);
    }
  }
}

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

// Numbers in [0, 1) that depend only on the seed, the offset and the output.
class Random {
 public:
  GPU_INLINE Random(Key seed, Key offset, Index output)
      : stream_(Hash(Hash(Hash(seed) + offset) + output)) {}

  GPU_INLINE float Uniform() { return static_cast<float>(Hash(++stream_) >> 40) * 0x1p-24F; }

 private:
  // MurmurHash3's finaliser, moved off its fixed point at 0.
  static GPU_INLINE Key Hash(Key bits) {
    bits = ~bits;
    bits = (bits ^ bits >> 33) * 0xff51afd7ed558ccdULL;
    bits = (bits ^ bits >> 33) * 0xc4ceb9fe1a85ec53ULL;
    return bits ^ bits >> 33;
  }

  Key stream_;
};

// Picks among masses that are offered in turn. Where rounding runs past the end, the last one with
// any mass is picked.
struct Picker {
  float remaining;
  Key picked = 0;

  GPU_INLINE void Offer(Key item, float mass) {
    if (remaining < 0 || mass == 0) return;
    picked = item;
    remaining -= mass;
  }
};

// A row of logits, shared by a block: each thread has every `blockDim.x`-th tile. A `floor` is the
// lowest key that is kept.
class Tokens {
 public:
  GPU_INLINE Tokens(const Sampling& p, Index output)
      : p_(p),
        row_(p.RowOf(output)),
        scale_(p.ScaleOf(row_)),
        tiles_(p.summaries + (p.summarises_outputs ? output : row_) * p.tiles) {
    for (int i = threadIdx.x; i < p.tiles; i += blockDim.x) {
      largest_ = fmaxf(largest_, tiles_[i].largest);
    }
    largest_ = BlockReduce(largest_, Largest{});
  }

  GPU_INLINE float largest() const { return largest_; }

  GPU_INLINE Key Best() const {
    Key best = 0;
    for (int i = threadIdx.x; i < p_.tiles; i += blockDim.x) best = Max(best, tiles_[i].best);
    return BlockReduce(best, Largest{});
  }

  // Lowers a floor to keep all that equal the worst token above it.
  GPU_INLINE Key WithTies(Key floor) const {
    Key inverted = 0;
    for (int i = threadIdx.x; i < p_.tiles; i += blockDim.x) {
      if (tiles_[i].best < floor) continue;
      ForEachToken(p_, row_, i, [&](Key key, float /*logit*/) {
        if (key >= floor) inverted = Max(inverted, ~key);
      });
    }
    return ~BlockReduce(inverted, Largest{}) & ~p_.IdMask();
  }

  // The k-th best token ranks no lower than the best of the k-th best tile.
  GPU_INLINE Key FloorOfBest(int k) const {
    Key floor = kLowestKey;
#pragma unroll 1
    for (int round = k < p_.tiles ? 0 : 1; round < 2; ++round) floor = Select(k, floor, round == 0);
    return floor;
  }

  GPU_INLINE float OwnMass(Key floor) const {
    float mass = 0;
    for (int i = threadIdx.x; i < p_.tiles; i += blockDim.x) mass += MassOf(i, floor);
    return mass;
  }

  // Picks a thread, then one of its tiles, then a token.
  GPU_INLINE Key Draw(Key floor, float own_mass, RunningSum<float> sum, Random& random) const {
    __shared__ Key drawn;
    const float for_thread = random.Uniform();
    const float for_tile = random.Uniform();
    const float for_token = random.Uniform();
    const bool is_reached = own_mass > 0 && sum.before <= for_thread * sum.total;
    if (BlockReduce(is_reached ? threadIdx.x : 0U, Largest{}) == threadIdx.x) {
      Picker tiles{for_tile * own_mass};
      float tile_mass = 0;
      for (int i = threadIdx.x; i < p_.tiles && tiles.remaining >= 0; i += blockDim.x) {
        const float mass = MassOf(i, floor);
        tiles.Offer(i, mass);
        if (mass > 0) tile_mass = mass;
      }
      Picker tokens{for_token * tile_mass};
      ForEachToken(p_, row_, static_cast<int>(tiles.picked), [&](Key key, float logit) {
        if (key >= floor) tokens.Offer(key, Weight(logit, largest_, scale_));
      });
      drawn = tokens.picked;
    }
    __syncthreads();
    return drawn;
  }

 private:
  GPU_INLINE float MassOf(int index, Key floor) const {
    const Tile tile = tiles_[index];
    if (tile.best < floor) return 0;
    if (floor == kLowestKey) return tile.mass * Weight(tile.largest, largest_, scale_);
    float mass = 0;
    ForEachToken(p_, row_, index, [&](Key key, float logit) {
      if (key >= floor) mass += Weight(logit, largest_, scale_);
    });
    return mass;
  }

  // Raises `low` until at most `k` tokens, or tiles, reach it. Each pass counts the keys that are
  // still in question in two bins per thread, and keeps the bin of the k-th.
  GPU_INLINE Key Select(int k, Key low, bool of_tiles) const {
    __shared__ int bins[2 * kMostDrawThreads];
    __shared__ int found[2];
    const int own = 2 * threadIdx.x;
    Key high = p_.KeyOf(largest_, 0);
    while (true) {
      int shift = 0;
      while ((high - low) >> shift >= 2 * blockDim.x) ++shift;
      bins[own] = bins[own + 1] = 0;
      __syncthreads();
      const auto count = [&](Key key, float /*logit*/) {
        if (key >= low && key <= high) atomicAdd(&bins[(high - key) >> shift], 1);
      };
      for (int i = threadIdx.x; i < p_.tiles; i += blockDim.x) {
        if (of_tiles) {
          count(tiles_[i].best, 0);
        } else if (tiles_[i].best >= low) {
          ForEachToken(p_, row_, i, count);
        }
      }
      __syncthreads();
      const RunningSum<int> sum = BlockScan(bins[own] + bins[own + 1]);
      if (sum.total <= k) return low;
      if (const int rank = k - sum.before; rank > 0 && rank <= bins[own] + bins[own + 1]) {
        const int bin = rank <= bins[own] ? own : own + 1;
        const int rank_in_bin = bin == own ? rank : rank - bins[own];
        found[0] = bin;
        found[1] = rank_in_bin == bins[bin] ? 0 : rank_in_bin;
      }
      __syncthreads();
      high -= static_cast<Key>(found[0]) << shift;
      low = high - Min(high - low, (Key{1} << shift) - 1);
      k = found[1];
      // The whole bin is kept.
      if (k == 0) return low;
    }
  }

  const Sampling& p_;
  Index row_;
  float scale_;
  const Tile* tiles_;
  float largest_ = -kInfinity;
};

// In (0, 1) where the filter is on. An f64 is read by its bits, since some devices have no
// `double`.
GPU_INLINE float TopP(const Strided& top_p, Index output) {
  if (top_p.dtype != DataType::kFloat64) return top_p.Float(0, output);
  const Key bits = top_p.At<Key>(0, output);
  if (bits == 0 || bits >= Key{1023} << 52) return 0;
  const Key as_float = Max(bits >> 29, Key{1023 - 126} << 23) - (Key{1023 - 127} << 23);
  return __uint_as_float(static_cast<unsigned int>(as_float));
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
  return p.IdOf(DrawAbove(tokens, floor, p.is_joint ? kLowestKey : floor, TopP(p.top_p, output),
                          Random(p.seed, p.offset, output)));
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

template <bool kByFilters>
void QueueDraws(Sampling p, rt::Launch& launch) {
  if (const Index count = Min(p.rows, p.outputs) * p.tiles; count != 0) {
    p.summaries = launch.Scratch<Tile>(count);
    LaunchKernel(SummariseLogits, Grid{BlocksFor(count, kSummaryThreads), kSummaryThreads}, launch,
                 p, count);
  }
  const int threads = static_cast<int>(Min<Index>(RoundUp(p.tiles, 32), kMostDrawThreads));
  LaunchKernel(DrawTokens<kByFilters>, Grid{BlocksFor(p.outputs, 1), threads}, launch, p);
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
  Sampling p = SamplingOf(args.input, rt::Select(args.out, 1, 0));
  p.filters = StridedOf(args.filters);
  p.nan_is_best = true;
  QueueDraws<true>(p, launch);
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
}  // namespace infini::gpu
