// Attention for many queries. Queries go along vector lanes, those of all the heads that share a
// key head together. Keys and values are then only ever broadcast, so they need no transposing,
// and the softmax needs no sums across lanes. One block of scores exists at a time.

#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/matrix.h"
#include "backends/cpu/kernels/reductions.h"
#include "backends/cpu/kernels/tile.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

constexpr int kTileRows = kRegisters == 32 ? 8 : 4;
constexpr int kTileVectors = 3;
constexpr Index kPanelWidth = kTileVectors * kLanes;
// Rows that share one widened copy of each key block.
constexpr Index kMostRows = 192;
constexpr Index kKeyBlock = 64;
// Widened keys are stored in slices of the head this long, so that their stride is a constant.
constexpr Index kSlice = 128;
constexpr Index kSliceStride = kSlice + 16;

using ScoreTile = Tile<kTileRows, kTileVectors>;

// Rows of one key head. Row `r` is query `r / group`, under query head `r % group` of the group.
struct Task {
  const Sequence* sequence;
  Index key_head;
  Index first_row;
  Index rows;
};

// `kPanelWidth` rows, and their running softmax.
struct Panel {
  Index first_row;
  Index rows;
  // Keys that any row sees, and that every row sees.
  KeyRange any;
  KeyRange every;
  // `[Dh, kPanelWidth]`, already scaled, and `[Dv, kPanelWidth]`.
  float* queries;
  float* sums;
  alignas(kCacheLine) float largest[kPanelWidth];
  alignas(kCacheLine) float weight[kPanelWidth];
  alignas(kCacheLine) float slope[kPanelWidth];
  // Each row's query, counted from the first row's.
  alignas(kCacheLine) float query_offset[kPanelWidth];
};

class TiledAttention {
 public:
  TiledAttention(const Task& task, const Scoring& scoring, LocalMemory& memory)
      : task_(task),
        sequence_(*task.sequence),
        scoring_(scoring),
        group_(sequence_.group()),
        head_size_(Extent(sequence_.q, 2)),
        value_size_(Extent(sequence_.out, 2)),
        value_stride_(RoundUp(value_size_, kCacheLine / 2) + kCacheLine / 4),
        scores_(memory.Take<float>(kKeyBlock * kPanelWidth)),
        mask_(memory.Take<float>(sequence_.mask ? kKeyBlock * kPanelWidth : 0)),
        rows_(memory.Take<float>(kPanelWidth * std::max({head_size_, value_size_, kKeyBlock}))),
        keys_(memory.Take<float>(CeilDiv(head_size_, kSlice) * kKeyBlock * kSliceStride)),
        values_(memory.Take<float>(kKeyBlock * value_stride_)),
        panels_(memory.Take<Panel>(CeilDiv(task.rows, kPanelWidth)),
                CeilDiv(task.rows, kPanelWidth)) {
    for (Index key = 0; key < kKeyBlock; ++key) {
      std::fill(values_ + key * value_stride_ + value_size_, values_ + (key + 1) * value_stride_,
                0);
    }
    Index row = task.first_row;
    for (Panel& panel : panels_) {
      Start(panel, row, std::min(kPanelWidth, task.first_row + task.rows - row), memory);
      row += kPanelWidth;
    }
  }

  void Run() {
    const Index end = panels_.back().any.end;
    for (Index begin = panels_.front().any.begin; begin < end; begin += kKeyBlock) {
      const KeyRange block{begin, std::min(end, begin + kKeyBlock)};
      LoadBlock(block);
      for (Panel& panel : panels_) {
        const Index count = std::min(block.end, panel.any.end) - begin;
        if (count > 0 && panel.any.begin < block.end) AddBlock(panel, begin, count);
      }
    }
    for (const Panel& panel : panels_) Finish(panel);
  }

 private:
  Index HeadOf(Index row) const { return task_.key_head * group_ + row % group_; }

  void Start(Panel& panel, Index first_row, Index rows, LocalMemory& memory) const {
    const KeyRange first = sequence_.Visible(first_row / group_, scoring_);
    const KeyRange last = sequence_.Visible((first_row + rows - 1) / group_, scoring_);
    const Index sum_count = RoundUp(value_size_, kTileRows) * kPanelWidth;
    panel = {first_row,
             rows,
             {first.begin, last.end},
             {last.begin, first.end},
             memory.Take<float>(head_size_ * kPanelWidth),
             memory.Take<float>(sum_count),
             {},
             {},
             {},
             {}};
    std::fill_n(panel.sums, sum_count, 0.0F);
    std::fill_n(panel.largest, kPanelWidth, -kInfinity);
    const Tensor& q = sequence_.q;
    for (Index lane = 0; lane < rows; ++lane) {
      const Index query = (first_row + lane) / group_;
      const Index head = HeadOf(first_row + lane);
      const Index query_offset = query - first_row / group_;
      panel.slope[lane] = sequence_.Slope(head);
      panel.query_offset[lane] = static_cast<float>(query_offset);
      Widen(Address(q, query * q.stride(0) + head * q.stride(1)), q.dtype(), q.stride(2),
            head_size_, rows_ + lane * head_size_);
    }
    std::fill(rows_ + rows * head_size_, rows_ + kPanelWidth * head_size_, 0.0F);
    WidenMatrix(Matrix::Of(rows_, kPanelWidth, head_size_, head_size_).T(), panel.queries,
                kPanelWidth);
    for (Index i = 0; i < head_size_ * kPanelWidth; i += kLanes) {
      Store(panel.queries + i, Load(panel.queries + i) * scoring_.scale);
    }
  }

