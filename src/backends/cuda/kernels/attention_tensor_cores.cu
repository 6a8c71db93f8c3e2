// Attention in f16 and bf16 on NVIDIA's tensor cores, after FlashAttention-2.
//
// Each of four warps keeps its rows' scores and sums in registers. A tile's values load while its
// keys are multiplied and weighed, and the next keys while the values are multiplied. The weights
// are rounded to 16 bits for the second product; all sums are f32.

#include "backends/cuda/kernels/attention_blocks.h"

#ifdef INFINI_GPU_NVIDIA
#include "backends/cuda/error.h"
#include "backends/cuda/kernels/nvidia_ptx.h"
#include "backends/cuda/kernels/reduce.h"

namespace infini::gpu::attention {
namespace {

constexpr int kWarps = 4;
constexpr int kBlockThreads = kWarps * 32;
constexpr float kLowest = -2e38F;
constexpr float kLn2 = 0.6931471805599453F;

// Heads of up to `kHeadSize` elements, and `kBandCount` bands of 16 rows a warp.
template <int kHeadSize, int kBandCount>
struct Shape {
  static constexpr int kSize = kHeadSize;
  static constexpr int kBands = kBandCount;
  static constexpr int kRows = kWarps * kBands * 16;
  static constexpr int kKeys = kSize > 128 ? 32 : 64;
  // 16 spare bytes a row put the 8 rows of a matrix in different banks.
  static constexpr int kPitch = kSize * 2 + 16;
  // Offsets in shared memory, which starts with the queries.
  static constexpr int kK = kRows * kPitch;
  static constexpr int kV = kK + kKeys * kPitch;
  static constexpr int kAddresses = kV + kKeys * kPitch;
  static constexpr int kBytes = kAddresses + 2 * kBlockThreads * static_cast<int>(sizeof(char*));
};

// Whether the scale is all there is to apply, and can wait until after the largest is found.
GPU_HOST_INLINE bool HasPlainScores(const Problem& p) { return !AdjustsScores(p) && p.scale > 0; }

// Starts to copy rows into shared memory, padded with zeros from `size` elements on.
template <typename S, int kRows>
GPU_INLINE void StartRows(std::uint32_t to, const char* const* rows, int size) {
  constexpr int kPieces = S::kSize / 8;
  const int piece = static_cast<int>(threadIdx.x % kPieces);
  const int first = static_cast<int>(threadIdx.x / kPieces);
  const int bytes = piece * 8 < size ? 16 : 0;
#pragma unroll
  for (int i = 0; i < kRows; i += kBlockThreads / kPieces) {
    ptx::StartCopy(to + (first + i) * S::kPitch + piece * 16, rows[first + i] + piece * bytes,
                   bytes);
  }
}

// A value that a mask hides from every row may be NaN, which a weight of 0 would not cancel.
// Leaves `is_seen` false throughout.
template <typename S>
GPU_INLINE void ClearHiddenValues(char* shared, bool* is_seen) {
  const int key = static_cast<int>(threadIdx.x);
  if (key < S::kKeys) {
    auto* pieces = reinterpret_cast<uint4*>(shared + S::kV + key * S::kPitch);
    for (int i = is_seen[key] ? S::kSize / 8 : 0; i < S::kSize / 8; ++i) pieces[i] = uint4{};
    is_seen[key] = false;
  }
  __syncthreads();
}

// One lane's part of a warp's rows: two of each band. Scores count in powers of 2.
template <typename T, typename S>
class Fragments {
 public:
  GPU_INLINE Fragments(const Problem& problem, const Work& work, std::uint32_t shared,
                       bool* is_seen)
      : p_(problem), work_(work), shared_(shared), is_seen_(is_seen) {
#pragma unroll
    for (float& peak : peaks_) peak = -kInfinity;
  }

  GPU_INLINE bool has_rows() const { return S::kBands > 1 || first_row_ < work_.rows; }

  GPU_INLINE bool has_mask() const { return S::kBands == 1 && p_.mask.data != nullptr; }

