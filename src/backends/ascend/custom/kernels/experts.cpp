// Both ends of a grouped product. An entry is a token's choice of an expert.
#include "arrays.h"
#include "kernel_operator.h"

// Sorts the entries' rows by expert, where a negative id counts as 0. `places` gets each entry's
// row, and `counts` each expert's entries as int64. `repeats` entries share a row of `input`.
extern "C" __global__ __aicore__ void infini_group_rows(GM_ADDR input, GM_ADDR ids, GM_ADDR grouped,
                                                        GM_ADDR places, GM_ADDR counts,
                                                        int64_t entries, int64_t repeats,
                                                        int64_t experts, int64_t length,
                                                        int32_t element_type) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  using namespace infini::ascend;          // NOLINT(google-build-using-namespace)
  using namespace infini::ascend::device;  // NOLINT(google-build-using-namespace)
  Workbench bench(1);
  const Share share(entries);
  // Each core counts for itself, so that none waits for another.
  int32_t totals[kMostGroupedExperts];
  int32_t next[kMostGroupedExperts];
  for (int64_t expert = 0; expert < experts; ++expert) totals[expert] = next[expert] = 0;
  for (int64_t entry = 0; entry < entries; ++entry) {
    const int64_t expert = Nearest(ValueAt<int32_t>(ids, entry), experts);
    ++totals[expert];
    if (entry < share.begin) ++next[expert];
  }
  int32_t start = 0;
  for (int64_t expert = 0; expert < experts; ++expert) {
    next[expert] += start;
    start += totals[expert];
  }
  if (AscendC::GetBlockIdx() == 0) {
    ScalarWriter<int32_t> halves(bench.outputs, counts, 0);
    for (int64_t expert = 0; expert < experts; ++expert) {
      halves.Put(totals[expert]);
      halves.Put(0);
    }
    halves.Flush();
  }

  constexpr int32_t kBatch = 128;
  int32_t rows[kBatch];
  const FloatArray source(input, element_type);
  const FloatArray target(grouped, element_type);
  for (int64_t first = share.begin; first < share.end; first += kBatch) {
    const int64_t count = Least<int64_t>(share.end - first, kBatch);
    ScalarWriter<int32_t> writer(bench.outputs, places, first);
    for (int64_t i = 0; i < count; ++i) {
      rows[i] = next[Nearest(ValueAt<int32_t>(ids, first + i), experts)]++;
      writer.Put(rows[i]);
    }
    writer.Flush();
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t column = 0; column < length; column += kTile) {
        const Runs runs{TileAt(column, length)};
        source.Load(bench.inputs, (first + i) / repeats * length + column, runs, bench.Tile(0));
        target.Store(bench.outputs, rows[i] * length + column, runs, bench.Tile(0));
      }
    }
  }
}

// Each row of `out` is the sum, in f32, of `terms` entries' products with their bias and weight.
// Those two may be null.
extern "C" __global__ __aicore__ void infini_ungroup_rows(GM_ADDR products, GM_ADDR ids,
                                                          GM_ADDR places, GM_ADDR bias,
                                                          GM_ADDR weights, GM_ADDR out,
                                                          int64_t rows, int64_t terms,
                                                          int64_t experts, int64_t length,
                                                          int32_t element_type, int32_t bias_type) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  using namespace infini::ascend::device;  // NOLINT(google-build-using-namespace)
  Workbench bench(3);
  const Floats sum = bench.Tile(0);
  const Floats term = bench.Tile(1);
  const Floats addend = bench.Tile(2);
  const int64_t tiles = PartsOf(length, kTile);
  const Share share(rows * tiles);
  for (int64_t item = share.begin; item < share.end; ++item) {
    const int64_t row = item / tiles;
    const int64_t column = item % tiles * kTile;
    const Runs runs{TileAt(column, length)};
    AscendC::Duplicate(sum, 0.0F, runs.length);
    AwaitVectors();
    for (int64_t entry = row * terms; entry < (row + 1) * terms; ++entry) {
      const int64_t id = ValueAt<int32_t>(ids, entry);
      if (id < 0) continue;
      FloatArray(products, element_type)
          .Load(bench.inputs, ValueAt<int32_t>(places, entry) * length + column, runs, term);
      if (bias != nullptr) {
        FloatArray(bias, bias_type)
            .Load(bench.inputs, Nearest(id, experts) * length + column, runs, addend);
        AscendC::Add(term, term, addend, runs.length);
        AwaitVectors();
      }
      if (weights != nullptr) {
        AscendC::Muls(term, term, ValueAt<float>(weights, entry), runs.length);
        AwaitVectors();
      }
      AscendC::Add(sum, sum, term, runs.length);
      AwaitVectors();
    }
    FloatArray(out, element_type).Store(bench.outputs, row * length + column, runs, sum);
  }
}
