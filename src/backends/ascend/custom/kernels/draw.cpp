// The steps of `sample` from the temperature on, and its logprobs. A row is one core's.
#include "arrays.h"
#include "kernel_operator.h"
#include "sample_records.h"

namespace infini::ascend::device {

// A row of f32 logits, and the sums of their weights, `exp((logit - best) * scale)`.
class LogitRow {
 public:
  __aicore__ inline LogitRow(Workbench& bench, GM_ADDR data, int64_t row, int64_t length)
      : bench_(bench), data_(data), first_(row * length), length_(length) {}

  __aicore__ inline float operator[](int64_t i) const { return ValueAt<float>(data_, first_ + i); }
  __aicore__ inline float best() const { return best_; }

  __aicore__ inline void Weigh(float best, float scale) {
    best_ = best;
    scale_ = scale;
  }

  // Also weighs by it. Of equal logits, it is the first.
  __aicore__ inline int64_t FindBest() {
    int64_t place = 0;
    for (int64_t start = 0; start < length_; start += kTile) {
      const int32_t count = Load(start, length_);
      AscendC::ReduceMax(Result(), Values(), bench_.Tile(2), count);
      const float most = ReadResult();
      if (start > 0 && !(most > best_)) continue;
      best_ = most;
      place = start;
    }
    while (place + 1 < length_ && (*this)[place] < best_) ++place;
    return place;
  }

  // Of the first `count`. NaN if there is a NaN or +inf, or nothing but -inf.
  __aicore__ inline float Mass(int64_t count) {
    float mass = 0;
    for (int64_t start = 0; start < count; start += kTile) mass += TileMass(start, count);
    return mass;
  }

  __aicore__ inline float Log(float value) {
    AscendC::Duplicate(Result(), value, 1);
    AwaitVectors();
    AscendC::Ln(Result(), Result(), 1);
    return ReadResult();
  }

  // How many it takes to have that share of the mass of the first `count`. The last has a weight.
  __aicore__ inline int64_t Reaching(float share, int64_t count) {
    const float wanted = share * Mass(count);
    float before = 0;
    int64_t start = 0;
    for (;; start += kTile) {
      const float after = before + TileMass(start, count);
      if (after >= wanted || start + kTile >= count) break;
      before = after;
    }
    const Floats weights = Values();
    float within = 0;
    int64_t taken = start + 1;
    for (int32_t i = 0; i < TileAt(start, count) && within < wanted - before; ++i) {
      const float weight = weights.GetValue(i);
      if (weight > 0) taken = start + i + 1;
      within += weight;
    }
    AwaitAll();
    return taken;
  }

  // In a row that is sorted, how many have `(logit - origin) * factor >= least`.
  __aicore__ inline int64_t CountFrom(float origin, float factor, float least) const {
    int64_t count = 1;
    for (int64_t end = length_; count < end;) {
      const int64_t middle = (count + end) / 2;
      if (((*this)[middle] - origin) * factor >= least) {
        count = middle + 1;
      } else {
        end = middle;
      }
    }
    return count;
  }

 private:
  __aicore__ inline Floats Values() { return bench_.Tile(0); }
  __aicore__ inline Floats Result() { return bench_.Tile(1); }

  __aicore__ inline float ReadResult() {
    AwaitAll();
    const float result = Result().GetValue(0);
    AwaitAll();
    return result;
  }

  __aicore__ inline int32_t Load(int64_t start, int64_t end) {
    const int32_t count = TileAt(start, end);
    FetchTile<float>(bench_.inputs, data_, first_ + start, count);
    TakeTile<float>(bench_.inputs, Values(), count);
    return count;
  }

  // Leaves the tile's weights in `Values()`.
  __aicore__ inline float TileMass(int64_t start, int64_t end) {
    const int32_t count = Load(start, end);
    const Floats values = Values();
    AscendC::Adds(values, values, -best_, count);
    AwaitVectors();
    AscendC::Muls(values, values, scale_, count);
    AwaitVectors();
    AscendC::Exp(values, values, count);
    AwaitVectors();
    AscendC::ReduceSum(Result(), values, bench_.Tile(2), count);
    return ReadResult();
  }