  GPU_INLINE void MultiplyKeys() {
#pragma unroll
    for (int i = 0; i < kOwnRows * kOwnKeys; ++i) ScoreAt(i / kOwnKeys, i % kOwnKeys) = 0;
    const std::uint32_t queries = shared_ + (first_row_ + lane_ % 16) * S::kPitch + lane_ / 16 * 16;
    const std::uint32_t keys =
        shared_ + S::kK + (lane_ / 16 * 8 + lane_ % 8) * S::kPitch + lane_ / 8 % 2 * 16;
#pragma unroll
    for (int depth = 0; depth < S::kSize; depth += 16) {
      std::uint32_t q[S::kBands][4];
#pragma unroll
      for (int band = 0; band < S::kBands; ++band) {
        ptx::LoadMatrices(q[band], queries + band * 16 * S::kPitch + depth * 2);
      }
#pragma unroll
      for (int key = 0; key < S::kKeys; key += 16) {
        std::uint32_t k[4];
        ptx::LoadMatrices(k, keys + key * S::kPitch + depth * 2);
        MultiplyAdd(scores_, key, q, k);
      }
    }
  }

  // Turns the products into weights.
  GPU_INLINE void Weigh(int first_key) {
    const bool is_plain = S::kBands > 1 || HasPlainScores(p_);
    const float factor = is_plain ? p_.scale * kLog2E : 1;
    if (!is_plain) Adjust(first_key);
    if (!work_.Sees(p_, work_.RowAt(p_, S::kRows).position, first_key) ||
        !work_.Sees(p_, work_.RowAt(p_, 0).position, first_key + S::kKeys - 1)) {
      Hide(first_key);
    }
    if (has_mask()) MarkSeenKeys();
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      float largest = ScoreAt(r, 0);
#pragma unroll
      for (int j = 1; j < kOwnKeys; ++j) largest = fmaxf(largest, ScoreAt(r, j));
      const float peak = fmaxf(peaks_[r], GroupReduce<4>(largest, Largest{}) * factor);
      const float reference = ReferenceOf(peak);
      const float decay = ptx::Exp2(peaks_[r] - reference);
      peaks_[r] = peak;
      weights_[r] *= decay;
#pragma unroll
      for (int i = 0; i < S::kSize / 4; ++i) SumAt(r, i) *= decay;
#pragma unroll
      for (int j = 0; j < kOwnKeys; ++j) {
        ScoreAt(r, j) = ptx::Exp2(fmaf(ScoreAt(r, j), factor, -reference));
        weights_[r] += ScoreAt(r, j);
      }
      // Two results of the first product, side by side, are laid out as one left factor.
#pragma unroll
      for (int j = 0; j < kOwnKeys; j += 2) {
        rounded_[j / 4][r / 2][j / 2 % 2 * 2 + r % 2] =
            ptx::RoundedPair<T>(ScoreAt(r, j), ScoreAt(r, j + 1));
      }
    }
  }

  GPU_INLINE void MultiplyValues() {
    const std::uint32_t values = shared_ + S::kV + lane_ % 16 * S::kPitch + lane_ / 16 * 16;
#pragma unroll
    for (int key = 0; key < S::kKeys; key += 16) {
#pragma unroll
      for (int column = 0; column < S::kSize; column += 16) {
        std::uint32_t v[4];
        ptx::LoadTransposedMatrices(v, values + key * S::kPitch + column * 2);
        MultiplyAdd(sums_, column, rounded_[key / 16], v);
      }
    }
  }

