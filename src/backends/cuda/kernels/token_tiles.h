// Rows of logits as the sampling kernels see them. Nothing is sorted. Many blocks first summarise
// each tile of 32 logits. One block a row then ranks and weighs them, reading again only the tiles
// whose best token is still in the running.
#pragma once

#include <cfloat>

#include "backends/cuda/kernels/ranking.h"
#include "backends/cuda/kernels/strided.h"

namespace infini::gpu::sampling {

constexpr int kTile = 32;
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
enum Filter : std::uint8_t { kScale, kTopK, kTopP, kLogMinP, kRandom, kFilters };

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
  // `top_k_top_p_sampling_from_logits` has no filters, and takes NaN for -inf.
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

// Of any float dtype. An f64 is read by its bits, since some devices have no `double`; if it is
// finite and not 0, so is the result.
GPU_INLINE float RealAt(const Strided& reals, Index row, Index column) {
  if (reals.dtype != DataType::kFloat64) return reals.Float(row, column);
  const Key bits = reals.At<Key>(row, column);
  const Key size = bits << 1 >> 1;
  const auto sign = static_cast<std::uint32_t>(bits >> 63) << 31;
  if (size == 0) return __uint_as_float(sign);
  if (size >> 52 == 0x7ff) return __uint_as_float(sign | 0x7f800000U | (size << 12 != 0 ? 1U : 0U));
  constexpr Key kBias = Key{1023 - 127} << 23;
  const Key rounded = (size + (Key{1} << 28)) >> 29;
  return __uint_as_float(sign | static_cast<std::uint32_t>(
                                    Clamp(rounded, kBias + 0x800000, kBias + 0x7f7fffff) - kBias));
}

// Numbers in [0, 1) that depend only on the seed, the offset and the output.
class Random {
 public:
  GPU_INLINE Random(Key seed, Key offset, Index output)
      : stream_(Hash(Hash(Hash(seed) + offset) + output)) {}

  GPU_INLINE Key Next() { return Hash(++stream_); }
  GPU_INLINE float Uniform() { return static_cast<float>(Next() >> 40) * 0x1p-24F; }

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

  // Calls `visit(key)` for this thread's tokens that reach `floor`.
  template <typename Visitor>
  GPU_INLINE void ForEachAbove(Key floor, const Visitor& visit) const {
    for (int i = threadIdx.x; i < p_.tiles; i += blockDim.x) {
      if (tiles_[i].best < floor) continue;
      ForEachToken(p_, row_, i, [&](Key key, float /*logit*/) {
        if (key >= floor) visit(key);
      });
    }
  }

  // Lowers a floor to keep all that equal the worst token above it.
  GPU_INLINE Key WithTies(Key floor) const {
    Key inverted = 0;
    ForEachAbove(floor, [&](Key key) { inverted = Max(inverted, ~key); });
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

// Without summaries, and with one output for each element of `out`.
Sampling SamplingOf(const Tensor& logits, const Tensor& out);

// Queues the summaries, and returns the grid of a kernel that has a block for each output.
Grid Summarise(Sampling& p, rt::Launch& launch);

// As `primitive_draw`, for logits of any float dtype.
void DrawWithFilters(const Tensor& logits, const std::optional<Tensor>& filters,
                     const Tensor& tokens, rt::Launch& launch);

Key FreshSeed();

}  // namespace infini::gpu::sampling