  Workbench& bench_;
  GM_ADDR data_;
  int64_t first_;
  int64_t length_;
  float best_ = 0;
  float scale_ = 1;
};

// The rank that a row draws.
__aicore__ inline int64_t DrawRank(LogitRow& sorted, int64_t length, GM_ADDR records,
                                   int64_t record) {
  const auto scale = ValueAt<float>(records, record + kRowScale);
  const auto top_p = ValueAt<float>(records, record + kRowTopP);
  const auto lowest = ValueAt<float>(records, record + kRowLowest);
  const float kth = sorted[ValueAt<int32_t>(records, record + kRowTopK) - 1];
  sorted.Weigh(sorted[0], scale);
  int64_t kept = kth > lowest ? sorted.CountFrom(0, 1, kth) : length;
  if (top_p < 1) kept = sorted.Reaching(top_p, kept);
  kept = Least(kept,
               sorted.CountFrom(sorted[0], scale, ValueAt<float>(records, record + kRowLogMinP)));
  return sorted.Reaching(ValueAt<float>(records, record + kRowUniform), kept) - 1;
}

template <typename T>
__aicore__ inline void WriteOne(Workbench& bench, GM_ADDR data, int64_t index, T value) {
  ScalarWriter<T> writer(bench.outputs, data, index);
  writer.Put(value);
  writer.Flush();
}

}  // namespace infini::ascend::device

// All are dense. `given` are the logits before their edits. A sorted row is best first, with int64
// ids; it is null if nothing needs it, and so is `logprobs`.
extern "C" __global__ __aicore__ void infini_draw(GM_ADDR edited, GM_ADDR sorted,
                                                  GM_ADDR sorted_ids, GM_ADDR given,
                                                  GM_ADDR given_sorted, GM_ADDR given_ids,
                                                  GM_ADDR records, GM_ADDR tokens, GM_ADDR logprobs,
                                                  GM_ADDR top_tokens, GM_ADDR top_logprobs,
                                                  int64_t rows, int64_t length, int64_t top) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  using namespace infini::ascend;          // NOLINT(google-build-using-namespace)
  using namespace infini::ascend::device;  // NOLINT(google-build-using-namespace)
  Workbench bench(3);
  const Share share(rows);
  for (int64_t row = share.begin; row < share.end; ++row) {
    const int64_t record = row * kRowWords;
    LogitRow logits(bench, edited, row, length);
    int64_t token = logits.FindBest();
    float mass = logits.Mass(length);
    // The best one weighs 1.
    const bool is_sound = mass > 0.5F;
    if (is_sound && ValueAt<int32_t>(records, record + kRowTopK) > 0) {
      LogitRow ranked(bench, sorted, row, length);
      token =
          ValueAt<int64_t>(sorted_ids, row * length + DrawRank(ranked, length, records, record));
    }
    WriteOne<int32_t>(bench, tokens, row, is_sound ? static_cast<int32_t>(token) : -1);
    if (logprobs == nullptr && top == 0) continue;

    LogitRow plain(bench, given, row, length);
    plain.Weigh(logits.best(), 1);
    if (given != edited) {
      plain.FindBest();
      mass = plain.Mass(length);
    }
    const float log_mass =
        is_sound ? plain.Log(mass) : ValueAt<float>(records, record + kRowNoNumber);
    if (logprobs != nullptr) WriteOne(bench, logprobs, row, plain[token] - plain.best() - log_mass);

    const LogitRow best(bench, given_sorted, row, length);
    const auto lowest = ValueAt<float>(records, record + kRowLowest);
    ScalarWriter<int32_t> ids(bench.outputs, top_tokens, row * top);
    for (int64_t i = 0; i < top; ++i) {
      const bool exists = is_sound && best[i] > lowest;
      ids.Put(exists ? static_cast<int32_t>(ValueAt<int64_t>(given_ids, row * length + i)) : -1);
    }
    ids.Flush();
    ScalarWriter<float> values(bench.outputs, top_logprobs, row * top);
    for (int64_t i = 0; i < top; ++i) values.Put(best[i] - plain.best() - log_mass);
    values.Flush();
  }
}