  // The output passes through the warp's own queries in shared memory, to leave in 16-byte pieces.
  GPU_INLINE void Finish(const Plan& plan, char* shared) {
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      const float weight = GroupReduce<4>(weights_[r], Sum{});
      if (RowIndex(r) >= work_.rows) continue;
      const Row row = work_.RowAt(p_, RowIndex(r));
      if (lane_ % 4 == 0) FinishRow(p_, plan, work_, row, peaks_[r] * kLn2, weight);
      if (plan.splits > 1) {
        float* to = plan.partial_values + PartialOf(p_, plan, work_, row) * p_.value_size;
#pragma unroll
        for (int i = 0; i < S::kSize / 4; i += 2) {
          if (i * 4 >= p_.value_size) break;
          StorePack(to + ColumnOf(i), Pack<float, 2>{{SumAt(r, i), SumAt(r, i + 1)}});
        }
        continue;
      }
      auto* to = reinterpret_cast<std::uint32_t*>(shared + RowIndex(r) * S::kPitch);
      const float scale = 1 / DivisorOf(p_, row, peaks_[r] * kLn2, weight);
#pragma unroll
      for (int i = 0; i < S::kSize / 4; i += 2) {
        to[ColumnOf(i) / 2] =
            weight == 0 ? 0 : ptx::RoundedPair<T>(SumAt(r, i) * scale, SumAt(r, i + 1) * scale);
      }
    }
    if (plan.splits > 1) return;
    __syncwarp();
    constexpr int kPieces = S::kSize / 8;
    const int piece = lane_ % kPieces;
    const int end = piece * 8 < p_.value_size ? Min(first_row_ + S::kBands * 16, work_.rows) : 0;
    for (int index = first_row_ + lane_ / kPieces; index < end; index += 32 / kPieces) {
      const Row row = work_.RowAt(p_, index);
      StorePack(reinterpret_cast<T*>(At(p_.out, work_.entry, row.token, row.head)) + piece * 8,
                LoadPack<8>(reinterpret_cast<const T*>(shared + index * S::kPitch) + piece * 8));
    }
  }

 private:
  static constexpr int kOwnRows = S::kBands * 2;
  static constexpr int kOwnKeys = S::kKeys / 4;
  static constexpr int kOwnOf16 = 4;

  // The row of the tile, and the key or column, that a lane's own `r` and `i` stand for.
  GPU_INLINE int RowIndex(int r) const { return first_row_ + r * 8 + lane_ / 4; }
  GPU_INLINE int ColumnOf(int i) const { return i / 2 * 8 + lane_ % 4 * 2 + i % 2; }
  GPU_INLINE float& ScoreAt(int r, int j) { return scores_[r / 2][j / 2][r % 2 * 2 + j % 2]; }
  GPU_INLINE float& SumAt(int r, int i) { return sums_[r / 2][i / 2][r % 2 * 2 + i % 2]; }

  // Into 16 columns of every band.
  template <int kTiles>
  static GPU_INLINE void MultiplyAdd(float (&c)[S::kBands][kTiles][4], int column,
                                     const std::uint32_t (&a)[S::kBands][4],
                                     const std::uint32_t (&b)[4]) {
#pragma unroll
    for (int band = 0; band < S::kBands; ++band) {
      ptx::MultiplyAdd<T>(c[band][column / 8], a[band], b[0], b[1]);
      ptx::MultiplyAdd<T>(c[band][column / 8 + 1], a[band], b[2], b[3]);
    }
  }