  Matrix Page(const Tensor& cache, Index count, Index block, Index row) const {
    const Index offset =
        block * cache.stride(0) + row * cache.stride(1) + task_.key_head * cache.stride(2);
    return {Address(cache, offset), cache.dtype(),   count,
            Extent(cache, 3),       cache.stride(1), cache.stride(3)};
  }

  void LoadBlock(KeyRange range) {
    const Index count = range.end - range.begin;
    for (Index d = 0; d < head_size_; d += kSlice) {
      float* slice = keys_ + d / kSlice * kKeyBlock * kSliceStride;
      sequence_.ForEachPage(range, [&](Index i, Index length, Index block, Index row) {
        const Matrix page = Page(sequence_.k, length, block, row);
        WidenMatrix(page.Block(0, d, length, std::min(kSlice, head_size_ - d)),
                    slice + i * kSliceStride, kSliceStride);
      });
      std::fill(slice + count * kSliceStride, slice + RoundUp(count, kTileRows) * kSliceStride, 0);
    }
    sequence_.ForEachPage(range, [&](Index i, Index length, Index block, Index row) {
      WidenMatrix(Page(sequence_.v, length, block, row), values_ + i * value_stride_,
                  value_stride_);
    });
  }

  void AddBlock(Panel& panel, Index first_key, Index count) {
    if (sequence_.mask && !LoadMask(panel, first_key, count)) return;
    Score(panel, count);
    if (sequence_.mask) ApplyMask(count);
    const bool clipped = first_key < panel.every.begin || first_key + count > panel.every.end;
    if (clipped || scoring_.softcap > 0 || sequence_.slopes) Adjust(panel, first_key, count);
    const bool masked = clipped || sequence_.mask;
    alignas(kCacheLine) float decay[kPanelWidth];
    Exponentiate(panel, count, decay);
    if (masked && !ValuesAreFinite(count)) return AddValuesExactly(panel, count, decay);
    AddValues(panel, count, decay);
  }

  [[gnu::noinline]] void Score(const Panel& panel, Index count) const {
    for (Index key = 0; key < count; key += kTileRows) {
      ScoreTile tile;
      tile.Clear();
      for (Index start = 0; start < head_size_; start += kSlice) {
        const float* keys = keys_ + (start / kSlice * kKeyBlock + key) * kSliceStride;
        const float* queries = panel.queries + start * kPanelWidth;
        for (Index d = 0, length = std::min(kSlice, head_size_ - start); d < length; ++d) {
          tile.Add(keys + d, kSliceStride, queries + d * kPanelWidth);
        }
      }
      tile.StoreTo(scores_ + key * kPanelWidth, kPanelWidth);
    }
  }

  // False if it hides every key from every row.
  bool LoadMask(const Panel& panel, Index first_key, Index count) const {
    for (Index lane = 0; lane < panel.rows; ++lane) {
      const Index row = panel.first_row + lane;
      sequence_.LoadMask(row / group_, HeadOf(row), {first_key, first_key + count},
                         rows_ + lane * count);
    }
    std::fill(rows_ + panel.rows * count, rows_ + kPanelWidth * count, -kInfinity);
    const auto is_shown = [rows = rows_](Index i, auto lanes) {
      return lanes.Load(rows + i) == -kInfinity ? Vec{} : Splat(1);
    };
    if (SumOver(kPanelWidth * count, is_shown) == 0) return false;
    WidenMatrix(Matrix::Of(rows_, kPanelWidth, count, count).T(), mask_, kPanelWidth);
    return true;
  }

  void ApplyMask(Index count) const {
    for (Index i = 0; i < count * kPanelWidth; i += kLanes) {
      const Vec added = Load(mask_ + i);
      Store(scores_ + i, added == -kInfinity ? added : Load(scores_ + i) + added);
    }
  }

  // The cap, ALiBi and the window.
  void Adjust(const Panel& panel, Index first_key, Index count) const {
    const Index first_distance = sequence_.first_position + panel.first_row / group_ - first_key;
    // The window's edges are compared on small numbers, which floats hold exactly.
    const auto edge = [&](Index reach, Index sign) {
      return reach < 0 ? static_cast<float>(sign) * kInfinity
                       : static_cast<float>(sign * reach - first_distance);
    };
    const float most = edge(scoring_.left, 1);
    const float least = edge(scoring_.right, -1);
    for (Index key = 0; key < count; ++key) {
      for (Index lane = 0; lane < kPanelWidth; lane += kLanes) {
        float* scores = scores_ + key * kPanelWidth + lane;
        const Vec offset = Load(panel.query_offset + lane) - static_cast<float>(key);
        const Vec bias =
            Load(panel.slope + lane) * Abs(offset + static_cast<float>(first_distance));
        const Vec score = scoring_.Cap(Load(scores)) - bias;
        Store(scores, ((offset >= least) & (offset <= most)) ? score : Splat(-kInfinity));
      }
    }
  }

