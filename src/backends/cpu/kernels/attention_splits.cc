// Attention for a lone query, as in decoding. Memory sets its speed: keys are read where they lie,
// once for all the heads that share them, and in splits that threads take and a last step merges.

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/pairs.h"
#include "backends/cpu/kernels/tile.h"
#include "backends/cpu/kernels/transpose.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

// Fixed, so that results do not depend on the number of threads.
constexpr Index kSplitKeys = 256;
constexpr int kMostRows = 4;

// What one split found for one head: a header, then its weighted sum of values.
struct Partial {
  static constexpr Index kHeader = 16;
  static Index Size(const Sequence& sequence) {
    return kHeader + RoundUp(Extent(sequence.out, 2), kHeader);
  }

  float* data;

  float& reference() const { return data[0]; }
  float& weight() const { return data[1]; }
  float* values() const { return data + kHeader; }
};

struct Query {
  const Sequence* sequence;
  Index index;
  KeyRange keys;
  // Its partial results, `[splits, H]`, start at this one.
  Index first_partial;

  Index splits() const { return CeilDiv(std::max<Index>(keys.end - keys.begin, 0), kSplitKeys); }
};

struct Task {
  const Query* query;
  Index split;
  Index first_key_head;
  Index key_heads;
};

// Up to `kRows` query heads of one key head are a bundle. Its scores are `[keys, kRows]`.
// Rows are read in pairs of vectors, and queries and sums of values are kept in that order too.
template <typename T, int kRows>
class SplitAttention {
 public:
  SplitAttention(const Task& task, const Scoring& scoring, float* partials, LocalMemory& memory)
      : task_(task),
        sequence_(*task.query->sequence),
        scoring_(scoring),
        group_(sequence_.group()),
        bundles_per_head_(CeilDiv(group_, kRows)),
        head_size_(Extent(sequence_.q, 2)),
        value_size_(Extent(sequence_.out, 2)),
        query_stride_(RoundUp(head_size_, kLanes)),
        partial_size_(Partial::Size(sequence_)),
        partials_(partials + (task.query->first_partial + task.split * Extent(sequence_.q, 1)) *
                                 partial_size_),
        bundles_(memory.Take<Bundle>(task.key_heads * bundles_per_head_),
                 task.key_heads * bundles_per_head_) {
    const Index first_key = task.query->keys.begin + task.split * kSplitKeys;
    LocateRows({first_key, std::min(task.query->keys.end, first_key + kSplitKeys)});
    Index number = 0;
    for (Bundle& bundle : bundles_) Start(bundle, number++, memory);
  }

  void Run() const {
    for (Index key = 0; key < count_; key += kKeyStep) {
      for (const Bundle& bundle : bundles_) Score(bundle, key);
    }
    for (const Bundle& bundle : bundles_) Exponentiate(bundle);
    for (Index key = 0; key < count_; key += kKeyStep) {
      for (const Bundle& bundle : bundles_) AddValues(bundle, key);
    }
    for (Index i = 0; i < task_.key_heads * group_; ++i) {
      FromPairOrder<T>(PartialOf(task_.first_key_head * group_ + i).values(), value_size_);
    }
  }

 private:
  static constexpr int kKeysPerVector = kLanes / kRows;
  // Keys are visited this many at a time across all heads, which is the order of memory.
  static constexpr Index kKeyStep = std::max(8, kKeysPerVector);

  struct Bundle {
    Index first_head;
    Index rows;
    // From a key's first head to this one, in elements.
    Index key_offset;
    Index value_offset;
    float* queries;
    float* scores;
  };

  Partial PartialOf(Index head) const { return {partials_ + head * partial_size_}; }