  // Replaces each score of the first 16 keys with `change(row, key, score)`.
  template <typename Change>
  GPU_INLINE void ChangeScores(int first_key, Change change) {
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      const Row row = work_.RowAt(p_, RowIndex(r));
#pragma unroll
      for (int j = 0; j < kOwnOf16; ++j) {
        ScoreAt(r, j) = change(row, Min(first_key + ColumnOf(j), work_.end - 1), ScoreAt(r, j));
      }
    }
  }

  GPU_INLINE void Adjust16(int first_key) {
    ChangeScores(first_key, [&](const Row& row, int key, float product) {
      return Adjusted(p_, product * p_.scale, SlopeOf(p_, work_, row), key - row.position);
    });
    // With the dtype chosen out here, a lane's loads of the mask are all in flight at once.
    VisitMask(p_, [&](auto zero) {
      ChangeScores(first_key, [&](const Row& row, int key, float score) {
        return Masked<decltype(zero)>(p_, work_, row, key, score);
      });
    });
    // A mask of the lowest finite number must stay finite, as it hides nothing by itself.
    ChangeScores(first_key, [](const Row& /*row*/, int /*key*/, float score) {
      return (score < kLowest && score != -kInfinity ? kLowest : score) * kLog2E;
    });
  }

  // Registers cannot be indexed and unrolling takes long to compile, so the scores pass by in turn.
  GPU_INLINE void Adjust(int first_key) {
#pragma unroll 1
    for (int key = 0; key < S::kKeys; key += 16) {
      Adjust16(first_key + key);
#pragma unroll
      for (int i = 0; i < kOwnRows * kOwnOf16; ++i) {
        const int r = i / kOwnOf16;
        int j = i % kOwnOf16;
        const float adjusted = ScoreAt(r, j);
#pragma unroll
        for (; j + kOwnOf16 < kOwnKeys; j += kOwnOf16) ScoreAt(r, j) = ScoreAt(r, j + kOwnOf16);
        ScoreAt(r, j) = adjusted;
      }
    }
  }

  GPU_INLINE void Hide(int first_key) {
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      const int position = work_.RowAt(p_, RowIndex(r)).position;
      const int begin = position - p_.left - first_key - ColumnOf(0);
      const int end = Min(work_.end, position + p_.right + 1) - first_key - ColumnOf(0);
#pragma unroll
      for (int j = 0; j < kOwnKeys; ++j) {
        const int key = j / 2 * 8 + j % 2;
        if (key < begin || key >= end) ScoreAt(r, j) = -kInfinity;
      }
    }
  }

  GPU_INLINE void MarkSeenKeys() {
#pragma unroll
    for (int j = 0; j < kOwnKeys; ++j) {
      if (ScoreAt(0, j) != -kInfinity || ScoreAt(1, j) != -kInfinity) is_seen_[ColumnOf(j)] = true;
    }
  }

  const Problem& p_;
  const Work& work_;
  const std::uint32_t shared_;
  bool* const is_seen_;
  const int lane_ = static_cast<int>(threadIdx.x % 32);
  const int first_row_ = static_cast<int>(threadIdx.x / 32) * S::kBands * 16;
  float scores_[S::kBands][S::kKeys / 8][4] = {};
  std::uint32_t rounded_[S::kKeys / 16][S::kBands][4] = {};
  float sums_[S::kBands][S::kSize / 8][4] = {};
  float peaks_[kOwnRows] = {};
  // Of this lane's keys alone.
  float weights_[kOwnRows] = {};
};

template <typename T, typename S>
GPU_INLINE void AttendSplit(const Problem& p, const Plan& plan, const Work& work, char* shared) {
  const std::uint32_t base = ptx::SharedAddress(shared);
  const int thread = static_cast<int>(threadIdx.x);

  // Each thread finds one row's address for all: in the lower half of the block a key's, and in the
  // upper half a value's. There are two such tables, used in turn; the second starts with queries.
  constexpr int kHalf = kBlockThreads / 2;
  const char** const addresses = reinterpret_cast<const char**>(shared + S::kAddresses);
  const int own_key = thread % S::kKeys;
  const auto find = [&](int first_key, int block) {
    return thread < kHalf ? work.KeyIn(p, p.k, block, first_key + own_key)
                          : work.KeyIn(p, p.v, block, first_key + own_key);
  };
  // The block table is read two tiles ahead, and addresses are found one ahead.
  int block = 0;
  int turn = 0;
  if (work.begin < work.end) {
    const int first_block = work.BlockAt(p, work.begin + own_key);
    block = work.BlockAt(p, work.begin + S::kKeys + own_key);
    const Row row = work.RowAt(p, thread);
    addresses[thread] = find(work.begin, first_block);
    addresses[kBlockThreads + thread] = At(p.q, work.entry, row.token, row.head);
    __syncthreads();
    StartRows<S, S::kRows>(base, addresses + kBlockThreads, p.head_size);
    StartRows<S, S::kKeys>(base + S::kK, addresses, p.head_size);
  }

  __shared__ bool is_seen[S::kKeys];
  Fragments<T, S> fragments(p, work, base, is_seen);
  if (fragments.has_mask() && thread < S::kKeys) is_seen[thread] = false;
  for (int first_key = work.begin; first_key < work.end; first_key += S::kKeys) {
    ptx::AwaitCopies();
    __syncthreads();
    StartRows<S, S::kKeys>(base + S::kV, addresses + turn + kHalf, p.value_size);
    turn ^= kBlockThreads;
    addresses[turn + thread] = find(first_key + S::kKeys, block);
    block = work.BlockAt(p, first_key + 2 * S::kKeys + own_key);
    if (fragments.has_rows()) {
      fragments.MultiplyKeys();
      fragments.Weigh(first_key);
    }

    ptx::AwaitCopies();
    __syncthreads();
    if (first_key + S::kKeys < work.end) {
      StartRows<S, S::kKeys>(base + S::kK, addresses + turn, p.head_size);
    }
    if (fragments.has_mask()) ClearHiddenValues<S>(shared, is_seen);
    if (fragments.has_rows()) fragments.MultiplyValues();
  }
  fragments.Finish(plan, shared);
}