  // Turns scores into weights. `decay` gets the factor by which earlier blocks now count less.
  [[gnu::noinline]] void Exponentiate(Panel& panel, Index count, float* decay) const {
    float* const scores = scores_;
    Tile<1, kTileVectors> largest;
    largest.LoadFrom(panel.largest, 0);
    for (Index key = 0; key < count; ++key) {
      largest.ForEach([=](Vec& most, Index, Index lane) {
        most = Max(Load(scores + key * kPanelWidth + lane), most);
      });
    }
    largest.ForEach([&](Vec& most, Index, Index lane) {
      const Vec reference = most == -kInfinity ? Vec{} : most;
      const Vec factor = Exp(Load(panel.largest + lane) - reference);
      Vec total{};
      for (Index key = 0; key < count; ++key) {
        float* score = scores + key * kPanelWidth + lane;
        const Vec weight = ExpOfSmall(Load(score) - reference);
        Store(score, weight);
        total += weight;
      }
      Store(decay + lane, factor);
      Store(panel.largest + lane, most);
      Store(panel.weight + lane, Load(panel.weight + lane) * factor + total);
    });
  }

  [[gnu::noinline]] void AddValues(const Panel& panel, Index count, const float* decay) const {
    for (Index d = 0; d < value_size_; d += kTileRows) {
      float* sums = panel.sums + d * kPanelWidth;
      ScoreTile tile;
      tile.Clear();
      for (Index key = 0; key < count; ++key) {
        tile.Add(values_ + key * value_stride_ + d, 1, scores_ + key * kPanelWidth);
      }
      tile.ForEach([=](Vec& sum, Index row, Index lane) {
        sum += Load(sums + row * kPanelWidth + lane) * Load(decay + lane);
      });
      tile.StoreTo(sums, kPanelWidth);
    }
  }

  // Zero times infinity is NaN, so a non-finite value must be kept from the rows it is hidden from.
  void AddValuesExactly(const Panel& panel, Index count, const float* decay) const {
    for (Index d = 0; d < value_size_; ++d) {
      for (Index lane = 0; lane < kPanelWidth; lane += kLanes) {
        Vec sum = Load(panel.sums + d * kPanelWidth + lane) * Load(decay + lane);
        for (Index key = 0; key < count; ++key) {
          const Vec weight = Load(scores_ + key * kPanelWidth + lane);
          sum += weight == 0 ? Vec{} : weight * values_[key * value_stride_ + d];
        }
        Store(panel.sums + d * kPanelWidth + lane, sum);
      }
    }
  }

  bool ValuesAreFinite(Index count) const {
    const float* values = values_;
    return SumOver(count * value_stride_,
                   [=](Index i, auto lanes) { return lanes.Load(values + i) * 0; }) == 0;
  }

  void Finish(const Panel& panel) const {
    WidenMatrix(Matrix::Of(panel.sums, value_size_, kPanelWidth, kPanelWidth).T(), rows_,
                value_size_);
    for (Index lane = 0; lane < panel.rows; ++lane) {
      const Index row = panel.first_row + lane;
      sequence_.Finish(row / group_, HeadOf(row), rows_ + lane * value_size_, panel.weight[lane],
                       panel.largest[lane]);
    }
  }

  const Task& task_;
  const Sequence& sequence_;
  const Scoring& scoring_;
  Index group_;
  Index head_size_;
  Index value_size_;
  Index value_stride_;
  // `[kKeyBlock, kPanelWidth]`.
  float* scores_;
  float* mask_;
  // A panel's queries, mask or results, one row each.
  float* rows_;
  float* keys_;
  float* values_;
  std::span<Panel> panels_;
};

}  // namespace

void AttendInTiles(std::span<const Sequence* const> sequences, const Scoring& scoring) {
  Index total_rows = 0;
  for (const Sequence* sequence : sequences)
    total_rows += sequence->queries() * Extent(sequence->q, 1);
  const Index share = RoundUp(CeilDiv(total_rows, Index{2} * ThreadCount()), kPanelWidth);
  const Index step = std::min(kMostRows, share);
  std::vector<Task> tasks;
  for (const Sequence* sequence : sequences) {
    const Index rows = sequence->queries() * sequence->group();
    for (Index head = 0; head < sequence->key_heads(); ++head) {
      // Later rows see more keys, so they start first and the short tasks even out the end.
      for (Index row = (rows - 1) / step * step; row >= 0; row -= step) {
        tasks.push_back({sequence, head, row, std::min(step, rows - row)});
      }
    }
  }
  ParallelChunks(static_cast<Index>(tasks.size()), [&](Index task) {
    LocalMemory memory;
    TiledAttention(tasks[task], scoring, memory).Run();
  });
}

}  // namespace infini::cpu