  // Lists the keys that the mask shows. Each step takes its keys from `kKeyStep` runs far apart,
  // so that the steps together read as many sequential streams. Entries past the last key repeat
  // it, so that whole steps can run.
  void LocateRows(KeyRange range) {
    const Index total = range.end - range.begin;
    Index key_offsets[kSplitKeys];
    Index value_offsets[kSplitKeys];
    sequence_.ForEachPage(range, [&](Index first, Index count, Index block, Index row) {
      for (Index i = 0; i < count; ++i) {
        key_offsets[first + i] = block * sequence_.k.stride(0) + (row + i) * sequence_.k.stride(1);
        value_offsets[first + i] =
            block * sequence_.v.stride(0) + (row + i) * sequence_.v.stride(1);
      }
    });
    float added[kSplitKeys];
    sequence_.LoadMask(task_.query->index, 0, range, added);
    const Index position = sequence_.first_position + task_.query->index - range.begin;
    const Index run = CeilDiv(total, kKeyStep);
    for (Index step = 0; step < run; ++step) {
      for (Index key = step; key < total; key += run) {
        if (added[key] == -kInfinity) continue;
        std::fill_n(mask_ + count_ * kRows, kRows, added[key]);
        std::fill_n(distances_ + count_ * kRows, kRows,
                    static_cast<float>(std::abs(position - key)));
        keys_[count_] = static_cast<const T*>(sequence_.k.data()) + key_offsets[key];
        values_[count_++] = static_cast<const T*>(sequence_.v.data()) + value_offsets[key];
      }
    }
    if (count_ == 0) return;
    std::fill(mask_ + count_ * kRows, std::end(mask_), -kInfinity);
    std::fill(distances_ + count_ * kRows, std::end(distances_), 0.0F);
    std::fill(keys_ + count_, std::end(keys_), keys_[count_ - 1]);
    std::fill(values_ + count_, std::end(values_), values_[count_ - 1]);
  }

  void Start(Bundle& bundle, Index number, LocalMemory& memory) const {
    const Index key_head = task_.first_key_head + number / bundles_per_head_;
    const Index skipped = number % bundles_per_head_ * kRows;
    bundle = {key_head * group_ + skipped,
              std::min<Index>(kRows, group_ - skipped),
              key_head * sequence_.k.stride(2),
              key_head * sequence_.v.stride(2),
              memory.Take<float>(kRows * query_stride_),
              memory.Take<float>(kRows * kSplitKeys + 16)};
    std::fill_n(bundle.queries, kRows * query_stride_, 0.0F);
    const Tensor& q = sequence_.q;
    for (Index row = 0; row < bundle.rows; ++row) {
      const Index head = bundle.first_head + row;
      Widen(Address(q, task_.query->index * q.stride(0) + head * q.stride(1)), q.dtype(),
            q.stride(2), head_size_, bundle.queries + row * query_stride_);
      ToPairOrder<T>(bundle.queries + row * query_stride_, head_size_);
      std::fill_n(PartialOf(head).data, partial_size_, 0.0F);
    }
  }

  [[gnu::noinline]] void Score(const Bundle& bundle, Index first) const {
    // The last step looks ahead to the first values.
    const bool last = first + kKeyStep >= count_;
    const T* const* upcoming = last ? values_ : keys_ + first + kKeyStep;
    const Index upcoming_offset = last ? bundle.value_offset : bundle.key_offset;
    for (Index key = 0; key < kKeyStep; key += kKeysPerVector) {
      const T* const* keys = keys_ + first + key;
      Vec sums[kLanes] = {};
      const auto add = [&](int i, Index d, Vec part) __attribute__((always_inline)) {
        INFINI_UNROLL
        for (int row = 0; row < kRows; ++row) {
          sums[i * kRows + row] += part * Load(bundle.queries + row * query_stride_ + d);
        }
      };
      Index d = 0;
      for (; d + kPair <= head_size_; d += kPair) {
        INFINI_UNROLL
        for (int i = 0; i < kKeysPerVector; ++i) {
          PrefetchPair(upcoming[key + i], upcoming_offset + d);
          const auto [first_part, second_part] = LoadPair(keys[i] + bundle.key_offset + d);
          add(i, d, first_part);
          add(i, d + kLanes, second_part);
        }
      }
      for (; d < head_size_; d += kLanes) {
        INFINI_UNROLL
        for (int i = 0; i < kKeysPerVector; ++i) {
          add(i, d, LoadFirst(keys[i] + bundle.key_offset + d, std::min(kLanes, head_size_ - d)));
        }
      }
      Store(bundle.scores + (first + key) * kRows, SumEach(sums));
    }
  }