template <typename T, typename S>
__global__ void __launch_bounds__(kBlockThreads) TensorCoreAttention(Problem p, Plan plan) {
#if __CUDA_ARCH__ >= 800
  GPU_DYNAMIC_SHARED(memory);
  const Work& work = ShareWork(p, plan);
  if (!FinishIfIdle(p, plan, work)) {
    AttendSplit<T, S>(p, plan, work, reinterpret_cast<char*>(memory));
  }
  if constexpr (S::kBands == 1) MergeIfLast(p, plan, work);
#endif
}

template <typename S>
bool RunShape(const Problem& p, rt::Launch& launch) {
  const Kernel kernel = p.dtype == DataType::kFloat16 ? TensorCoreAttention<Half, S>
                                                      : TensorCoreAttention<BFloat16, S>;
  // A newer device may be running code that was built for sm_75.
  cudaFuncAttributes attributes;
  INFINI_GPU(FuncGetAttributes, &attributes, reinterpret_cast<const void*>(kernel));
  if (attributes.ptxVersion < 80) return false;
  if (attributes.maxDynamicSharedSizeBytes < S::kBytes) {
    INFINI_GPU(FuncSetAttribute, reinterpret_cast<const void*>(kernel),
               cudaFuncAttributeMaxDynamicSharedMemorySize, S::kBytes);
  }
  // With so few rows the time goes to reading keys, which takes more blocks.
  const bool is_decode = p.most_queries * p.group.narrow() <= 16;
  Tiling tiling{S::kRows, kBlockThreads, is_decode ? 128 : 256, is_decode ? 16 : 2};
  tiling.shared_bytes = S::kBytes;
  tiling.merges = is_decode;
  Run(kernel, tiling, p, launch);
  return true;
}

}  // namespace

bool AttendOnTensorCores(const Problem& p, rt::Launch& launch) {
  const int size = Max(p.head_size, p.value_size);
  if (p.dtype == DataType::kFloat32 || p.cache_dtype != p.dtype || !p.vectorized || size > 256) {
    return false;
  }
  if (size > 128) return RunShape<Shape<256, 1>>(p, launch);
  // Two bands a warp halve the reads of shared memory, given rows to fill them. They leave no
  // registers for adjusting scores.
  if (p.most_queries * p.group.narrow() <= Shape<128, 1>::kRows || !HasPlainScores(p)) {
    return size > 64 ? RunShape<Shape<128, 1>>(p, launch) : RunShape<Shape<64, 1>>(p, launch);
  }
  return size > 64 ? RunShape<Shape<128, 2>>(p, launch) : RunShape<Shape<64, 2>>(p, launch);
}

}  // namespace infini::gpu::attention

#else

bool infini::gpu::attention::AttendOnTensorCores(const Problem& /*p*/, rt::Launch& /*launch*/) {
  return false;
}

#endif