  // Combines the lanes that belong to the same row.
  template <int kDistance = kLanes / 2, typename Combine>
  static Vec AcrossKeys(Vec v, Combine combine) {
    if constexpr (kDistance < kRows) {
      return v;
    } else {
      return AcrossKeys<kDistance / 2>(combine(v, Shuffle<LaneAcross<kDistance>>(v, v)), combine);
    }
  }

  void Exponentiate(const Bundle& bundle) const {
    Vec slopes{};
    for (Index lane = 0; lane < kLanes && sequence_.slopes; ++lane) {
      slopes[lane] = sequence_.Slope(bundle.first_head + std::min(lane % kRows, bundle.rows - 1));
    }
    Vec largest = Splat(-kInfinity);
    for (Index i = 0; i < count_ * kRows; i += kLanes) {
      const Vec added = Load(mask_ + i) - slopes * Load(distances_ + i);
      const Vec capped = scoring_.Cap(Load(bundle.scores + i) * scoring_.scale);
      const Vec score = added == -kInfinity ? added : capped + added;
      Store(bundle.scores + i, score);
      largest = Max(score, largest);
    }
    largest = AcrossKeys(largest, [](Vec a, Vec b) { return Max(a, b); });
    const Vec reference = largest == -kInfinity ? Vec{} : largest;
    Vec total{};
    for (Index i = 0; i < count_ * kRows; i += kLanes) {
      const Vec weight = ExpOfSmall(Load(bundle.scores + i) - reference);
      Store(bundle.scores + i, weight);
      total += weight;
    }
    total = AcrossKeys(total, [](Vec a, Vec b) { return a + b; });
    for (Index row = 0; row < bundle.rows; ++row) {
      PartialOf(bundle.first_head + row).reference() = largest[row];
      PartialOf(bundle.first_head + row).weight() = total[row];
    }
  }

  // Whole pairs, or with one vector what is left of the row.
  template <int kVectors>
  INFINI_INLINE void AddValueColumns(const Bundle& bundle, Index first, Index d) const {
    Tile<kRows, kVectors> tile;
    tile.Clear();
    const Index offset = bundle.value_offset + d;
    for (Index key = first, end = std::min(count_, first + kKeyStep); key < end; ++key) {
      const auto add = [&](int v, Vec value) __attribute__((always_inline)) {
        INFINI_UNROLL
        for (int row = 0; row < kRows; ++row) {
          tile.sums[row][v] += bundle.scores[key * kRows + row] * value;
        }
      };
      if (kVectors == 1)
        add(0, LoadFirst(values_[key] + offset, std::min(kLanes, value_size_ - d)));
      INFINI_UNROLL
      for (int v = 0; v + 1 < kVectors; v += 2) {
        PrefetchPair(values_[key + kKeyStep], offset + v * kLanes);
        const auto [first_part, second_part] = LoadPair(values_[key] + offset + v * kLanes);
        add(v, first_part);
        add(v + 1, second_part);
      }
    }
    tile.ForEach([&](Vec& sum, Index row, Index column) {
      if (row >= bundle.rows) return;
      float* total = PartialOf(bundle.first_head + row).values() + d + column;
      Store(total, Load(total) + sum);
    });
  }

  [[gnu::noinline]] void AddValues(const Bundle& bundle, Index first) const {
    constexpr int kVectors = std::min(4, kRegisters / 2 / kRows);
    Index d = 0;
    for (; d + kVectors * kLanes <= value_size_; d += kVectors * kLanes) {
      AddValueColumns<kVectors>(bundle, first, d);
    }
    for (; d + kPair <= value_size_; d += kPair) AddValueColumns<2>(bundle, first, d);
    for (; d < value_size_; d += kLanes) AddValueColumns<1>(bundle, first, d);
  }

  const Task& task_;
  const Sequence& sequence_;
  const Scoring& scoring_;
  Index group_;
  Index bundles_per_head_;
  Index head_size_;
  Index value_size_;
  Index query_stride_;
  Index partial_size_;
  float* partials_;
  Index count_ = 0;
  std::span<Bundle> bundles_;
  // Laid out as scores are.
  float mask_[kSplitKeys * kRows];
  float distances_[kSplitKeys * kRows];
  const T* keys_[kSplitKeys];
  const T* values_[kSplitKeys + kKeyStep];
};

void RunTask(const Task& task, const Scoring& scoring, float* partials) {
  LocalMemory memory;
  const Sequence& sequence = *task.query->sequence;
  rt::VisitFloat(sequence.k.dtype(), [&]<typename T>(T) {
    if (sequence.group() == 1) return SplitAttention<T, 1>(task, scoring, partials, memory).Run();
    if (sequence.group() == 2) return SplitAttention<T, 2>(task, scoring, partials, memory).Run();
    SplitAttention<T, kMostRows>(task, scoring, partials, memory).Run();
  });
}

void Merge(const Query& query, Index head, float* partials, float* values) {
  const Sequence& sequence = *query.sequence;
  const Index size = Extent(sequence.out, 2);
  const auto partial = [&](Index split) {
    const Index number = query.first_partial + split * Extent(sequence.q, 1) + head;
    return Partial{partials + number * Partial::Size(sequence)};
  };
  float largest = -kInfinity;
  for (Index split = 0; split < query.splits(); ++split) {
    largest = std::max(largest, partial(split).reference());
  }
  float weight = 0;
  std::fill_n(values, size, 0.0F);
  for (Index split = 0; split < query.splits(); ++split) {
    const Partial part = partial(split);
    const Vec factor = Exp(Splat(largest == -kInfinity ? 0 : part.reference() - largest));
    weight += factor[0] * part.weight();
    ForEachVector(size, [=](Index i, auto lanes) {
      lanes.Store(values + i, lanes.Load(values + i) + factor * Load(part.values() + i));
    });
  }
  sequence.Finish(query.index, head, values, weight, largest);
}

}  // namespace

void AttendInSplits(std::span<const Sequence* const> sequences, const Scoring& scoring) {
  const Sequence& model = *sequences.front();
  const Index heads = Extent(model.q, 1);
  std::vector<Query> queries;
  Index splits = 0;
  for (const Sequence* sequence : sequences) {
    for (Index i = 0; i < sequence->queries(); ++i) {
      queries.push_back({sequence, i, sequence->Visible(i, scoring), splits * heads});
      splits += queries.back().splits();
    }
  }
  // A task takes all heads, which lie together, unless that leaves threads without work.
  const Index head_parts = std::min(model.key_heads(), CeilDiv(2 * ThreadCount() - 1, splits + 1));
  const Index head_step = CeilDiv(model.key_heads(), head_parts);
  std::vector<Task> tasks;
  for (const Query& query : queries) {
    for (Index split = 0; split < query.splits(); ++split) {
      for (Index head = 0; head < model.key_heads(); head += head_step) {
        tasks.push_back({&query, split, head, std::min(head_step, model.key_heads() - head)});
      }
    }
  }
  LocalMemory shared;
  auto* partials = shared.Take<float>(splits * heads * Partial::Size(model));
  ParallelChunks(std::ssize(tasks), [&](Index task) { RunTask(tasks[task], scoring, partials); });
  const Index cost = (splits / std::ssize(queries) + 1) * Partial::Size(model);
  ParallelFor(std::ssize(queries) * heads, cost, [&](Index begin, Index end) {
    LocalMemory memory;
    auto* values = memory.Take<float>(Extent(model.out, 2));
    for (Index i = begin; i < end; ++i) Merge(queries[i / heads], i % heads, partials, values);
  });
}

}  // namespace infini::cpu
